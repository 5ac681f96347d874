package server

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
	"github.com/cairn-workspaces/cairn/internal/mirror"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

const mainRef = "refs/heads/" + wslog.Main

func (s *Server) advertisePush(w http.ResponseWriter, r *http.Request) error {
	stored, err := s.stored(r, access.Write)
	if err != nil {
		return err
	}
	state, err := stored.Latest(r.Context())
	if err != nil {
		return err
	}
	ref := wire.GitID{}.String() + " capabilities^{}" // a push makes a workspace that is new
	if state.Last != 0 {
		tip, err := s.commitAutosaves(r.Context(), r.PathValue("workspace"))
		if err != nil {
			return err
		}
		ref = tip + " " + mainRef
	}
	fmt.Fprint(w, packet("# service=git-receive-pack\n"), flushPacket, packet(ref+"\x00report-status delete-refs ofs-delta object-format=sha1\n"), flushPacket)
	return nil
}

// commitAutosaves returns the commit of main. Source that was only autosaved gets its commit
// first, so that git itself says to fetch, before it sends anything.
func (s *Server) commitAutosaves(ctx context.Context, name string) (tip string, err error) {
	p, err := s.fleet.Open(ctx, caller(ctx), name)
	if err != nil {
		return "", err
	}
	if p.Summary.Autosaved {
		diff, err := p.Diff(ctx, cairn.DiffOptions{From: fmt.Sprint(p.Summary.Head.Number), To: wslog.Main})
		if err != nil {
			return "", err
		}
		if !diff.Empty() {
			s.fleet.Do(ctx, p.Who, name, cairn.Command{Action: cairn.DoCheckpoint, Message: "Work that was autosaved before a push"})
			if p, err = s.fleet.Open(ctx, p.Who, name); err != nil {
				return "", err
			}
		}
	}
	return p.Summary.Head.Commit, nil
}

// update is what a push asks of one ref.
type update struct {
	from, to wire.GitID
	ref      string
}

func readUpdates(in *bufio.Reader) (updates []update, _ error) {
	const most = 1000
	for {
		line, err := readPacket(in)
		if err == nil && line == "" {
			return updates, nil
		}
		line, _, _ = strings.Cut(line, "\x00")
		var u update
		switch fields := strings.Fields(line); {
		case err != nil:
			return nil, httpapi.Failf(cairn.ErrInvalid, "the push cannot be read: %v", err)
		case len(fields) == 2 && fields[0] == "shallow":
		case len(fields) != 3 || u.from.UnmarshalText([]byte(fields[0])) != nil || u.to.UnmarshalText([]byte(fields[1])) != nil || len(updates) == most || len(line) > 1000:
			return nil, httpapi.Failf(cairn.ErrInvalid, "the push has a command that cannot be read, or too many")
		default:
			u.ref = fields[2]
			updates = append(updates, u)
		}
	}
}

func (s *Server) push(w http.ResponseWriter, r *http.Request) error {
	stored, err := s.stored(r, access.Write)
	if err != nil {
		return err
	}
	content, err := body(r, s.MaxPush)
	if err != nil {
		return err
	}
	in := bufio.NewReader(content)
	updates, err := readUpdates(in)
	if w.Header().Set("Content-Type", "application/x-git-receive-pack-result"); err != nil || len(updates) == 0 { // git probes with none
		return err
	}
	report := packet("unpack ok\n")
	for _, u := range updates {
		switch {
		case u.ref != mainRef:
			err = mirror.Rejection("only main takes pushes; tags are made through the API or with `cairn tag`")
		case u.to == (wire.GitID{}):
			err = mirror.Rejection("main cannot be deleted")
		default:
			err = s.acceptPush(r, stored, u, in)
		}
		if err == nil {
			report += packet("ok " + u.ref + "\n")
			continue
		}
		reason := err.Error()
		if _, rejected := errors.AsType[mirror.Rejection](err); !rejected {
			reason = s.explain(r.Context(), err).Message
		}
		report += packet(fmt.Sprintf("ng %s %.2000s\n", u.ref, strings.Join(strings.Fields(reason), " ")))
	}
	// Git reads no answer until it has sent all.
	_, _ = io.Copy(io.Discard, io.LimitReader(r.Body, max(s.MaxPush, s.MaxUpload)))
	fmt.Fprint(w, report, flushPacket)
	return nil
}

// acceptPush returns nil once the push is a durable checkpoint.
func (s *Server) acceptPush(r *http.Request, stored *workdir.Stored, u update, pack *bufio.Reader) (err error) {
	ctx, who, name := r.Context(), caller(r.Context()), r.PathValue("workspace")
	defer func() { s.fleet.Audit(ctx, who, "push", name, fmt.Sprintf("%.10s..%.10s", u.from, u.to), err) }()
	if err := stored.Recover(ctx, gitview.Author{Name: "Cairn", Email: "cairn@localhost"}); err != nil {
		return err
	}
	err = s.cache.use(ctx, stored, func(repo mirror.Repo, state wslog.State) error {
		if state.Last != 0 {
			if head, err := stored.Log().RowIn(ctx, state, state.Branches[wslog.Main]); err != nil || head.Commit != u.from {
				return cmp.Or(err, error(mirror.ErrBehind))
			}
		}
		done, err := s.cache.admit(ctx)
		if err != nil {
			return err
		}
		defer done()
		push, err := repo.Receive(ctx, stored.Log(), u.from, u.to, pack)
		if err != nil {
			if _, cut := pack.Peek(1); errors.As(cut, new(*http.MaxBytesError)) {
				return mirror.Rejection(fmt.Sprintf("the push is over the server's limit of %d bytes; push fewer commits at a time, and put large files in LFS", s.MaxPush))
			}
			return err
		}
		defer push.Close()
		_, _, err = stored.Change(ctx, push.Propose)
		return err
	})
	if err != nil {
		return err
	}
	if _, err := s.fleet.Changed(context.WithoutCancel(ctx), who, name, true); err != nil { // the next read, and the pod's next save, catch up
		s.log.Warn("a push is durable, but nobody could be told", "workspace", name, "cause", err.Error())
	}
	return nil
}

package mirror

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Rejection is why a push is not taken, in words for whoever made it.
type Rejection string

func (r Rejection) Error() string { return string(r) }

func rejectf(format string, args ...any) error { return Rejection(fmt.Sprintf(format, args...)) }

// ErrBehind rejects a push that does not go on from main. Git knows these words, and says what to do.
const ErrBehind Rejection = "fetch first"

// Push is a push whose objects lie in quarantine, outside the repository.
type Push struct {
	git
	Old, New wire.GitID

	log     *wslog.Log
	dir     string
	objects *objects
}

// change is one path that a commit changes. A mode of zero is a removal.
type change struct {
	path string
	mode uint32
	id   wire.GitID
}

// Receive completes and checks a pushed pack, which takes main from one commit to another.
// The repository must have been built to the first. The caller closes the push.
func (r Repo) Receive(ctx context.Context, log *wslog.Log, from, to wire.GitID, pack io.Reader) (_ *Push, err error) {
	p := &Push{Old: from, New: to, log: log}
	if p.dir, err = os.MkdirTemp(string(r), "push-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	p.git = r.git(ctx, "GIT_OBJECT_DIRECTORY="+p.dir, "GIT_ALTERNATE_OBJECT_DIRECTORIES=objects")
	if err := os.Mkdir(p.dir+"/pack", 0o700); err != nil {
		return nil, err
	}
	if err := p.pipe(pack, nil, "index-pack", "--stdin", "--fix-thin", strictly); err != nil {
		return nil, asRejection("the pack is not sound", err)
	}
	if kind, err := p.output(nil, "cat-file", "-t", to.String()); err != nil || string(kind) != "commit\n" {
		return nil, cmp.Or(ctx.Err(), error(Rejection("the tip is not a commit")))
	}
	if from != (wire.GitID{}) {
		if err := p.pipe(nil, nil, "merge-base", "--is-ancestor", from.String(), to.String()); isRefusal(err) {
			return nil, Rejection("non-fast-forward")
		} else if err != nil {
			return nil, err
		}
	}
	p.objects, err = p.openObjects()
	return p, err
}

func isRefusal(err error) bool {
	_, is := errors.AsType[*refusal](err)
	return is
}

func asRejection(what string, err error) error {
	if refused, is := errors.AsType[*refusal](err); is {
		return rejectf("%s: %s", what, refused.message)
	}
	return err
}

// Close removes the quarantine.
func (p *Push) Close() {
	if p.objects != nil {
		p.objects.close()
	}
	_ = os.RemoveAll(p.dir)
}

// between names, for git's --stdin, the commits that lead from one, which may be zero, to another.
func between(from, to wire.GitID) io.Reader {
	if from == (wire.GitID{}) {
		return strings.NewReader(to.String() + "\n")
	}
	return strings.NewReader(to.String() + "\n^" + from.String() + "\n")
}

// changes returns what the push changes in all or, with each, in any of its commits.
func (p *Push) changes(each bool) ([]change, error) {
	const emptyTree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
	args := []string{"diff-tree", "-r", "-z", "--raw", "--no-renames", "--no-abbrev", "--no-commit-id"}
	var commits io.Reader
	switch {
	case each:
		listed, err := p.output(between(p.Old, p.New), "rev-list", "--stdin")
		if err != nil {
			return nil, asRejection("the history is not whole", err)
		}
		// Of a merge, only what it has from none of its parents is new.
		commits, args = bytes.NewReader(listed), append(args, "--stdin", "--root", "-c")
	case p.Old == (wire.GitID{}):
		args = append(args, emptyTree, p.New.String())
	default:
		args = append(args, p.Old.String(), p.New.String())
	}
	var raw bytes.Buffer
	if err := p.pipe(commits, &limitedBuffer{&raw}, args...); err != nil {
		return nil, asRejection("the push changes too many paths, or cannot be compared", err)
	}
	var changes []change
	for fields := strings.Split(raw.String(), "\x00"); len(fields) > 1; fields = fields[2:] {
		// A colon for each parent, then a mode and an id for each and for the result, then the status.
		words := strings.Fields(strings.TrimLeft(fields[0], ":"))
		sides := (len(words) - 1) / 2
		c := change{path: fields[1]}
		if sides < 2 || c.id.UnmarshalText([]byte(words[2*sides-1])) != nil {
			return nil, fmt.Errorf("git diff-tree printed %.100q", fields[0])
		}
		mode, _ := strconv.ParseUint(words[sides-1], 8, 32)
		c.mode = uint32(mode)
		changes = append(changes, c)
	}
	return changes, nil
}

// limitedBuffer ends a comparison that a few small trees could make endless.
type limitedBuffer struct{ buffer *bytes.Buffer }

func (b *limitedBuffer) Write(data []byte) (int, error) {
	const most = 64 << 20
	if b.buffer.Len()+len(data) > most {
		return 0, Rejection("the push changes too many paths")
	}
	return b.buffer.Write(data)
}

// keep stores the objects that the push adds, and no others, as one pack that needs no base.
func (p *Push) keep(lane *pack.Lane) ([]pack.Piece, error) {
	kept := &keptPack{lane: lane}
	if err := p.pipe(between(p.Old, p.New), kept, "pack-objects", "--revs", "--stdout", "--delta-base-offset", "-q"); err != nil {
		return nil, cmp.Or(kept.err, asRejection("the history is not whole", err))
	}
	return kept.finish()
}

// describe gives a row the tip's message and author.
func (p *Push) describe(row *wslog.Checkpoint) error {
	const longest = 64 << 10
	text, err := p.output(nil, "log", "-1", "--format=%an <%ae>%n%B", "--encoding=UTF-8", p.New.String())
	author, message, _ := strings.Cut(strings.ToValidUTF8(string(text[:min(len(text), longest)]), "\uFFFD"), "\n")
	row.Commit, row.Author, row.Message = p.New, fmt.Sprintf("%.256s", author), strings.TrimSpace(message)
	return err
}

func checkPath(path string) error {
	if len(path) >= listing.MaxPath || strings.Count(path, "/") >= listing.MaxDepth-1 {
		return rejectf("%.200s is too long or too deep", wire.Path(path))
	}
	for name := range strings.SplitSeq(path, "/") {
		if len(name) > 255 {
			return rejectf("%.200s has a name that no disk takes", wire.Path(path))
		}
	}
	return nil
}

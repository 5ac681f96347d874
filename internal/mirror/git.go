// Package mirror keeps a workspace's source history as a bare git repository, for stock
// git to serve, and turns git's commits into checkpoints: those of a push, or of an import.
//
// Its invariants:
//
//   - Only the view's objects, accepted pushes and imported commits ever enter the repository,
//     so nothing in it is private, whoever asks for it by id.
//   - Every object has the id that the log gives it, and has passed git's own checks.
//   - The repository is only a cache. What it was built to is recorded last, and building
//     again from an earlier point is harmless.
package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"
)

// ErrNoGit means that there is no git to run.
var ErrNoGit = errors.New("git is not on the PATH")

// Repo is the path of a bare repository.
type Repo string

// git runs git in one repository.
type git struct {
	ctx  context.Context
	repo Repo
	env  []string
}

func (r Repo) git(ctx context.Context, env ...string) git { return git{ctx, r, env} }

// command takes nothing from this process's environment or from any configuration but the repository's.
func (g git) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(g.ctx, "git", args...)
	cmd.Dir, cmd.WaitDelay = string(g.repo), 5*time.Second
	cmd.Env = append([]string{
		"PATH=" + os.Getenv("PATH"), "GIT_DIR=.", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_NO_REPLACE_OBJECTS=1", "LC_ALL=C",
	}, g.env...)
	return cmd
}

// refusal is an exit of git's other than zero.
type refusal struct {
	command, message string
}

func (r *refusal) Error() string { return "git " + r.command + ": " + r.message }

func (g git) pipe(in io.Reader, out io.Writer, args ...string) error {
	var stderr bytes.Buffer
	cmd := g.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = in, out, &stderr
	err := cmd.Run()
	switch _, exited := errors.AsType[*exec.ExitError](err); {
	case errors.Is(err, exec.ErrNotFound):
		return ErrNoGit
	case err != nil && g.ctx.Err() != nil:
		return g.ctx.Err()
	case exited:
		return &refusal{args[0], fmt.Sprintf("%.1000s", strings.Join(strings.Fields(stderr.String()), " "))}
	}
	return err
}

func (g git) output(in io.Reader, args ...string) ([]byte, error) {
	var out bytes.Buffer
	err := g.pipe(in, &out, args...)
	return out.Bytes(), err
}

// UploadPack answers one request of a fetch or, with no request, advertises the refs.
// Protocol is the client's Git-Protocol header.
func (r Repo) UploadPack(ctx context.Context, protocol string, request io.Reader, out io.Writer) error {
	args := []string{"upload-pack", "--stateless-rpc", "."}
	if request == nil {
		args = append(args, "--advertise-refs")
	}
	return r.git(ctx, "GIT_PROTOCOL="+protocol).pipe(request, out, args...)
}

func (r Repo) count(ending string) (n int) {
	files, _ := os.ReadDir(r.path("objects", "pack"))
	for _, file := range files {
		if strings.HasSuffix(file.Name(), ending) {
			n++
		}
	}
	return n
}

// Loose reports whether packing the repository would make a clone faster.
func (r Repo) Loose() bool {
	const most = 8
	packs := r.count(".pack")
	return packs > most || packs > 0 && r.count(".bitmap") == 0
}

// Pack makes one pack of all. What no ref reaches stays, as later checkpoints may need it.
func (r Repo) Pack(ctx context.Context) error {
	args := []string{"repack", "-a", "-d", "-q", "--keep-unreachable", "--write-bitmap-index", "--threads=1", "--window-memory=64m"}
	if r.count(".bitmap") == 0 { // a build writes each version whole, and git seeks no deltas within one pack unless told to
		args = append(args, "-f")
	}
	return r.git(ctx).pipe(nil, nil, args...)
}

package importer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cairn-workspaces/cairn/internal/gitodb"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Remote is a repository at a URL. The user's own git fetches it, with the user's credentials.
type Remote struct {
	URL, Branch string

	refs gitodb.Refs
	main string
}

// Redacted returns a source's address without any password or token.
func Redacted(address string) string {
	scheme, rest, isURL := strings.Cut(address, "://")
	if at := strings.LastIndexByte(rest, '@'); at >= 0 && strings.HasPrefix(scheme, "http") {
		return scheme + "://" + rest[at+1:]
	}
	if parsed, err := url.Parse(address); err == nil && isURL && parsed.User != nil {
		return parsed.Redacted()
	}
	return address
}

// git runs git in a directory, whatever repository the environment names.
func (g *Remote) git(ctx context.Context, dir string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = dir, &stderr, time.Second
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		switch name, _, _ := strings.Cut(variable, "="); name {
		case "GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE":
			return true
		}
		return false
	})
	cmd.Env = append(cmd.Env, "LC_ALL=C", "GIT_DEFAULT_HASH=sha1", "GIT_DEFAULT_REF_FORMAT=files")
	output, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, errors.New("a repository at a URL needs git, which is not on the PATH; install it, or import a clone's directory, which needs none")
	} else if err != nil {
		said := strings.ReplaceAll(strings.Join(strings.Fields(stderr.String()), " "), g.URL, Redacted(g.URL))
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("git says: %.2000s", cmp.Or(said, err.Error())))
	}
	return output, nil
}

func (g *Remote) survey(ctx context.Context) (digest wire.Hash, _ error) {
	listed, err := g.git(ctx, "/", "ls-remote", "--", g.URL, "HEAD", "refs/heads/*", tagPrefix+"*")
	g.refs = gitodb.Refs{}
	for line := range strings.Lines(string(listed)) {
		err = cmp.Or(err, g.refs.Add(strings.TrimSpace(line)))
	}
	if err == nil {
		g.main, digest, err = digestOf(g.refs, g.Branch)
	}
	return digest, err
}

// fetch leaves the copy's HEAD unborn, so git-lfs finds no .lfsconfig there to obey.
func (g *Remote) fetch(r *run) (err error) {
	const branch = "imported"
	dir := filepath.Join(r.Work, "clone.git")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	git := func(args ...string) error {
		_, err := g.git(r.ctx, dir, append([]string{"--git-dir=" + dir}, args...)...)
		return err
	}
	for _, args := range [][]string{
		{"init", "--quiet", "--bare", "--template=", "--initial-branch=unborn"},
		{"config", "--", "remote.origin.url", g.URL},
		{"config", "lfs.storage", "lfs"},
		{"fetch", "--quiet", "--no-auto-gc", "--no-recurse-submodules", "--update-shallow", "origin", g.main + ":refs/heads/" + branch, tagPrefix + "*:" + tagPrefix + "*"},
	} {
		if err := git(args...); err != nil {
			return err
		}
	}
	if r.repo, r.tip, err = r.openRepo(dir, "", branch); err != nil {
		return err
	}
	fetchAll := sync.OnceValue(func() error {
		switch err := git("lfs", "fetch", "--all", "origin"); {
		case err == nil || strings.Contains(err.Error(), "[404]"): // it has fetched the others
			return nil
		case strings.Contains(err.Error(), "is not a git command"):
			return errors.New("the repository has LFS files, and at a URL those need git-lfs; install it")
		default:
			return err
		}
	})
	r.fetchLFS = func(wire.Hash, string) error { return fetchAll() }
	return r.warnOfBranches(g.refs)
}

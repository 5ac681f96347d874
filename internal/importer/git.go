package importer

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/gitodb"
	"github.com/cairn-workspaces/cairn/internal/gitrepo"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// contents is what a source has fetched.
type contents struct {
	repo  *gitodb.Repo // nil if there is no commit
	tip   wire.GitID
	repos []*gitodb.Repo // all that are open; LFS content may lie in any
	// fetchLFS, if set, puts an LFS object that none has into one, or at a path, if it can.
	fetchLFS func(id wire.Hash, path string) error
	lfs      map[wire.Hash]lfsFile
	disk     disk
	// awaitsContent is set if the head names content that the source may yet get.
	awaitsContent bool
}

func (c *contents) close() {
	for _, repo := range c.repos {
		repo.Close()
	}
	if c.disk.stage != nil {
		_ = c.disk.stage.root.Close()
	}
}

// openRepo opens a repository, and returns the commit of its main line. That is zero if it has none.
func (c *contents) openRepo(dir, head, branch string) (*gitodb.Repo, wire.GitID, error) {
	repo, err := gitodb.Open(dir, head)
	if err != nil {
		return nil, wire.GitID{}, err
	}
	c.repos = append(c.repos, repo)
	main, err := repo.Refs.Main(branch)
	return repo, repo.Refs[main], err
}

// digestOf sums up the refs that an import takes.
func digestOf(refs gitodb.Refs, branch string) (main string, digest wire.Hash, _ error) {
	main, err := refs.Main(branch)
	if err == nil && main == "" {
		err = fmt.Errorf("%w: the repository has no commit", ErrNoProject)
	}
	text := []byte(refs[main].String())
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		if strings.HasPrefix(name, tagPrefix) {
			text = fmt.Appendf(text, "\n%s %s", refs[name], name)
		}
	}
	return main, sha256.Sum256(text), err
}

// warnOfBranches names the branches whose work the main line lacks.
func (r *run) warnOfBranches(refs gitodb.Refs) error {
	var others []string
	merged := map[wire.GitID]bool{}
	for ref, id := range refs {
		if name, isBranch := strings.CutPrefix(ref, "refs/heads/"); isBranch && id != r.tip {
			if err := r.repo.Walk(r.tip, merged); err != nil {
				return err
			}
			if !merged[id] {
				others = append(others, name)
			}
		}
	}
	r.warnOf("only the main line and tags are imported, and these branches have more", others)
	return nil
}

// Directory is a repository on this machine, bare or not.
type Directory struct {
	dir, head, branch string
}

// FindDirectory returns the repository at a path, if there is one. Branch may be empty.
func FindDirectory(path, branch string) (*Directory, bool) {
	if dir, head, found := gitrepo.Locate(path); found {
		return &Directory{dir, head, branch}, true
	}
	head, noHead := os.Stat(filepath.Join(path, "HEAD"))
	_, noObjects := os.Stat(filepath.Join(path, "objects"))
	return &Directory{dir: path, branch: branch}, noHead == nil && noObjects == nil && !head.IsDir()
}

func (d *Directory) survey(context.Context) (wire.Hash, error) {
	repo, err := gitodb.Open(d.dir, d.head)
	if err != nil {
		return wire.Hash{}, err
	}
	defer repo.Close()
	_, digest, err := digestOf(repo.Refs, d.branch)
	return digest, err
}

func (d *Directory) fetch(r *run) (err error) {
	if r.repo, r.tip, err = r.openRepo(d.dir, d.head, d.branch); err != nil {
		return err
	}
	if _, r.digest, err = digestOf(r.repo.Refs, d.branch); err != nil { // it may have moved since the survey
		return err
	}
	return r.warnOfBranches(r.repo.Refs)
}

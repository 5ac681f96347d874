package cairn

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

// frozenUpkeepDir has two workspaces that were imported, purged, collected and archived, of which
// one is encrypted and has had its key rotated. A third was deleted. Its key opens nothing else.
const frozenUpkeepDir = "testdata/format1-upkeep"

var frozenWorkspaces = []string{"plain", "encrypted"}

// site is a directory with a store and a key file.
type site string

func (s site) path(names ...string) string {
	return filepath.Join(string(s), filepath.Join(names...))
}

func (s site) options(workspace string) Options {
	options := Options{Store: s.path("store"), Workspace: workspace, Home: s.path("home"), Author: "Ada <ada@example.com>"}
	if workspace == "encrypted" {
		options.KeyFile = s.path("test-only-key.txt")
	}
	return options
}

// open returns a workspace in a new directory.
func (s site) open(t *testing.T, workspace string) *pod {
	t.Helper()
	root, err := os.MkdirTemp(string(s), "work")
	must(t, err)
	w, err := Open(t.Context(), root, s.options(workspace))
	must(t, err)
	return &pod{Workspace: w, t: t}
}

func (s site) thaw(t *testing.T, workspace, ref string) *pod {
	t.Helper()
	p := s.open(t, workspace)
	_, err := p.Restore(t.Context(), RestoreOptions{Ref: ref, ForeignDeps: true})
	must(t, err)
	return p
}

func TestFrozenStoreAfterUpkeep(t *testing.T) {
	if *regenerate {
		freezeUpkeep(t)
	}
	s := site(t.TempDir())
	must(t, os.CopyFS(string(s), os.DirFS(frozenUpkeepDir)))
	for name, want := range frozenManifest(t, frozenUpkeepDir) {
		workspace, ref, _ := strings.Cut(name, " ")
		if got := s.thaw(t, workspace, ref).tree(); got.String() != want {
			t.Fatalf("%s comes back as\n%swant\n%s", name, got, want)
		}
	}
	for _, workspace := range frozenWorkspaces {
		p := s.thaw(t, workspace, "")
		_, err := p.Verify(t.Context(), VerifyOptions{})
		must(t, err)
		parity, err := p.Parity(t.Context(), 0)
		if must(t, err); parity.Archive == nil || !slices.Equal(p.thinned(), []uint64{3}) {
			t.Fatalf("%s has the archive %+v, and the thinned checkpoints %v", workspace, parity.Archive, p.thinned())
		}

		head := p.save(treetest.Files{"f": "later\n", "leak": "still barred\n"})
		p.collectIn(40)
		must(t, os.Remove(p.path("leak")))
		treetest.Equal(t, "a cold start after another collection", s.thaw(t, workspace, "").tree(), p.tree())
		git := treetest.Git{T: t, Dir: s.path(workspace + ".git")}
		_, err = p.ExportGit(t.Context(), git.Dir)
		must(t, err)
		if git.Run("fsck", "--strict"); git.Run("rev-parse", "main") != head.Commit || git.Run("rev-list", "--count", "v1") != "3" {
			t.Fatalf("%s has the commits\n%s", workspace, git.Run("log", "--graph", "--oneline", "--all"))
		}
	}
	_, err := s.open(t, "deleted").Restore(t.Context(), RestoreOptions{})
	wantCode(t, "a restore of the deleted workspace", err, ErrDeleted)
}

// freezeUpkeep writes that store, its key and its manifest.
func freezeUpkeep(t *testing.T) {
	s, manifest := site(neutralDir(t)), map[string]string{}
	_, err := GenerateKey(s.options("encrypted").KeyFile, false)
	must(t, err)
	origin := mergedRepository(t, s.path("origin"))
	for _, workspace := range frozenWorkspaces {
		store, err := OpenStore(t.Context(), s.options(workspace))
		must(t, err)
		_, err = store.Import(t.Context(), workspace, ImportOptions{From: origin})
		must(t, err)
		p := s.thaw(t, workspace, "")
		turn := func(n int) {
			p.save(treetest.Files{"f": fmt.Sprintln(n), ".env": fmt.Sprintln("TURN", n), dep: fmt.Sprintln("version", n)})
		}
		turn(3)
		turn(4)
		_, err = p.Purge(t.Context(), []string{"leak"}, PurgeOptions{})
		must(t, err)
		if workspace == "encrypted" {
			_, err = p.ChangeKeys(t.Context(), KeyChange{Rotate: true})
			must(t, err)
		}
		_, err = p.GC(t.Context(), GCOptions{Now: time.Now().AddDate(0, 0, 2)}) // what it retires still waits
		must(t, err)
		_, err = p.SetMode(t.Context(), DualShadow)
		must(t, err)
		turn(5)
		for _, ref := range []string{"1", "v1", "3", "4", "main"} {
			manifest[workspace+" "+ref] = s.thaw(t, workspace, ref).tree().String()
		}
	}
	deleted := s.open(t, "deleted")
	deleted.save(treetest.Files{"f": "1\n"})
	_, err = deleted.Delete(t.Context(), DeleteOptions{})
	must(t, err)

	key, err := os.ReadFile(s.options("encrypted").KeyFile)
	must(t, err)
	must(t, os.RemoveAll(frozenUpkeepDir))
	treetest.Write(t, frozenUpkeepDir, treetest.Files{"manifest": manifestText(manifest), "test-only-key.txt": string(key)})
	must(t, os.CopyFS(filepath.Join(frozenUpkeepDir, "store"), os.DirFS(s.path("store"))))
}

// mergedRepository makes a repository of three commits, whose last is a merge with the tag v1.
func mergedRepository(t *testing.T, dir string) string {
	must(t, os.Mkdir(dir, 0o755))
	git := treetest.Git{T: t, Dir: dir, Env: []string{
		"GIT_AUTHOR_NAME=Ada", "GIT_AUTHOR_EMAIL=ada@example.com", "GIT_COMMITTER_NAME=Ada", "GIT_COMMITTER_EMAIL=ada@example.com",
	}}
	commit := func(files treetest.Files) {
		treetest.Write(t, dir, files)
		git.Run("add", "-A")
		git.Run("commit", "-m", "Change")
	}
	git.Run("init", "-b", "main")
	commit(treetest.Files{"f": "1\n", "leak": "first\n"})
	git.Run("checkout", "-b", "side")
	commit(treetest.Files{"f": "2\n", "leak": "second\n"})
	git.Run("checkout", "main")
	git.Run("merge", "--no-ff", "--no-edit", "side")
	git.Run("tag", "-a", "-m", "First release", "v1")
	return dir
}

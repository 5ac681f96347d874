package gitrepo

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

func TestOpenWithoutRepository(t *testing.T) {
	home := isolate(t)
	t.Setenv("GIT_DIR", initRepo(t, home+"/other")+"/.git")
	treetest.WriteFile(t, home+"/junk/.git", "not a gitfile")
	must(t, os.Mkdir(home+"/fifo", 0o755))
	must(t, syscall.Mkfifo(home+"/fifo/.git", 0o644))
	for _, dir := range []string{home, home + "/missing", home + "/junk", home + "/fifo"} {
		if Open(dir) != nil {
			t.Errorf("%s passed for a repository", dir)
		}
	}
}

func TestLinkedWorktree(t *testing.T) {
	home := isolate(t)
	dir, linked := initRepo(t, home+"/r"), home+"/linked"
	git(t, dir).Run("commit", "-qm", "x", "--allow-empty")
	git(t, dir).Run("worktree", "add", "-q", linked)
	track(t, linked, "100644", 0, "mine")
	git(t, dir).Run("config", "user.email", "shared")
	git(t, dir).Run("config", "extensions.worktreeConfig", "true")
	git(t, linked).Run("config", "--worktree", "user.name", "linked")

	checkIndex(t, linked)
	repo := Open(linked)
	if repo.InfoExclude != dir+"/.git/info/exclude" || repo.InfoAttributes != dir+"/.git/info/attributes" ||
		repo.Config.UserName != "linked" || repo.Config.UserEmail != "shared" || Open(dir).Config.UserName != "" {
		t.Errorf("got %+v", repo)
	}
}

func TestRelativeGitfileBehindSymlink(t *testing.T) {
	home := isolate(t)
	dir := initRepo(t, home+"/super/sub", "--separate-git-dir="+home+"/super/module.git")
	treetest.WriteFile(t, dir+"/.git", "gitdir: ../module.git\r\n")
	track(t, dir, "100644", 0, "a")
	must(t, os.Symlink(dir, home+"/link"))
	t.Chdir(home)
	checkIndex(t, "link")
	if got := Open("link").InfoExclude; got != home+"/super/module.git/info/exclude" {
		t.Errorf("got %s", got)
	}
}

func TestBrokenRepositoryStillOpens(t *testing.T) {
	home := isolate(t)
	treetest.WriteFile(t, home+"/.gitconfig", "[user]\nname = global")
	treetest.WriteFile(t, home+"/dangling/.git", "gitdir: gone")
	treetest.WriteFile(t, home+"/corrupt/.git/config", "[user]\nname = local\n[[[")
	must(t, os.MkdirAll(home+"/fifos/.git", 0o755))
	for _, name := range []string{"config", "commondir", "index"} {
		must(t, syscall.Mkfifo(home+"/fifos/.git/"+name, 0o644))
	}
	for name, wantErr := range map[string]error{"dangling": nil, "corrupt": nil, "fifos": ErrNotRegular} {
		repo := Open(home + "/" + name)
		if ix, err := repo.Index(); repo.Config.UserName != "global" || !ix.Empty() || !errors.Is(err, wantErr) {
			t.Errorf("%s: %+v, %v", name, repo, err)
		}
	}
}

func TestReadSmall(t *testing.T) {
	dir := t.TempDir()
	treetest.WriteFile(t, dir+"/file", "text")
	treetest.WriteFile(t, dir+"/huge", "")
	must(t, os.Truncate(dir+"/huge", maxSmallFile+1))
	must(t, syscall.Mkfifo(dir+"/fifo", 0o644))
	if data, err := ReadSmall(dir + "/file"); string(data) != "text" || err != nil {
		t.Errorf("got %q, %v", data, err)
	}
	for name, want := range map[string]error{"huge": ErrTooLarge, "fifo": ErrNotRegular, ".": ErrNotRegular, "missing": fs.ErrNotExist} {
		if _, err := ReadSmall(dir + "/" + name); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}

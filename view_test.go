package cairn

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

// oracle returns stock git for a pod's files, with its repository kept apart.
func oracle(p *pod) treetest.Git {
	git := p.git()
	git.Env = []string{"GIT_DIR=" + filepath.Join(p.root, "../oracle"), "GIT_WORK_TREE=" + p.root}
	git.Run("init", "--quiet", "--template=")
	return git
}

// commitLike commits all of git's work tree with a checkpoint's author, time and message.
func commitLike(git treetest.Git, checkpoint Checkpoint, parent string) string {
	git.Run("add", "-A")
	for _, role := range []string{"GIT_AUTHOR", "GIT_COMMITTER"} {
		git.Env = append(slices.Clip(git.Env), role+"_NAME=Ada", role+"_EMAIL=ada@example.com", fmt.Sprintf("%s_DATE=%d +0000", role, checkpoint.CreatedAt.Unix()))
	}
	args := []string{"commit-tree", git.Run("write-tree"), "-m", checkpoint.Message}
	if parent != "" {
		args = append(args, "-p", parent)
	}
	return git.Run(args...)
}

func numstat(git treetest.Git, from, to string) (counts [3]int) {
	for line := range strings.Lines(git.Run("diff", "--numstat", "-M", from, to)) {
		fields := strings.Fields(line)
		added, _ := strconv.Atoi(fields[0]) // a binary file has dashes
		deleted, _ := strconv.Atoi(fields[1])
		counts = [3]int{counts[0] + 1, counts[1] + added, counts[2] + deleted}
	}
	return counts
}

func TestCommitsAndCountsEqualGits(t *testing.T) {
	t.Parallel()
	p, editor := newPod(t, newMemStore()), treetest.NewEditor(t, 5)
	git := oracle(p)
	commit, from := "", git.Run("write-tree")
	p.write(treetest.Files{"binary": "\x00\x01", "empty": "", "no newline": "x", "crlf": "a\r\n"})
	for turn := range 70 {
		for range 1 + turn%4 {
			editor.EditSource(p.root)
		}
		// Git takes any two empty files for a rename, and Cairn only namesakes.
		for path, entry := range p.tree() {
			if path != "empty" && entry.Content == treetest.Digest(nil) {
				p.write(treetest.Files{path: fmt.Sprintln(turn)})
			}
		}
		result, err := p.Checkpoint(t.Context(), CheckpointOptions{Message: []string{"", "Subject\n\nA body, 名."}[turn%2]})
		must(t, err)
		if result.Commit == commit {
			git.Run("add", "-A")
			git.Run("diff", "--cached", "--exit-code", commit)
			continue
		}
		if commit = commitLike(git, result.Checkpoint, commit); result.Commit != commit {
			t.Fatalf("turn %d has the commit %s, and git makes %s of\n%s", turn, result.Commit, commit, p.tree())
		}
		if got, want := [3]int{result.FilesChanged, result.Additions, result.Deletions}, numstat(git, from, commit); got != want {
			t.Errorf("turn %d counts %v, and git %v:\n%s", turn, got, want, git.Run("diff", "--numstat", "--summary", "-M", from, commit))
		}
		if from = commit; turn%20 == 19 { // ids must also follow from a listing that was read back
			p = restoredPod(t, p.bucket, "")
			git.Dir, git.Env[1] = p.root, "GIT_WORK_TREE="+p.root
		}
	}
	git.Run("fsck", "--strict")
}

func TestPointersEqualGitLFS(t *testing.T) {
	t.Parallel()
	const own = "*.bin filter=lfs\n*.png -filter"
	p := newPod(t, newMemStore())
	p.write(treetest.Files{
		".gitattributes": own, "a.bin": "by attribute", "empty.bin": "", "small.txt": "small", "large.txt": strings.Repeat("large\n", 100),
		"media/[x] *.PNG": "by ending", "media/[x] y.txt": "plain", "media/deeper/b.png": "against the project's attributes",
	})
	result, err := p.Checkpoint(t.Context(), CheckpointOptions{LFSThreshold: 500})
	must(t, err)

	block := func(patterns ...string) string {
		const attributes = " filter=lfs diff=lfs merge=lfs -text\n"
		return "# cairn: start (generated)\n" + strings.Join(patterns, attributes) + attributes + "/.gitattributes !filter\n# cairn: end\n"
	}
	p.write(treetest.Files{
		".gitattributes": own + "\n" + block("/a.bin", "/large.txt"), "media/.gitattributes": block(`"/\\[x] \\*.PNG"`), "media/deeper/.gitattributes": block("/b.png"),
	})
	git := oracle(p)
	git.Run("config", "filter.lfs.clean", "git-lfs clean -- %f")
	git.Run("config", "filter.lfs.required", "true")
	if want := commitLike(git, result.Checkpoint, ""); result.Commit != want {
		t.Fatalf("the commit is %s, and git-lfs makes %s of\n%s", result.Commit, want, git.Run("ls-tree", "-r", "-l", want))
	}
	if blob := git.Run("show", result.Commit+":media/[x] *.PNG"); !strings.HasPrefix(blob, "version https://git-lfs") {
		t.Fatalf("git-lfs made no pointer, but %q", blob)
	}
}

func TestNamesThatGitRejectsAreSavedButNotShown(t *testing.T) {
	p := newPod(t, newMemStore())
	first := p.save(treetest.Files{"a": "a\n"})
	must(t, os.Symlink("a", p.path(".gitmodules")))
	second := p.save(treetest.Files{"git~1": "x\n", "d/.git./f": "x\n"})
	if !second.Created || second.Commit != first.Commit || second.FilesChanged != 0 {
		t.Fatalf("after %+v came %+v", first, second)
	}
	wantStored(t, p.bucket, "", p.tree())
}

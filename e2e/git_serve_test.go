package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

// gitUser returns a machine with git-lfs, whose $URL is the clone address for a scope.
func (s *liveServer) gitUser(scope, script string) *machine {
	s.t.Helper()
	m := s.world.machine("")
	m.extraEnv = []string{"URL=" + s.cloneURL(s.token(scope, workspaceName)), "GIT_TERMINAL_PROMPT=0"}
	m.sh("git lfs install --skip-repo; git config --global lfs.locksverify false; " + script)
	return m
}

func (s *liveServer) gitClone(scope string) *machine {
	s.t.Helper()
	return s.gitUser(scope, "git clone -q $URL .")
}

// wantCleanClone makes git read every file again.
func (m *machine) wantCleanClone() {
	m.t.Helper()
	m.wantOutput("git fsck --strict --no-dangling; git ls-files -z | xargs -0 touch -h -d 2001-01-01 --; git status --porcelain 2>/dev/null", "")
}

// checkedOut returns the files that git would carry, less those of attributes.
func (m *machine) checkedOut() treetest.Tree {
	files := treetest.Tree{}
	for path, entry := range treetest.Snapshot(m.t, m.dir) {
		if !entry.Mode.IsDir() && !strings.HasPrefix(path, ".git/") && filepath.Base(path) != ".gitattributes" {
			files[path] = treetest.Entry{Mode: entry.Mode & (os.ModeType | 0o100), Content: entry.Content}
		}
	}
	return files
}

func (m *machine) wantCheckoutOf(source *machine) {
	m.t.Helper()
	treetest.Equal(m.t, "the checkout", m.checkedOut(), source.checkedOut())
}

func (m *machine) commitOf(ref string) string {
	m.t.Helper()
	return answer[struct{ Commit string }](m.start("show", ref), exitDone).Commit
}

// refusedWith runs a script that must fail, and say these things.
func (m *machine) refusedWith(script string, words ...string) {
	m.t.Helper()
	output, err := m.shell(m.t.Context(), script).CombinedOutput()
	if err == nil {
		m.t.Fatalf("%s succeeded:\n%s", script, output)
	}
	wantContains(m.t, string(output), words...)
}

func TestGitFollowsTheHistory(t *testing.T) {
	onBothDatabases(t, func(_ *testing.T, s *liveServer) {
		m := s.world.machine("seq 9 >a; echo one >logo.png")
		m.turns("", "echo b >b")
		clone := s.gitClone("read")
		stale := s.cold()
		m.turns("echo two >logo.png; rm b")
		m.sh("cairn tag v1 -m 'The first'")
		stale.sh("echo c >c")
		rescued := stale.checkpointExits(exitRescued).Branch
		clone.wantOutput("git pull -q; git cat-file -t v1; git tag -n; git rev-parse v1^{} origin/"+rescued,
			"tag\nv1              The first\n"+m.commitOf("3")+"\n"+m.commitOf("4"))
		clone.wantCheckoutOf(m)

		m.change("merge", rescued)
		m.change("rollback", "1", "logo.png")
		clone.wantOutput("git -c protocol.version=0 pull -q --prune; git rev-parse HEAD HEAD~^2; git branch -r --list '*rescued*'", m.commitOf("main")+"\n"+m.commitOf("4"))
		clone.wantCheckoutOf(m)
		clone.wantCleanClone()
		published := answer[struct{ Tag string }](m.start("publish", "www"), exitDone).Tag
		clone.wantOutput("git fetch -q; git describe", published)

		for _, version := range []string{"0", "2"} {
			other := s.gitUser("read", "git config --global protocol.version "+version+"; git clone -q --depth 1 --filter=blob:none $URL .")
			other.wantCheckoutOf(m)
			other.wantOutput("git rev-list --count HEAD; git fetch -q --unshallow; git rev-list --objects --missing=print HEAD | grep -q '^?'; git show v1~:b", "1\nb")
			other.wantCleanClone()
		}

		const everything = "git for-each-ref; git fsck --strict --no-dangling"
		exported := s.gitUser("read", "cairn export --git ../shop.git >/dev/null 2>&1; git clone -q file://$HOME/shop.git .")
		exported.wantOutput(everything, clone.sh(everything))
		exported.wantCheckoutOf(m)
	})
}

func TestEveryCommitOfARandomHistoryChecksOut(t *testing.T) {
	t.Parallel()
	for seed, mode := range []string{"git_only", "dual_shadow", "s3"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			s, m, editor := w.serve(w.sqlite()), w.machine("echo 1 >f; cairn checkpoint; cairn mode "+mode), treetest.NewEditor(t, uint64(seed))
			clone, sources := s.gitClone("write"), map[string]treetest.Tree{}
			for turn := range 12 {
				for range 6 {
					editor.EditSource(m.dir)
				}
				m.sh(fmt.Sprintf("echo %d >%d.png", turn, turn%3))
				sources[answer[struct{ Commit string }](m.start("checkpoint"), exitDone).Commit] = m.checkedOut()
				if turn%5 == 0 {
					clone.sh("git fetch -q")
				}
			}
			clone.sh("git pull -q")
			for commit, source := range sources {
				clone.sh("git checkout -q " + commit)
				treetest.Equal(t, commit, clone.checkedOut(), source)
			}
			clone.sh("git checkout -q main")
			for range 30 {
				editor.EditSource(clone.dir)
			}
			clone.sh("git add -A; git commit -qm edits; git push -q")
			m.restore()
			clone.wantCheckoutOf(m)
			clone.wantCheckoutOf(w.cold())
			wantEqual(t, "created", m.checkpoint().Created, false)
			clone.wantCleanClone()
		})
	}
}

func TestACloneIsCleanWhateverTheAttributes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s, m := w.serve(w.sqlite()), w.machine("")
	const crlf, content = "a\r\nb\r\n", "the real thing"
	pointer := fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", oidOf(content), len(content))
	treetest.Write(t, m.dir, treetest.Files{
		".gitattributes": "* text=auto\n*.bat text eol=crlf\n*.sh eol=lf\n*.c ident\n\"a b.t\" text\n[attr]dos eol=crlf\n*.u working-tree-encoding=UTF-16\n" +
			"assets/** filter=lfs -text\n*.f filter=unknown",
		"auto": crlf, "mixed": "a\r\nb\n", "crlf.bat": crlf, "lf.bat": "a\n", "crlf.sh": crlf, "id.c": "$Id: old $ $Id$\n", "a b.t": crlf, "x.u": "\xff\xfea\x00", "x.f": crlf,
		"sub/.gitattributes": "*.txt text\r\n*.m dos\r\n*.png -filter text\r\n", "sub/a.txt": crlf, "sub/a.m": crlf, "sub/a.png": crlf,
		"only/.gitattributes": "* text eol=lf\n", "only/a": crlf,
		"assets/a": "large", "assets/empty": "", "assets/keep/.gitignore": "x\n", "assets/skipped": pointer, "plain-pointer": pointer,
	})
	m.checkpoint()
	clone := s.gitClone("write")
	clone.wantCheckoutOf(m)
	clone.wantCleanClone()

	clone.sh(`git mv plain-pointer moved; echo '*.md text' >>only/.gitattributes; printf 'c\r\n' >>crlf.bat; git commit -qam edit; git config lfs.allowincompletepush true; git push -q`)
	m.restore()
	m.wantOutput("cat only/.gitattributes crlf.bat; ls -A assets", "* text eol=lf\n*.md text\n"+crlf+"c\r\na\nempty\nkeep\nskipped")
	wantEqual(t, "created", m.checkpoint().Created, false)

	m.turns("printf '" + content + "' >assets/skipped")
	clone = s.gitClone("read")
	clone.wantCheckoutOf(m)
	clone.wantCleanClone()
}

func TestNothingPrivateCanBeFetched(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *liveServer) {
		m := s.world.machine("git init -q; echo data/ >.gitignore; mkdir data node_modules; echo 1 >f")
		m.turns("", "for f in .env data/a.png node_modules/x; do printf PRIVATE >$f; done; git add -A; git commit -qm all --no-verify; git rm -rq --cached node_modules; echo 2 >f", "rm .gitignore")
		clone := s.gitUser("read", "git clone -q --mirror $URL .")
		clone.wantOutput("git cat-file --batch-all-objects --batch | grep -ac 'PRIVATE\\|a.png\\|[.]env' || true", "0")
		for _, id := range strings.Fields(m.sh("git hash-object .env; git rev-parse HEAD")) {
			clone.refusedWith("git fetch origin "+id, id)
		}
		wantEqual(t, "status", s.api("GET "+lfsPath+"/objects/"+oidOf("PRIVATE"), nil).status, http.StatusNotFound)
		clone.refusedWith("git ls-remote "+s.cloneURL(s.token("read", "other")), "fatal")
	})
}

func TestABrokenWorkspaceFailsAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.serve(w.sqlite())
	odd := w.machine(`printf '[submodule "../x"]\npath = -x\nurl = -x\n[' >.gitmodules; printf '%03000d\n' 0 >.gitattributes`)
	odd.checkpoint()
	w.machine("seq 1000 >f; cairn -w damaged checkpoint; for entry in $CAIRN_STORE/damaged/log/*; do chmod u+w $entry; echo x >>$entry; done")
	user := s.gitUser("write", "")
	user.refusedWith("git clone "+strings.Replace(s.cloneURL(s.admin), workspaceName, "damaged", 1)+" .", "damaged")
	user.refusedWith("git clone "+strings.Replace(s.cloneURL(s.admin), workspaceName, "unknown", 1)+" .", "there is no workspace unknown")
	user.sh("git clone -q $URL .; echo 1 >f; git add f; git commit -qm f; git push -q")
	user.wantCheckoutOf(w.cold())
}

func TestWithoutGitOnlyGitFails(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m, withGit := w.machine("echo 1 >f; cairn checkpoint"), w.env
	must(t, os.Symlink("/bin/mkdir", filepath.Join(w.base, "mkdir"))) // the fixture needs it
	w.env = append(slices.Clip(w.env), "PATH="+w.base)
	s := w.serve(w.sqlite())
	wantContains(t, answer[failure](m.start("export", "--git", m.path("out")), exitFailed).Message, "git is not on the PATH")
	w.env = withGit
	m.wantOutput("ls -A", "f")
	s.gitUser("read", "").refusedWith("git clone $URL .", "git is not on the PATH")
	wantEqual(t, "status", s.api("GET "+project+"/checkpoints/1/diff", nil).status, http.StatusOK)
}

func TestClonesGoOnBesideEvictionAndRepacking(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	cache := filepath.Join(w.base, "cache")
	s := w.serve(w.sqlite(), "--cache-dir", cache, "--cache-size", "1KB", "--git-processes", "2")
	user := s.gitUser("read", "")
	user.extraEnv = append(user.extraEnv, "BASE="+strings.TrimSuffix(s.cloneURL(s.admin), workspaceName+"/git"))
	user.sh(`follow() {
			mkdir $1; seq 5000 >$1/f; cairn -C $1 -w $1 checkpoint; git clone -q $BASE$1/git $1.clone
			for i in $(seq $2); do echo $i >>$1/f; cairn -C $1 -w $1 checkpoint; git -C $1.clone pull -q; cmp $1/f $1.clone/f; done
		}
		follow a 14 & a=$!; follow b 3 & b=$!; follow c 3 & c=$!; wait $a; wait $b; wait $c`)
	eventually(t, "one mirror to be left", func() bool {
		mirrors, _ := filepath.Glob(cache + "/git-0/*")
		return len(mirrors) == 1
	})
}

func TestCloneOfManyEditsComesAsDeltas(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.serve(w.sqlite())
	s.sandbox("head -c 75000 /dev/urandom | base64 >f").sh("for i in $(seq 10); do echo $i >>f; cairn checkpoint; done")
	eventually(t, "a clone with one copy of the file", func() bool {
		size, err := strconv.Atoi(s.gitClone("read").sh("cat .git/objects/pack/*.pack | wc -c"))
		return err == nil && size < 150_000
	})
}

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

const (
	allCommits = "git log --tags HEAD --format='%H %P %an %at %s' | sort"
	allTags    = "git for-each-ref refs/tags"
)

func TestImportKeepsCommitsAndTags(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *liveServer) {
		origin := s.origin(`echo '*.bin filter=lfs -text' >.gitattributes; echo '*.bat text eol=lf' >>.gitattributes; mkdir -p dir/deep
			seq 2000 >dir/deep/a; echo raw >raw.png; echo one >a.bin; echo x >run; ci first; git tag light
			git checkout -qb side; echo brief >brief.bin; ci brief; git tag -am 'On the side' v0; rm brief.bin; ln -s /nowhere link; ci side
			git checkout -q main; seq 2001 >dir/deep/a; chmod +x run; echo two >a.bin; tick; git commit -qam "$(printf 'Two\n\nlines')" --author 'Bo <bo@example.com>'
			git merge -q side -m Merge; git tag -am 'The first' v1; git tag -am Live publish/www/1600000999; git tag -am Live publish/www/999
			git checkout -qb fix v1~; echo fix >fix; ci fix; git tag -am Fixed v0.1; git checkout -q main; git gc -q
			rm -r dir; echo file >dir; echo '*.txt filter=lfs' >>.gitattributes; echo t >t.txt; ci file; ci empty`)
		treetest.Write(t, origin.dir, treetest.Files{"名 \"[x]\n\xff": "odd", "-r": "dash", "empty": "", "noise": treetest.Noise(1, 5<<20)})
		origin.then("ci odd")
		m := s.world.machine("")
		m.extraEnv = []string{"PATH=/nowhere"} // it needs no git
		var done imported
		origin.wantUntouched(origin.dir, func() { done = m.importExits(exitDone, origin.dir) })
		m.extraEnv = nil
		wantEqual(t, "tags", done.Tags, 6)
		wantList(t, "rescued", done.Rescued)
		wantContains(t, done.warnings(), "these branches have more: fix")

		var rows []string
		for _, row := range answer[[]struct {
			Commit, Branch, Author, Message string
			At                              string `json:"created_at"`
		}](m.start("log"), exitDone) {
			if row.Branch == "main" {
				rows = append(rows, fmt.Sprint(row.Commit, " ", row.Author, " ", row.At, " ", row.Message, "\n"))
			}
		}
		origin.wantOutput(`TZ=UTC git log --first-parent --date=format-local:%FT%TZ --format='%H %an <%ae> %ad %B'`, strings.Join(rows, "\n"))
		m.wantOutput("cairn cat v0.1:fix; cairn cat v0:brief.bin; cairn show 2 --json | grep -o '\"additions\":[0-9]*' | head -1; cairn verify --read-data >/dev/null", "fix\nbrief\n\"additions\":1")
		m.restore()
		m.wantCheckoutOf(origin)
		wantEqual(t, "created", m.checkpoint().Created, false)

		clone := s.gitClone("write")
		clone.wantOutput(allCommits+"; "+allTags, origin.sh(allCommits+"; "+allTags))
		clone.wantCheckoutOf(origin)
		clone.wantOutput("git fsck --strict --no-dangling; git checkout -q v0; cat brief.bin a.bin; git checkout -q main", "brief\none")
		clone.sh(commitAll + "echo pushed >pushed; ci pushed; git push -q")
		m.restore()
		m.turns("echo next >next")
		clone.wantOutput("git pull -q --ff-only; git fsck --strict --no-dangling; cat next", "next")
	})
}

// Few names and few contents make branches come back to trees that others have had, as reverts do.
func TestImportOfRandomHistories(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		const commits = 150
		random, stream := rand.New(rand.NewPCG(seed, 0)), new(strings.Builder)
		pick := func(from ...string) string { return from[random.IntN(len(from))] }
		for i := 1; i <= commits; i++ {
			fmt.Fprintf(stream, "commit refs/heads/main\nmark :%d\ncommitter A <a@b> %[1]d +0000\ndata 0\n", i)
			if i > 1 {
				fmt.Fprintf(stream, "from :%d\n", max(1, i-1-random.IntN(3)*random.IntN(9)))
			}
			if i > 9 && random.IntN(4) == 0 {
				fmt.Fprintf(stream, "merge :%d\n", i-1-random.IntN(5))
			}
			switch path := pick("a", "d", "d/a", "d/a", "d/a", "d/b.png", "e/f/g"); random.IntN(12) {
			case 0:
				fmt.Fprintf(stream, "D %s\n", path)
			case 1:
				fmt.Fprintf(stream, "M 644 inline .gitattributes\ndata <<E\n%s\nE\n", pick("a filter=lfs", "* text", "#"))
			case 2, 3:
				fmt.Fprintf(stream, "M 644 inline d/new\ndata <<E\n%d\nE\n", i)
			default:
				fmt.Fprintf(stream, "M %s inline %s\ndata 1\n%s\n", pick("644", "644", "755", "120000"), path, pick("x", "y"))
			}
			if i%25 == 0 {
				fmt.Fprintf(stream, "reset refs/tags/t%d\nfrom :%[1]d\n", i)
			}
		}
		w := newWorld(t)
		origin := w.machine("git init -q --bare -b main")
		origin.write("../stream", []byte(stream.String()))
		origin.sh("git fast-import --quiet <../stream; git branch half main~5")
		origin.importExits(exitDone, origin.dir, "--branch", "half")
		origin.importExits(exitDone, origin.dir)
		w.machine("cairn export --git .").wantOutput("git fsck --strict --no-dangling; "+allCommits, origin.sh(allCommits))
		m, checkout := w.cold(), w.machine("git clone -q "+origin.dir+" .")
		m.wantCheckoutOf(checkout)
		wantEqual(t, "created", m.checkpoint().Created, false)
	}
}

func TestImportAgainAppendsAndReplacesNothing(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	origin, m := w.origin("echo 1 >f; ci one; git clone -q --bare . ../shop.git"), w.machine("")
	m.extraEnv = []string{"CAIRN_WORKSPACE="}
	bare := origin.home + "/shop.git"
	wantEqual(t, "name", m.importExits(exitDone, bare).Workspace, workspaceName)
	proxy.Reset(nil)
	wantEqual(t, "checkpoints", m.importExits(exitDone, "file://"+bare).Checkpoints, 0)
	wantEqual(t, "writes", proxy.Traffic().ByMethod["PUT"], 0)
	wantAtMost(t, "requests", int64(proxy.Traffic().Requests), 4)

	m.extraEnv = nil
	origin.then("git checkout -qb side; echo s >s; ci side; echo t >t; ci more; rm t; ci revert; echo u >s; ci last; git checkout -q main; echo 2 >f; ci two; git merge -q side -m merge; git tag v1 side")
	wantEqual(t, "checkpoints", m.importExits(exitDone, origin.dir).Checkpoints, 3)
	w.exported().sh("git fsck --strict")
	wantContains(t, m.importExits(exitDone, bare).warnings(), "older than what was imported")
	origin.then("git commit -q --amend -m amended; git tag -f v1")
	done := m.importExits(exitIncomplete, origin.dir)
	wantContains(t, done.warnings(), "no longer goes through")
	wantList(t, "missing", pathsOf(done.Missing), "refs/tags/v1")
	origin.then("git tag -f v1 side")
	wantContains(t, m.fails("WORKSPACE_EXISTS", "import", w.origin("echo other >f; ci other").dir), "shares no commit")

	worker := w.cold()
	worker.turns("echo mine >mine")
	worker.sh("cairn gc --grace 0s")
	origin.then("echo 3 >f; ci three; echo 4 >f; ci four")
	done = m.importExits(exitRescued, origin.dir)
	wantList(t, "rescued", done.Rescued, done.Checkpoint.Branch)
	w.cold().wantOutput("cat f mine", "2\nmine")
	worker.change("merge", done.Checkpoint.Branch)
	worker.wantOutput("cat f mine", "4\nmine")
	w.exported().wantOutput("git fsck --strict --no-dangling; git rev-parse HEAD^2", origin.sh("git rev-parse HEAD"))

	m.sh("echo 1 >f; cairn -w own checkpoint")
	wantContains(t, m.fails("WORKSPACE_EXISTS", "import", origin.dir, "-w", "own"), "left as it is")
}

func TestImportFromAURL(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.serve(w.sqlite())
	source := w.machine("echo one >a.png; printf '[lfs]\nurl = http://127.0.0.1:1/never\n' >.lfsconfig")
	source.turns("", "cairn tag v1; echo two >a.png")
	token := s.token("read", workspaceName)
	w.store = w.base + "/second"
	m := w.machine("")
	wantEqual(t, "checkpoints", m.importExits(exitDone, s.cloneURL(token)).Checkpoints, 2)
	m.wantOutput("cairn cat v1:a.png; cairn cat main:a.png", "one\ntwo")
	wantEqual(t, "checkpoints", m.importExits(exitDone, s.cloneURL(token)).Checkpoints, 0)
	message := m.fails("FAILED", "import", s.cloneURL("wrong-token"), "-w", "other")
	wantEqual(t, "the token is shown in "+message, strings.Contains(message, "wrong-token"), false)
	m.extraEnv = []string{"PATH=/nowhere"}
	wantContains(t, m.fails("FAILED", "import", s.cloneURL(token)), "needs git")
}

func TestImportOfRealHistories(t *testing.T) {
	t.Parallel()
	const (
		// forge makes main a commit with the given headers, on its last.
		forge = `forge() { git update-ref refs/heads/main $(printf "tree $1\nparent $(git rev-parse HEAD)\n$2\n\nold \351\n" | git hash-object -w --literally -t commit --stdin); git read-tree HEAD || true; }
			SIGNED='author A <a@b> 1 +0000\ncommitter A <a@b> 1 +0000'
			tree() { { printf "$1\0"; git rev-parse $2 | perl -ne 'chomp; print pack "H*", $_'; } | git hash-object -w --literally -t tree --stdin; }; `
		sameIDs = ""
	)
	for name, c := range map[string]struct {
		script, newIDs, warning, missing, check, want string
		oldFaults                                     bool
	}{
		"a submodule": {script: "git init -q sub; git -C sub commit -q --allow-empty -m x; ci sub 2>/dev/null", warning: "submodules", check: "ls", want: "f"},
		"committed secrets": {
			script:  "echo S=1 >.env; ci leak; git rm -q .env; echo cert >test.pem; ci gone",
			warning: ".env, test.pem", check: "echo S=2 >.env; cairn checkpoint >/dev/null 2>&1; cairn fork copy >/dev/null; cairn ls; ! grep -r S=1 $CAIRN_STORE/copy", want: "f\ntest.pem",
		},
		"tracked and ignored": {script: "echo f >.gitignore; ci ignore", warning: "leave the next commit: f", check: "cat f", want: "2"},
		"a shallow root": {
			script: "git tag -am v v1; git clone -q --depth 1 file://$PWD ../copy; rm -rf .git; mv ../copy/.git .", newIDs: "shallow clone", check: "cairn cat v1:f", want: "2",
		},
		"bad signatures": {
			script:    `forge $(git rev-parse HEAD:) 'author <a@b>  1 +05300\ncommitter A a@b 01'; ci next`,
			oldFaults: true, warning: "is malformed", check: "cairn log --json | grep -c 'old é'", want: "1",
		},
		"a padded mode": {script: `forge $(tree '040000 d' HEAD:) "$SIGNED"`, oldFaults: true, warning: "is malformed", check: "cat d/f", want: "2"},
		"no committer":  {script: `forge $(git rev-parse HEAD:) 'author A <a@b> 1 +0000'; ci next`, newIDs: "too malformed", check: "cat f", want: "2"},
		"a .git":        {script: `forge $(tree '40000 .git' HEAD:) "$SIGNED" 2>/dev/null`, newIDs: "does not allow .git", missing: ".git", check: "ls -A", want: ""},
		"a way out":     {script: `forge $(tree '40000 ..' HEAD:) "$SIGNED" 2>/dev/null`, newIDs: "does not allow ..", missing: "..", check: "ls -A", want: ""},
		"a long name":   {script: `forge $(tree "100644 $(printf %0300d 0)" HEAD:f) "$SIGNED"`, missing: strings.Repeat("0", 300), check: "ls -A", want: ""},
		"odd tags": {
			script:  "git tag 7; git tag file HEAD:f; git tag -am v inner; git tag -am v outer inner 2>/dev/null",
			warning: "outer has a new id", missing: "refs/tags/7 refs/tags/file", check: "cairn cat outer:f", want: "2",
		},
		"a linked working tree": {script: "cp -a . ../first; rm -rf .git f; git -C ../first worktree add -qb other $PWD; echo 3 >f; ci three", check: "cat f", want: "3"},
		"hooks and config": {
			script: `for hook in post-checkout reference-transaction fsmonitor; do printf '#!/bin/sh\ntouch $0.ran\n' >.git/hooks/$hook; chmod +x .git/hooks/$hook; done
				git -c core.hooksPath=/dev/null replace --graft HEAD; printf '[include]\npath = %s/fifo\n' $HOME >>.git/config; mkfifo $HOME/fifo`,
			check: "cairn log --json | grep -o '\"number\"' | wc -l; find ../.. -name '*.ran'", want: "2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			origin := w.origin(forge + "echo 1 >f; ci one; echo 2 >f; ci two; " + c.script)
			exit := exitDone
			if c.missing+c.newIDs != "" {
				exit = exitIncomplete
			}
			done := w.machine("").importExits(exit, origin.dir)
			wantContains(t, done.warnings(), c.warning)
			wantContains(t, done.NewIDs, c.newIDs)
			wantList(t, "missing", pathsOf(done.Missing), strings.Fields(c.missing)...)
			clone := w.machine("cairn export --git . >/dev/null")
			wantEqual(t, "fsck passes", clone.shell(t.Context(), "git fsck --strict").Run() == nil, !c.oldFaults)
			if name != "hooks and config" {
				wantEqual(t, "the ids are kept", clone.sh("git rev-parse HEAD") == origin.sh("git rev-parse HEAD"), c.newIDs == sameIDs)
			}
			w.cold().wantOutput(c.check, c.want)
		})
	}
}

func TestImportSaysWhatItCannotRead(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.machine("")
	for script, words := range map[string]string{
		"rm -rf .git; git init -q --object-format=sha256; ci one": "SHA-256",
		"": "has no commit",
		"ci one; git clone -q --shared . ../copy; mv .git ../lent; mv ../copy/.git .; echo $HOME/lent/objects >.git/objects/info/alternates": "borrows objects",
		"echo 1 >f; echo 2 >g; ci one; o() { git rev-parse HEAD:$1 | sed 's,..,.git/objects/&/,'; }; cp -f $(o f) $(o g)":                    "is damaged",
		"ci one; git branch -m trunk; git symbolic-ref HEAD refs/heads/gone":                                                                 "--branch",
	} {
		wantContains(t, answer[failure](m.start("import", w.origin(script).dir), exitFailed).Message, words)
	}
	wantContains(t, m.fails("NOT_FOUND", "import", w.base+"/nowhere"), "cannot be read")
	wantContains(t, m.fails("INVALID", "import", w.store), "the store itself")
	m.wantOutput("cairn workspaces --json", "[]")
}

func TestImportAfterAPurgeBringsNothingBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	origin, m := w.origin("echo LEAK >key; echo raw >a.png; ci one; git tag -am v v1; echo 1 >f; ci two"), w.machine("")
	m.importExits(exitDone, origin.dir)
	m.sh("cairn purge --yes key")
	origin.then("echo LEAK2 >key; echo 2 >f; ci three")
	m.importExits(exitIncomplete, origin.dir)
	w.exported().wantOutput("git fsck --strict --no-dangling; cat f; git rev-list --count HEAD; git cat-file --batch-all-objects --batch | grep -ac LEAK || true", "2\n3\n0")
}

// A tag gives a merged commit a checkpoint of its own, so two saves have brought that commit.
func TestPurgeOfACommitThatWasImportedTwice(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	origin, m := w.origin(`git lfs track '*.bin'; echo LEAK >key; ci one; git checkout -qb side; echo LEAK2 >key; echo LEAK3 >key.bin; echo kept >b.bin; ci two
		git tag inner; git rm -q b.bin; ci three; git checkout -q main; git merge -q --no-ff --no-edit side`), w.machine("")
	m.importExits(exitDone, origin.dir)
	m.sh("cairn purge --yes key; cairn purge --yes key.bin")
	w.exported().wantOutput(`git fsck --strict --no-dangling; git merge-base --is-ancestor inner main; git checkout -q inner; ls; cat b.bin
		git -C ../shop.git cat-file --batch-all-objects --batch | cat - ../shop.git/lfs/objects/*/*/* | grep -ac LEAK || true`, "b.bin\nkept\n0")
}

func TestImportCostsOneWriteForEachCommit(t *testing.T) {
	t.Parallel()
	const commits = 300
	w, proxy := newS3World(t)
	origin := w.origin("mkdir d0; echo raw >d0/a.png; ci one; git branch -m old; git checkout -q --orphan main; " + longHistory(commits) + "git checkout -q old d0/a.png; ci png; git branch -qD old")
	w.machine("").importExits(exitDone, origin.dir)
	wantAtMost(t, "requests", int64(proxy.Traffic().Requests), commits+40)
	proxy.Reset(nil)
	w.cold().wantCheckoutOf(origin)
	wantAtMost(t, "requests of a cold start", int64(proxy.Traffic().Requests), 40)

	// Building the repository for clones runs git a few times in all, also where commits have packs of their own.
	m := w.machine("")
	origin.then("for i in $(seq 20); do echo $i >d0/a.png; ci $i; done")
	m.importExits(exitDone, origin.dir)
	git := m.sh("command -v git")
	must(t, os.WriteFile(m.path("git"), []byte("#!/bin/sh\necho >>"+m.path("runs")+"\nexec "+git+` "$@"`), 0o755))
	m.wantOutput("PATH=$PWD:$PATH cairn export --git out >/dev/null; test $(wc -l <runs) -lt 8; "+git+" -C out rev-parse HEAD", origin.sh("git rev-parse HEAD"))
	wantEqual(t, "the first", slices.Index(messagesOf(m.log()), "1"), 0)
}

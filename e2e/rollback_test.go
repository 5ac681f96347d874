package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

func TestRollbackAndBackAgain(t *testing.T) {
	t.Parallel()
	for name, scripts := range map[string][2]string{
		"edits":                      {"echo 1 | tee f gone", "echo work | tee f new; rm gone"},
		"everything deleted":         {"echo 1 >f", "rm f"},
		"file and directory":         {"echo 1 >a; mkdir -p b/c; echo 2 >b/c/d", "rm -r a b; mkdir -p a/x; echo 3 | tee a/x/y b"},
		"file and symlink":           {"echo 1 >a; ln -s a b; ln -s 1 c", "rm a b c; ln -s b a; echo 2 >b; ln -s 2 c"},
		"empty directories":          {"mkdir -p a/b; touch f", "rm -r a; mkdir -p c/d"},
		"modes":                      {"mkdir d; echo 1 >f", "chmod 700 d f"},
		"read-only directories":      {"mkdir -p d/e; echo 1 >d/e/f; chmod 555 d/e d", "chmod 755 d d/e; echo 2 >d/e/f; mkdir d/n; touch d/n/g; chmod 555 d/n d/e d"},
		"hard links written through": {"echo 1 >a; ln a b", "echo 2 >a"},
		"hard link parted":           {"echo 1 >a; ln a b", "rm b; echo 2 >b"},
		"hard link made":             {"echo 1 >a; echo 2 >b", "ln -f a b; ln a c"},
		"mode of a hard link":        {"echo 1 >a; ln a b", "chmod 700 a"},
		"deps":                       {"mkdir -p node_modules/x; echo 1 | tee f node_modules/x/i", "echo 2 >node_modules/x/i; mkdir -p a/node_modules/y; touch a/node_modules/y/i"},
		"deps removed":               {"mkdir -p node_modules/x; echo 1 | tee f node_modules/x/i", "rm -r node_modules"},
		"deps linked to source":      {"mkdir node_modules; echo 1 >f; ln f node_modules/f", "echo 2 >f"},
		"odd names":                  {`echo 1 | tee ./-x '[id]' "$(printf 'a\nb')" 文`, `rm ./-x 文; echo 2 >'[id]'`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newUnprivilegedWorld(t).machine("")
			m.turns(scripts[0])
			first := m.tree()
			m.sh(scripts[1])
			work := m.tree()
			wantEqual(t, "safety", m.change("rollback", "1").Safety, 2)
			m.wantContents(first)
			m.wantSaved()
			wantEqual(t, "number", m.change("rollback", "2").Number, 4)
			m.wantContents(work)
			m.cold().wantTree(m.tree())
		})
	}
}

func TestRollbackWritesOnlyTheDifferences(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("")
	m.turns("echo 1 | tee same touched a; ln a b; touch -t 200101010000 same a", "echo 2 >a; touch -t 200201010000 a ../then")
	m.sh("touch -t 200001010000 touched")
	inodes, before := m.sh("ls -i same touched"), m.tree()
	wantList(t, "changes", pathsOf(m.change("rollback", "1").Changes), "a", "b")
	m.wantOutput("ls -i same touched", inodes)
	wantEqual(t, "the unchanged file", m.tree()["same"], before["same"])
	m.wantOutput("test a -ef b; find . -type f -newer ../then | sort", "./a\n./b")
	m.wantSaved()
}

func TestRollbackOfPaths(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("")
	m.turns("mkdir -p s/t old; echo 1 | tee f g s/a s/t/b old/x old/y", "rm -r old; echo 2 | tee f g s/a s/t/b s/t/new")
	before := m.tree()
	wantList(t, "changes", pathsOf(m.change("rollback", "1", "s/t", "f", "--dry-run").Changes), "f", "s/t/b", "s/t/new")
	m.fails("NOT_FOUND", "rollback", "1", "f", "nowhere")
	m.fails("INVALID", "rollback", "1", "../outside")
	m.fails("HEAD_MOVED", "rollback", "1", "--expect", "1")
	m.wantTree(before)
	wantEqual(t, "checkpoints", len(m.log()), 2)
	m.sh("cd s; cairn rollback 1 t/ ../f ../old/x --expect 2")
	m.wantOutput("grep -r . * | sort", "f:1\ng:2\nold/x:1\ns/a:2\ns/t/b:1")
	m.wantSaved()
}

func TestRollbackKeepsPrivateFilesPrivate(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"ignored directory":   "echo data/ >>.gitignore",
		"ignored file":        "echo a >>.gitignore",
		"new nested rules":    "echo '*' >data/.gitignore",
		"scratch directory":   "echo data/ >.cairnignore",
		"scratch file":        "echo a >.cairnignore",
		"nested, source goes": "echo a >data/.gitignore",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newWorld(t).machine("")
			m.turns("echo none >.gitignore", "mkdir data; echo hidden >data/a; "+script)
			before := m.tree()["data/a"]
			m.change("rollback", "1")
			m.turns("true", "echo more >f")
			wantEqual(t, "the private file", m.tree()["data/a"], before)
			m.wantOutput("cairn ls", ".gitignore\nf")
			other := m.cold()
			other.turns("echo again >f")
			other.wantOutput("cairn ls", ".gitignore\nf")
		})
	}
}

func TestRollbackWithStateMakesNothingPublic(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("")
	m.turns("echo public | tee f config", "echo config >.gitignore; echo private >config")
	m.change("rollback", "1", "--with", "state")
	m.wantOutput("cat config; cairn ls", "public\nf")
	m.wantSaved()
	m.turns("echo private again >config")
	m.wantOutput("cairn ls", "f")
}

func TestRollbackNamesSourceThatItLeaves(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("")
	m.turns("git init -q; echo 1 | tee f hidden shown; echo shown >.gitignore", "echo hidden >.gitignore; echo 2 | tee f hidden shown; git add shown")
	wantList(t, "kept", pathsOf(m.change("rollback", "1").Kept), "hidden", "shown")
	m.wantOutput("cat f hidden shown", "1\n2\n2")
}

func TestRollbackNeverTouchesGit(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("")
	m.turns("git init -q; echo 1 | tee f .env; git add f; git commit -qm one; git init -q gone; touch gone/f")
	m.sh("echo 2 | tee f g .env; git commit -qam mine; git add g; git branch side; rm -rf gone; git init -q sub; touch sub/f")
	const repositories = "find .git sub/.git -type f -exec cksum {} + | sort"
	before := m.sh(repositories)
	m.change("rollback", "1")
	m.wantOutput("cat f .env; test ! -e g", "1\n2")
	wantContains(t, m.sh("cairn rollback 1 .env"), "--with state")
	m.change("rollback", "1", "--with", "state")
	m.wantOutput("cat .env; ls -A gone sub", "1\ngone:\nf\n\nsub:\n.git")
	m.wantOutput(repositories, before)
	m.wantSaved()
}

func TestRollbackFollowsNoSymlink(t *testing.T) {
	t.Parallel()
	for _, paths := range [][]string{nil, {"d"}, {"d/f"}} {
		m := newWorld(t).machine("mkdir ../outside; echo outside >../outside/f")
		m.turns("mkdir d; echo 1 >d/f")
		m.sh("rm -r d; ln -s ../outside d")
		m.change(append([]string{"rollback", "1"}, paths...)...)
		m.wantOutput("test ! -L d; cat d/f ../outside/*", "1\noutside")
		m.wantSaved()
	}
}

func TestRollbackOfAPathBelowWhatWasAFile(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("")
	m.turns("touch d", "rm d; mkdir d; touch d/a d/b d/.env")
	m.change("rollback", "1", "d/a")
	m.wantOutput("ls d", "b")
	wantContains(t, m.fails("CONFLICT", "rollback", "1"), "move the private files")
	m.wantOutput("ls -A d", ".env\nb")
}

func TestRollbackLeavesScratch(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("")
	m.turns("echo 1 | tee f tmp d", "printf 'tmp\n*.o\n' >.cairnignore; echo 2 | tee f tmp; mkdir new; touch new/x.o new/x.c")
	wantList(t, "kept", pathsOf(m.change("rollback", "1").Kept), "tmp")
	m.wantOutput("cat f tmp; ls new", "1\n2\nx.o")
	m.turns("echo '*.o' >.cairnignore; rm d; mkdir d; touch d/x.o; echo 3 >f")
	before := m.tree()
	m.fails("CONFLICT", "rollback", "1")
	m.wantTree(before)
}

func TestRollbackFromDamagedPacksChangesNothing(t *testing.T) {
	t.Parallel()
	for _, damage := range []string{`rm "$pack"`, `head -c 2000000 /dev/zero >>"$pack".0; mv "$pack".0 "$pack"`} {
		owner := newWorld(t).machine("echo 1 | tee a z")
		owner.write("large.bin", noise(1, 2<<20))
		owner.turns("true", "rm large.bin; echo 2 | tee a z")
		m := owner.cold()
		m.sh(`for pack in "$CAIRN_STORE"/shop/packs/*; do chmod u+w "$pack"; ` + damage + "; done")
		before := m.tree()
		m.fails("CORRUPT", "rollback", "1")
		m.wantTree(before)
		wantEqual(t, "created", m.checkpoint().Created, false)
	}
}

func TestKilledRollbackIsFinishedByTheNextCommand(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("")
	var trees [2]tree
	for i := range trees {
		m.writeGeneration(i + 1)
		m.checkpoint()
		trees[i] = m.tree()
	}
	rollBack := func(round int) *process { return m.start("rollback", fmt.Sprint(1+round%2), "--with", "state") }
	next := [][]string{{"status"}, {"log"}, {"checkpoint"}, {"restore"}, {"tag", "v1"}, {"diff"}}
	for round, command := range next {
		name := []string{"node_modules/2/12.js", "src/0/0.txt", ".env"}[round%3]
		before := m.read(name)
		rollBack(round).killOnceChanged(name, before)
		answer[any](m.start(command...), exitDone)
		m.wantContents(trees[round%2])
		wantEqual(t, "checkpoints after "+command[0], len(m.log()), 3+round)
	}
	k := newKiller(5, func() { answer[changed](rollBack(0), exitDone) })
	for round := 1; round < 7; round++ {
		k.strike(rollBack(round))
		answer[changed](rollBack(round), exitDone)
		m.wantContents(trees[round%2])
	}
	wantEqual(t, "checkpoints", len(m.log()), 2+len(next)+7)
	m.wantSaved()
	m.wantNoLocalLeftovers()
}

func TestWorkAfterAKilledRollbackIsKept(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("")
	m.writeGeneration(1)
	m.turns("chmod 555 src/5")
	want := m.tree()
	m.writeGeneration(2)
	before := m.read("node_modules/0/0.js")
	m.start("rollback", "1", "--with", "state").killOnceChanged("node_modules/0/0.js", before)
	m.sh("echo mine | tee src/9/99.txt node_modules/0/0.js added")
	for _, path := range []string{"src/9/99.txt", "node_modules/0/0.js", "added"} {
		want[path] = m.tree()[path]
	}
	m.checkpoint()
	m.wantContents(want)
	m.wantSaved()
}

func TestRollbackLeavesWhatItCannotRead(t *testing.T) {
	t.Parallel()
	m := newUnprivilegedWorld(t).machine("")
	m.turns("echo 1 | tee f locked", "echo 2 | tee f locked")
	m.sh("echo only-copy >locked; chmod 000 locked")
	m.fails("CONFLICT", "rollback", "1")
	wantList(t, "skipped", answer[changed](m.start("rollback", "1", "f"), exitIncomplete).Skipped, "locked")
	m.wantOutput("chmod 644 locked; cat f locked", "1\nonly-copy")
}

func TestRollbackReplacesNoUnseenWork(t *testing.T) {
	t.Parallel()
	owner := newWorld(t).machine("")
	owner.turns("echo 1 >f", "echo 2 >f")
	stale := owner.cold()
	owner.turns("echo 3 >f")
	stale.fails("HEAD_MOVED", "rollback", "1", "--expect", "HEAD")
	for _, m := range []*machine{stale, owner.machine("echo template >f")} {
		owner.cold(answer[changed](m.start("rollback", "1"), exitRescued).Branch).wantOutput("cat f", "1")
	}
	owner.wantSaved()

	owner.sh("rm -r " + owner.stateDir())
	wantEqual(t, "number after losing local state", owner.change("undo").Number, 7)
	owner.wantOutput("cat f", "2")
	owner.wantSaved()
}

func TestRevertWaitsOutAnOutage(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	m := w.machine("")
	m.turns("seq 5 >f", "seq 0 5 >f", "seq 0 6 >f")
	proxy.Reset(func(r s3test.Request) s3test.Fault {
		if r.Method == http.MethodPut {
			return denied
		}
		return s3test.Fault{}
	})
	wantEqual(t, "durable", answer[changed](m.start("revert", "2"), exitNotDurable).Durable, false)
	proxy.Reset(nil)
	other := w.cold()
	other.turns("touch other")
	w.cold(m.checkpointExits(exitRescued).Branch).wantOutput("echo $(cat f)", "1 2 3 4 5 6")
}

func TestWriteDuringARollbackIsKept(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	owner := w.machine("echo 1 | tee a b")
	owner.write("large.bin", noise(1, 2<<20))
	owner.turns("true", "rm large.bin; echo 2 | tee a b doomed")
	m := w.cold()
	agentWrites := sync.OnceFunc(func() { m.sh("echo mine | tee b doomed") })
	proxy.Reset(func(r s3test.Request) s3test.Fault {
		if strings.Contains(r.Path, "/packs/") {
			agentWrites()
		}
		return s3test.Fault{}
	})
	m.change("rollback", "1")
	proxy.Reset(nil)
	m.wantOutput("cat a b doomed; test -s large.bin", "1\nmine\nmine")
	m.wantRoundTrip()
}

package e2e

import (
	"fmt"
	"testing"
)

// wantConflicts checks that a command names these paths, and changes nothing.
func (m *machine) wantConflicts(paths []string, args ...string) {
	m.t.Helper()
	disk, checkpoints := m.tree(), len(m.log())
	wantList(m.t, "conflicts", pathsOf(answer[changed](m.start(args...), exitFailed).Conflicts), paths...)
	m.wantTree(disk)
	wantEqual(m.t, "checkpoints", len(m.log()), checkpoints)
}

func TestRevertUndoesOneTurn(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("")
	m.turns("seq 5 >f; touch gone", "echo A >a; rm gone; seq 0 5 >f; chmod +x f", "echo B >b; seq 0 6 >f")
	m.sh("seq 0 7 >f")
	wantEqual(t, "safety", m.change("revert", "2").Safety, 4)
	m.wantOutput("ls; test ! -x f; echo $(cat f)", "b\nf\ngone\n1 2 3 4 5 6 7")
	m.wantSaved()
	m.change("undo")
	m.wantOutput("ls; echo $(cat f)", "a\nb\nf\n0 1 2 3 4 5 6 7")
	m.change("undo")
	m.wantOutput("ls", "b\nf\ngone")
	m.fails("NOT_FOUND", "revert", "1")
	m.wantSaved()
}

func TestRevertConflicts(t *testing.T) {
	t.Parallel()
	for side, want := range map[string]string{"ours": "3\n3\n3\n1", "theirs": "1\n1\n1"} {
		m := newWorld(t).machine("")
		m.turns("echo 1 | tee clean line kind", "echo 2 | tee clean line kind added")
		m.sh("rm kind; mkdir kind; echo 3 | tee line added kind/f")
		m.wantConflicts([]string{"added", "kind", "line"}, "revert", "2")
		m.change("undo", "--prefer", side)
		m.wantOutput("find . -type f | sort -r | xargs cat | sort -r", want)
		m.wantSaved()
	}
}

// diverged returns a machine at the head of main, and one on a rescued branch.
func diverged(t *testing.T, ours, theirs string) (owner, stale *machine, branch string) {
	t.Helper()
	owner = newWorld(t).machine("seq 5 >f")
	stale = owner.wantRoundTrip()
	owner.turns(ours)
	stale.sh(theirs)
	return owner, stale, stale.checkpointExits(exitRescued).Branch
}

func TestMergeFromAnyDirectory(t *testing.T) {
	t.Parallel()
	for _, from := range []string{"main", "the branch", "an empty directory", "an unrelated directory"} {
		t.Run(from, func(t *testing.T) {
			t.Parallel()
			m, stale, branch := diverged(t, "seq 0 5 >f; touch ours", "seq 6 >f; touch theirs .env")
			var rescued []string
			switch from {
			case "the branch":
				m = stale
			case "an empty directory":
				m = m.machine("")
			case "an unrelated directory":
				m = m.machine("echo other >f")
			}
			before := m.tree()
			wantList(t, "changes", pathsOf(m.change("merge", branch, "--dry-run").Changes), "f", "theirs")
			m.wantTree(before)
			wantEqual(t, "branch", m.change("merge", branch).Branch, "main")
			m.wantOutput("ls -A; echo $(cat f)", ".env\nf\nours\ntheirs\n0 1 2 3 4 5 6")
			if from == "an unrelated directory" {
				rescued = []string{m.log()[1].Branch}
				m.wantOutput("cairn cat "+rescued[0]+":f", "other")
			}
			wantList(t, "rescued", m.status().Rescued, rescued...)
			m.wantSaved()
		})
	}
}

func TestMergeConflictsChangeNothing(t *testing.T) {
	t.Parallel()
	owner, stale, branch := diverged(t, "echo ours >f", "echo theirs >f; touch g")
	for _, m := range []*machine{owner, stale, owner.machine("touch unrelated")} {
		m.wantConflicts([]string{"f"}, "merge", branch)
		m.sh("touch unsaved")
		m.wantConflicts([]string{"f"}, "merge", branch)
	}
	wantContains(t, stale.sh("cairn merge --prefer theirs "+branch), "Ended "+branch)
	stale.wantOutput("ls; cat f", "f\ng\nunsaved\ntheirs")
	stale.wantSaved()
}

func TestMergeFromBehindMainChecksUnsavedWork(t *testing.T) {
	t.Parallel()
	owner, _, branch := diverged(t, "touch ours", "echo theirs >f")
	m := owner.cold()
	owner.turns("touch later")
	m.sh("echo unsaved >f")
	m.wantConflicts([]string{"f"}, "merge", branch)
}

func TestBranchGoesOnAfterAMerge(t *testing.T) {
	t.Parallel()
	owner, stale, branch := diverged(t, "seq 0 5 >f", "seq 6 >f; touch g")
	owner.change("merge", branch)
	owner.turns("rm g")
	stale.sh("seq 7 >f")
	owner.change("merge", stale.checkpointExits(exitRescued).Branch)
	owner.wantOutput("ls; echo $(cat f)", "f\n0 1 2 3 4 5 6 7")
	wantList(t, "rescued", stale.restore().Rescued)
	stale.wantTree(owner.tree())
}

func TestMergeOfAnUnrelatedHistory(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("")
	m.turns("echo 1 | tee a same")
	m.change("merge", m.machine("echo 1 | tee b same").checkpointExits(exitRescued).Branch)
	m.wantOutput("ls", "a\nb\nsame")
	m.wantSaved()
}

func TestDroppedBranchKeepsItsCheckpoints(t *testing.T) {
	t.Parallel()
	owner, stale, branch := diverged(t, "echo ours >f", "echo theirs >f")
	wantContains(t, owner.sh("cairn branch; cairn diff main "+branch), branch, "+theirs")
	owner.fails("NOT_FOUND", "branch", "drop", "main")
	owner.machine("").sh("cairn branch drop " + branch)
	owner.fails("NOT_FOUND", "merge", branch)
	wantList(t, "rescued", stale.restore().Rescued)
	stale.wantOutput("cat f; cairn cat 3:f", "ours\ntheirs")
	owner.wantSaved()
}

func TestGraph(t *testing.T) {
	t.Parallel()
	m, _, branch := diverged(t, "touch ours", "touch theirs")
	m.sh("cairn publish shop; cairn merge -m Merge " + branch + "; cairn tag v1")
	m.machine("touch stray").checkpointExits(exitRescued)
	m.wantOutput(`cairn log --graph | sed -E 's/ [0-9a-f]{7,} / /; s/ \(.*//; s/[0-9]{8,}/N/'`, `  ● 5 [rescued/N-5] Add stray
● 4 [main, tag: v1] Merge
├─╮
│ ● 3 Add theirs
● │ 2 [tag: publish/shop/N, published: shop] Add ours
├─╯
● 1 First checkpoint`)
}

// Merged text is in no store yet, so it has to come out of the journal.
func TestKilledMergeIsFinished(t *testing.T) {
	t.Parallel()
	const files = "for i in $(seq 100 299); do seq %s >$i; done"
	m := newWorld(t).machine(fmt.Sprintf(files, "1 5"))
	stale := m.wantRoundTrip()
	m.turns(fmt.Sprintf(files, "0 5"))
	stale.sh(fmt.Sprintf(files, "1 6"))
	before := m.read("100")
	m.start("merge", stale.checkpointExits(exitRescued).Branch).killOnceChanged("100", before)
	wantList(t, "rescued", m.status().Rescued)
	m.wantContents(m.machine(fmt.Sprintf(files, "0 6")).tree())
	m.wantSaved()
}

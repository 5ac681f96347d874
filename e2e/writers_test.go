package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestWorkMovesFromMachineToMachine(t *testing.T) {
	t.Parallel()
	w, _ := newS3World(t)
	m := w.machine("")
	wantEqual(t, "checkpoint of a new workspace", m.restore().Checkpoint, nil)
	for turn := 1; turn <= 5; turn++ {
		m.sh(fmt.Sprint("echo ", turn, " >>lines"))
		wantEqual(t, "number", m.checkpoint().Number, turn)
		m = w.cold()
	}
	m.wantOutput("cat lines", "1\n2\n3\n4\n5")
}

func TestTemplateNeverBecomesTheHead(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	owner := w.machine("echo work >f")
	owner.checkpoint()
	template := w.machine("echo template | tee f g")
	saved := template.checkpointExits(exitRescued)
	wantEqual(t, "a rescued branch", strings.HasPrefix(saved.Branch, "rescued/"), true)
	template.sh("echo more >g")
	wantEqual(t, "branch of the next turn", template.checkpointExits(exitRescued).Branch, saved.Branch)
	w.cold().wantTree(owner.tree())
	w.cold(saved.Branch).wantTree(template.tree())
	wantList(t, "rescued in status", owner.status().Rescued, saved.Branch)

	owner.sh("echo on >>f")
	wantEqual(t, "the owner's branch", owner.checkpoint().Branch, "main")
	wantList(t, "rescued in restore", template.restore().Rescued, saved.Branch)
	template.wantTree(owner.tree())
}

func TestStaleWriterIsRescued(t *testing.T) {
	t.Parallel()
	stale := newWorld(t).machine("echo 1 >f")
	fresh := stale.wantRoundTrip()
	fresh.sh("echo fresh >f")
	fresh.checkpoint()
	stale.sh("echo stale >f")
	branch := stale.checkpointExits(exitRescued).Branch
	stale.cold().wantTree(fresh.tree())
	stale.cold(branch).wantTree(stale.tree())
}

func TestEmptiedDirectoryNeverBecomesTheHead(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"replaced":               "cd ..; mv app old; mkdir app",
		"made again":             "cd ..; rm -r app; mkdir app",
		"emptied":                "rm -r ./*",
		"only directories left":  "rm f d/g",
		"only lost+found in it ": "rm -r ./*; mkdir lost+found",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newWorld(t).machine("mkdir d; echo 1 | tee f d/g")
			m.checkpoint()
			saved := m.tree()
			m.sh(script)
			wantContains(t, m.fails("EMPTY_DIRECTORY", "checkpoint"), m.dir, "cairn restore", "--allow-empty")
			wantList(t, "rescued", m.restore().Rescued)
			m.sh("rm -rf lost+found")
			m.wantTree(saved)
			wantEqual(t, "created", m.checkpoint().Created, false)
		})
	}
}

func TestEmptyingOnPurpose(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo 1 >f")
	m.checkpoint()
	m.sh("rm f")
	wantEqual(t, "number", m.checkpoint("--allow-empty").Number, 2)
	m.cold().wantTree(tree{})
}

func TestReplacedDirectoryHasNoLineage(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo 1 >f")
	m.checkpoint()
	m.sh("cd ..; rm -r app; mkdir app; echo started >app/server.log")
	m.checkpointExits(exitRescued)
	m.cold().wantOutput("ls", "f")
}

func TestDirectoryGoesOnAfterLosingItsLocalState(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo 1 >f")
	m.checkpoint()
	m.sh("rm -r ../.local")
	wantEqual(t, "created", m.checkpoint().Created, false)
	m.sh("echo 2 >f")
	wantEqual(t, "number", m.checkpoint().Number, 2)
}

func TestFirstCheckpointsRace(t *testing.T) {
	t.Parallel()
	bucket, _ := newS3World(t)
	for _, w := range []*world{newWorld(t), bucket} {
		var machines []*machine
		for i := range 3 {
			machines = append(machines, w.machine(fmt.Sprint("echo ", i, " >f")))
		}
		var racers []*process
		for _, m := range machines {
			racers = append(racers, m.start("checkpoint"))
		}
		var exits []int
		for _, p := range racers {
			w.cold(answer[checkpoint](p, exitDone, exitRescued).Branch).wantTree(p.tree())
			exits = append(exits, p.wait())
		}
		slices.Sort(exits)
		wantEqual(t, "exit codes", [3]int(exits), [3]int{exitDone, exitRescued, exitRescued})
	}
}

func TestCatchUpKeepsOrRescuesUnsavedWork(t *testing.T) {
	t.Parallel()
	ahead := newWorld(t).machine("echo 1 | tee a b")
	behind := ahead.wantRoundTrip()
	ahead.sh("echo theirs >a")
	ahead.checkpoint()
	behind.sh("echo ours >b")
	wantEqual(t, "kept changes", behind.restore().KeptChanges, true)
	behind.wantOutput("cat a b", "theirs\nours")

	ahead.sh("echo theirs >b")
	ahead.checkpoint()
	unsaved := behind.tree()
	conflicted := behind.restore()
	wantList(t, "rescued", conflicted.Rescued, conflicted.SavedTo)
	behind.wantTree(ahead.tree())
	behind.cold(conflicted.SavedTo).wantTree(unsaved)
}

func TestRestoreOverAStrangerSavesItFirst(t *testing.T) {
	t.Parallel()
	owner := newWorld(t).machine("echo 1 >f")
	owner.checkpoint()
	m := owner.machine("echo mine | tee f .env; mkdir __pycache__; echo c >__pycache__/c")
	branch := m.restore().SavedTo
	m.wantOutput("cat f __pycache__/c; test ! -e .env", "1\nc")
	m.cold(branch).wantOutput("cat f .env", "mine\nmine")
}

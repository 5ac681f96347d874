package cairn

import (
	"errors"
	"fmt"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/store/storetest"
	"github.com/cairn-workspaces/cairn/internal/treetest"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// failEachOperation runs a story once for each of its requests and each moment of
// failure. The story arms its pod's line with the hook, and checks how it ends.
func failEachOperation(t *testing.T, story func(t *testing.T, hook storetest.Hook) storetest.Counts) {
	t.Parallel()
	ops := story(t, nil).Ops
	if ops == 0 {
		t.Fatal("the story makes no request")
	}
	for n := 1; n <= ops; n++ {
		for moment, when := range map[string]storetest.When{"before": storetest.Before, "after": storetest.Midway} {
			t.Run(fmt.Sprintf("%s request %d", moment, n), func(t *testing.T) {
				// Reads in parallel can make a run a request shorter than the first.
				if counts := story(t, storetest.FailNth(n, storetest.Fault{When: when, Bytes: 20})); counts.Ops >= n && counts.Faults != 1 {
					t.Fatal("the fault did not fire")
				}
			})
		}
	}
}

// checkpointThrough makes a checkpoint under a hook, and again once the store has
// healed. There must then be just one more, on main or not.
func checkpointThrough(p *pod, hook storetest.Hook, onMain bool) storetest.Counts {
	t, disk, before := p.t, p.tree(), stateOf(p.t, p.bucket)
	p.line.Reset(hook)
	result, err := p.Checkpoint(t.Context(), CheckpointOptions{})
	counts := p.line.Counts()
	if err == nil || errors.Is(err, ErrRescued) {
		wantStored(t, p.bucket, result.Branch, disk)
	} else if !errors.Is(err, storetest.ErrInjected) {
		t.Fatalf("the checkpoint failed with %v, which is not the fault", err)
	}

	p.line.Reset(nil)
	result, err = p.Checkpoint(t.Context(), CheckpointOptions{})
	if onMain {
		must(t, err)
	} else {
		wantCode(t, "a checkpoint behind main", err, ErrRescued)
	}
	after := stateOf(t, p.bucket)
	if moved := after.Branches[wslog.Main] != before.Branches[wslog.Main]; moved != onMain || after.Last != before.Last+1 {
		t.Fatalf("the log went from entry %d to %d, and its branches from %v to %v", before.Last, after.Last, before.Branches, after.Branches)
	}
	wantStored(t, p.bucket, result.Branch, disk)
	wantSound(t, p.bucket, before.Checkpoints+1)
	return counts
}

// restoreThrough restores under a hook, and again once the store has healed. A
// checkpoint in between must not move main.
func restoreThrough(p *pod, hook storetest.Hook, want treetest.Tree) storetest.Counts {
	t, head := p.t, stateOf(p.t, p.bucket).Branches[wslog.Main]
	fromNothing := len(p.tree()) == 0
	p.line.Reset(hook)
	_, err := p.Restore(t.Context(), RestoreOptions{})
	counts := p.line.Counts()
	p.line.Reset(nil)
	switch {
	case err == nil:
		treetest.Equal(t, "the disk after a restore that succeeded", p.tree(), want)
	case !errors.Is(err, storetest.ErrInjected):
		t.Fatalf("the restore failed with %v, which is not the fault", err)
	case fromNothing:
		if _, err := p.Checkpoint(t.Context(), CheckpointOptions{}); !errors.Is(err, ErrUnfinishedRestore) && !errors.Is(err, ErrEmptyDirectory) {
			t.Fatalf("a checkpoint after a failed cold start gave %v", err)
		}
	}
	p.restore("")
	treetest.Equal(t, "the disk after healing", p.tree(), want)
	if now := stateOf(t, p.bucket).Branches[wslog.Main]; now != head {
		t.Fatalf("main moved from entry %d to %d", head, now)
	}
	return counts
}

var (
	smallProject = treetest.Files{".gitignore": "*.log\n", "a": "one\n", "src/b": "two\n", "run.log": "state\n", "node_modules/x/x.js": "dep\n"}
	// tooLargeToInline makes a pack of each of two classes.
	tooLargeToInline = treetest.Files{"model.bin": treetest.Noise(1, 1100<<10), "node_modules/x/x.node": treetest.Noise(2, 1100<<10)}
)

func savedPod(t *testing.T) *pod {
	p := newPod(t, newMemStore())
	p.save(smallProject)
	return p
}

func TestFaultsInFirstCheckpoint(t *testing.T) {
	failEachOperation(t, func(t *testing.T, hook storetest.Hook) storetest.Counts {
		p := newPod(t, newMemStore())
		p.write(smallProject)
		p.write(tooLargeToInline)
		return checkpointThrough(p, hook, true)
	})
}

func TestFaultsInSmallTurn(t *testing.T) {
	failEachOperation(t, func(t *testing.T, hook storetest.Hook) storetest.Counts {
		p := savedPod(t)
		p.write(treetest.Files{"a": "changed\n"})
		return checkpointThrough(p, hook, true)
	})
}

func TestFaultsInBaseTurn(t *testing.T) {
	failEachOperation(t, func(t *testing.T, hook storetest.Hook) storetest.Counts {
		p := savedPod(t)
		for turn := 0; !stateOf(t, p.bucket).BaseDue(0); turn++ {
			p.save(treetest.Files{fmt.Sprint("turn", turn%8): fmt.Sprintln(turn)})
		}
		p.write(treetest.Files{"a": "changed\n"})
		counts := checkpointThrough(p, hook, true)
		if state := stateOf(t, p.bucket); state.Base != state.Last {
			t.Fatalf("entry %d is no base", state.Last)
		}
		return counts
	})
}

func TestFaultsInTurnWithPacks(t *testing.T) {
	failEachOperation(t, func(t *testing.T, hook storetest.Hook) storetest.Counts {
		p := savedPod(t)
		p.write(tooLargeToInline)
		counts := checkpointThrough(p, hook, true)
		if packs := p.bucket.names(testWorkspace + "/packs/"); len(packs) != 2 {
			t.Fatalf("the store has the packs %q, want two", packs)
		}
		return counts
	})
}

// overtaken returns a pod that has not seen the last checkpoint, and main's tree.
func overtaken(t *testing.T) (*pod, treetest.Tree) {
	p := savedPod(t)
	other := restoredPod(t, p.bucket, "")
	other.save(treetest.Files{"a": "theirs\n", "src/c": "new\n"})
	other.save(treetest.Files{"model.bin": tooLargeToInline["model.bin"]})
	return p, other.tree()
}

func TestFaultsInLostRace(t *testing.T) {
	failEachOperation(t, func(t *testing.T, hook storetest.Hook) storetest.Counts {
		p, _ := overtaken(t)
		p.write(treetest.Files{"a": "ours\n"})
		return checkpointThrough(p, hook, false)
	})
}

func TestFaultsInColdRestore(t *testing.T) {
	p, main := overtaken(t)
	failEachOperation(t, func(t *testing.T, hook storetest.Hook) storetest.Counts {
		bucket := p.bucket.clone()
		counts := restoreThrough(newPod(t, bucket), hook, main)
		wantSound(t, bucket, 3)
		return counts
	})
}

func TestFaultsInCatchUp(t *testing.T) {
	failEachOperation(t, func(t *testing.T, hook storetest.Hook) storetest.Counts {
		p, want := overtaken(t)
		p.write(treetest.Files{"src/b": "unsaved\n"})
		want["src/b"] = p.tree()["src/b"]
		counts := restoreThrough(p, hook, want)
		wantSound(t, p.bucket, 3)
		return counts
	})
}

func TestFaultsInRescue(t *testing.T) {
	failEachOperation(t, func(t *testing.T, hook storetest.Hook) storetest.Counts {
		p, main := overtaken(t)
		p.write(treetest.Files{"a": "unsaved\n"})
		unsaved := p.tree()
		counts := restoreThrough(p, hook, main)
		wantSound(t, p.bucket, 4)
		wantStored(t, p.bucket, "4", unsaved)
		return counts
	})
}

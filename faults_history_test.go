package cairn

import (
	"errors"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store/storetest"
	"github.com/cairn-workspaces/cairn/internal/transfer"
	"github.com/cairn-workspaces/cairn/internal/treetest"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// callThrough makes a call under a hook. It may fail only with the fault.
func callThrough(p *pod, hook storetest.Hook, call func() error) (counts storetest.Counts, failed bool) {
	p.line.Reset(hook)
	defer p.line.Reset(nil)
	err := call()
	if err != nil && !errors.Is(err, storetest.ErrInjected) {
		p.t.Fatalf("the call failed with %v, which is not the fault", err)
	}
	return p.line.Counts(), err != nil
}

func TestFaultsInRollback(t *testing.T) {
	origin := savedPod(t)
	origin.save(tooLargeToInline)
	want := origin.tree().Contents()
	origin.save(treetest.Files{"model.bin": "small\n", "a": "later\n"})
	failEachOperation(t, func(t *testing.T, hook storetest.Hook) storetest.Counts {
		p := restoredPod(t, origin.bucket.clone(), "")
		p.write(treetest.Files{"a": "unsaved\n"})
		unsaved := p.tree()
		rollBack := func() error {
			_, err := p.Rollback(t.Context(), "2", ChangeOptions{})
			return err
		}
		counts, _ := callThrough(p, hook, rollBack)
		if p.tree()["a"] == unsaved["a"] {
			treetest.Equal(t, "the disk after a rollback that failed", p.tree(), unsaved)
		} else {
			wantStored(t, p.bucket, "4", unsaved)
		}
		must(t, rollBack())
		treetest.Equal(t, "the disk", p.tree().Contents(), want)
		wantStored(t, p.bucket, "", p.tree())
		wantSound(t, p.bucket, 5)
		return counts
	})
}

func TestFaultsInMerge(t *testing.T) {
	failEachOperation(t, func(t *testing.T, hook storetest.Hook) storetest.Counts {
		p := newPod(t, newMemStore())
		p.save(treetest.Files{"f": "1\n2\n3\n"})
		restoredPod(t, p.bucket, "").save(treetest.Files{"f": "ours\n2\n3\n"})
		p.write(treetest.Files{"f": "1\n2\ntheirs\n"})
		rescued, err := p.Checkpoint(t.Context(), CheckpointOptions{})
		wantCode(t, "a checkpoint behind main", err, ErrRescued)
		merge := func() error {
			_, err := p.Merge(t.Context(), rescued.Branch, ChangeOptions{})
			return err
		}
		counts, _ := callThrough(p, hook, merge)
		// This sends a merge that waits in the outbox, which ends the branch.
		if _, err := p.Checkpoint(t.Context(), CheckpointOptions{}); err != nil || len(stateOf(t, p.bucket).Rescued()) > 0 {
			must(t, merge())
		}
		if got := p.tree()["f"].Content; got != treetest.Digest([]byte("ours\n2\ntheirs\n")) || len(stateOf(t, p.bucket).Rescued()) > 0 {
			t.Fatalf("f is %s, and the branches are %v", got, stateOf(t, p.bucket).Branches)
		}
		wantStored(t, p.bucket, "", p.tree())
		wantSound(t, p.bucket, 4)
		return counts
	})
}

func TestFaultsInPublish(t *testing.T) {
	failEachOperation(t, func(t *testing.T, hook storetest.Hook) storetest.Counts {
		p := savedPod(t)
		p.write(tooLargeToInline)
		var published *TagResult
		publish := func() (err error) {
			published, err = p.Publish(t.Context(), "shop", TagOptions{})
			return err
		}
		counts, failed := callThrough(p, hook, publish)
		if failed {
			must(t, publish())
		}
		wantStored(t, p.bucket, published.Name, p.tree())
		wantSound(t, p.bucket, 2)
		return counts
	})
}

func TestFaultsInFork(t *testing.T) {
	origin := savedPod(t)
	origin.save(tooLargeToInline)
	failEachOperation(t, func(t *testing.T, hook storetest.Hook) storetest.Counts {
		p := newPod(t, origin.bucket.clone())
		fork := func() error {
			_, err := p.Fork(t.Context(), "child", ForkOptions{With: []Class{State}})
			return err
		}
		counts, failed := callThrough(p, hook, fork)
		// An attempt whose last reply was lost has made the workspace.
		if made := len(p.bucket.names("child/log/")) > 0; failed && !made {
			must(t, fork())
		}
		for _, name := range p.bucket.names(testWorkspace + "/") {
			delete(p.bucket.objects, name)
		}
		p.name = "child"
		p.restore("")
		treetest.Equal(t, "the fork", p.tree(), origin.tree())
		return counts
	})
}

func TestFaultsInMove(t *testing.T) {
	origin := savedPod(t)
	origin.save(tooLargeToInline)
	for _, side := range []string{"source", "destination"} {
		t.Run(side, func(t *testing.T) {
			failEachOperation(t, func(t *testing.T, hook storetest.Hook) storetest.Counts {
				from, to := newPod(t, origin.bucket), newPod(t, newMemStore())
				through := func(p *pod) *wslog.Log { return wslog.New(&pack.Reader{Store: p.line, Workspace: testWorkspace}) }
				move := func() error {
					_, err := transfer.Move(t.Context(), through(from), through(to), nil)
					return err
				}
				counts, failed := callThrough(map[string]*pod{"source": from, "destination": to}[side], hook, move)
				if copied := stateOf(t, to.bucket).Checkpoints; failed && copied > 0 {
					wantSound(t, to.bucket, copied)
				}
				if failed {
					must(t, move())
				}
				wantStored(t, to.bucket, "", origin.tree())
				wantSound(t, to.bucket, 2)
				return counts
			})
		})
	}
}

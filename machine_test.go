package cairn

import (
	"os"
	"testing"
	"time"

	"github.com/cairn-workspaces/cairn/internal/treetest"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// savedElsewhere makes the head look as if another platform had saved it.
func savedElsewhere(t *testing.T, bucket *memStore) {
	log, state := logOf(bucket), stateOf(t, bucket)
	parent, tree, err := log.Tree(t.Context(), state.Last, wslog.Held{})
	must(t, err)
	_, err = log.Append(t.Context(), state, parent, tree, &wslog.Proposal{
		ID: wire.NewID(), Intent: wslog.AsCheckpoint, Checkpoint: parent.Checkpoint, Tree: tree, Platform: wslog.Platform{OS: "plan9", Arch: "mips"},
	})
	must(t, err)
}

func TestDepsOfAnotherPlatform(t *testing.T) {
	t.Parallel()
	const theirs, ours = "node_modules/theirs.node", "node_modules/ours.node"
	bucket := newMemStore()
	newPod(t, bucket).save(treetest.Files{"f": "1", theirs: "mips"})
	savedElsewhere(t, bucket)

	p := newPod(t, bucket)
	if result := p.restore(""); !result.DepsLeftOut || len(result.Warnings) == 0 || len(p.tree()) != 1 {
		t.Fatalf("the restore gave %+v and\n%s", result, p.tree())
	}
	if p.save(nil).Created {
		t.Fatal("leaving the deps out counted as a change")
	}
	p.save(treetest.Files{"f": "2"})
	asked := newPod(t, bucket)
	_, err := asked.Restore(t.Context(), RestoreOptions{ForeignDeps: true})
	must(t, err)
	if content, _ := os.ReadFile(asked.path(theirs)); string(content) != "mips" || !newPod(t, bucket).restore("").DepsLeftOut {
		t.Fatal("a later checkpoint did not keep the deps for their own platform")
	}

	p.save(treetest.Files{ours: "native"})
	wantStored(t, bucket, "", p.tree())
}

// reboot makes the pod's restore one that an earlier boot finished just now.
func (p *pod) reboot() {
	folder := p.home().Folder(p.binding(p.Name()))
	state, err := folder.Load()
	must(p.t, err)
	state.Unsynced.Boot, state.Unsynced.Until = "an earlier boot", time.Now().UnixNano()
	must(p.t, folder.Save(state))
	time.Sleep(20 * time.Millisecond) // what follows gets a later ctime
}

func TestRestoreIsVerifiedAfterAReboot(t *testing.T) {
	t.Parallel()
	files := treetest.Files{"a": "1", "d/b": "2", "d/c": "3"}
	for name, crash := range map[string]func(p *pod) error{
		"a file lost its bytes": func(p *pod) error { return os.Truncate(p.path("d/b"), 0) },
		"a file is missing":     func(p *pod) error { return os.Remove(p.path("d/b")) },
	} {
		t.Run(name, func(t *testing.T) {
			owner := newPod(t, newMemStore())
			owner.save(files)
			p := restoredPod(t, owner.bucket, "")
			must(t, crash(p))
			p.reboot()
			_, err := p.Checkpoint(t.Context(), CheckpointOptions{})
			wantCode(t, "checkpoint", err, ErrUnfinishedRestore)
			if result := p.restore(""); len(result.Rescued) > 0 {
				t.Fatalf("what the crash left was rescued on %q", result.Rescued)
			}
			treetest.Equal(t, "the disk", p.tree(), owner.tree())
		})
	}
	t.Run("edits are not damage", func(t *testing.T) {
		owner := newPod(t, newMemStore())
		owner.save(files)
		p := restoredPod(t, owner.bucket, "")
		p.reboot()
		must(t, os.Remove(p.path("d/c")))
		if result := p.save(treetest.Files{"a": "edited"}); result.FilesRead != 2 || result.FilesChanged != 2 {
			t.Fatalf("the save read %d files and changed %d, want all 2 and 2", result.FilesRead, result.FilesChanged)
		}
		if read := p.save(nil).FilesRead; read > 1 {
			t.Fatalf("the next save read %d files", read)
		}
	})
}

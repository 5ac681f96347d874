package cairn

import (
	"errors"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/store/storetest"
	"github.com/cairn-workspaces/cairn/internal/treetest"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// claim starts a pod that does nothing unasked.
func (p *pod) claim() *Pod {
	p.t.Helper()
	running, err := p.start(p.t.Context(), PodOptions{})
	must(p.t, err)
	p.t.Cleanup(running.end)
	return running
}

// failing fails the operations of one kind on the names that hold some text.
func failing(kind storetest.Kind, text string, when storetest.When) storetest.Hook {
	return func(op storetest.Op) (fault storetest.Fault) {
		if op.Kind == kind && strings.Contains(op.Name, text) {
			fault.When = when
		}
		return fault
	}
}

func TestPodIsNotFencedByItsOwnClaim(t *testing.T) {
	t.Parallel()
	p := newPod(t, newMemStore())
	p.save(treetest.Files{"a": "saved"})
	p.write(treetest.Files{"a": "unsaved"})
	for range 2 {
		p.line.Reset(failing(storetest.Create, "/log/", storetest.After))
		_, err := p.Start(t.Context(), PodOptions{})
		wantCode(t, "a start whose claim gets no reply", err, ErrStore)
	}
	p.line.Reset(nil)
	_, err := p.claim().Workspace().Checkpoint(t.Context(), CheckpointOptions{})
	must(t, err)
	wantStored(t, p.bucket, "", p.tree())
}

func TestPodSavesAfterItsAgentGotInTheWayOfATakeIn(t *testing.T) {
	t.Parallel()
	p := newPod(t, newMemStore())
	p.save(treetest.Files{"a": "1", "b": "1"})
	running := p.claim()
	other := restoredPod(t, p.bucket, "")
	other.save(treetest.Files{"a": "theirs", "b": "theirs", "large": treetest.Noise(1, 3<<20)})
	var once sync.Once
	p.line.Reset(func(op storetest.Op) storetest.Fault {
		if strings.Contains(op.Name, "/packs/") {
			once.Do(func() { _ = os.WriteFile(p.path("b"), []byte("the agent's"), 0o644) })
		}
		return storetest.Fault{}
	})
	if err := running.Sync(t.Context()); err != nil {
		wantCode(t, "the sync", err, ErrConflict)
	}
	_, err := running.Workspace().Checkpoint(t.Context(), CheckpointOptions{})
	must(t, err)
	if p.tree()["b"].Content != treetest.Digest([]byte("the agent's")) {
		t.Fatal("the agent's file was replaced")
	}
	wantStored(t, p.bucket, "", p.tree())
	wantStored(t, p.bucket, stateOf(t, p.bucket).Rescued()[0], other.tree())
}

func TestTurnKeepsOneRowAfterATakeIn(t *testing.T) {
	t.Parallel()
	p := newPod(t, newMemStore())
	p.save(treetest.Files{"a": "1"})
	running := p.claim()
	restoredPod(t, p.bucket, "").save(treetest.Files{"theirs": "1"})
	for _, content := range []string{"first", "again"} {
		p.write(treetest.Files{"a": content})
		result, err := running.Workspace().Checkpoint(t.Context(), CheckpointOptions{Turn: "turn"})
		if must(t, err); result.Created != (content == "first") {
			t.Fatalf("the %s call gave %+v", content, result)
		}
	}
	wantStored(t, p.bucket, "", p.tree())
}

func TestBranchStaysWhileItHasPrivateChangesThatWereLeftOut(t *testing.T) {
	t.Parallel()
	old := newPod(t, newMemStore())
	old.save(treetest.Files{"a": "1", ".env": "1"})
	fenced := old.claim()
	p := newPod(t, old.bucket)
	owner := p.claim()
	p.write(treetest.Files{".env": "the owner's"})
	for _, files := range []treetest.Files{{".env": "the old pod's", "a": "2"}, {"a": "3"}} {
		old.write(files)
		_, err := fenced.Workspace().Checkpoint(t.Context(), CheckpointOptions{})
		wantCode(t, "the old pod's turn", err, ErrRescued)
		must(t, owner.Sync(t.Context()))
		if rescued := stateOf(t, p.bucket).Rescued(); len(rescued) != 1 || p.tree()["a"].Content != old.tree()["a"].Content {
			t.Fatalf("after %v, rescued are %q, and the owner has\n%s", files, rescued, p.tree())
		}
	}
}

// archiveTurn makes a turn that gets no further than a pending archive.
func (p *pod) archiveTurn(turn string, files treetest.Files) {
	p.t.Helper()
	p.write(files)
	if result, err := p.Checkpoint(p.t.Context(), CheckpointOptions{Turn: turn}); !errors.Is(err, ErrNotDurable) || !result.Archived {
		p.t.Fatalf("turn %s gave %+v, %v", turn, result, err)
	}
}

// cutOff returns a writer that reaches the archives, and cannot append to the log.
func cutOff(t *testing.T) *pod {
	p := newPodInMode(t, newMemStore(), DualShadow)
	p.save(layered)
	p.line.Reset(failing(storetest.Create, "/log/", storetest.Before))
	return p
}

func wantTurns(t *testing.T, bucket *memStore, want string) {
	t.Helper()
	var turns []string
	state, commits := stateOf(t, bucket), map[uint64]string{}
	for _, row := range state.Recent {
		entry, err := logOf(bucket).Entry(t.Context(), row.Entry)
		if must(t, err); row.Parent != 0 && entry.Save.Commit != "" && !strings.Contains(entry.Save.Commit, "\nparent "+commits[row.Parent]+"\n") {
			t.Errorf("the commit of checkpoint %d does not follow its parent's:\n%s", row.Number, entry.Save.Commit)
		}
		if commits[row.Number] = row.Commit.String(); row.Number > 1 {
			turns = append(turns, row.Turn)
		}
	}
	if got := strings.Join(turns, " "); got != want || len(state.Rescued()) > 0 {
		t.Fatalf("the turns are %q, want %q; rescued are %q", got, want, state.Rescued())
	}
	wantSound(t, bucket, state.Checkpoints)
}

func TestWriterGoesOnFromItsRecoveredArchive(t *testing.T) {
	t.Parallel()
	p := cutOff(t)
	p.archiveTurn("one", treetest.Files{"one": "1"})
	p.archiveTurn("two", treetest.Files{"two": "2"})
	p.line.Reset(outage)
	p.write(treetest.Files{"three": "3"})
	_, err := p.Checkpoint(t.Context(), CheckpointOptions{Turn: "three"})
	wantCode(t, "a turn with no store", err, ErrNotDurable)
	restoredPod(t, p.bucket, "")

	p.line.Reset(nil)
	p.save(nil)
	wantTurns(t, p.bucket, "two three")
	wantStored(t, p.bucket, "", p.tree())
}

func TestWriterAddsTheDepsThatItsRecoveredArchiveLacked(t *testing.T) {
	t.Parallel()
	p := cutOff(t)
	p.archiveTurn("whole", treetest.Files{"app/node_modules/y": "archived"})
	p.line.Reset(func(op storetest.Op) storetest.Fault {
		if op.Kind == storetest.Upload {
			return failing(op.Kind, "-deps.tar.gz", storetest.Before)(op)
		}
		return failing(storetest.Create, "/log/", storetest.Before)(op)
	})
	p.write(treetest.Files{"one": "1"})
	want := p.tree()
	p.archiveTurn("one", treetest.Files{"app/node_modules/y": "not archived"})
	cold := newPod(t, p.bucket)
	if warnings := cold.restore("").Warnings; len(warnings) != 2 || !strings.Contains(warnings[1], "reinstall") {
		t.Fatalf("the restore warned %q", warnings)
	}
	treetest.Equal(t, "the new source with the last deps that were archived", cold.tree(), want)
	p.line.Reset(nil)
	p.save(nil)
	wantTurns(t, p.bucket, "one ") // and a checkpoint of the deps
	wantStored(t, p.bucket, "", p.tree())
}

func TestMarkerThatArrivesAfterItsSuccessorWasRecovered(t *testing.T) {
	t.Parallel()
	p := cutOff(t)
	p.archiveTurn("one", treetest.Files{"one": "1"})
	markers, err := logOf(p.bucket).Pending(t.Context())
	must(t, err)
	p.archiveTurn("two", treetest.Files{"two": "2"})
	restoredPod(t, p.bucket, "")
	must(t, logOf(p.bucket).Mark(t.Context(), markers[0]))
	wantStored(t, p.bucket, wslog.Main, p.tree())
	wantTurns(t, p.bucket, "two")
}

func TestDamagedMarkerStopsAColdStart(t *testing.T) {
	t.Parallel()
	p := cutOff(t)
	p.archiveTurn("one", treetest.Files{"one": "1"})
	name := p.bucket.names(testWorkspace + "/archives/pending/")[0]
	p.bucket.objects[name][20] ^= 1
	cold := newPod(t, p.bucket)
	if _, err := cold.Restore(t.Context(), RestoreOptions{}); err == nil || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), "--skip-archives") {
		t.Fatalf("the restore gave %v", err)
	}
	_, err := cold.Restore(t.Context(), RestoreOptions{SkipArchives: true})
	must(t, err)
}

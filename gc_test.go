package cairn

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store/dirstore"
	"github.com/cairn-workspaces/cairn/internal/store/storetest"
	"github.com/cairn-workspaces/cairn/internal/transfer"
	"github.com/cairn-workspaces/cairn/internal/treetest"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

const dep = "node_modules/x/index.js"

// collectIn collects with no grace, that many days from now.
func (p *pod) collectIn(days float64) *GCResult {
	p.t.Helper()
	result, err := p.GC(p.t.Context(), GCOptions{Grace: new(time.Duration), Now: time.Now().Add(time.Duration(days * float64(wslog.Day)))})
	must(p.t, err)
	return result
}

func (p *pod) noteRequests() *[]storetest.Op {
	var mu sync.Mutex
	requests := new([]storetest.Op)
	p.line.Reset(func(op storetest.Op) storetest.Fault {
		mu.Lock()
		defer mu.Unlock()
		*requests = append(*requests, op)
		return storetest.Fault{}
	})
	return requests
}

func (p *pod) thinned() (numbers []uint64) {
	for _, c := range slices.Backward(p.history()) {
		if c.Thinned {
			numbers = append(numbers, c.Number)
		}
	}
	return numbers
}

func (m *memStore) bytes(prefix string) (total int) {
	for _, name := range m.names(prefix) {
		total += len(m.objects[name])
	}
	return total
}

// upgrades saves turns of which each has a dependency of its own.
func (p *pod) upgrades(count int) {
	for range count {
		turn := stateOf(p.t, p.bucket).Checkpoints + 1
		p.save(treetest.Files{"f": fmt.Sprintln(turn), dep: treetest.Noise(turn, 1200_000), ".env": fmt.Sprintln("KEY", turn)})
	}
}

func TestRetention(t *testing.T) {
	t.Parallel()
	p := newPod(t, newMemStore())
	p.upgrades(2)
	_, err := p.Tag(t.Context(), "v1", TagOptions{})
	must(t, err)
	tagged, stale := p.tree(), restoredPod(t, p.bucket, "")
	p.upgrades(3)
	stale.write(treetest.Files{"late": "work"})
	_, err = stale.Checkpoint(t.Context(), CheckpointOptions{})
	wantCode(t, "a stale save", err, ErrRescued)
	_, err = p.Checkpoint(t.Context(), CheckpointOptions{Name: "named"})
	must(t, err)
	p.upgrades(2)
	before := p.history()

	stored := p.bucket.clone()
	dry, err := p.GC(t.Context(), GCOptions{DryRun: true, Now: time.Now().Add(40 * wslog.Day)})
	if must(t, err); dry.ThinnedCheckpoints != 4 || dry.Waiting.Bytes < 4*1200_000 || p.bucket.bytes("") != stored.bytes("") {
		t.Fatalf("a dry run gave %+v, and took the store from %d to %d bytes", dry, stored.bytes(""), p.bucket.bytes(""))
	}
	if result := p.collectIn(0.9); result.ThinnedCheckpoints != 0 || result.Due.IsZero() {
		t.Fatalf("within a day a collection gave %+v", result)
	}
	if p.collectIn(40); !slices.Equal(p.thinned(), []uint64{1, 3, 4, 7}) {
		t.Fatalf("checkpoints %v were thinned", p.thinned())
	}
	if size := p.bucket.bytes(""); size > 3*1200_000+20_000 {
		t.Fatalf("three versions of the deps are kept, in %d bytes", size)
	}
	for i, c := range p.history() {
		var source strings.Builder
		_, err := p.Cat(t.Context(), refOf(c.Number), "f", &source)
		if must(t, err); c.Commit != before[i].Commit || c.Branch == wslog.Main && source.String() != fmt.Sprintln(c.Number) {
			t.Fatalf("checkpoint %d is now %+v, and holds %q", c.Number, c, &source)
		}
	}
	wantStored(t, p.bucket, "v1", tagged)
	wantStored(t, p.bucket, "", p.tree())
	wantSound(t, p.bucket, 8)

	deps := p.tree()[dep]
	back, err := p.Rollback(t.Context(), "3", ChangeOptions{With: []Class{State}})
	if must(t, err); !back.SourceOnly || len(back.Warnings) != 1 || p.tree()[dep] != deps || len(back.Source) != 1 || back.State != 0 {
		t.Fatalf("a rollback to a thinned checkpoint gave %+v", back)
	}
	if reverted, err := p.Revert(t.Context(), "8", ChangeOptions{Prefer: Theirs}); err != nil || reverted.Deps != 0 || !reverted.SourceOnly {
		t.Fatalf("a revert to a thinned checkpoint gave %+v, %v", reverted, err)
	}
	_, err = p.Rollback(t.Context(), "3", ChangeOptions{Paths: []string{dep}})
	wantCode(t, "a rollback of deps that are gone", err, ErrNotFound)
	_, err = p.Export(t.Context(), new(strings.Builder), ExportOptions{Ref: "3", With: []Class{Deps}})
	wantCode(t, "an export of deps that are gone", err, ErrNotFound)
	if restored := p.restore("1"); p.tree()[dep] != deps || p.tree()[".env"] == (treetest.Tree{})[""] || !strings.Contains(restored.Warnings[0], "only the source") {
		t.Fatalf("a restore of a thinned checkpoint gave %+v and\n%s", restored, p.tree())
	}
}

// saveAt appends a checkpoint of the head's files, with one dependency more, as if at a time.
func saveAt(t *testing.T, bucket *memStore, at time.Time) {
	log, state := logOf(bucket), stateOf(t, bucket)
	parent, tree, err := log.Tree(t.Context(), state.Branches[wslog.Main], wslog.Held{})
	must(t, err)
	row := parent.Checkpoint
	row.Time = at
	_, err = log.Append(t.Context(), state, parent, tree, &wslog.Proposal{ID: wire.NewID(), Intent: wslog.AsCheckpoint, Checkpoint: row, Tree: tree})
	must(t, err)
}

func TestRetentionKeepsTheLastOfEachDay(t *testing.T) {
	t.Parallel()
	p := newPod(t, newMemStore())
	p.save(treetest.Files{dep: "1"})
	midnight := time.Now().UTC().Truncate(wslog.Day).Add(wslog.Day)
	// The last has a clock that is years behind.
	for _, hours := range []time.Duration{1, 23, 20*24 + 1, 20*24 + 2, 39*24 + 1, 39*24 + 2, -50_000, 39*24 + 3} {
		saveAt(t, p.bucket, midnight.Add(hours*time.Hour))
	}
	_, err := p.GC(t.Context(), GCOptions{Now: midnight.Add(40 * wslog.Day)})
	if must(t, err); !slices.Equal(p.thinned(), []uint64{1, 2, 3, 4}) {
		t.Fatalf("checkpoints %v were thinned", p.thinned())
	}
}

func TestGraceAndOrphans(t *testing.T) {
	t.Parallel()
	p := newPod(t, newMemStore())
	p.upgrades(2)
	orphan, tarball := pack.Object{Pack: wire.NewID()}.Name(testWorkspace), pack.NewTarball(pack.RestLayer).Name(testWorkspace)
	upload, foreign := testWorkspace+"/lfs/incoming/1", testWorkspace+"/packs/.DS_Store"
	for _, name := range []string{orphan, tarball, upload, foreign} {
		must(t, p.bucket.Create(t.Context(), name, []byte("left behind")))
	}
	for _, step := range []struct {
		days float64
		left []string
	}{{0, []string{orphan, tarball, upload}}, {1.1, []string{orphan, tarball, upload}}, {2.2, []string{upload}}, {8, nil}} {
		_, err := p.GC(t.Context(), GCOptions{Now: time.Now().Add(time.Duration(step.days * float64(wslog.Day)))})
		must(t, err)
		left := slices.DeleteFunc([]string{orphan, tarball, upload, foreign}, func(name string) bool { return p.bucket.objects[name] == nil })
		if !slices.Equal(left, append(step.left, foreign)) {
			t.Fatalf("after %v days the store has %q", step.days, left)
		}
	}
	requests := p.noteRequests()
	if result := p.collectIn(8); result.Collected || len(*requests) > 10 || slices.ContainsFunc(*requests, isWrite) {
		t.Fatalf("with nothing to do a collection gave %+v, and made the requests %v", result, *requests)
	}
}

func TestWriterThatSleptThroughCollections(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T) (sleeper, other *pod) {
		sleeper = newPod(t, newMemStore())
		sleeper.save(treetest.Files{".gitattributes": "* text\n", "logo.png": "\x89PNG\x00", "kept": "a\nb\n", dep: treetest.Noise(1, 1200_000), ".env": "mine"})
		return sleeper, restoredPod(t, sleeper.bucket, "")
	}
	thinTwice := func(other *pod) {
		for range 2 {
			other.upgrades(1)
			other.collectIn(40)
		}
	}
	t.Run("it goes on at the head, with one request a turn", func(t *testing.T) {
		sleeper, other := start(t)
		other.collectIn(40)
		sleeper.save(treetest.Files{"f": "1"})
		requests := sleeper.noteRequests()
		if turn := sleeper.save(treetest.Files{"kept": "a\nc\n"}); turn.Additions != 1 || turn.Deletions != 1 || len(*requests) != 1 {
			t.Fatalf("the turn gave %+v, and made the requests %v", turn, *requests)
		}
		wantStored(t, sleeper.bucket, "", sleeper.tree())
	})
	t.Run("what was thinned is stored again", func(t *testing.T) {
		sleeper, other := start(t)
		thinTwice(other)
		must(t, os.RemoveAll(sleeper.home().Folder(sleeper.binding(testWorkspace)).Cache().Dir))
		sleeper.write(treetest.Files{"f": "late"})
		result, err := sleeper.Checkpoint(t.Context(), CheckpointOptions{})
		wantCode(t, "its save", err, ErrRescued)
		other.collectIn(40)
		wantStored(t, sleeper.bucket, result.Branch, sleeper.tree())
	})
	t.Run("a restore rescues what only its disk still has", func(t *testing.T) {
		sleeper, other := start(t)
		thinTwice(other)
		had := sleeper.tree()
		result := sleeper.restore("")
		treetest.Equal(t, "the disk", sleeper.tree(), other.tree())
		wantStored(t, sleeper.bucket, result.SavedTo, had)
	})
	t.Run("a pack that went before its entry came is sent again", func(t *testing.T) {
		sleeper, other := start(t)
		sleeper.line.Reset(func(op storetest.Op) storetest.Fault {
			if strings.Contains(op.Name, "/log/") {
				return outage(op)
			}
			return storetest.Fault{}
		})
		sleeper.write(treetest.Files{"stays": treetest.Noise(2, 1200_000), "goes": treetest.Noise(3, 1200_000)})
		_, err := sleeper.Checkpoint(t.Context(), CheckpointOptions{})
		wantCode(t, "a save in an outage", err, ErrNotDurable)
		other.collectIn(40)
		sleeper.line.Reset(nil)
		sleeper.save(treetest.Files{"goes": "rewritten"})
		wantStored(t, sleeper.bucket, "", sleeper.tree())
		if waited := sleeper.history()[1]; !slices.Equal(waited.Skipped, []Path{"goes"}) || sleeper.classes("2")["stays"] != Source {
			t.Fatalf("the capture that waited became %+v", waited)
		}
		wantSound(t, sleeper.bucket, 3)
	})
}

func TestCollectionKeepsWhatIsSavedWhileItRuns(t *testing.T) {
	t.Parallel()
	p := newPod(t, newMemStore())
	p.upgrades(2)
	writer, own := restoredPod(t, p.bucket, ""), entryName(stateOf(t, p.bucket).Last+1)
	writer.write(treetest.Files{"late": treetest.Noise(9, 1200_000)})
	var once sync.Once
	var saving error
	p.line.Reset(func(op storetest.Op) storetest.Fault {
		if op.Name == own {
			once.Do(func() { _, saving = writer.Checkpoint(t.Context(), CheckpointOptions{}) })
		}
		return storetest.Fault{}
	})
	p.collectIn(40)
	must(t, saving)
	wantStored(t, p.bucket, "", writer.tree())
	wantSound(t, p.bucket, 3)
}

func TestCollectionKilledAtEachRequest(t *testing.T) {
	t.Parallel()
	owner := newPod(t, newMemStore())
	owner.upgrades(2)
	owner.collectIn(0)
	owner.upgrades(1)
	for n, done := 0, false; !done; n++ {
		p := newPod(t, owner.bucket.clone())
		p.line.Reset(func(op storetest.Op) storetest.Fault {
			if op.Ordinal > n {
				return outage(op)
			}
			return storetest.Fault{}
		})
		_, err := p.GC(t.Context(), GCOptions{Grace: new(time.Duration), Now: time.Now().Add(40 * wslog.Day)})
		done = err == nil
		p.line.Reset(nil)
		wantSound(t, p.bucket, 3)
		if p.collectIn(40); p.bucket.bytes("") > 1200_000+10_000 {
			t.Fatalf("after a failure at request %d, the next collection left %d bytes", n, p.bucket.bytes(""))
		}
		wantSound(t, p.bucket, 3)
	}
}

func TestMoveOfACollectedWorkspace(t *testing.T) {
	t.Parallel()
	p, there := newPod(t, newMemStore()), t.TempDir()
	move := func() {
		_, err := transfer.Move(t.Context(), logOf(p.bucket), wslog.New(&pack.Reader{Store: dirstore.New(there), Workspace: testWorkspace}), nil)
		must(t, err)
	}
	p.upgrades(2)
	move()
	p.upgrades(2)
	p.collectIn(40)
	p.save(treetest.Files{"f": "last"})
	move()
	w, err := Open(t.Context(), t.TempDir(), Options{Store: there, Workspace: testWorkspace, Home: t.TempDir()})
	must(t, err)
	_, err = w.Restore(t.Context(), RestoreOptions{})
	must(t, err)
	treetest.Equal(t, "the copy", treetest.Snapshot(t, w.Root()), p.tree())
	if report, err := w.Verify(t.Context(), VerifyOptions{}); err != nil || report.Checkpoints != 5 {
		t.Fatalf("verify gave %+v, %v", report, err)
	}
}

func TestQuota(t *testing.T) {
	t.Parallel()
	p := newPod(t, newMemStore())
	p.upgrades(1)
	admin := newPod(t, p.bucket)
	setQuota := func(bytes int64) {
		_, err := admin.Policy(t.Context(), PolicyChange{Quota: &bytes})
		must(t, err)
	}
	setQuota(3_000_000)
	p.upgrades(1)
	p.write(treetest.Files{"huge": treetest.Noise(9, 2_000_000)})
	for range 2 {
		_, err := p.Checkpoint(t.Context(), CheckpointOptions{})
		if wantCode(t, "a save past the quota", err, ErrQuota); p.bucket.bytes("") > 3_000_000 {
			t.Fatalf("the store holds %d bytes", p.bucket.bytes(""))
		}
	}
	setQuota(5_000_000)
	p.save(nil)
	p.write(treetest.Files{"more": treetest.Noise(10, 1_000_000)})
	_, err := p.Checkpoint(t.Context(), CheckpointOptions{})
	wantCode(t, "a small save past the quota", err, ErrQuota)
	admin.collectIn(40)
	p.save(nil)
	wantStored(t, p.bucket, "", p.tree())

	usage, err := p.Usage(t.Context(), 2)
	if must(t, err); usage.Total != int64(p.bucket.bytes("")) || usage.Largest[0].Path != "huge" || usage.Largest[1].Path != "node_modules/x" || usage.Head.Source/100_000 != 30 {
		t.Fatalf("the usage of %d bytes is %+v", p.bucket.bytes(""), usage)
	}
}

func TestHeal(t *testing.T) {
	t.Parallel()
	damaged := func(t *testing.T, mode Mode) *pod {
		p := newPodInMode(t, newMemStore(), mode)
		p.save(treetest.Files{"f": "0"})
		p.save(treetest.Files{"old": treetest.Noise(1, 1200_000)})
		lost := p.bucket.names(testWorkspace + "/packs/")[0]
		must(t, os.Rename(p.path("old"), p.path("renamed")))
		p.save(treetest.Files{dep: treetest.Noise(2, 1200_000)})
		p.save(treetest.Files{"f": "1"})
		for _, name := range p.bucket.names(testWorkspace + "/packs/") {
			if p.bucket.objects[name][700_000]++; name == lost {
				delete(p.bucket.objects, name)
			}
		}
		return p
	}
	heal := func(p *pod) (*VerifyReport, error) { return p.Verify(p.t.Context(), VerifyOptions{Heal: true}) }
	t.Run("from a directory", func(t *testing.T) {
		p := damaged(t, GitOnly)
		report, err := heal(newPod(t, p.bucket))
		if wantCode(t, "healing from nothing", err, ErrCorrupt); !slices.Equal(report.Affected, []uint64{2, 3, 4}) || len(report.Damage) != 2 {
			t.Fatalf("it gave %+v", report)
		}
		if report, err = heal(p); err != nil || len(report.Healed) != 2 {
			t.Fatalf("healing gave %+v, %v", report, err)
		}
		p.save(treetest.Files{"f": "2"})
		wantStored(t, p.bucket, "", p.tree())
		wantSound(t, p.bucket, 5)
	})
	t.Run("from an archive", func(t *testing.T) {
		p := damaged(t, DualShadow)
		_, err := heal(newPod(t, p.bucket))
		must(t, err)
		wantStored(t, p.bucket, "3", restoredPod(t, p.bucket, "3").tree())
		wantSound(t, p.bucket, 4)
	})
}

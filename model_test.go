package cairn

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/treetest"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

var histories = flag.Uint64("histories", 1, "how many random histories to check against the model")

// padding makes messages long, which fills pages of history sooner.
var padding = strings.Repeat(".", 1500)

// writer is a pod, and what the model knows of it.
type writer struct {
	*pod
	seen    uint64          // the entry of main that its disk was last made equal to, if any
	waiting []treetest.Tree // captures that are not yet durable
}

// version is the content that a path once had.
type version struct{ path, content string }

// model is what a workspace must hold, given what its writers were told.
type model struct {
	t      *testing.T
	random *rand.Rand
	editor *treetest.Editor
	bucket *memStore

	writers      [3]*writer
	head         uint64
	main         treetest.Tree
	captured     map[string]treetest.Tree // by message
	acknowledged map[uint64]treetest.Tree // by number
	stored       map[version]bool
	tags         map[string]uint64
	events       map[string]int
}

func TestRandomHistory(t *testing.T) {
	for seed := range *histories {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{
				t: t, random: rand.New(rand.NewPCG(seed, 0)), editor: treetest.NewEditor(t, seed), bucket: newMemStore(),
				captured: map[string]treetest.Tree{}, acknowledged: map[uint64]treetest.Tree{}, stored: map[version]bool{}, events: map[string]int{},
				tags: map[string]uint64{},
			}
			for i := range m.writers {
				m.writers[i] = &writer{pod: newPod(t, m.bucket)}
			}
			active := 0
			for len(m.acknowledged) < 140 {
				active = m.step(active)
			}
			m.checkHistory()
			for _, event := range []string{"main", "rescued", "outage", "kept changes", "rescued by restore", "rollback", "revert", "undo", "merge", "drop", "tag"} {
				if m.events[event] == 0 {
					t.Errorf("the history has no %q among %v", event, m.events)
				}
			}
		})
	}
}

// step takes one action, and returns the writer that takes the next.
func (m *model) step(active int) int {
	w := m.writers[active]
	switch roll := m.random.IntN(100); {
	case roll < 24 && m.head != 0 && w.seen == m.head && len(w.waiting) == 0:
		m.moveThroughHistory(w)
	case roll < 48:
		m.edit(w)
		m.checkpoint(w, false)
	case roll < 54:
		m.edit(w)
		m.checkpoint(w, true)
	case roll < 58:
		m.checkpoint(w, false)
	case roll < 68:
		m.edit(w)
	case roll < 76:
		m.restore(w, "")
	case roll < 79 && m.head != 0:
		m.restore(w, refOf(1+m.random.Uint64N(stateOf(m.t, m.bucket).Checkpoints)))
	case roll < 82:
		must(m.t, os.RemoveAll(w.options.Home))
		w.seen, w.waiting = 0, nil
	case roll < 85:
		m.writers[active] = &writer{pod: newPod(m.t, m.bucket)}
		m.restore(m.writers[active], "")
	default:
		active = m.random.IntN(len(m.writers))
		if w = m.writers[active]; roll < 96 {
			m.edit(w)
			m.restore(w, "")
		}
	}
	return active
}

func (m *model) edit(w *writer) {
	for range 1 + m.random.IntN(3) {
		m.editor.Edit(w.root)
	}
}

func (m *model) checkpoint(w *writer, down bool) {
	options := CheckpointOptions{Message: fmt.Sprint(len(m.captured), padding)}
	switch m.random.IntN(10) {
	case 0, 1:
		options.Turn = "repeated"
	case 2:
		options.Name = fmt.Sprint("name-", len(m.captured))
	}
	disk, current := w.tree(), w.seen == m.head && m.head != 0
	if len(disk) == 0 {
		return
	}
	if m.captured[options.Message] = disk; down {
		w.line.Reset(outage)
		defer w.line.Reset(nil)
	}
	result, err := w.Checkpoint(m.t.Context(), options)
	treetest.Equal(m.t, "the disk after a checkpoint", w.tree(), disk)
	switch {
	case down && errors.Is(err, ErrNotDurable):
		m.events["outage"]++
		w.waiting = append(w.waiting, disk)
		return
	case errors.Is(err, ErrRescued) && !current:
		m.events["rescued"]++
		w.seen = 0
	case err != nil:
		m.t.Fatalf("checkpoint (outage %v, up to date %v): %v", down, current, err)
	}
	w.waiting = append(w.waiting, disk)
	adopted := maps.Equal(disk.Contents(), m.main.Contents())
	if m.delivered(w); err == nil {
		m.events["main"]++
		if adopted && !current {
			w.seen = m.head
		}
	}
	if result.Created {
		m.acknowledged[result.Number] = m.captured[result.Message]
	} else if err != nil || w.seen == m.head { // an autosave, or no change
		wantStored(m.t, m.bucket, result.Branch, disk)
	}
}

// delivered notes that a writer's captures are durable, and checks that main
// moved only for one that had seen all of it.
func (m *model) delivered(w *writer) {
	if head := stateOf(m.t, m.bucket).Branches[wslog.Main]; head != m.head {
		if len(w.waiting) == 0 {
			m.t.Fatalf("main moved to entry %d without a capture", head)
		}
		last := w.waiting[len(w.waiting)-1]
		if w.seen != m.head && !maps.Equal(last.Contents(), m.main.Contents()) {
			m.t.Fatalf("a writer that had seen entry %d replaced entry %d on main", w.seen, m.head)
		}
		m.head, m.main, w.seen = head, last, head
	}
	for _, tree := range w.waiting {
		m.store(tree)
	}
	w.waiting = nil
}

func (m *model) store(tree treetest.Tree) {
	for path, entry := range tree {
		m.stored[version{path, entry.Content}] = true
	}
}

func (m *model) restore(w *writer, ref string) {
	before := w.tree()
	result := w.restore(ref)
	after := w.tree()
	if m.delivered(w); result.Checkpoint == nil {
		treetest.Equal(m.t, "the disk after restoring a new workspace", after, before)
		return
	}
	if result.SavedTo != "" {
		m.events["rescued by restore"]++
		m.acknowledged[stateOf(m.t, m.bucket).Checkpoints] = before
		m.store(before)
	}
	m.checkNothingLost("restore of "+ref, before, after)
	switch {
	case ref != "":
		treetest.Equal(m.t, "the disk after restoring "+ref, after.Contents(), m.treeOf(*result.Checkpoint).Contents())
	case !result.KeptChanges:
		treetest.Equal(m.t, "the disk after catching up", after.Contents(), m.main.Contents())
	default:
		m.events["kept changes"]++
		for path, entry := range after.Contents() {
			if entry != before.Contents()[path] && entry != m.main.Contents()[path] {
				m.t.Fatalf("after catching up, %q is neither the disk's nor main's", path)
			}
		}
	}
	if w.seen = 0; ref == "" || m.isHead(result.Checkpoint.Number) {
		w.seen = m.head
	}
}

func (m *model) checkNothingLost(action string, before, after treetest.Tree) {
	for path, entry := range before {
		if !entry.Mode.IsDir() && after[path].Content != entry.Content && !m.stored[version{path, entry.Content}] {
			m.t.Fatalf("a %s destroyed the only copy of %q, %v, and left %v", action, path, entry, after[path])
		}
	}
}

func (m *model) isHead(number uint64) bool {
	row, err := logOf(m.bucket).Checkpoint(m.t.Context(), stateOf(m.t, m.bucket), number)
	must(m.t, err)
	return row.Entry == m.head
}

func (m *model) treeOf(checkpoint Checkpoint) treetest.Tree {
	if tree, known := m.acknowledged[checkpoint.Number]; known {
		return tree
	}
	return m.captured[checkpoint.Message]
}

// checkHistory checks every checkpoint from a machine that has only the bucket.
func (m *model) checkHistory() {
	t, state, reader := m.t, stateOf(m.t, m.bucket), newPod(m.t, m.bucket)
	checkpoints := reader.history()
	if len(state.Pages) < 2 || uint64(len(checkpoints)) < slices.Max(slices.Collect(maps.Keys(m.acknowledged))) {
		t.Fatalf("there are %d checkpoints, on %d pages", len(checkpoints), len(state.Pages))
	}
	classes := map[uint64]map[string]Class{}
	for i, checkpoint := range slices.Backward(checkpoints) {
		ref := refOf(checkpoint.Number)
		if want := uint64(len(checkpoints) - i); checkpoint.Number != want {
			t.Fatalf("checkpoint %d has the number %s", want, ref)
		}
		wantStored(t, m.bucket, ref, m.treeOf(checkpoint))

		classes[checkpoint.Number] = reader.classes(ref)
		for path, class := range classes[checkpoint.Number] {
			if was := classes[checkpoint.Parent][path]; class == Source && was != Source && was != "" {
				t.Fatalf("%q went from %s to source in checkpoint %s", path, was, ref)
			}
		}
		_, diff, err := reader.Show(t.Context(), ref, ".env", "keys", "logs", "run.log", "node_modules", "app")
		must(t, err)
		var patch strings.Builder
		if must(t, diff.WritePatch(t.Context(), &patch)); patch.Len() > 0 {
			t.Fatalf("checkpoint %s shows private files:\n%s", ref, &patch)
		}
	}
	for name, number := range m.tags {
		wantStored(t, m.bucket, name, m.treeOf(checkpoints[uint64(len(checkpoints))-number]))
	}
	wantStored(t, m.bucket, "", m.main)
	wantSound(t, m.bucket, uint64(len(checkpoints)))
}

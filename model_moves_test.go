package cairn

import (
	"errors"
	"fmt"
	"maps"

	"github.com/cairn-workspaces/cairn/internal/treetest"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// moveThroughHistory has a writer that is at the head of main take one step.
func (m *model) moveThroughHistory(w *writer) {
	ctx, state := m.t.Context(), stateOf(m.t, m.bucket)
	number := 1 + m.random.Uint64N(state.Checkpoints)
	options := ChangeOptions{
		Prefer: []Side{"", Ours, Theirs}[m.random.IntN(3)], With: [][]Class{nil, {State}}[m.random.IntN(2)], Message: padding,
	}
	switch roll, rescued := m.random.IntN(8), state.Rescued(); {
	case roll < 3 && len(rescued) > 0:
		m.change(w, "merge", func() (*ChangeResult, error) { return w.Merge(ctx, rescued[0], options) })
	case roll < 4 && len(rescued) > 0:
		_, err := w.DropBranch(ctx, rescued[0])
		must(m.t, err)
		m.events["drop"]++
	case roll < 5:
		if result := m.change(w, "rollback", func() (*ChangeResult, error) { return w.Rollback(ctx, refOf(number), options) }); result != nil {
			m.checkRolledBack(w, number, result)
		}
	case roll < 6:
		m.change(w, "revert", func() (*ChangeResult, error) { return w.Revert(ctx, refOf(number), options) })
	case roll < 7:
		m.change(w, "undo", func() (*ChangeResult, error) { return w.Undo(ctx, options) })
	default:
		name := fmt.Sprint("tag-", len(m.tags))
		_, err := w.Tag(ctx, name, TagOptions{Ref: refOf(number)})
		must(m.t, err)
		m.tags[name] = number
		m.events["tag"]++
	}
}

// change checks what holds of every move: it is refused and changes nothing, or it
// loses nothing and leaves main equal to the disk. It returns nil for the first.
func (m *model) change(w *writer, event string, move func() (*ChangeResult, error)) *ChangeResult {
	if m.random.IntN(2) == 0 {
		m.edit(w)
	}
	before, last := w.tree(), stateOf(m.t, m.bucket).Last
	result, err := move()
	after := w.tree()
	if errors.Is(err, ErrConflict) || errors.Is(err, ErrNotFound) {
		treetest.Equal(m.t, "the disk after a refused "+event, after, before)
		if stateOf(m.t, m.bucket).Last != last {
			m.t.Fatalf("a refused %s added to the log: %v", event, err)
		}
		return nil
	}
	must(m.t, err)
	m.events[event]++
	if result.Safety != 0 {
		m.acknowledged[result.Safety] = before
		m.store(before)
	}
	if result.Created {
		m.acknowledged[result.Number] = after
	}
	m.checkNothingLost(event, before, after)
	if stateOf(m.t, m.bucket).Branches[wslog.Main] != m.head {
		w.waiting = append(w.waiting, after)
		m.delivered(w)
	}
	if !maps.Equal(after.Contents(), m.main.Contents()) {
		m.t.Fatalf("after a %s, the disk is not main", event)
	}
	return result
}

// checkRolledBack checks that each source file of the target is back, unless the
// result says otherwise.
func (m *model) checkRolledBack(w *writer, number uint64, result *ChangeResult) {
	if len(result.Kept) > 0 {
		return
	}
	target, _, err := w.Show(m.t.Context(), refOf(number))
	must(m.t, err)
	got, want := w.tree().Contents(), m.treeOf(*target).Contents()
	for path, class := range w.classes(refOf(number)) {
		if class == Source && got[path] != want[path] {
			m.t.Fatalf("after a rollback to %d, %q is %v, want %v", number, path, got[path], want[path])
		}
	}
}

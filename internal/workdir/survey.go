package workdir

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// survey scans the disk and, meanwhile, loads the other two sides.
func (m *move) survey(ctx context.Context) (*Sight, error) {
	latest := sync.OnceValues(func() (wslog.State, error) { return m.Latest(ctx) })
	var loading sync.WaitGroup
	var loadErr error
	loading.Go(func() {
		if m.latest, loadErr = latest(); loadErr == nil {
			loadErr = m.loadSides(ctx)
		}
	})
	sight, err := m.Look(ctx, latest)
	loading.Wait()
	if err = cmp.Or(loadErr, err); err != nil || !sight.HasLineage || m.latest.Collection.Entry <= m.State.Lineage.Collected {
		return sight, err
	}
	if err := m.followTo(ctx, m.latest); err != nil {
		return nil, err
	}
	return m.survey(ctx)
}

func (m *move) loadSides(ctx context.Context) error {
	if err := m.checkExpected(ctx); err != nil {
		return err
	}
	ref := m.options.Ref
	if m.options.Kind == Merge {
		if m.branch = (&wslog.BranchHead{Branch: ref, Entry: m.latest.Branches[ref]}); m.branch.Entry == 0 || ref == wslog.Main {
			return errNoBranch(m.latest, ref)
		}
	}
	entry, err := m.Resolve(ctx, m.latest, nil, ref)
	if err != nil {
		return err
	}
	if m.result.Target, err = m.Log.RowIn(ctx, m.latest, entry); err != nil {
		return err
	}
	var from, to uint64
	switch target := m.result.Target; m.options.Kind {
	case Rollback:
		to = entry
	case Revert:
		from, to, err = m.revertSpan(ctx, target)
	case Merge:
		var head wslog.Checkpoint
		if head, err = m.Log.RowIn(ctx, m.latest, m.latest.Branches[wslog.Main]); err == nil {
			from, err = m.Log.CommonAncestor(ctx, m.latest, head, target)
		}
		to, m.base = entry, listing.Empty()
	case TakeIn:
		from, to, err = m.takeInSpan(ctx)
		m.base = listing.Empty()
	}
	if err != nil {
		return err
	}
	own := m.Held()
	version, theirs, err := m.Tree(ctx, to, own)
	if m.result.Thinned = 0; version.Thinned {
		m.result.Thinned = version.Checkpoint.Number
	}
	if m.theirVersion, m.theirs = version, theirs; err == nil && from != 0 {
		if from != own.Entry {
			own = wslog.Held{Entry: to, Tree: theirs}
		}
		var ancestor wslog.Version
		ancestor, m.base, err = m.Tree(ctx, from, own)
		m.mergedBefore = m.branch != nil && ancestor.Branch == ref
		// A merge can do without: it then takes what only one side has, and keeps what differs.
		if ancestor.Thinned && m.options.Kind == Revert {
			m.result.Thinned = ancestor.Checkpoint.Number
		}
	}
	m.result.ForeignDeps = err == nil && (m.State.DepsLeftOut || !compatible(m.platform(), version.Platform)) && hasDeps(theirs)
	return err
}

// revertSpan returns the entries of a checkpoint and of its parent.
func (m *move) revertSpan(ctx context.Context, target wslog.Checkpoint) (from, to uint64, err error) {
	if target.Parent == 0 {
		return 0, 0, fmt.Errorf("checkpoint %d cannot be reverted: %w", target.Number, ErrFirst)
	}
	parent, err := m.Log.Checkpoint(ctx, m.latest, target.Parent)
	return target.Entry, parent.Entry, err
}

func errNoBranch(state wslog.State, name string) error {
	return fmt.Errorf("%w: %q; the workspace has %s", ErrNoBranch, name, cmp.Or(strings.Join(state.Rescued(), ", "), "none"))
}

func (m *move) checkExpected(ctx context.Context) error {
	expect := m.options.Expect
	if expect == "" {
		return nil
	}
	entry, err := m.Resolve(ctx, m.latest, nil, expect)
	if err != nil {
		return err
	}
	expected, err := m.Log.RowIn(ctx, m.latest, entry)
	if err != nil {
		return err
	}
	head, err := m.Log.RowIn(ctx, m.latest, m.latest.Branches[wslog.Main])
	// Checkpoints that change no source share a commit.
	const shortestUnlikeNumber = 7
	if err != nil || head.Number == expected.Number || len(expect) >= shortestUnlikeNumber && strings.HasPrefix(head.Commit.String(), expect) {
		return err
	}
	return fmt.Errorf("%w: main is at checkpoint %d, not %d", ErrHeadMoved, head.Number, expected.Number)
}

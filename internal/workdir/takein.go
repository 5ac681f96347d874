package workdir

import (
	"context"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// A take-in is a merge seen from the other side. The owner of main found another
// writer's save ahead of its own, which therefore opened a branch. The disk takes that
// writer's changes, and the result goes on main.

// takeInSpan returns the entries of the common ancestor and of the head of main.
func (m *move) takeInSpan(ctx context.Context) (from, to uint64, err error) {
	if m.latest.Fences(m.parent()) {
		return 0, 0, ErrHeadMoved
	}
	to = m.latest.Branches[wslog.Main]
	m.over = &wslog.Takeover{Entry: to}
	from, err = m.Log.CommonAncestor(ctx, m.latest, m.State.Lineage.Checkpoint, m.result.Target)
	return from, to, err
}

// settleConflicts makes a take-in of a plan that leaves out some of the other side.
// That side then stays on a rescued branch. If source conflicts, the disk takes none of it.
func (m *move) settleConflicts(ours *listing.Node, source bool) {
	m.over.Displace = source || len(m.result.Conflicts) > 0 || m.result.ForeignDeps
	if m.rejected = source; source {
		m.result.To = ours
	}
}

// describeTakeIn describes the checkpoint as the next on main, so that its diff and its
// undoing are of this disk's changes.
func (m *move) describeTakeIn(ctx context.Context, c *capture, p *wslog.Proposal) error {
	p.Over = m.over
	if branch := m.State.Lineage.Branch; branch != wslog.Main {
		p.Drop = &wslog.BranchHead{Branch: branch, Entry: m.State.Lineage.Entry}
	}
	if m.rejected {
		c.options.Message = "Keep this directory's work, which conflicts with main"
		return c.describe(ctx, p, nil, wslog.Checkpoint{})
	}
	marked, err := m.Log.Marked(ctx, m.theirVersion, m.theirs)
	if err != nil {
		return err
	}
	own, _ := m.State.LastCheckpoint()
	err = c.describeAfter(ctx, p, nil, m.result.Target, marked, own)
	p.Checkpoint.Merged = m.result.Target.Number // the log swaps the two if the save lands on main
	return err
}

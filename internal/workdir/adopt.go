package workdir

import (
	"context"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// adoptRecovered is for a writer that comes back from an outage. If another has meanwhile
// taken its pending archive into the log, in an entry after that number, the writer goes
// on from that save, and does not make it a second time.
func (d *Dir) adoptRecovered(ctx context.Context, after uint64) error {
	state, waiting := d.State, d.State.Outbox
	if !slices.ContainsFunc(waiting, func(p *wslog.Proposal) bool { return slices.Contains(state.Log.Recovered, p.ID) }) {
		return nil
	}
	captures := make([]wire.ID, len(waiting))
	for i, p := range waiting {
		captures[i] = p.ID
	}
	landing, err := d.Log.Landed(ctx, state.Log, after, captures)
	if err != nil || landing.Entry == 0 {
		return err
	}
	version, tree, err := d.Log.Tree(ctx, landing.Entry, wslog.Held{})
	if err != nil {
		return err
	}
	if state.Marked, err = d.Log.Marked(ctx, version, tree); err != nil {
		return err
	}
	listing.Restamp(tree, waiting[landing.Count-1].Tree)
	version.Claim, version.Collected = state.Lineage.Claim, state.Lineage.Collected // the captures have older places
	state.Lineage, state.Saved, state.Outbox = version, tree, nil
	for i, p := range waiting {
		switch {
		case p.Intent == wslog.AsRefs:
			p.Tree = state.Newest()
		case i >= landing.Count: // its commit has another parent now
			err = d.describeLike(ctx, p, p.Checkpoint, gitview.Author{})
		case i == landing.Count-1 && listing.Distance(tree, p.Tree) > listing.Unseen: // the archive had no deps yet
			p.Intent, p.Drop, p.Over = wslog.AsAutosave, nil, nil
			err = d.describeLike(ctx, p, wslog.Checkpoint{Author: p.Checkpoint.Author, Automatic: true}, gitview.Author{})
		default: // it saves nothing, but later captures expect its content in its entry
			*p = wslog.Proposal{
				ID: p.ID, Intent: wslog.AsRefs, Checkpoint: wslog.Checkpoint{Time: p.Checkpoint.Time}, Placed: true, Tree: state.Newest(), Inline: p.Inline, Emptied: p.Emptied,
			}
		}
		if err != nil {
			return err
		}
		state.Outbox = append(state.Outbox, p)
	}
	return nil
}

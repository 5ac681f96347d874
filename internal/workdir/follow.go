package workdir

import (
	"cmp"
	"context"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/local"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// A collection may move any content, and retention may take some. A directory follows it
// before it appends again, or takes anything on its disk to be in the store: it gives its
// listings the new places, and stores again what a waiting capture has only in an old one.

// outdated reports whether State.Log has a collection that the directory has not followed.
// No entry is sent while it has.
func (d *Dir) outdated() bool {
	newest := d.State.Log.Collection.Entry
	return d.State.Lineage.Collected < newest ||
		slices.ContainsFunc(d.State.Outbox, func(p *wslog.Proposal) bool { return p.Archive != nil && p.Archive.Collected < newest })
}

// follow brings the directory's listings up to the newest collection of State.Log.
func (d *Dir) follow(ctx context.Context) error {
	for d.outdated() {
		d.Log.See(d.State.Log)
		seen := d.State.Log.Collection.Entry
		err := d.followOnce(ctx)
		if err == nil || !d.Log.Overtaken(ctx, seen, &err) {
			return err
		}
		if err := d.fallBehind(ctx); err != nil {
			return err
		}
	}
	return nil
}

// followTo is follow for a directory with an empty outbox that has read a later state.
func (d *Dir) followTo(ctx context.Context, latest wslog.State) error {
	if !d.State.HasLineage() || latest.Collection.Entry <= d.State.Lineage.Collected {
		return nil
	}
	if latest.Last > d.State.Log.Last {
		d.State.Log = latest
	}
	return d.follow(ctx)
}

func (d *Dir) followOnce(ctx context.Context) error {
	old, collection := d.State, d.State.Log.Collection
	next := *old
	writer, cursor := pack.NewWriter(ctx, d.Log.Upload, d.Log.Cache), fsys.NewCursor(d.root)
	defer writer.Abort()
	defer cursor.Close()
	defer d.holdInline()()
	p := &placer{Dir: d, ctx: ctx, lane: writer.Lane(), cursor: cursor, lent: map[lentKey]pack.Piece{}, done: map[*listing.Node]*listing.Node{}}
	if err := p.standAgain(&next); err != nil {
		return err
	}
	survives, err := d.Log.Survivors(ctx, old.Lineage.Collected)
	if err != nil {
		return err
	}
	carries := survives(pack.Object{Entry: old.Log.Last + 1}) // or none of the captures' own content may be relied on
	changed := p.storeWaiting(&next, survives, carries) || collection.Purge > old.Lineage.Collected
	if _, err := writer.Close(0, 0); p.err != nil || err != nil {
		return cmp.Or(p.err, err)
	}
	if changed {
		err = d.describeWaiting(ctx, &next)
	}
	if d.Log.Collected() != collection.Entry {
		err = wslog.ErrCollected
	}
	if err != nil {
		return err
	}
	*d.State = next
	if err := d.folder.Save(d.State); err != nil {
		return err
	}
	if !carries {
		d.folder.DropSpool()
	}
	d.folder.TrimCache(d.State)
	d.warmCache(ctx)
	return nil
}

// standAgain gives a state its lineage as the collection has it. A file whose content has
// gone leaves the listing, so that the disk's copy counts as unsaved.
func (p *placer) standAgain(next *local.State) error {
	old := next.Lineage
	if next.Lineage.Collected = next.Log.Collection.Entry; old.Entry == 0 {
		return nil
	}
	version, tree, err := p.Log.Tree(p.ctx, old.Entry, wslog.Held{})
	if err != nil {
		return err
	}
	p.lend(tree)
	p.lenders = slices.Compact([]uint64{old.Entry, version.Checkpoint.Entry, next.Log.Branches[wslog.Main]})[1:]
	version.Branch, version.Claim, version.Collected, version.Rewritten = old.Branch, old.Claim, next.Lineage.Collected, true
	if old.Branch == "" {
		version.Checkpoint = wslog.Checkpoint{}
	}
	for _, place := range []**listing.Node{&next.Saved, &next.Marked} {
		p.inArchive = version.Archived || place == &next.Marked
		before := *place
		after, whole := p.tree("", before, nil)
		if *place = after; !whole && p.err == nil {
			next.Rescan = true
			_, p.err = gitview.Hash(before, after, p.load)
		}
	}
	version.Checkpoint.Size = wslog.Size{}.After(nil, next.Marked)
	next.Lineage, next.Private = version, slices.Concat(next.Private, p.private)
	return p.err
}

// storeWaiting makes the outbox name only good places. It reports whether a capture lost a file.
func (p *placer) storeWaiting(next *local.State, survives func(pack.Object) bool, carries bool) (lost bool) {
	waiting := next.Outbox
	next.Outbox, p.survives, p.inArchive = nil, survives, true
	for _, proposal := range waiting {
		moved, previous := *proposal, next.Newest()
		if moved.Tree = previous; moved.Intent != wslog.AsRefs {
			p.lost = nil
			moved.Tree, _ = p.tree("", proposal.Tree, previous)
			moved.Archive, moved.Archived, moved.Placed = nil, false, false
			moved.Checkpoint.Skipped = slices.Concat(moved.Checkpoint.Skipped, p.lost[:min(len(p.lost), maxMissed)])
			lost = lost || len(p.lost) > 0
		}
		if !carries {
			moved.Inline, moved.Emptied = nil, true
		}
		next.Outbox = append(next.Outbox, &moved)
	}
	next.Rescan = next.Rescan || lost
	return lost
}

// describeWaiting gives the captures of a state's outbox their commits anew. A merge among them
// becomes a plain checkpoint, and leaves its branch to be merged again.
func (d *Dir) describeWaiting(ctx context.Context, state *local.State) error {
	writer, waiting := &Dir{Config: d.Config, Log: d.Log, State: state}, state.Outbox
	state.Outbox = nil
	for _, p := range waiting {
		if p.Intent != wslog.AsRefs {
			p.Drop, p.Over = nil, nil
			if err := writer.describeLike(ctx, p, p.Checkpoint, gitview.Author{}); err != nil {
				return err
			}
		} else if p.Tag != nil {
			row, err := d.Log.Checkpoint(ctx, state.Log, p.Tag.Checkpoint)
			if err != nil {
				return err
			}
			p.Tag = new(*p.Tag)
			p.Tag.Commit = row.Commit
		}
		state.Outbox = append(state.Outbox, p)
	}
	return nil
}

// warmCache fetches the source text that has moved, so that later turns need no request to count their lines.
func (d *Dir) warmCache(ctx context.Context) {
	var wants pack.Wants[struct{}]
	for node := range d.State.Saved.Nodes() {
		for _, piece := range node.Pieces {
			if node.IsText() && !piece.IsHole() {
				wants.Add(piece.Block, struct{}{})
			}
		}
	}
	_ = d.Log.Fetch(ctx, wants.Blocks, func(block pack.Fetched) error {
		d.Log.Cache.Put(&wants.Blocks[block.Index], block.Frame)
		return nil
	})
}

package workdir

import (
	"cmp"
	"context"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/archive"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// SyncMode returns the mode that the directory saves in.
func (d *Dir) SyncMode() wslog.Mode { return cmp.Or(d.Mode, d.State.Settings().Mode, wslog.GitOnly) }

func (d *Dir) modeIn(log wslog.State) wslog.Mode {
	return cmp.Or(d.Mode, log.Settings.Mode, wslog.GitOnly)
}

// NeedsBackfill reports whether the head's content is in an archive alone, although
// the mode wants it in the log.
func (d *Dir) NeedsBackfill() bool {
	return d.State.Lineage.Archived && len(d.State.Outbox) == 0 && d.SyncMode() != wslog.S3
}

// enqueue puts a proposal in the outbox. Most are placed as they are captured.
func (d *Dir) enqueue(p *wslog.Proposal) error {
	p.Holder = d.State.Holds
	p.Placed = p.Intent == wslog.AsRefs || d.SyncMode() != wslog.S3 && !d.State.Lineage.Archived &&
		!slices.ContainsFunc(d.State.Outbox, func(earlier *wslog.Proposal) bool { return !earlier.Placed || earlier.Archived }) &&
		!changesAny(d.State.Newest(), p.Tree, func(c listing.Change) bool { return c.New != nil && wslog.InArchive(c.New) })
	return d.folder.Enqueue(d.State, p)
}

// place puts the content of the outbox's first capture where the mode wants it: all in
// an archive, or none. That is recorded before the entry is sent, since an attempt that
// seemed to fail may have stored the listing as it was then.
func (d *Dir) place(ctx context.Context) (err error) {
	p := d.State.Outbox[0]
	if p.Placed {
		return nil
	}
	defer d.holdInline()()
	var tree *listing.Node
	if d.SyncMode() == wslog.S3 {
		var made *wslog.Archive
		if made, tree, err = d.archive(ctx, p.Tree, true); err == nil {
			p.Archive, p.Archived = made, true
		}
	} else {
		tree, err = d.unarchive(ctx, p.Tree, d.State.Saved)
	}
	if err != nil {
		return err
	}
	p.Tree, p.Placed = tree, true
	for _, next := range d.State.Outbox[1:] {
		if next.Intent != wslog.AsRefs {
			break
		}
		next.Tree = tree
	}
	return d.folder.Save(d.State)
}

// archive stores an archive of a tree. With moveIn it also returns the tree with its
// content in that archive.
func (d *Dir) archive(ctx context.Context, tree *listing.Node, moveIn bool) (*wslog.Archive, *listing.Node, error) {
	packer := archive.Packer{Root: d.root, Covered: d.mounts(), Reader: d.Log.Reader}
	if moveIn {
		packer.Cache = d.Log.Cache
	}
	made := &wslog.Archive{Collected: d.State.Log.Collection.Entry}
	for i, slot := range []*wslog.Tarball{&made.Rest, &made.Deps} { // source goes before deps
		layer := pack.RestLayer + pack.Layer(i)
		tarball, placed, err := packer.Ensure(ctx, tree, layer, d.State.KnownArchives()...)
		elsewhere := func(node *listing.Node) bool {
			return slices.ContainsFunc(node.Pieces, func(p pack.Piece) bool { return !p.IsHole() && p.Block.Object != tarball.Object })
		}
		if err == nil && moveIn && placed == nil && archive.Layer(tree, layer).Holds(elsewhere) {
			placed, err = d.Log.ArchiveTree(ctx, tarball)
		}
		if err != nil {
			return nil, nil, err
		}
		if *slot = tarball; moveIn && placed != nil {
			tree = listing.Lend(tree, placed, func(own, _ *listing.Node) bool { return elsewhere(own) })
		}
	}
	d.State.Archive = made
	return made, tree, nil
}

// unarchive returns a tree with no content in an archive. What lender has in the log
// is not stored again.
func (d *Dir) unarchive(ctx context.Context, tree, lender *listing.Node) (*listing.Node, error) {
	var moves []pack.Move
	tree = listing.Rewrite(tree, func(node *listing.Node) *listing.Node {
		if !wslog.InArchive(node) {
			return node
		}
		moved := *node
		moved.Pieces = slices.Clone(node.Pieces)
		for i, piece := range moved.Pieces {
			if !piece.IsHole() && piece.Block.Layer != 0 {
				moves = append(moves, pack.Move{Piece: &moved.Pieces[i], Class: node.Class, Cached: node.IsText()})
			}
		}
		return &moved
	})
	if len(moves) == 0 {
		return tree, nil
	}
	writer := pack.NewWriter(ctx, d.Log.Upload, d.Log.Cache)
	defer writer.Abort()
	for node := range lender.Nodes() {
		if !wslog.InArchive(node) {
			writer.Know(node.Class, node.Pieces)
		}
	}
	if err := d.Log.Repack(ctx, writer, moves); err != nil {
		return nil, err
	}
	_, err := writer.Close(0, 0)
	return tree, err
}

// ArchiveHead makes sure that the save which the directory stands on has an archive
// that an entry names, and reports whether that had to be done. With end, the same
// entry ends the directory's claim. The outbox must be empty.
func (d *Dir) ArchiveHead(ctx context.Context, end bool) (written bool, err error) {
	for {
		if err := d.follow(ctx); err != nil {
			return false, err
		}
		seen := d.State.Log.Collection.Entry
		if written, err = d.archiveHead(ctx, end); !d.Log.Overtaken(ctx, seen, &err) {
			return written, err
		}
		if err := d.CatchUpLog(ctx); err != nil {
			return false, err
		}
	}
}

func (d *Dir) archiveHead(ctx context.Context, end bool) (written bool, err error) {
	p := new(wslog.Proposal)
	made, _, err := d.archive(ctx, d.State.Saved, false)
	if named := d.State.Log.Archive; err == nil && (named == nil || named.Of != d.State.Lineage.Entry || named.Rest.Object != made.Rest.Object || named.Deps.Object != made.Deps.Object) {
		p.Archive = new(*made)
		p.Archive.Of = d.State.Lineage.Entry
	}
	if end && d.Owns() {
		p.Claim = new(d.State.Log.Claim)
		p.Claim.Ended = true
	}
	if p.Archive != nil || p.Claim != nil {
		failure := d.appendNow(ctx, p)
		err = cmp.Or(err, failure)
	}
	return p.Archive != nil, err
}

// OwesArchive reports whether the mode wants an archive of the last checkpoint that is not there.
func (d *Dir) OwesArchive() bool {
	lineage, named := d.State.Lineage, d.State.Log.Archive
	return d.SyncMode() == wslog.DualShadow && len(d.State.Outbox) == 0 && lineage.Branch == wslog.Main && lineage.Entry == d.State.Log.Branches[wslog.Main] &&
		(named == nil || named.Of < lineage.Checkpoint.Entry)
}

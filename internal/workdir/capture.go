package workdir

import (
	"context"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// smallTurn is the amount to read below which it is quicker to send content
// again than to find out whether the store has it under another path.
const smallTurn = 256 << 10

// capture is one scan of the disk on its way to the outbox.
type capture struct {
	*Dir
	options  SaveOptions
	settings wslog.Settings // those that it changes
	intent   wslog.Intent
	head     wslog.Version // for a stranger that may yet adopt it

	known   *listing.Node
	scanner *scan.Scanner
	found   *scan.Result
	added   atomic.Int64 // the bytes that it has stored
}

// finish reads what changed and, if there is anything to save, puts it in the outbox.
func (c *capture) finish(ctx context.Context) error {
	writer := pack.NewWriter(ctx, c.upload, c.folder.Cache())
	defer writer.Abort()
	if c.scanner.Pending() > smallTurn {
		c.added.Store(c.offerStored(ctx, writer))
	}
	var err error
	if c.found, err = c.scanner.Read(ctx, writer); err != nil {
		return err
	}
	if err := c.check(); err != nil {
		return err
	}
	tree, depsLeftOut, err := c.keepDeps(c.known, c.found.Tree)
	if err != nil {
		return err
	}
	if adopted, err := c.adoptHead(ctx); err != nil {
		return err
	} else if adopted {
		tree = c.known
	}
	newest, ahead := c.State.Newest(), len(c.State.Outbox)
	entry := c.State.Log.Last + 1 + uint64(ahead)
	if c.SyncMode() == wslog.S3 {
		entry = 0 // it is to carry no content
	} else if c.CheckQuota(pack.MaxRegrouped) == nil && (c.options.Base || c.State.Log.BaseDue(ahead) && listing.Distance(newest, tree) > listing.Unseen) {
		if tree, err = scan.Regroup(ctx, c.root, c.unmounted(c.known), tree, writer); err != nil {
			return err
		}
	}
	inline, err := writer.Close(entry, wslog.HeaderSize)
	if err != nil {
		return err
	}
	if err := c.decide(tree); err != nil {
		return err
	}
	if err := c.remember(); err != nil {
		return err
	}
	verified := c.rebooted()
	if verified {
		c.State.Unsynced = nil
	}
	if c.intent == "" || c.intent == wslog.AsRefs {
		if err := c.keepStamps(tree, verified); err != nil || c.intent == "" {
			return err
		}
		tree, inline = c.State.Newest(), nil
	} else if err := c.add(len(inline)); err != nil {
		return err
	}

	for _, path := range c.found.Granted {
		c.settings.Released = append(c.settings.Released, wire.Path(path))
	}
	c.settings.Withdrawn = !c.State.Settings().Withdrawn && withdraws(newest, tree, c.found.Excluded)
	proposal := &wslog.Proposal{ID: wire.NewID(), Intent: c.intent, Settings: c.settings, Platform: c.platform(), Tree: tree, Inline: inline, Base: c.options.Base, Added: c.added.Load()}
	if depsLeftOut {
		proposal.Platform = c.State.Lineage.Platform
	}
	if err := c.describe(ctx, proposal, c.ReadBack, wslog.Checkpoint{}); err != nil {
		return err
	}
	c.State.Root, c.State.DepsLeftOut, c.State.Private = c.identity(), depsLeftOut, nil
	c.State.Rescan = c.State.Rescan && c.options.SkipDeps
	if err := c.enqueue(proposal); err != nil {
		return err
	}
	c.folder.ForgetAttempts()
	return nil
}

// withdraws reports whether a source file has become private or excluded, or has
// been moved to a name that is state.
func withdraws(before, after *listing.Node, excluded []string) bool {
	gone := map[wire.Hash]bool{}
	for change := range listing.Diff(before, after) {
		switch {
		case !change.Old.IsFile() || change.Old.Class != pack.Source:
		case change.New != nil && change.New.Class != pack.Source,
			change.New == nil && slices.ContainsFunc(excluded, func(path string) bool { return listing.Within(change.Path, path) }):
			return true
		case change.Old.Size > 0 && !listing.SameContent(change.Old, change.New):
			gone[change.Old.Hash] = true
		}
	}
	return len(gone) > 0 && changesAny(before, after, func(change listing.Change) bool {
		return change.New.IsFile() && change.New.Class == pack.State && gone[change.New.Hash]
	})
}

// keepStamps records the stat cache of a scan that found nothing to save. A
// directory's new mtime is not stored, so it must not enter the listing either.
func (c *capture) keepStamps(tree *listing.Node, always bool) error {
	newest := c.State.Newest()
	var changes []listing.Change
	for change := range listing.Diff(newest, tree) {
		if change.Old.MTime == change.New.MTime && change.Old.Stamp != change.New.Stamp {
			node := *change.Old
			node.Stamp = change.New.Stamp
			changes = append(changes, listing.Change{Path: change.Path, New: &node})
		}
	}
	if len(changes) == 0 && !always {
		return nil
	}
	restamped, err := listing.Apply(newest, changes)
	if err != nil {
		return err
	}
	c.State.Restamp(restamped)
	return c.folder.Save(c.State)
}

// offerStored tells the writer of all content that is known to be stored. It returns the
// bytes of that which no entry has counted.
func (d *Dir) offerStored(ctx context.Context, writer *pack.Writer) (uncounted int64) {
	spooled, _ := d.folder.Spooled() // without them, their content is only stored again
	var group errgroup.Group
	group.SetLimit(16)
	for _, spare := range d.folder.Spares(d.State.Lineage.Collected) {
		if last := spare.Pieces[len(spare.Pieces)-1].Block; spare.Attempt {
			uncounted += last.Offset + int64(last.Length)
		}
		group.Go(func() error {
			object := spare.Pieces[0].Block.Object
			if spare.Attempt && !slices.Contains(spooled, object.Pack) {
				if d.down() != nil {
					return nil
				}
				if _, err := store.Get(ctx, d.Remote, object.Name(d.Workspace), store.Range{Length: 1}); err != nil {
					if store.Transient(err) {
						_ = d.tolerate(ctx, err)
					}
					return nil
				}
			}
			writer.Know(spare.Class, spare.Pieces)
			return nil
		})
	}
	_ = group.Wait()
	for node := range d.State.Newest().Nodes() {
		writer.Know(node.Class, node.Pieces)
	}
	return uncounted
}

// upload sends a pack or, in an outage, keeps it for later. In s3 mode it is kept until
// an archive holds its content.
func (d *Dir) upload(ctx context.Context, p pack.Pack) error {
	d.folder.NoteAttempt(d.State.Lineage.Collected, p)
	if d.down() == nil && d.SyncMode() != wslog.S3 {
		err := d.Log.Upload(ctx, p)
		if err == nil || d.tolerate(ctx, err) != nil {
			return err
		}
	}
	return d.folder.Spool(p)
}

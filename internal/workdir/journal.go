package workdir

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn/internal/apply"
	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/local"
	"github.com/cairn-workspaces/cairn/internal/merge"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// carryOut changes the disk as planned, and appends the result.
//
// The outbox is the journal. Once all new content is staged, the checkpoint to come
// is put there, and the state is marked as moving until the disk has followed.
func (m *move) carryOut(ctx context.Context, inline []byte) error {
	from, to := m.result.From, m.result.To
	still := listing.Distance(from, to) < listing.Changed
	if still && m.branch == nil && m.over == nil {
		return nil
	}
	if still {
		to = from
	}
	p := &wslog.Proposal{ID: wire.NewID(), Intent: wslog.AsCheckpoint, Platform: m.platform(), Drop: m.branch, Tree: to, Inline: inline}
	p.Settings.Withdrawn = !m.State.Settings().Withdrawn && withdraws(from, to, nil)
	if m.State.DepsLeftOut {
		p.Platform = m.State.Lineage.Platform
	}
	if m.options.Automatic && m.leavesSome() {
		p.Drop = nil
	}
	var err error
	release := m.holdInline(p)
	if still { // only history moves
		err = m.writeJournal(ctx, p)
	} else if err = m.makeWay(ctx, from, to); err == nil {
		_, err = apply.Run(ctx, apply.Options{
			Root: m.root, RootPath: string(m.Root), From: from, To: to, Leftovers: m.result.Scan.Leftovers, Reader: m.Log.Reader, Progress: m.Progress,
			BeforeChange: func() error { return m.writeJournal(ctx, p) },
		})
	}
	release()
	switch {
	case err == nil:
		// The mark stays on record until the entry is in, so that any next command sends it.
		p.Tree = to
		m.endMove()
	case m.State.Moving && ctx.Err() == nil: // most likely the agent wrote one of the files just now
		err = m.finishMove(ctx)
	}
	if err != nil {
		return err
	}
	if err = m.deliver(ctx); len(m.State.Outbox) > 0 {
		err = cmp.Or(err, m.folder.Save(m.State))
	}
	if err != nil {
		return err
	}
	m.result.Checkpoint, _ = m.State.LastCheckpoint()
	if m.result.Created = true; len(m.State.Outbox) > 0 {
		m.result.Outage = m.down()
		return m.folder.Sync()
	}
	return nil
}

// leavesSome reports whether a merge leaves private changes on the branch. Those that an
// earlier merge left lie before the common ancestor, and so are no conflict any more.
func (m *move) leavesSome() bool {
	return len(m.result.Conflicts) > 0 || m.result.ForeignDeps || m.mergedBefore && changesAny(m.result.To, m.theirs, func(c listing.Change) bool {
		return c.New != nil && c.New.Class != pack.Source && c.Weight() == listing.Changed
	})
}

func (m *move) writeJournal(ctx context.Context, p *wslog.Proposal) (err error) {
	c := capture{Dir: m.Dir, found: m.result.Scan, options: SaveOptions{Message: cmp.Or(m.options.Message, m.summary()), Author: m.options.Author, Automatic: m.options.Automatic}}
	switch {
	case m.over != nil:
		err = m.describeTakeIn(ctx, &c, p)
	case m.branch != nil:
		err = c.describe(ctx, p, nil, m.result.Target)
	default:
		err = c.describe(ctx, p, nil, wslog.Checkpoint{})
	}
	if err != nil {
		return err
	}
	// The journal gets its own nodes, since those that are being written will get
	// stamps, and the state records only what differs from its last listing.
	changes := slices.Collect(listing.Diff(m.result.From, p.Tree))
	for i, change := range changes {
		if change.New != nil {
			changes[i].New = new(*change.New)
			changes[i].New.Stamp = listing.Stamp{}
		}
	}
	if p.Tree, err = listing.Apply(m.result.From, changes); err != nil {
		return err
	}
	m.State.Moving, m.State.Private = true, m.keepPrivate(m.result.Scan, p.Tree)
	if err = m.enqueue(p); err != nil {
		m.State.Moving = false
	}
	return err
}

func (d *Dir) endMove() {
	d.State.Moving, d.State.Unsynced = false, &local.Unsynced{Boot: fsys.Boot(), Until: time.Now().UnixNano()}
}

// Finish completes a move that was interrupted, and sends what it can.
func (d *Dir) Finish(ctx context.Context) error {
	if err := d.prepare(ctx); err != nil {
		return err
	}
	return d.deliver(ctx)
}

// finishMove makes the changes of the journal that the disk does not have yet. A
// path that was written since keeps what was written, as if that came just after.
func (d *Dir) finishMove(ctx context.Context) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("finish the interrupted %q: %w", d.State.Outbox[len(d.State.Outbox)-1].Checkpoint.Message, err)
		}
	}()
	base, wanted := d.State.Previous(), d.State.Newest()
	options := d.scanOptions(wanted, wslog.Settings{})
	options.Wanted = wanted
	scanner, err := d.walkOwn(ctx, options)
	if err != nil {
		return err
	}
	if scanner == nil { // this is another disk, so only the log is left to finish
		d.State.Moving = false
		return d.folder.Save(d.State)
	}
	found, err := scanner.Read(ctx, nil)
	if err != nil {
		return err
	}
	ours, err := withoutAsides(found.Tree, base)
	if err != nil {
		return err
	}
	to, _ := merge.Trees(base, ours, wanted, merge.Rules{Deps: true, State: true, Git: true, Resuming: true})
	if err := d.makeWay(ctx, found.Tree, to); err != nil {
		return err
	}
	defer d.holdInline()()
	_, err = apply.Run(ctx, apply.Options{
		Root: d.root, RootPath: string(d.Root), From: found.Tree, To: to, Leftovers: found.Leftovers, Reader: d.Log.Reader, Progress: d.Progress,
	})
	if err != nil {
		return err
	}
	listing.Restamp(wanted, to)
	d.endMove()
	return d.folder.Rewrite(d.State)
}

// withoutAsides returns a scan's listing, less the files of a save that were moved
// aside and not removed.
func withoutAsides(found, save *listing.Node) (*listing.Node, error) {
	var removals []listing.Change
	for change := range listing.Diff(save, found) {
		if change.Old == nil && isAside(save, change.Path, change.New) {
			removals = append(removals, listing.Change{Path: change.Path})
		}
	}
	return listing.Apply(found, removals)
}

// isAside reports whether a file is one of a save's, under the name that it gets
// while it is being replaced.
func isAside(save *listing.Node, path string, found *listing.Node) bool {
	dir, name := listing.Split(path)
	return strings.HasPrefix(name, classify.AsidePrefix) &&
		slices.ContainsFunc(save.Find(dir).Entries(), func(node *listing.Node) bool { return listing.SameContent(node, found) })
}

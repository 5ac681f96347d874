package workdir

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/local"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

const (
	// confirmAfter is how long a bucket is trusted to hold what it held. Creating
	// entry N+1 succeeds in a bucket that was emptied, too.
	confirmAfter = 15 * time.Minute
	// worthNoting is the least dropped content that is remembered as spare.
	worthNoting = 1 << 20
)

func (d *Dir) contact() local.Contact {
	return local.Contact{Endpoint: d.Remote.Endpoint, Time: time.Now()}
}

// deliver appends the outbox to the log, in order. An outage is no error: it
// leaves the rest waiting.
func (d *Dir) deliver(ctx context.Context) error {
	if d.down() != nil {
		return nil
	}
	if len(d.State.Outbox) == 0 {
		return d.tolerate(ctx, d.follow(ctx))
	}
	err := d.checkStore(ctx)
	for unspooled := false; err == nil && len(d.State.Outbox) > 0; {
		if d.outdated() {
			err = d.follow(ctx)
			continue
		}
		p := d.State.Outbox[0]
		if err = d.place(ctx); err == nil && !unspooled && !p.Archived && p.Intent != wslog.AsRefs {
			unspooled, err = true, d.unspool(ctx)
		}
		if !p.Placed && d.Log.Overtaken(ctx, d.State.Log.Collection.Entry, &err) { // so it has not been sent
			err = d.fallBehind(ctx)
			continue
		}
		if err != nil {
			break
		}
		var entry *wslog.Entry
		seen := d.Log.Collected()
		entry, err = d.Log.Append(ctx, d.State.Log, d.parent(), d.State.Saved, p)
		switch {
		case errors.Is(err, wslog.ErrLost):
			err = d.fallBehind(ctx)
		case d.Log.Overtaken(ctx, seen, &err): // in reading who won
			err = nil
		case errors.Is(err, store.ErrAddOnly) && p.Intent == wslog.AsRefs && (p.Drop != nil || p.Settings.Mode != ""):
			// It would hold up every later save, so it keeps its place and does nothing.
			if p.Drop, p.Settings.Mode = nil, ""; len(d.State.Outbox) == 1 {
				return errors.Join(err, d.deliver(ctx))
			}
			err = nil
		case err == nil:
			err = d.advance(entry)
		}
	}
	return d.tolerate(ctx, err)
}

// checkStore makes sure, when that is due, that the store can take a commit. Most
// turns pass without a request.
func (d *Dir) checkStore(ctx context.Context) error {
	var group errgroup.Group
	group.Go(func() error { return d.Probe(ctx, d.Remote, d.Binding) })
	last := d.State.Contact
	if d.Remote.Path != "" || last.Endpoint != d.Remote.Endpoint || time.Since(last.Time).Abs() > confirmAfter || d.State.Log.BaseDue(0) {
		group.Go(func() error {
			err := d.Log.Confirm(ctx, d.State.Log)
			if err == nil {
				d.State.Contact = d.contact()
			}
			return err
		})
	}
	return group.Wait()
}

// Probe checks, once for each store, that it honours create-only writes.
func (d *Dir) Probe(ctx context.Context, remote Remote, binding local.Binding) error {
	address := remote.Endpoint + " " + string(binding.Store)
	if remote.Path != "" || d.stored != nil || d.Home.Trusts(address) {
		return nil
	}
	if err := store.Probe(ctx, remote, binding.Workspace+"/probe"); err != nil {
		return err
	}
	return d.Home.Trust(address)
}

// unspool uploads the packs that waited. They go before any entry, as an entry
// may name any of them.
func (d *Dir) unspool(ctx context.Context) error {
	ids, err := d.folder.Spooled()
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for _, id := range ids {
		group.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return d.folder.Unspool(id, func(p pack.Pack) error { return d.Log.Upload(ctx, p) })
		})
	}
	return group.Wait()
}

// fallBehind reads what other writers appended, and moves the outbox behind it.
// The lineage stays, so the next Append sees whether it is still the head.
func (d *Dir) fallBehind(ctx context.Context) error {
	known := d.State.Log
	latest, err := d.Latest(ctx)
	if err == nil && latest.Last == known.Last {
		latest, err = d.past(ctx, known)
	}
	if err != nil {
		return err
	}
	// The state stays as it is until all has been read.
	next := *d.State
	next.Log, next.Outbox = latest, nil
	for _, p := range d.State.Outbox {
		moved := *p
		moved.Tree = wslog.Renumber(p.Tree, known.Last, latest.Last-known.Last)
		next.Outbox = append(next.Outbox, &moved)
	}
	if err := (&Dir{Config: d.Config, Log: d.Log, State: &next}).adoptRecovered(ctx, known.Last); err != nil {
		return err
	}
	*d.State = next
	return d.folder.Save(d.State)
}

// advance records that the first capture of the outbox is in the log.
func (d *Dir) advance(entry *wslog.Entry) (err error) {
	state, p := d.State, d.State.Outbox[0]
	if state.Log, err = state.Log.After(entry); err != nil {
		return err
	}
	before := state.Saved
	state.Lineage, state.Saved, state.Outbox = state.Lineage.After(entry), p.Tree, state.Outbox[1:]
	if entry.Save != nil && entry.Save.Checkpoint != nil {
		state.Marked = p.Tree
	}
	if err := d.folder.Save(state); err != nil {
		return err
	}
	if d.folder.Sweep(state); state.Lineage.Archived && len(state.Outbox) == 0 {
		d.folder.DropSpool()
	}
	if len(before.Children) > 0 {
		d.noteDropped(before, p.Tree)
		if entry.State != nil || p.Archived {
			d.folder.TrimCache(state)
		}
	}
	return nil
}

// noteDropped remembers the content of the files that a save removed or replaced.
func (d *Dir) noteDropped(before, after *listing.Node) {
	var pieces [pack.State + 1][]pack.Piece
	var bytes [pack.State + 1]int64
	for change := range listing.Diff(before, after) {
		// An edited large file keeps most of its chunks.
		if old := change.Old; old.IsFile() && !listing.SameContent(old, change.New) && !wslog.InArchive(old) && (change.New == nil || len(old.Pieces) == 1) {
			for _, piece := range old.Pieces {
				if !piece.IsHole() {
					pieces[old.Class], bytes[old.Class] = append(pieces[old.Class], piece), bytes[old.Class]+int64(piece.Size)
				}
			}
		}
	}
	for class := range pieces {
		if bytes[class] >= worthNoting {
			d.folder.NoteDropped(d.State.Lineage.Collected, pack.Class(class), pieces[class])
		}
	}
}

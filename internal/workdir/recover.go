package workdir

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/archive"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/local"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// ErrPendingUnknown means that work may wait in an archive that could not be read.
var ErrPendingUnknown = errors.New("the fallback store may hold work that is not in the log")

// Recovered is a pending archive that was taken into the log.
type Recovered struct {
	Writer, Branch string
	// Partial is set if its deps were never stored, so that it has the last that were.
	Partial bool
}

// recoverLatest is Latest, after every pending archive has been given an entry.
//
// The log is read beside the markers, and again if there are any. One that went
// meanwhile has its entry, which this writer then finds ahead of it like any other.
func (d *Dir) recoverLatest(ctx context.Context, author gitview.Author) (latest wslog.State, recovered []Recovered, err error) {
	var pending []*wslog.Pending
	var listed errgroup.Group
	listed.Go(func() (err error) {
		pending, err = d.Log.Pending(ctx)
		return err
	})
	latest, err = d.Latest(ctx)
	if unknown := listed.Wait(); err == nil && unknown != nil {
		return wslog.State{}, nil, fmt.Errorf("%w: %w", ErrPendingUnknown, unknown)
	}
	for i := 0; i < len(pending) && err == nil; i++ {
		var entry *wslog.Entry
		if entry, err = d.recover(ctx, pending[i], author); err != nil {
			return wslog.State{}, nil, fmt.Errorf("%w: %w", ErrPendingUnknown, err)
		}
		if entry != nil {
			recovered = append(recovered, Recovered{Writer: pending[i].Writer, Branch: entry.Save.Branch, Partial: pending[i].Archive.Partial && !pending[i].SameDeps})
		}
		_ = d.Log.Unmark(ctx, pending[i].Captures)
		latest, err = d.Latest(ctx)
	}
	return latest, recovered, err
}

// recover appends a marker's capture as its writer would have, unless the log accounts for it.
func (d *Dir) recover(ctx context.Context, marker *wslog.Pending, author gitview.Author) (*wslog.Entry, error) {
	if err := d.Probe(ctx, d.Remote, d.Binding); err != nil {
		return nil, err
	}
	for last := uint64(0); ; {
		latest, err := d.Latest(ctx)
		if err == nil && latest.Last < last { // the listing lags behind the entry that won
			latest, err = d.past(ctx, latest)
		}
		if err != nil {
			return nil, err
		}
		left, err := d.remainder(ctx, latest, *marker)
		if left == nil || err != nil {
			return nil, err
		}
		writer, err := d.standIn(ctx, latest, left)
		if err != nil {
			return nil, err
		}
		var entry *wslog.Entry
		p, err := writer.proposalOf(ctx, left, author)
		if err == nil {
			entry, err = d.Log.Append(ctx, latest, writer.State.Lineage, writer.State.Saved, p)
		}
		if last = latest.Last + 1; errors.Is(err, wslog.ErrLost) || d.Log.Overtaken(ctx, latest.Collection.Entry, &err) {
			continue
		}
		// Its writer could not know that a tarball which it used again had been retired. That has
		// been in an earlier archive, so only what is in its other one can be new.
		damage, blamed := errors.AsType[*pack.Damage](err)
		if !blamed || !errors.Is(err, store.ErrNotFound) || marker.Archive.Collected >= latest.Collection.Entry {
			return entry, err
		}
		switch last = 0; {
		case damage.Object == marker.Archive.Rest.Object:
			return nil, nil
		case damage.Object == marker.Archive.Deps.Object:
			marker.Archive.Deps, marker.Archive.Partial = wslog.Tarball{}, true
		case marker.Whole != nil:
			marker.Whole = nil
		default:
			return nil, err
		}
	}
}

// remainder returns a marker as its writer would make it now, after those of its captures
// that have reached the log. It is nil if all have.
func (d *Dir) remainder(ctx context.Context, latest wslog.State, marker wslog.Pending) (*wslog.Pending, error) {
	if slices.Contains(latest.Recovered, marker.Capture()) {
		return nil, nil
	}
	if err := d.Log.Confirm(ctx, wslog.State{Last: marker.Last, LastID: marker.LastID}); errors.Is(err, wslog.ErrReplaced) {
		marker.Parent, marker.Last = 0, 0 // it belongs to a history that is gone
	} else if err != nil {
		return nil, err
	}
	landing, err := d.Log.Landed(ctx, latest, marker.Last, marker.Captures)
	if err != nil || landing.Count == len(marker.Captures) {
		return nil, err
	}
	if marker.Captures = marker.Captures[landing.Count:]; !slices.Contains(marker.Captures, marker.RowOf) {
		marker.Row = nil
	}
	if landing.Entry != 0 {
		entry, err := d.Log.Entry(ctx, landing.Entry)
		if err != nil {
			return nil, err
		}
		marker.Parent, marker.Branch = entry.Number, entry.Save.Branch
	}
	return &marker, nil
}

// standIn returns a directory, in memory, that stands where a marker's writer does.
func (d *Dir) standIn(ctx context.Context, latest wslog.State, marker *wslog.Pending) (_ *Dir, err error) {
	writer := &Dir{Config: d.Config, Log: d.Log, State: local.Empty()}
	state := writer.State
	if state.Log = latest; marker.Parent == 0 {
		return writer, nil
	}
	if state.Lineage, state.Saved, err = d.Log.Tree(ctx, marker.Parent, wslog.Held{}); err != nil {
		return nil, err
	}
	if state.Lineage.Claim = marker.Claim; marker.Branch == "" {
		writer.becomeStranger(latest, state.Lineage, state.Saved)
		return writer, nil
	}
	state.Marked, err = d.Log.Marked(ctx, state.Lineage, state.Saved)
	return writer, err
}

func (d *Dir) proposalOf(ctx context.Context, marker *wslog.Pending, author gitview.Author) (*wslog.Proposal, error) {
	tree, err := d.Log.ArchiveTree(ctx, marker.Archive.Tarballs()...)
	if err != nil {
		return nil, err
	}
	p := &wslog.Proposal{
		ID: wire.NewID(), Intent: wslog.AsAutosave, Settings: marker.Settings, Platform: marker.Platform, Holder: marker.Holder, Tree: tree,
		Recovers: marker.Capture(), Covers: marker.Covers(),
	}
	if marker.Archive.Partial {
		deps := archive.Layer(d.State.Saved, pack.DepsLayer)
		if whole := marker.Whole; whole != nil && slices.Contains(marker.Captures, whole.Capture()) {
			if deps, err = d.Log.ArchiveTree(ctx, whole.Archive.Deps); err != nil {
				return nil, err
			}
		}
		p.Tree = listing.Overlay(tree, deps)
	}
	p.Tree = listing.Without(p.Tree, d.State.Log.Settings.Purged)
	row := wslog.Checkpoint{Message: "Work recovered from an archive", Automatic: true}
	if marker.Row != nil {
		p.Intent, row = wslog.AsCheckpoint, *marker.Row
	}
	if err := d.describeLike(ctx, p, row, author); err != nil {
		return nil, err
	}
	// A slot will be written again, and a collection may have retired any other tarball.
	lasts := !marker.Archive.Partial && marker.Slot == (wire.ID{}) && marker.Archive.Collected == d.State.Log.Collection.Entry
	switch {
	case d.SyncMode() != wslog.S3 || !lasts:
		p.Tree, err = d.unarchive(ctx, p.Tree, d.State.Saved)
	default:
		p.Archived = true
	}
	if lasts {
		p.Archive = &marker.Archive
	}
	return p, err
}

// describeLike describes a proposal in the words of a row that was made for another parent.
// The author stands in for one that cannot be read.
func (d *Dir) describeLike(ctx context.Context, p *wslog.Proposal, row wslog.Checkpoint, author gitview.Author) error {
	c := capture{Dir: d, found: new(scan.Result), options: SaveOptions{Message: row.Message, Turn: row.Turn, Meta: row.Meta, Author: author, Automatic: row.Automatic}}
	if own, err := gitview.ParseAuthor(row.Author); err == nil {
		c.options.Author = own
	}
	if wslog.CheckName(row.Name) == nil {
		c.options.Name = row.Name
	}
	p.Commit = ""
	err := c.describe(ctx, p, nil, wslog.Checkpoint{})
	p.Checkpoint.Skipped, p.Checkpoint.Unsettled = row.Skipped, row.Unsettled
	return err
}

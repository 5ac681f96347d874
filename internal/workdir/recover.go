package workdir

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/archive"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/local"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// ErrPendingUnknown means that work may wait in an archive that could not be read.
var ErrPendingUnknown = errors.New("the fallback store may hold work that is not in the log")

// Recovered is a pending archive that was taken into the log.
type Recovered struct {
	Writer, Branch string
	// Partial is set if its deps were never stored, so that it has its parent's.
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
			recovered = append(recovered, Recovered{Writer: pending[i].Writer, Branch: entry.Save.Branch, Partial: pending[i].Archive.Partial})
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
		writer, err := d.standIn(ctx, latest, marker)
		if writer == nil || err != nil {
			return nil, err
		}
		p, err := writer.proposalOf(ctx, marker, author)
		if err != nil {
			return nil, err
		}
		entry, err := d.Log.Append(ctx, latest, writer.State.Lineage, writer.State.Saved, p)
		if last = latest.Last + 1; !errors.Is(err, wslog.ErrLost) {
			return entry, err
		}
	}
}

// standIn returns a directory, in memory, that stands where a marker's writer would
// stand now. It is nil if the log accounts for the marker.
func (d *Dir) standIn(ctx context.Context, latest wslog.State, marker *wslog.Pending) (*Dir, error) {
	writer := &Dir{Config: d.Config, Log: d.Log, State: local.Empty()}
	state := writer.State
	state.Log = latest
	parent, branch, from := marker.Parent, marker.Branch, *marker
	if err := d.Log.Confirm(ctx, wslog.State{Last: marker.Last, LastID: marker.LastID}); errors.Is(err, wslog.ErrReplaced) {
		parent, from.Last = 0, 0 // it belongs to a history that is gone
	} else if err != nil {
		return nil, err
	}
	accounted, landed, err := d.Log.Landed(ctx, latest, &from)
	if accounted || err != nil {
		return nil, err
	}
	if parent = cmp.Or(landed, parent); parent == 0 {
		return writer, nil
	}
	if state.Lineage, state.Saved, err = d.Log.Tree(ctx, parent, wslog.Held{}); err != nil {
		return nil, err
	}
	if state.Lineage.Claim = marker.Claim; landed == 0 && branch == "" {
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
		ID: wire.NewID(), Intent: wslog.AsAutosave, Settings: marker.Settings, Platform: marker.Platform, Holder: marker.Holder, Recovers: marker.Capture(), Tree: tree,
	}
	if marker.Archive.Partial {
		p.Tree = listing.Overlay(tree, archive.Layer(d.State.Saved, pack.DepsLayer))
	}
	c := capture{Dir: d, found: new(scan.Result), options: SaveOptions{Message: "Work recovered from an archive", Author: author, Automatic: true}}
	if row := marker.Row; row != nil {
		p.Intent, c.options = wslog.AsCheckpoint, SaveOptions{Message: row.Message, Turn: row.Turn, Meta: row.Meta, Author: author, Automatic: row.Automatic}
		if own, err := gitview.ParseAuthor(row.Author); err == nil {
			c.options.Author = own
		}
		if wslog.CheckName(row.Name) == nil {
			c.options.Name = row.Name
		}
	}
	if err := c.describe(ctx, p, nil, wslog.Checkpoint{}); err != nil {
		return nil, err
	}
	if row := marker.Row; row != nil {
		p.Checkpoint.Skipped, p.Checkpoint.Unsettled = row.Skipped, row.Unsettled
	}
	switch {
	case d.SyncMode() != wslog.S3 || marker.Archive.Partial:
		p.Tree, err = d.unarchive(ctx, p.Tree, d.State.Saved)
	default:
		p.Archived = true
	}
	if !marker.Archive.Partial {
		p.Archive = &marker.Archive
	}
	return p, err
}

package workdir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// A workspace with no directory is changed by standing on its head in memory, and
// appending what a directory there would have. Its "disk" is the head's listing.

// ErrNew means that a workspace has no checkpoint yet.
var ErrNew = wslog.ErrNew

// mostRaces bounds how often a change is planned again because another writer was first.
const mostRaces = 20

// Change appends what plan proposes from the head of main, and plans again if another
// writer is first. A nil proposal changes nothing. It returns the directory as it then stands.
func (s *Stored) Change(ctx context.Context, plan func(d *Dir) (*wslog.Proposal, error)) (*Dir, *wslog.Entry, error) {
	for range mostRaces {
		d, err := s.atHead(ctx)
		if err != nil {
			return nil, nil, err
		}
		p, err := plan(d)
		if p == nil || err != nil {
			return d, nil, err
		}
		entry, err := d.appendAtHead(ctx, p)
		if !errors.Is(err, wslog.ErrLost) {
			return d, entry, err
		}
	}
	return nil, nil, fmt.Errorf("%w: other writers were first %d times", ErrHeadMoved, mostRaces)
}

func (s *Stored) atHead(ctx context.Context) (d *Dir, err error) {
	d = s.Dir(nil)
	state := d.State
	if state.Log, err = d.Latest(ctx); err != nil || state.Log.Last == 0 {
		return d, err
	}
	if state.Lineage, state.Saved, err = d.Log.Tree(ctx, state.Log.Branches[wslog.Main], wslog.Held{}); err != nil {
		return nil, err
	}
	state.Lineage.Claim = state.Log.Claim.Entry
	state.Marked, err = d.Log.Marked(ctx, state.Lineage, state.Saved)
	return d, err
}

func (d *Dir) appendAtHead(ctx context.Context, p *wslog.Proposal) (entry *wslog.Entry, err error) {
	state := d.State
	if p.ID, p.Platform = wire.NewID(), state.Lineage.Platform; p.Intent == wslog.AsRefs {
		p.Checkpoint.Time = time.Now().UTC().Truncate(time.Millisecond)
		if p.Tree = state.Saved; state.Log.Last == 0 {
			return nil, ErrNew
		}
	} else if p.Tree, err = d.unarchive(ctx, p.Tree, state.Saved); err != nil {
		return nil, err
	}
	if entry, err = d.Log.Append(ctx, state.Log, state.Lineage, state.Saved, p); err != nil {
		return nil, err
	}
	if state.Log, err = state.Log.After(entry); err != nil {
		return nil, err
	}
	if state.Lineage, state.Saved = state.Lineage.After(entry), p.Tree; p.Intent == wslog.AsCheckpoint {
		state.Marked = p.Tree
	}
	d.stored.learn(state.Log)
	return entry, nil
}

// Recover gives every pending archive an entry, as the next cold start would. A change
// made before that would send a dead pod's last work to a rescued branch.
func (s *Stored) Recover(ctx context.Context, author gitview.Author) error {
	_, _, err := s.Dir(nil).recoverLatest(ctx, author)
	return err
}

// Propose returns a checkpoint of a tree that was made from the head, with its commit.
func (d *Dir) Propose(ctx context.Context, tree *listing.Node, options SaveOptions) (*wslog.Proposal, error) {
	p := &wslog.Proposal{Intent: wslog.AsCheckpoint, Tree: tree}
	c := capture{Dir: d, found: new(scan.Result), options: options}
	return p, c.describe(ctx, p, nil, wslog.Checkpoint{})
}

// Save makes a checkpoint of what was autosaved since the last one, if anything was.
func (s *Stored) Save(ctx context.Context, options SaveOptions) (*Dir, *Saved, error) {
	d, entry, err := s.Change(ctx, func(d *Dir) (*wslog.Proposal, error) {
		if d.State.Log.Last == 0 {
			return nil, ErrNew
		}
		c := capture{Dir: d, options: options}
		if err := c.decide(d.State.Saved); err != nil {
			return nil, err
		}
		switch {
		case c.intent == wslog.AsCheckpoint:
			return d.Propose(ctx, d.State.Saved, c.options)
		case c.options.Name != "":
			return &wslog.Proposal{Intent: wslog.AsRefs, Checkpoint: wslog.Checkpoint{Name: c.options.Name}}, nil
		}
		return nil, nil
	})
	if err != nil {
		return nil, nil, err
	}
	return d, &Saved{Checkpoint: d.State.Lineage.Checkpoint, Created: entry != nil && entry.Save != nil, Scan: new(scan.Result)}, nil
}

// Move is Dir.Move on the head's listing.
func (s *Stored) Move(ctx context.Context, options MoveOptions) (*Dir, *Moved, error) {
	var m *move
	var safety uint64
	for range mostRaces {
		savingFirst := false
		d, entry, err := s.Change(ctx, func(d *Dir) (p *wslog.Proposal, err error) {
			m = &move{Dir: d, options: options, latest: d.State.Log, result: Moved{Saved: Saved{Scan: new(scan.Result)}, Safety: safety}}
			if savingFirst = listing.Distance(d.State.Marked, d.State.Saved) == listing.Changed; d.State.Log.Last == 0 {
				return nil, ErrNew
			}
			return m.proposeStored(ctx, savingFirst)
		})
		if err != nil && !errors.Is(err, ErrConflicts) {
			return nil, nil, err
		}
		m.result.Checkpoint, m.result.Created = d.State.Lineage.Checkpoint, entry != nil
		if entry == nil || !savingFirst {
			return d, &m.result, err
		}
		// The refs meant what they did before this checkpoint was added.
		if safety, options.Expect = m.result.Checkpoint.Number, ""; options.Kind != Merge {
			options.Ref = fmt.Sprint(m.result.Target.Number)
		}
	}
	return nil, nil, fmt.Errorf("%w: another writer keeps saving", ErrHeadMoved)
}

// proposeStored returns the move's checkpoint or, with saveFirst, the one that must come before it.
func (m *move) proposeStored(ctx context.Context, saveFirst bool) (*wslog.Proposal, error) {
	if err := m.loadSides(ctx); err != nil {
		return nil, err
	}
	if err := m.plan(ctx, m.State.Saved, nil); err != nil || m.options.DryRun {
		return nil, err
	}
	if saveFirst {
		return m.Propose(ctx, m.State.Saved, SaveOptions{Message: "Before: " + m.summary(), Author: m.options.Author, Automatic: true})
	}
	writer := pack.NewWriter(ctx, m.Log.Upload, nil)
	defer writer.Abort()
	if err := m.plan(ctx, m.State.Saved, writer.Lane()); err != nil {
		return nil, err
	}
	if _, err := writer.Close(0, 0); err != nil {
		return nil, err
	}
	from, to := m.result.From, m.result.To
	if listing.Distance(from, to) < listing.Changed && m.branch == nil {
		return nil, nil
	}
	p := &wslog.Proposal{Intent: wslog.AsCheckpoint, Drop: m.branch, Tree: to}
	p.Settings.Withdrawn = !m.State.Settings().Withdrawn && withdraws(from, to, nil)
	var merged wslog.Checkpoint
	if m.branch != nil {
		merged = m.result.Target
	}
	c := capture{Dir: m.Dir, found: m.result.Scan, options: SaveOptions{Message: cmp.Or(m.options.Message, m.summary()), Author: m.options.Author}}
	return p, c.describe(ctx, p, nil, merged)
}

// proposeStored is propose for a directory with no disk, whose log may have moved on.
func (d *Dir) proposeStored(ctx context.Context, p *wslog.Proposal) error {
	for range mostRaces {
		p.Intent = wslog.AsRefs
		_, err := d.appendAtHead(ctx, p)
		if !errors.Is(err, wslog.ErrLost) {
			return err
		}
		if d.State.Log, err = d.Latest(ctx); err != nil {
			return err
		}
	}
	return fmt.Errorf("%w: other writers were first %d times", ErrHeadMoved, mostRaces)
}

package wslog

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// maxRecords is the longest delta. A larger change is stored as shards, which
// later bases can share. It must not pass maxDelta.
const maxRecords = 256 << 10

// ErrLost means that another writer created the entry first.
var ErrLost = errors.New("another writer appended to the log first")

// Intent is what a proposal is meant to become.
type Intent string

// The intents.
const (
	AsCheckpoint Intent = "checkpoint"
	AsAutosave   Intent = "autosave"
	AsRescue     Intent = "rescue" // a checkpoint that must not go on main
	AsRefs       Intent = "refs"   // no save: only a name, a tag, a drop or settings
)

// Proposal is a capture that has no place in the log yet. Which branch it goes
// on, and its number, follow from the state that it is appended to.
type Proposal struct {
	ID       wire.ID  `json:"id"`
	Intent   Intent   `json:"intent"`
	Settings Settings `json:"settings,omitzero"`
	Platform Platform `json:"platform"`
	// An autosave has a row and a commit too, in case it has to open a branch.
	Checkpoint Checkpoint `json:"checkpoint"`
	Commit     string     `json:"commit,omitempty"`
	// Tag is made unless its name is taken. One that is published gets the next free second.
	Tag *Tag `json:"tag,omitempty"`
	// Drop ends a branch, unless it has moved or the save does not land on main.
	Drop *BranchHead `json:"drop,omitempty"`

	Tree *listing.Node `json:"-"`
	// Inline is the blocks that Tree expects at HeaderSize in the entry.
	Inline []byte `json:"-"`
}

// BranchHead is a branch, and the entry of its head.
type BranchHead struct {
	Branch string `json:"branch"`
	Entry  uint64 `json:"entry"`
}

// Append makes a proposal the entry after state. It was captured from parent,
// whose listing is from. A parent with no branch only lends its content.
//
// It is safe to repeat after any failure, as long as state is the same: if an
// earlier attempt took effect, that entry is returned. After ErrLost, no attempt
// ever will.
func (l *Log) Append(ctx context.Context, state State, parent Version, from *listing.Node, p *Proposal) (*Entry, error) {
	entry := decide(state, parent, p)
	data, err := l.build(ctx, entry, state, parent, from, p)
	if err != nil {
		return nil, err
	}
	switch err := l.Store.Create(ctx, l.name(entry.Number), data); {
	case err == nil:
		l.remember(entry, data)
		return entry, nil
	case !errors.Is(err, store.ErrExists):
		return nil, err
	}
	if entry, err = l.Entry(ctx, entry.Number); err != nil {
		return nil, err
	}
	if entry.ID != p.ID {
		return nil, ErrLost
	}
	return entry, nil
}

// decide returns the entry for a proposal, without its listing.
func decide(state State, parent Version, p *Proposal) *Entry {
	row := p.Checkpoint
	entry := &Entry{Number: state.Last + 1, ID: p.ID, Previous: state.LastID, Time: row.Time, Checkpoints: state.Checkpoints, Settings: p.Settings}
	if state.Last != 0 && parent.Branch == "" && p.Intent != AsRefs {
		entry.Settings = Settings{} // a stranger has no say in them
	}
	last := parent.Checkpoint
	if p.Intent != AsRefs {
		save := &Save{Branch: parent.Branch, Platform: p.Platform}
		switch {
		case state.Last == 0:
			save.Branch = Main
		case parent.Branch == "" || state.Branches[parent.Branch] != parent.Entry || p.Intent == AsRescue && parent.Branch == Main:
			save.Branch = fmt.Sprintf("%s%s-%d", RescuedPrefix, row.Time.UTC().Format("20060102"), entry.Checkpoints+1)
		}
		if entry.Save = save; p.Intent == AsAutosave && save.Branch == parent.Branch {
			save.Follows = last.Entry
		} else {
			entry.Checkpoints++
			row.Number, row.Parent, row.Entry, row.Branch = entry.Checkpoints, last.Number, entry.Number, save.Branch
			if save.Branch != parent.Branch && parent.Branch != "" {
				row.Forked = parent.Entry
			}
			save.Checkpoint, save.Commit, last = &row, p.Commit, row
		}
	}
	if row.Name != "" {
		if number, taken := state.Named(row.Name); taken && number != last.Number { // by a writer that this one had not seen
			row.Name = fmt.Sprintf("%s-%d", row.Name, last.Number)
		}
		entry.Name = &Naming{Name: row.Name, Checkpoint: last.Number}
	}
	if p.Tag != nil {
		entry.Tag = state.place(*p.Tag)
	}
	if drop := p.Drop; drop != nil && state.Branches[drop.Branch] == drop.Entry && (entry.Save == nil || entry.Save.Branch == Main) {
		entry.Drop = drop.Branch
	}
	return entry
}

// build gives an entry its listing, makes it a base if one is due, and returns its bytes.
func (l *Log) build(ctx context.Context, entry *Entry, state State, parent Version, from *listing.Node, p *Proposal) ([]byte, error) {
	base := state.BaseDue(0)
	if entry.Save != nil {
		if base = base || parent.Entry == 0 || len(parent.Chain) >= baseEvery; !base {
			entry.Records = listing.Encode(from, p.Tree, listing.Stored)
			base = len(entry.Records) > maxRecords
		}
	}
	if !base {
		if entry.Save != nil {
			entry.Save.Chain = parent.Chain
		}
		return entry.encode(p.Inline)
	}

	entry.Records = nil
	writer := pack.NewWriter(ctx, l.Upload, nil)
	defer writer.Abort()
	after, err := state.After(entry)
	if err != nil {
		return nil, err
	}
	after.Base, after.Weight = entry.Number, 0
	entry.State = &after
	lane := writer.Lane()
	if entry.Save != nil {
		writer.Know(pack.Meta, gathered(parent.Shards))
		for records := range listing.Shards(p.Tree, listing.Stored) {
			shard, err := lane.Put(pack.Meta, false, sha256.Sum256(records), records)
			if err != nil {
				return nil, err
			}
			entry.Save.Shards = append(entry.Save.Shards, shard)
			lane.Flush() // a block for each, as they are replaced one by one
		}
	}
	if err := after.turnPage(lane); err != nil {
		return nil, err
	}
	inline, err := writer.Close(entry.Number, HeaderSize+len(p.Inline))
	if err != nil {
		return nil, err
	}
	return entry.encode(p.Inline, inline)
}

// gathered returns the shards that may stay where they are.
func gathered(shards []pack.Piece) []pack.Piece {
	spread := pack.Spread{}
	spread.Add(shards)
	scattered := spread.Scattered()
	return slices.DeleteFunc(slices.Clone(shards), func(shard pack.Piece) bool { return scattered[shard.Block.Object] })
}

// Upload stores a pack. As ids are never used twice, one that is there is this one.
func (l *Log) Upload(ctx context.Context, p pack.Pack) error {
	err := l.Store.Create(ctx, pack.Object{Pack: p.ID}.Name(l.Workspace), p.Data)
	if errors.Is(err, store.ErrExists) {
		return nil
	}
	return err
}

// Renumber returns a proposal's listing for a place further on in the log. What
// it expected in entries after last moves on by that many.
func Renumber(tree *listing.Node, last, by uint64) *listing.Node {
	moves := func(p pack.Piece) bool { return !p.IsHole() && p.Block.Entry > last }
	return listing.Rewrite(tree, func(node *listing.Node) *listing.Node {
		if !slices.ContainsFunc(node.Pieces, moves) {
			return node
		}
		moved := *node
		moved.Pieces = slices.Clone(node.Pieces)
		for i, piece := range moved.Pieces {
			if moves(piece) {
				block := *piece.Block
				block.Entry += by
				moved.Pieces[i].Block = &block
			}
		}
		return &moved
	})
}

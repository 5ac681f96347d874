package wslog

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// maxRecords is the longest delta. A larger change is stored as shards, which
// later bases can share. It must not pass maxDelta.
const maxRecords = 256 << 10

var (
	// ErrLost means that another writer created the entry first.
	ErrLost = errors.New("another writer appended to the log first")
	// ErrCollected means that a proposal names places from before the newest collection.
	ErrCollected = errors.New("the workspace was collected meanwhile")
)

// Intent is what a proposal is meant to become.
type Intent string

// The intents.
const (
	AsCheckpoint Intent = "checkpoint"
	AsAutosave   Intent = "autosave"
	AsRescue     Intent = "rescue" // a checkpoint that must not go on main
	AsRefs       Intent = "refs"   // no save: only a name, a tag, a drop, a claim, an archive or settings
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
	// Pushed and Large are as in Save.
	Pushed []pack.Piece `json:"pushed,omitempty"`
	Large  []Large      `json:"large,omitempty"`
	// Name is for another checkpoint than the one that it is or follows.
	Name *Naming `json:"name,omitempty"`
	// Tag is made unless its name is taken. One that is published gets the next free second.
	Tag *Tag `json:"tag,omitempty"`
	// Drop ends a branch, unless it has moved or the save does not land on main.
	Drop *BranchHead `json:"drop,omitempty"`
	// Over puts a save from another branch on main, unless main has moved or been claimed.
	Over     *Takeover `json:"over,omitempty"`
	Claim    *Claim    `json:"claim,omitempty"`
	Import   *Import   `json:"import,omitempty"`
	Holder   uint64    `json:"holder,omitempty"`
	Recovers wire.ID   `json:"recovers,omitzero"`
	Covers   []wire.ID `json:"covers,omitempty"`
	// Archive is a copy of Tree or, without a save, of the save that it names. With
	// Archived it is the only copy.
	Archive  *Archive `json:"archive,omitempty"`
	Archived bool     `json:"archived,omitempty"`
	// Base makes the entry a base before one is due.
	Base bool `json:"base,omitempty"`
	// Placed is set once Tree says where its content will stay. No entry is sent before.
	Placed bool `json:"placed,omitempty"`
	// Emptied is set once nothing expects its Inline any more, which is then left out.
	Emptied bool `json:"emptied,omitempty"`
	// Added is as in Entry.
	Added int64 `json:"added,omitempty"`

	Tree *listing.Node `json:"-"`
	// Inline is the blocks that Tree expects at HeaderSize in the entry.
	Inline []byte `json:"-"`
}

// Takeover is the head of main that a save has seen. With Displace the save lacks
// some of that head's changes, so the head stays on a rescued branch.
type Takeover struct {
	Entry    uint64 `json:"entry"`
	Displace bool   `json:"displace,omitempty"`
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
	if newest := state.Collection.Entry; entry.Save != nil && parent.Entry != 0 && parent.Collected < newest || p.Archive != nil && p.Archive.Collected < newest {
		return nil, ErrCollected
	}
	data, err := l.build(ctx, entry, state, parent, from, p)
	if err != nil {
		return nil, err
	}
	return l.create(ctx, entry, data)
}

// create stores an entry, or finds that it was stored before.
func (l *Log) create(ctx context.Context, entry *Entry, data []byte) (*Entry, error) {
	switch err := l.Store.Create(ctx, l.name(entry.Number), data); {
	case err == nil:
		l.remember(entry, data)
		return entry, nil
	case !errors.Is(err, store.ErrExists):
		return nil, err
	}
	found, err := l.Entry(ctx, entry.Number)
	if err != nil {
		return nil, err
	}
	if found.ID != entry.ID {
		return nil, ErrLost
	}
	return found, nil
}

// build gives an entry its listing, makes it a base if one is due, and returns its bytes.
func (l *Log) build(ctx context.Context, entry *Entry, state State, parent Version, from *listing.Node, p *Proposal) ([]byte, error) {
	base, listed := p.Base || state.BaseDue(0), entry.Save != nil && !p.Archived
	if listed {
		if base = base || parent.Entry == 0 || parent.Archived || parent.Rewritten || len(parent.Chain) >= baseEvery; !base {
			entry.Records = listing.Encode(from, p.Tree, listing.Stored)
			base = len(entry.Records) > maxRecords
		}
	}
	if !base {
		if listed {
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
	if listed {
		writer.Know(pack.Meta, gathered(parent.Shards))
		if entry.Save.Shards, err = putShards(lane, p.Tree); err != nil {
			return nil, err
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

func putShards(lane *pack.Lane, tree *listing.Node) (shards []pack.Piece, _ error) {
	for records := range listing.Shards(tree, listing.Stored) {
		shard, err := putAlone(lane, records)
		if err != nil {
			return nil, err
		}
		shards = append(shards, shard)
	}
	return shards, nil
}

// putAlone gives content a block of its own, as it is read or replaced apart from its neighbours.
func putAlone(lane *pack.Lane, content []byte) (pack.Piece, error) {
	defer lane.Flush()
	return lane.Put(pack.Meta, false, sha256.Sum256(content), content)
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

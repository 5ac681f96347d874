package wslog

import (
	"cmp"
	"context"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Version is a save, with all that a writer needs to make the next one from it.
// The zero Version comes before the first.
type Version struct {
	Branch     string       `json:"branch,omitempty"`
	Entry      uint64       `json:"entry,omitempty"`
	Chain      []uint64     `json:"chain,omitempty"`  // ends with Entry
	Shards     []pack.Piece `json:"shards,omitempty"` // of the chain's first entry
	Platform   Platform     `json:"platform,omitzero"`
	Checkpoint Checkpoint   `json:"checkpoint,omitzero"` // this save, or the last one before it
	// Archived is set if its content lies in an archive. No delta can follow it.
	Archived bool `json:"archived,omitempty"`
	// Claim is the entry of the newest claim that its writer has caught up with.
	Claim uint64 `json:"claim,omitempty"`
	// Collected is the newest collection after which the places in its listing are good.
	Collected uint64 `json:"collected,omitempty"`
	// Rewritten is set if it is from before that collection. No delta can follow it.
	Rewritten bool `json:"rewritten,omitempty"`
	// Thinned is set if only its source is to be had. Of an autosave that is the source of its checkpoint.
	Thinned bool `json:"thinned,omitempty"`
}

// After returns the version that an entry makes of v.
func (v Version) After(e *Entry) Version {
	save := e.Save
	if save == nil {
		return v
	}
	v.Branch, v.Entry, v.Platform, v.Archived = save.Branch, e.Number, save.Platform, save.Archived
	v.Rewritten, v.Thinned = e.Rewritten != 0, save.Thinned
	if v.Chain = append(slices.Clip(save.Chain), e.Number); len(save.Chain) == 0 {
		v.Shards = save.Shards
	}
	if save.Checkpoint != nil {
		v.Checkpoint = *save.Checkpoint
	}
	return v
}

// save returns an entry that must be a save.
func (l *Log) save(ctx context.Context, number uint64) (*Entry, error) {
	entry, err := l.Entry(ctx, number)
	if err == nil && entry.Save == nil {
		err = l.Damaged(pack.Object{Entry: number}, wire.Corruptf("entry %d should be a save", number))
	}
	return entry, err
}

// Row returns the checkpoint that a save is, or follows.
func (l *Log) Row(ctx context.Context, number uint64) (Checkpoint, error) {
	entry, err := l.save(ctx, number)
	if err == nil && entry.Save.Checkpoint == nil {
		entry, err = l.save(ctx, entry.Save.Follows)
	}
	if err != nil {
		return Checkpoint{}, err
	}
	if entry.Save.Checkpoint == nil {
		return Checkpoint{}, l.Damaged(pack.Object{Entry: number}, wire.Corruptf("entry %d should be a checkpoint", entry.Number))
	}
	return *entry.Save.Checkpoint, nil
}

// RowIn is Row for a caller that has a state, which mostly holds the answer.
func (l *Log) RowIn(ctx context.Context, state State, number uint64) (Checkpoint, error) {
	if i, found := slices.BinarySearchFunc(state.Recent, number, func(row Checkpoint, number uint64) int { return cmp.Compare(row.Entry, number) }); found {
		return state.Recent[i], nil
	}
	return l.Row(ctx, number)
}

// Held is a listing that the caller has already, and the entry that saved it.
type Held struct {
	Entry uint64
	Tree  *listing.Node
}

// Tree returns the save in an entry, and its listing. If that derives from one
// that is held, it shares nodes with it and costs only the difference.
func (l *Log) Tree(ctx context.Context, number uint64, held Held) (Version, *listing.Node, error) {
	for {
		seen := l.Collected()
		version, tree, err := l.tree(ctx, number, held)
		if l.Collected() == seen { // or its entries may be of two kinds
			version.Collected = seen
			return version, tree, err
		}
	}
}

func (l *Log) tree(ctx context.Context, number uint64, held Held) (Version, *listing.Node, error) {
	last, err := l.save(ctx, number)
	if err != nil {
		return Version{}, nil, err
	}
	if last.Save.Thinned && last.Save.Checkpoint == nil {
		version := Version{}.After(last)
		if version.Checkpoint, err = l.Row(ctx, number); err != nil {
			return Version{}, nil, err
		}
		_, tree, err := l.tree(ctx, last.Save.Follows, held)
		return version, tree, err
	}
	chain := append(slices.Clip(last.Save.Chain), number)
	entries, err := l.fetch(ctx, chain)
	if err != nil {
		return Version{}, nil, err
	}
	var version Version
	var tree *listing.Node
	if last.Rewritten != 0 { // what the caller holds may have other places than the deltas expect
		held = Held{}
	}
	if kept := l.Trees.newest(l.Workspace, entries); slices.Index(chain, kept.Entry) > slices.Index(chain, held.Entry) {
		held = kept
	}
	from, deltas := slices.Index(chain, held.Entry), l.Trees.budget()
	for i, entry := range entries {
		switch {
		case entry.Save == nil || entry.Rewritten != last.Rewritten || !slices.Equal(entry.Save.Chain, chain[:i]) || entry.Save.Archived && entry != entries[len(entries)-1]:
			err = wire.Corruptf("entry %d is not in the chain of entry %d", entry.Number, number)
		case i <= from:
			tree = held.Tree
		case entry.Save.Archived:
			tree, err = l.ArchiveTree(ctx, entry.Archive.Tarballs()...)
		case i == 0:
			tree, err = l.assemble(ctx, entry.Save.Shards)
		default:
			var changes []listing.Change
			if changes, err = listing.Records(tree, entry.Records, listing.Stored, deltas); err == nil {
				tree, err = listing.Apply(tree, changes)
			}
		}
		if err != nil {
			return Version{}, nil, l.Damaged(pack.Object{Entry: entry.Number}, err)
		}
		if version = version.After(entry); i > from {
			l.Trees.keep(l.Workspace, entries[0], entry, tree)
		}
	}
	version.Checkpoint, err = l.Row(ctx, number)
	return version, tree, err
}

func (l *Log) assemble(ctx context.Context, shards []pack.Piece) (*listing.Node, error) {
	decoded := make([][]listing.Change, len(shards))
	done, err := l.Trees.admit(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	var missing []int
	var pieces []pack.Piece
	for i, shard := range shards {
		if decoded[i] = l.Trees.shard(l.Workspace, shard); decoded[i] == nil {
			missing, pieces = append(missing, i), append(pieces, shard)
		}
	}
	budget := l.Trees.budget()
	err = l.Each(ctx, pieces, func(i int, records []byte) (err error) {
		if decoded[missing[i]], err = listing.Records(nil, records, listing.Stored, budget); err == nil {
			l.Trees.keepShard(l.Workspace, pieces[i], decoded[missing[i]])
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return listing.Assemble(decoded)
}

// Marked returns the listing of a version's checkpoint, given the version's own.
func (l *Log) Marked(ctx context.Context, version Version, tree *listing.Node) (*listing.Node, error) {
	if version.Checkpoint.Entry == version.Entry {
		return tree, nil
	}
	_, marked, err := l.Tree(ctx, version.Checkpoint.Entry, Held{})
	if err != nil {
		return nil, err
	}
	// Deriving it from tree makes the two share what they have in common.
	return listing.Decode(tree, listing.Encode(tree, marked, listing.Stored), listing.Stored)
}

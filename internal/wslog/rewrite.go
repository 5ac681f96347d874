package wslog

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// volumeBytes is the size from which a volume takes no more entries.
const volumeBytes = 256 << 10

// Rewrite is a log's history on its way into a collection. It takes the entries in order,
// and may take more after a Commit that lost.
type Rewrite struct {
	log     *Log
	writer  *pack.Writer
	lane    *pack.Lane
	entries []*Entry // not yet in a volume that is stored
	volumes []Volume
	rows    []Checkpoint
	stored  []pack.Piece // shards and pages, which serve again

	// Thinned listings and whole ones differ too much to be deltas of each other.
	thinned, whole chain
}

// chain is the last listing of one kind, and the entries that make it.
type chain struct {
	entries []uint64
	tree    *listing.Node
}

// NewRewrite starts a collection. It must be closed.
func (l *Log) NewRewrite(ctx context.Context) *Rewrite {
	r := &Rewrite{log: l}
	r.open(ctx)
	return r
}

func (r *Rewrite) open(ctx context.Context) {
	r.writer = pack.NewWriter(ctx, r.log.Upload, nil)
	r.writer.Know(pack.Meta, r.stored)
	r.lane = r.writer.Lane()
}

// Close stops its uploads.
func (r *Rewrite) Close() { r.writer.Abort() }

// Add takes the next entry, which it keeps, and its listing if it has one. With alone,
// that listing can be read without any other entry.
func (r *Rewrite) Add(entry *Entry, tree *listing.Node, alone bool) (err error) {
	r.entries = append(r.entries, entry)
	save := entry.Save
	if entry.State, entry.Records, entry.Added = nil, nil, 0; save == nil {
		return nil
	}
	if save.Chain, save.Shards = nil, nil; save.Checkpoint != nil {
		r.rows = append(r.rows, *save.Checkpoint)
	}
	if tree == nil {
		return nil
	}
	last := &r.whole
	if save.Thinned {
		last = &r.thinned
	}
	if alone = alone || last.tree == nil || len(last.entries) >= baseEvery; !alone {
		entry.Records, save.Chain = listing.Encode(last.tree, tree, listing.Stored), last.entries
	}
	if alone || len(entry.Records) > maxRecords {
		entry.Records, save.Chain = nil, nil
		save.Shards, err = putShards(r.lane, tree)
		r.stored = append(r.stored, save.Shards...)
	}
	*last = chain{entries: append(slices.Clip(save.Chain), entry.Number), tree: tree}
	return err
}

// Seal stores the history that has been added, and returns the state with its rows, and
// the packs that it lies in.
func (r *Rewrite) Seal(ctx context.Context, state State) (_ State, packs map[pack.Object]bool, _ error) {
	state.Pages, state.Recent = nil, nil
	for rows := range slices.Chunk(r.rows, keptRows) {
		state.Recent = append(slices.Clip(state.Recent), rows...)
		if err := state.turnPage(r.lane); err != nil {
			return state, nil, err
		}
	}
	for _, page := range state.Pages {
		r.stored = append(r.stored, page.Piece)
	}
	if err := r.flush(ctx); err != nil { // entries can say where their shards lie only now
		return state, nil, err
	}
	for {
		content, count, err := nextVolume(r.entries)
		if err != nil {
			return state, nil, err
		}
		if count == len(r.entries) {
			break
		}
		piece, err := putAlone(r.lane, content)
		if err != nil {
			return state, nil, err
		}
		r.volumes, r.entries = append(r.volumes, Volume{First: r.entries[0].Number, Count: uint64(count), Piece: piece}), r.entries[count:]
		r.stored = append(r.stored, piece)
	}
	err := r.flush(ctx)
	packs = map[pack.Object]bool{}
	for _, piece := range r.stored {
		packs[piece.Block.Object] = true
	}
	return state, packs, err
}

func (r *Rewrite) flush(ctx context.Context) error {
	_, err := r.writer.Close(0, 0)
	r.open(ctx)
	return err
}

func nextVolume(entries []*Entry) (content []byte, count int, _ error) {
	for ; count < len(entries) && len(content) < volumeBytes; count++ {
		body, err := entries[count].body()
		if err != nil {
			return nil, 0, err
		}
		content = wire.AppendBytes(content, slices.Concat(entries[count].ID[:], body))
	}
	return content, count, nil
}

// Commit appends the collection after a state that Seal returned. It completes the index.
// The last volume lies in the entry, so that a cold start needs no more requests than before.
func (r *Rewrite) Commit(ctx context.Context, state State, index Index, settings Settings, now time.Time) (State, error) {
	entry := &Entry{Number: state.Last + 1, ID: wire.NewID(), Previous: state.LastID, Time: now.UTC().Truncate(time.Millisecond), Checkpoints: state.Checkpoints, Settings: settings}
	content, count, err := nextVolume(r.entries)
	if err != nil {
		return state, err
	}
	last, inline := pack.Inline(entry.Number, HeaderSize, content)
	index.Volumes = append(slices.Clip(r.volumes), Volume{First: r.entries[0].Number, Count: uint64(count), Piece: last})
	text, err := json.Marshal(index)
	if err != nil || checkJSON(text) != nil {
		return state, ErrTooLarge
	}
	after, err := state.After(entry)
	if err != nil {
		return state, err
	}
	piece, more := pack.Inline(entry.Number, HeaderSize+len(inline), text)
	after.Base, after.Weight = entry.Number, 0
	after.Collection = Collection{Entry: entry.Number, Previous: state.Collection.Entry, Purge: state.Collection.Purge, Index: piece}
	if len(settings.Purged) > 0 {
		after.Collection.Purge = entry.Number
	}
	entry.State = &after
	data, err := entry.encode(inline, more)
	if err == nil && len(data) > maxEntry {
		err = ErrTooLarge
	}
	if err == nil {
		_, err = r.log.create(ctx, entry, data)
	}
	if err != nil {
		return state, err
	}
	r.log.See(after)
	return after, nil
}

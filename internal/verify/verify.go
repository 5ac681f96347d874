// Package verify checks all that a workspace has stored: each entry, the state
// and the listings that the entries add up to, and every byte of every pack.
package verify

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/progress"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Problem is one damaged or missing object.
type Problem struct {
	Object string
	Stored pack.Object
	Cause  error
	// Path and Checkpoint are one place where its content is needed, if any is.
	Path       string
	Checkpoint uint64
}

// Report is what a check found.
type Report struct {
	Entries, Packs int
	Checkpoints    uint64
	Bytes          int64
	Problems       []Problem
	// Affected is the checkpoints that need what is damaged, and Spoilt their files that do.
	Affected []uint64
	Spoilt   []listing.Change
}

// place is a piece, without the pointer that keeps two equal ones apart.
type place struct {
	block        pack.Block
	hash         wire.Hash
	offset, size uint32
}

func placeOf(piece pack.Piece) place {
	return place{*piece.Block, piece.Hash, piece.Offset, piece.Size}
}

// user is the first path, and checkpoint, that needs a piece.
type user struct {
	path       string
	checkpoint uint64
}

type checker struct {
	log      *wslog.Log
	readData bool
	progress *progress.Meter
	needed   map[pack.Object]map[place]user

	mu       sync.Mutex
	report   Report
	problems map[string]Problem
	unread   map[place]bool
}

// Run checks a workspace. Without readData, packs are only checked to be there
// and long enough. Damage goes in the report; an error means that there is no answer.
func Run(ctx context.Context, log *wslog.Log, readData bool, meter *progress.Meter) (*Report, error) {
	log.Walking()
	if _, err := log.Load(ctx, wslog.State{}); err != nil && !errors.Is(err, wire.ErrCorrupt) {
		return nil, err
	}
	for {
		c := &checker{log: log, readData: readData, progress: meter, needed: map[pack.Object]map[place]user{}, problems: map[string]Problem{}, unread: map[place]bool{}}
		seen := log.Collected()
		report, err := c.run(ctx)
		if damage := wire.ErrCorrupt; err != nil || len(report.Problems) == 0 || !log.Overtaken(ctx, seen, &damage) {
			return report, err
		}
	}
}

func (c *checker) run(ctx context.Context) (*Report, error) {
	log, meter := c.log, c.progress
	entries, err := log.List(ctx, 0, 0)
	if err != nil {
		return nil, err
	}
	// Listed second, so that it has every pack that those entries name.
	packs, err := log.Packs(ctx)
	if err != nil {
		return nil, err
	}
	sizes := map[pack.Object]int64{}
	for _, entry := range entries {
		sizes[pack.Object{Entry: entry.Number}] = entry.Size
		meter.Expect(progress.Verifying, 1, entry.Size)
	}
	index, err := log.Index(ctx)
	if err != nil {
		index, err = new(wslog.Index), c.note(pack.Object{Entry: log.Collected()}, user{}, err)
	}
	if err != nil {
		return nil, err
	}
	retired := index.Retires()
	for id, size := range packs {
		if object := (pack.Object{Pack: id}); !retired[object.Below()] {
			if sizes[object], c.report.Packs = size, c.report.Packs+1; c.readData {
				meter.Expect(progress.Verifying, 1, size)
			}
		}
	}
	c.report.Entries = len(entries)
	state, err := c.replay(ctx, entries, sizes)
	if log.Rest(); err == nil {
		err = c.content(ctx, sizes)
	}
	if err == nil && len(c.problems) > 0 {
		c.report.Affected, err = c.affected(ctx, state)
	}
	if err != nil {
		return nil, err
	}
	c.report.Problems = slices.SortedFunc(maps.Values(c.problems), func(a, b Problem) int { return cmp.Compare(a.Object, b.Object) })
	return &c.report, nil
}

// note records damage, and returns any other error.
func (c *checker) note(object pack.Object, needs user, err error) error {
	if !errors.Is(err, wire.ErrCorrupt) {
		return err
	}
	if damage, blamed := errors.AsType[*pack.Damage](err); blamed {
		object = damage.Object // what merely depends on it is sound
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	name := object.Name(c.log.Workspace)
	if known, seen := c.problems[name]; !seen || known.Path == "" && needs.path != "" {
		c.problems[name] = Problem{Object: name, Stored: object, Cause: err, Path: needs.path, Checkpoint: needs.checkpoint}
	}
	return nil
}

func (c *checker) read(bytes int) {
	c.progress.Add(1, int64(bytes))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.report.Bytes += int64(bytes)
}

func (c *checker) need(pieces []pack.Piece, by user) {
	for _, piece := range pieces {
		if piece.IsHole() {
			continue
		}
		object, at := piece.Block.Object, placeOf(piece)
		if c.needed[object] == nil {
			c.needed[object] = map[place]user{}
		}
		if _, seen := c.needed[object][at]; !seen {
			c.needed[object][at] = by
		}
	}
}

// replay reads the entries from the first on, and notes the content that they name. It returns
// the state as far as the entries give it, with the counts of the last.
func (c *checker) replay(ctx context.Context, listed []wslog.Listed, sizes map[pack.Object]int64) (state wslog.State, _ error) {
	var held wslog.Held
	next := uint64(1)
	slices.Reverse(listed)
	for len(listed) > 0 {
		count, first := 1, listed[0].Number
		for count < len(listed) && listed[count].Number == first+uint64(count) {
			count++
		}
		if first != next {
			_ = c.note(pack.Object{Entry: next}, user{}, wire.Corruptf("entries %d to %d are missing", next, first-1))
		}
		next, listed = first+uint64(count), listed[count:]
		for entry, err := range c.log.Walk(ctx, first, next-1) {
			object, failures := pack.Object{Entry: entry.Number}, []error{err}
			if c.read(int(sizes[object])); err == nil {
				c.report.Checkpoints, failures = entry.Checkpoints, []error{c.follow(ctx, &state, entry), c.listing(ctx, &held, entry)}
			}
			for _, err := range failures {
				if err := c.note(object, user{}, err); err != nil {
					return state, err
				}
			}
		}
	}
	state.Last, state.Checkpoints = next-1, c.report.Checkpoints
	return state, nil
}

// follow checks that an entry goes on from the state and, if it is a base, sums it up rightly.
func (c *checker) follow(ctx context.Context, state *wslog.State, entry *wslog.Entry) (err error) {
	base := entry.State
	switch {
	case state.Last+1 != entry.Number: // what broke the line has been reported
	case entry.Rewritten != 0: // none of these is a base
		*state, err = state.After(entry)
	default:
		*state, err = c.log.Follow(ctx, *state, entry)
	}
	if base != nil {
		*state = *base
		for _, page := range base.Pages {
			c.need([]pack.Piece{page.Piece}, user{checkpoint: page.First})
		}
	}
	return err
}

// listing rebuilds a save's tree, and checks its commit.
func (c *checker) listing(ctx context.Context, held *wslog.Held, entry *wslog.Entry) error {
	if entry.Save == nil {
		return nil
	}
	c.need(slices.Concat(entry.Save.Shards, entry.Save.Outside()), user{checkpoint: entry.Checkpoints})
	version, tree, err := c.log.Tree(ctx, entry.Number, *held)
	if err != nil {
		return err
	}
	for change := range listing.Diff(held.Tree, tree) {
		if change.New != nil {
			c.need(change.New.Pieces, user{change.Path, version.Checkpoint.Number})
			err = errors.Join(err, c.addsUp(ctx, change))
		}
	}
	*held = wslog.Held{Entry: entry.Number, Tree: tree}
	commit, row := []byte(entry.Save.Commit), version.Checkpoint
	if len(commit) > 0 && (gitview.ObjectID("commit", commit) != row.Commit || !bytes.HasPrefix(commit, fmt.Appendf(nil, "tree %s\n", row.Tree))) {
		return wire.Corruptf("the commit of checkpoint %d does not have its id", row.Number)
	}
	return err
}

// addsUp checks the hash of new source text of several pieces, as a restore does.
func (c *checker) addsUp(ctx context.Context, change listing.Change) error {
	file := change.New
	if !c.readData || len(file.Pieces) < 2 || !file.IsText() || listing.SameContent(change.Old, file) {
		return nil
	}
	whole := sha256.New()
	switch err := c.log.Copy(ctx, whole, file.Pieces); {
	case errors.Is(err, wire.ErrCorrupt): // it is reported with the object that holds the piece
		return nil
	case err == nil && wire.Hash(whole.Sum(nil)) != file.Hash:
		return wire.Corruptf("the pieces of %s do not add up to its hash", wire.Path(change.Path))
	default:
		return err
	}
}

// content checks the packs, and every piece that some listing names.
func (c *checker) content(ctx context.Context, sizes map[pack.Object]int64) error {
	objects := slices.Collect(maps.Keys(c.needed))
	for object := range sizes {
		if c.needed[object] == nil && object.Entry == 0 {
			objects = append(objects, object)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for _, object := range objects {
		group.Go(func() error {
			var pieces []pack.Piece
			var first user
			end := int64(0)
			for at, by := range c.needed[object] {
				pieces = append(pieces, pack.Piece{Hash: at.hash, Block: &at.block, Offset: at.offset, Size: at.size})
				if end = max(end, at.block.Offset+int64(at.block.Length)); first == (user{}) || cmp.Or(cmp.Compare(by.checkpoint, first.checkpoint), cmp.Compare(by.path, first.path)) < 0 {
					first = by
				}
			}
			var err error
			switch size, exists := sizes[object]; {
			case object.Layer != 0:
				err = c.tarball(ctx, object, pieces, end)
			case !exists:
				err = wire.Corruptf("it is missing")
			case size < end:
				err = wire.Corruptf("it has %d bytes, and at least %d are needed", size, end)
			case c.readData:
				err = c.object(ctx, object, size, pieces)
			}
			if errors.Is(err, store.ErrNotFound) && len(pieces) == 0 { // an orphan, which a collection has just removed
				return nil
			}
			if errors.Is(err, wire.ErrCorrupt) {
				err = cmp.Or(c.salvage(ctx, pieces), err)
			}
			return c.note(object, first, err)
		})
	}
	return group.Wait()
}

// salvage notes which pieces of a damaged object cannot be read.
func (c *checker) salvage(ctx context.Context, pieces []pack.Piece) error {
	read := make([]bool, len(pieces))
	err := c.log.Salvage(ctx, pieces, func(i int, _ []byte) { read[i] = true })
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, piece := range pieces {
		if !read[i] {
			c.unread[placeOf(piece)] = true
		}
	}
	return err
}

func (c *checker) object(ctx context.Context, object pack.Object, size int64, pieces []pack.Piece) error {
	if object.Entry == 0 {
		data, err := c.log.Pack(ctx, object.Pack, size)
		if c.read(len(data)); err != nil {
			return err
		}
		c.log.Hold(object, data)
		defer c.log.Release(object)
	}
	return c.log.Each(ctx, pieces, func(int, []byte) error { return nil })
}

// tarball checks an archive that holds the only copy of a save.
func (c *checker) tarball(ctx context.Context, object pack.Object, pieces []pack.Piece, end int64) error {
	if c.readData {
		return c.log.Each(ctx, pieces, func(int, []byte) error { return nil })
	}
	_, err := store.Get(ctx, c.log.StoreOf(object), object.Name(c.log.Workspace), store.Range{Offset: end - 1, Length: 1})
	return c.log.Damaged(object, err)
}

package fill

import (
	"bytes"
	"compress/flate"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store"
)

// The limits of a hint, which keep a wrong one from costing much.
const (
	hintPaths  = 8192
	hintBytes  = 1 << 20
	hintBlocks = 256
)

// Hint is the deps that a start opened, in that order. It only ever decides what is
// fetched first, so one that is missing, stale or damaged does no harm.
type Hint []string

func hintName(workspace string) string { return workspace + "/hints/start" }

// LoadHint returns a workspace's hint, or none.
func LoadHint(ctx context.Context, s store.Store, workspace string) Hint {
	stored, err := store.ReadAll(ctx, s, hintName(workspace), hintBytes)
	if err != nil {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(stored)), hintBytes))
	paths := strings.SplitN(string(text), "\x00", hintPaths+1)
	return paths[:len(paths)-1]
}

// Save replaces a workspace's hint.
func (h Hint) Save(ctx context.Context, s store.Store, workspace string) error {
	var stored bytes.Buffer
	deflate, _ := flate.NewWriter(&stored, flate.BestSpeed)
	for _, path := range h {
		_, _ = io.WriteString(deflate, path+"\x00") // a buffer takes all
	}
	_ = deflate.Close()
	return store.Put(ctx, s, hintName(workspace), stored.Bytes())
}

// Foresees reports whether it names nine in ten of the files that were used.
func (h Hint) Foresees(used Hint) bool { return 10*h.shares(used) >= 9*len(used) }

// Replaces reports whether an older hint does not foresee this one, or is mostly of other files.
func (h Hint) Replaces(older Hint) bool {
	return len(h) > 0 && (!older.Foresees(h) || 4*older.shares(h) < len(older))
}

func (h Hint) shares(other Hint) (shared int) {
	sorted := slices.Sorted(slices.Values(h))
	for _, path := range other {
		if _, found := slices.BinarySearch(sorted, path); found {
			shared++
		}
	}
	return shared
}

func (f *Fill) noteUse(path string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.isUsed[path] && len(f.used) < hintPaths {
		f.isUsed[path], f.used = true, append(f.used, path)
	}
}

// Used returns the files that have been opened through the mounts before they arrived.
func (f *Fill) Used() Hint {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.used)
}

// Prefetch gets a hint's files, the first soonest. It gives way once someone waits for all.
func (f *Fill) Prefetch(hint Hint) {
	var wanted []pack.Block
	for _, path := range hint {
		if node := f.Tree.Find(path); node.IsFile() && node.Class == pack.Deps && len(wanted) < hintBlocks {
			wanted = blocksOf(wanted, node.Pieces, readAhead)
		}
	}
	for batch := range slices.Chunk(wanted, 2*readAhead) {
		select {
		case <-f.hurried:
			return
		default:
			f.blocks.prefetch(batch)
		}
	}
}

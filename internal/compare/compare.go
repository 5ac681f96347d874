// Package compare turns the difference between two listings into the files of a
// patch, with their content fetched in bulk and only when it is asked for.
//
// It sees through the git view, so nothing private can reach its result.
package compare

import (
	"context"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/patch"
)

const (
	// batchBytes is how much content is fetched together, and keptBatches how
	// many batches stay in memory: a rename reads from two places at once.
	batchBytes  = 8 << 20
	keptBatches = 4
)

// Options say what to compare.
type Options struct {
	Old, New *listing.Node
	// Paths limits the comparison to these and what is below them.
	Paths  []string
	Reader *pack.Reader
	// ReadNew, if set, is tried first for the files of New.
	ReadNew func(path string, node *listing.Node) ([]byte, error)
	// AsView treats LFS files as binary even if they hold text.
	AsView bool
}

// Files returns the source files that differ, in path order, without renames.
// Their Load functions are for one goroutine at a time.
func Files(ctx context.Context, options Options) []patch.File {
	l := &loader{ctx: ctx, Options: options}
	var files []patch.File
	for change := range gitview.Changes(options.Old, options.New) {
		if len(options.Paths) == 0 || slices.ContainsFunc(options.Paths, func(dir string) bool { return listing.Within(change.Path, dir) }) {
			files = append(files, patch.File{Old: l.side(change.Path, change.Old, nil), New: l.side(change.Path, change.New, options.ReadNew)})
		}
	}
	return files
}

// batch is files whose content is fetched together.
type batch struct {
	pieces  []pack.Piece
	size    int64
	content []byte
}

type loader struct {
	Options
	ctx    context.Context
	open   [2]*batch // being filled: for text, and for binary files, which a count of lines never reads
	loaded []*batch
}

func (l *loader) side(path string, node *listing.Node, read func(string, *listing.Node) ([]byte, error)) *patch.Side {
	if node == nil {
		return nil
	}
	side := &patch.Side{
		Path: path, Mode: gitview.Mode(node), Size: node.Size, Hash: node.Hash, Lines: int(node.Lines),
		Binary: node.Flags&listing.Binary != 0 || l.AsView && !node.IsText(),
	}
	switch {
	case node.Kind == listing.Symlink:
		copy(side.Hash[:], node.GitID[:])
		side.Load = func() ([]byte, error) { return []byte(node.Target), nil }
	case read != nil:
		side.Load = func() ([]byte, error) {
			content, err := read(path, node)
			if err != nil && len(node.Pieces) > 0 {
				return l.Reader.Load(l.ctx, node.Pieces)
			}
			return content, err
		}
	case node.Size <= patch.MaxSize:
		side.Load = l.enlist(node, side.Binary)
	}
	return side
}

// enlist adds a file to a batch, and returns the function that loads it.
func (l *loader) enlist(node *listing.Node, binary bool) func() ([]byte, error) {
	open := &l.open[0]
	if binary {
		open = &l.open[1]
	}
	if *open == nil || (*open).size+node.Size > batchBytes {
		*open = new(batch)
	}
	b, offset := *open, (*open).size
	b.pieces, b.size = append(b.pieces, node.Pieces...), offset+node.Size
	return func() ([]byte, error) {
		if b.content == nil {
			content, err := l.Reader.Load(l.ctx, b.pieces)
			if err != nil {
				return nil, err
			}
			if len(l.loaded) == keptBatches {
				l.loaded[0].content, l.loaded = nil, l.loaded[1:]
			}
			b.content, l.loaded = content, append(l.loaded, b)
		}
		return b.content[offset : offset+node.Size], nil
	}
}

package archive

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// keptBlocks is how many stored blocks are held for the pieces that follow.
const keptBlocks = 16

// Packer writes the tarballs of a workspace's archives. It takes content from the disk
// wherever that has the right bytes, so it mostly needs no store but the fallback.
type Packer struct {
	Root fsys.Dir
	// Covered directories are not read from the disk.
	Covered []string
	Reader  *pack.Reader
	// Cache, if set, gets the blocks that hold source text.
	Cache *pack.Cache
}

// Ensure returns a tarball of one layer of a tree: one of those that are known, if it
// is equal and still there, or else a new one. Only for a new one does it also return
// the layer with its pieces in the tarball. No deps make no tarball.
func (p Packer) Ensure(ctx context.Context, tree *listing.Node, layer pack.Layer, known ...*wslog.Archive) (wslog.Tarball, *listing.Node, error) {
	tarball, found, err := p.Find(ctx, tree, layer, known...)
	if found || err != nil {
		return tarball, nil, err
	}
	return p.Write(ctx, tree, pack.NewTarball(layer))
}

// Write is Ensure for a new tarball, which is to be the given object.
func (p Packer) Write(ctx context.Context, tree *listing.Node, object pack.Object) (wslog.Tarball, *listing.Node, error) {
	part := Layer(tree, object.Layer)
	tarball := wslog.Tarball{Object: object, Digest: Digest(part)}
	placed, err := p.write(ctx, &tarball, part)
	if err != nil {
		err = fmt.Errorf("write the archive %s: %w", tarball.Object.Name(p.Reader.Workspace), err)
	}
	return tarball, placed, err
}

// Find is Ensure without the writing.
func (p Packer) Find(ctx context.Context, tree *listing.Node, layer pack.Layer, known ...*wslog.Archive) (_ wslog.Tarball, found bool, _ error) {
	part := Layer(tree, layer)
	if layer == pack.DepsLayer && len(part.Children) == 0 {
		return wslog.Tarball{}, true, nil
	}
	digest := Digest(part)
	for _, archive := range known {
		for _, tarball := range archive.Tarballs() {
			if object := tarball.Object; object.Layer == layer && tarball.Digest == digest {
				_, err := store.Get(ctx, p.Reader.StoreOf(object), object.Name(p.Reader.Workspace), store.Range{Offset: max(tarball.Size-1, 0), Length: 1})
				if err == nil || store.Transient(err) {
					return tarball, err == nil, err
				}
			}
		}
	}
	return wslog.Tarball{}, false, nil
}

// ErrOvertaken means that the tree's version of a file is out of reach. A newer tree may do.
var ErrOvertaken = errors.New("it has changed on the disk, and the saved version cannot be read")

// packing is the writing of one tarball.
type packing struct {
	Packer
	ctx    context.Context
	out    *members
	tar    *tar.Writer
	cursor *fsys.Cursor
	buffer []byte
	blocks map[pack.Block][]byte
}

func (p Packer) write(ctx context.Context, tarball *wslog.Tarball, layer *listing.Node) (*listing.Node, error) {
	size := int64(0)
	for node := range layer.Nodes() {
		size += node.Size + 1024
	}
	upload := store.NewWriter(ctx, p.Reader.StoreOf(tarball.Object), tarball.Object.Name(p.Reader.Workspace), size)
	defer upload.Abort()
	whole := sha256.New()
	out := newMembers(io.MultiWriter(upload, whole), tarball.Object, p.Cache)
	defer out.close()
	w := &packing{Packer: p, ctx: ctx, out: out, tar: tar.NewWriter(out), cursor: fsys.NewCursor(p.Root), buffer: make([]byte, pack.MaxChunk), blocks: map[pack.Block][]byte{}}
	defer w.cursor.Close()
	placed, err := w.directory("", layer, tarball.Object.Layer == pack.DepsLayer)
	if err == nil {
		err = cmp.Or(w.tar.Close(), out.wait())
	}
	if err != nil {
		return nil, err
	}
	var index []byte
	endPiece := func() {
		tarball.Index = append(tarball.Index, out.place(sha256.Sum256(index), len(index), false))
		_, _ = out.Write(index) // wait returns the error too
		index = index[:0]
	}
	for shard := range listing.Shards(placed, listing.Stored) {
		if index = wire.AppendBytes(index, shard); len(index) >= memberTarget {
			endPiece()
		}
	}
	if len(index) > 0 {
		endPiece()
	}
	if err := out.wait(); err != nil {
		return nil, err
	}
	tarball.Size, tarball.Hash = out.size, wire.Hash(whole.Sum(nil))
	return placed, upload.Close()
}

// directory writes what a directory holds, and returns it with the new places.
func (w *packing) directory(path string, dir *listing.Node, scaffold bool) (*listing.Node, error) {
	placed := *dir
	placed.Children = make([]*listing.Node, len(dir.Children))
	for i, node := range dir.Children {
		path, scaffold := listing.Join(path, node.Name), scaffold && node.Class != pack.Deps
		err := w.ctx.Err()
		if err == nil && !scaffold {
			err = w.tar.WriteHeader(tarHeader(path, node))
		}
		switch {
		case err != nil:
		case node.IsDir():
			node, err = w.directory(path, node, scaffold)
		case node.IsFile():
			node, err = w.file(path, node)
		}
		if placed.Children[i] = node; err != nil {
			return nil, err
		}
	}
	return &placed, nil
}

func (w *packing) file(path string, node *listing.Node) (*listing.Node, error) {
	file, missing := fsys.File(-1), fs.ErrNotExist
	if !slices.ContainsFunc(w.Covered, func(dir string) bool { return listing.Within(path, dir) }) {
		file, missing = w.cursor.Open(path)
	}
	if missing == nil {
		defer func() { _ = file.Close() }()
	}
	placed, offset := *node, int64(0)
	placed.Pieces = make([]pack.Piece, len(node.Pieces))
	for i, piece := range node.Pieces {
		var err error
		if piece.IsHole() {
			placed.Pieces[i] = piece
			_, err = io.CopyN(w.tar, pack.Zeros{}, int64(piece.Size))
		} else {
			content, n := w.buffer[:piece.Size], 0
			if missing == nil {
				n, _ = file.ReadAt(content, offset)
			}
			if sha256.Sum256(content[:n]) != piece.Hash {
				if content, err = w.stored(piece); err != nil {
					err = fmt.Errorf("%w: %w", ErrOvertaken, err)
				}
			}
			if err == nil {
				placed.Pieces[i] = w.out.place(piece.Hash, len(content), node.IsText())
				_, err = w.tar.Write(content)
			}
		}
		if err = cmp.Or(err, w.ctx.Err()); err != nil {
			return nil, fmt.Errorf("%s: %w", wire.Path(path), err)
		}
		offset += int64(piece.Size)
	}
	return &placed, nil
}

// stored returns a piece that the disk no longer has.
func (w *packing) stored(piece pack.Piece) ([]byte, error) {
	if _, held := w.blocks[*piece.Block]; !held {
		if len(w.blocks) == keptBlocks {
			clear(w.blocks)
		}
		err := w.Reader.Fetch(w.ctx, []pack.Block{*piece.Block}, func(block pack.Fetched) error {
			w.blocks[*piece.Block] = bytes.Clone(block.Content)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return piece.Cut(w.blocks[*piece.Block])
}

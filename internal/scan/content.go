package scan

import (
	"bytes"
	"crypto/sha256"
	"hash"
	"io"
	"slices"
	"sync"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/patch"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// head returns all of a small file, and enough of a large one to tell its type.
// It is valid until the next call.
func (r *reader) head(file fsys.File, size int64) ([]byte, error) {
	if size > pack.MaxWhole {
		size = 8 << 10
	}
	r.buffer = slices.Grow(r.buffer[:0], int(size))[:size]
	_, err := file.ReadAt(r.buffer, 0)
	return r.buffer, err
}

// content reads a file to the size in info, stores it, and returns its node.
func (r *reader) content(file fsys.File, info fsys.Info, head []byte, path string, old *listing.Node, verdict classify.Verdict) (*listing.Node, error) {
	_, name := listing.Split(path)
	node := r.newFile(name, info, verdict)
	var view sourceDigest
	if node.Class == pack.Source {
		view.start(node, head)
	}
	if r.writer != nil && old != nil && old.Class == node.Class {
		r.writer.Know(node.Class, old.Pieces)
	}
	var err error
	if info.Size <= pack.MaxWhole {
		node.Hash = sha256.Sum256(head)
		_, _ = view.Write(head)
		err = r.store(node, node.Hash, head)
	} else {
		err = r.chunks(file, info, node, &view)
	}
	if err != nil {
		return nil, err
	}
	if node.Class == pack.Source {
		view.finish(node)
	}
	if listing.SameContent(old, node) && old.Class == node.Class {
		node.Pieces = old.Pieces
	}
	return node, nil
}

func (s *Scanner) newFile(name string, info fsys.Info, verdict classify.Verdict) *listing.Node {
	node := newNode(name, listing.File, info, verdict)
	node.Size, node.Flags = info.Size, s.flagsByRule(name, info.Size, verdict)
	if info.Links > 1 {
		node.Link = info.Inode // until numberLinks
	}
	return node
}

// store adds one piece to a node.
func (r *reader) store(node *listing.Node, hash wire.Hash, content []byte) error {
	r.options.Progress.Add(0, int64(len(content)))
	if r.lane == nil || len(content) == 0 {
		return nil
	}
	piece, err := r.lane.Put(node.Class, node.IsText(), hash, content)
	if err != nil {
		return storeError{err}
	}
	node.Pieces = append(node.Pieces, piece)
	return nil
}

// chunks reads a large file as runs of data and holes.
func (r *reader) chunks(file fsys.File, info fsys.Info, node *listing.Node, view *sourceDigest) error {
	whole := sha256.New()
	digests, finish := beside(io.MultiWriter(whole, view), info.Allocated)
	defer finish()
	for at := int64(0); at < info.Size; {
		start, end := at, info.Size
		if info.Allocated < info.Size {
			start, end = file.NextData(at, info.Size)
		}
		for at < start {
			hole := min(start-at, pack.MaxHole)
			_, _ = io.CopyN(digests, pack.Zeros{}, hole) // hashes do not fail
			node.Pieces = append(node.Pieces, pack.Piece{Size: uint32(hole)})
			r.options.Progress.Add(0, hole)
			if at += hole; r.ctx.Err() != nil {
				return r.ctx.Err()
			}
		}
		err := r.chunker.Split(io.TeeReader(io.NewSectionReader(file, start, end-start), digests), func(chunk []byte) error {
			if at += int64(len(chunk)); r.lane == nil {
				return r.store(node, wire.Hash{}, chunk)
			}
			return r.store(node, sha256.Sum256(chunk), chunk)
		})
		switch {
		case err != nil:
			return err
		case at < end:
			return io.ErrUnexpectedEOF
		case len(node.Pieces) > listing.MaxPieces:
			return errTooManyHoles
		}
	}
	finish()
	node.Hash = wire.Hash(whole.Sum(nil))
	return nil
}

// beside has another core feed the digests of a file with that many bytes, if that is worth a
// copy. A turn that changes one huge file has nothing else for it. Finish waits for them.
func beside(digests io.Writer, size int64) (_ io.Writer, finish func()) {
	const worthwhile = 32 << 20
	if size < worthwhile {
		return digests, func() {}
	}
	fed, feed := io.Pipe()
	var hashing sync.WaitGroup
	hashing.Go(func() { _, _ = io.CopyBuffer(digests, fed, make([]byte, 4*pack.MaxChunk)) })
	return feed, func() {
		_ = feed.Close()
		hashing.Wait()
	}
}

// sourceDigest works out what the git view needs to know of a file while it is
// read. The zero value, for other classes, does nothing.
type sourceDigest struct {
	blob     hash.Hash // nil unless the blob is just the content
	counting bool
	lines    int64
	openLine bool
}

func (d *sourceDigest) start(node *listing.Node, head []byte) {
	if patch.IsBinary(head) {
		node.Flags |= listing.Binary
	}
	switch {
	case gitview.NeedsPointer(node, head):
		node.Flags |= listing.Pointer
	case gitview.AddsTo(node): // it is small, so head is all of it
		node.GitID = gitview.ObjectID("blob", gitview.Attributes(head))
	default:
		d.blob = gitview.NewBlob(node.Size)
	}
	d.counting = node.IsText()
}

func (d *sourceDigest) Write(content []byte) (int, error) {
	if d.blob != nil {
		d.blob.Write(content)
	}
	if d.counting && len(content) > 0 {
		d.lines += int64(bytes.Count(content, []byte{'\n'}))
		d.openLine = content[len(content)-1] != '\n'
	}
	return len(content), nil
}

func (d *sourceDigest) finish(node *listing.Node) {
	if d.openLine {
		d.lines++
	}
	node.Lines = uint32(min(d.lines, 1<<32-1))
	if d.blob != nil {
		node.GitID = wire.GitID(d.blob.Sum(nil))
	} else if node.Flags&listing.Pointer != 0 {
		node.GitID = gitview.ObjectID("blob", gitview.Pointer(node))
	}
}

// Compose returns a node like the given source file, with other content. It is
// stored with lane, unless that is nil.
func Compose(like *listing.Node, content []byte, lane *pack.Lane) (*listing.Node, error) {
	node := &listing.Node{Name: like.Name, Kind: listing.File, Mode: like.Mode, Size: int64(len(content)), Hash: sha256.Sum256(content)}
	var view sourceDigest
	view.start(node, content)
	_, _ = view.Write(content)
	view.finish(node)
	r := reader{Scanner: new(Scanner), lane: lane}
	if len(content) <= pack.MaxWhole {
		return node, r.store(node, node.Hash, content)
	}
	return node, r.chunker.Split(bytes.NewReader(content), func(chunk []byte) error { return r.store(node, sha256.Sum256(chunk), chunk) })
}

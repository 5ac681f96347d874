package scan

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"io"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Ingest stores the content of a source file that is on no disk, and completes its node,
// of which the size and the flags that rules decide are set. With no lane it stores nothing.
func Ingest(node *listing.Node, content io.Reader, lane *pack.Lane) error {
	in := bufio.NewReaderSize(io.LimitReader(content, node.Size), int(min(node.Size, pack.MaxWhole)))
	head, err := in.Peek(int(min(node.Size, pack.MaxWhole)))
	if err != nil {
		return errors.Join(err, io.ErrUnexpectedEOF)
	}
	var view sourceDigest
	view.start(node, head)
	r, whole, size := reader{Scanner: new(Scanner), lane: lane}, sha256.New(), int64(0)
	add := func(piece []byte) error {
		size += int64(len(piece))
		_, _ = io.MultiWriter(whole, &view).Write(piece) // hashes do not fail
		return r.store(node, sha256.Sum256(piece), piece)
	}
	if node.Size <= pack.MaxWhole {
		err = add(head)
	} else if err = r.chunker.Split(in, add); err == nil && size < node.Size {
		err = io.ErrUnexpectedEOF
	}
	node.Hash = wire.Hash(whole.Sum(nil))
	view.finish(node)
	return err
}

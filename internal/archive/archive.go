// Package archive writes a listing as files that ordinary tools open: an export, or
// the two tarballs of an archive, which Cairn also reads as if they were packs.
package archive

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/klauspost/compress/zip"
	"github.com/klauspost/pgzip"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/progress"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Format is a kind of archive.
type Format string

// The formats.
const (
	Tar   Format = "tar"
	TarGz Format = "tar.gz"
	Zip   Format = "zip"
)

// Content writes all of a file. It is called for each file in turn, in path order.
type Content func(w io.Writer, path string, file *listing.Node) error

// Stored returns the Content of a tree in a store, which is fetched ahead in bulk.
// Call stop when done.
func Stored(ctx context.Context, reader *pack.Reader, tree *listing.Node) (content Content, stop func()) {
	var pieces []pack.Piece
	for node := range tree.Nodes() {
		pieces = append(pieces, node.Pieces...)
	}
	ctx, cancel := context.WithCancel(ctx)
	stream, fetched := io.Pipe()
	go func() { fetched.CloseWithError(reader.Copy(ctx, fetched, pieces)) }()
	content = func(w io.Writer, _ string, file *listing.Node) error {
		_, err := io.CopyN(w, stream, file.Size)
		return err
	}
	return content, func() {
		cancel()
		_ = stream.Close()
	}
}

// Write writes a tree. Hard links become separate files, and holes become zeros.
func Write(ctx context.Context, out io.Writer, format Format, tree *listing.Node, content Content, meter *progress.Meter) error {
	for node := range tree.Nodes() {
		meter.Expect(progress.Exporting, 1, node.Size)
	}
	each := func(start func(path string, node *listing.Node) (io.Writer, error)) error {
		for path, node := range tree.All() {
			w, err := start(path, node)
			if err == nil && node.IsFile() {
				err = content(w, path, node)
			}
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return fmt.Errorf("archive %s: %w", wire.Path(path), err)
			}
			meter.Add(1, node.Size)
		}
		return nil
	}
	// After a failure nothing is closed, so that what was written does not pass for whole.
	var closers []io.Closer
	var err error
	switch format {
	case Zip:
		archive := zip.NewWriter(out)
		closers, err = append(closers, archive), each(func(path string, node *listing.Node) (io.Writer, error) { return startZip(archive, path, node) })
	case TarGz:
		compressor := pgzip.NewWriter(out)
		out, closers = compressor, append(closers, compressor)
		fallthrough
	case Tar:
		archive := tar.NewWriter(out)
		closers, err = append(closers, archive), each(func(path string, node *listing.Node) (io.Writer, error) {
			return archive, archive.WriteHeader(tarHeader(path, node))
		})
	}
	for i := len(closers) - 1; i >= 0 && err == nil; i-- {
		err = closers[i].Close()
	}
	return err
}

func tarHeader(path string, node *listing.Node) *tar.Header {
	// The GNU format takes names of any length and any bytes.
	header := &tar.Header{Format: tar.FormatGNU, Name: path, Mode: int64(node.Mode), ModTime: time.Unix(0, node.MTime).Truncate(time.Second)}
	switch node.Kind {
	case listing.Dir:
		header.Typeflag, header.Name = tar.TypeDir, path+"/"
	case listing.Symlink:
		header.Typeflag, header.Linkname = tar.TypeSymlink, node.Target
	default:
		header.Typeflag, header.Size = tar.TypeReg, node.Size
	}
	return header
}

func startZip(archive *zip.Writer, path string, node *listing.Node) (io.Writer, error) {
	header := &zip.FileHeader{Name: path, Method: zip.Deflate, Modified: time.Unix(0, node.MTime).UTC()}
	mode := fs.FileMode(node.Mode).Perm()
	switch node.Kind {
	case listing.Dir:
		header.Name, mode = path+"/", mode|fs.ModeDir
	case listing.Symlink:
		header.Method, mode = zip.Store, mode|fs.ModeSymlink
	}
	header.SetMode(mode)
	w, err := archive.CreateHeader(header)
	if err == nil && node.Kind == listing.Symlink {
		_, err = io.WriteString(w, node.Target)
	}
	return w, err
}

package archive

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Difference is a path at which an archive is not the listing.
type Difference struct {
	Path, Reason string
	Class        pack.Class
}

// Compare reads an archive as tar would, paying no heed to its index, and returns
// how it differs from a listing. A tarball that is missing or damaged is an error
// that wraps wire.ErrCorrupt.
func Compare(ctx context.Context, reader *pack.Reader, archive *wslog.Archive, tree *listing.Node) (differences []Difference, files int, err error) {
	seen := map[*listing.Node]bool{}
	for _, tarball := range archive.Tarballs() {
		err := eachEntry(ctx, reader, tarball, func(header *tar.Header, content io.Reader) error {
			path := strings.TrimSuffix(header.Name, "/")
			node := tree.Find(path)
			if node == nil || seen[node] {
				differences = append(differences, Difference{path, "only the archive has it", pack.State})
				return nil
			}
			h := sha256.New()
			if _, err := io.Copy(h, content); err != nil {
				return err
			}
			if seen[node] = true; !node.IsDir() {
				files++
			}
			switch want := tarHeader(path, node); {
			case header.Typeflag != want.Typeflag || header.Linkname != want.Linkname || node.IsFile() && wire.Hash(h.Sum(nil)) != node.Hash:
				differences = append(differences, Difference{path, "its content differs", node.Class})
			case header.Mode != want.Mode:
				differences = append(differences, Difference{path, "its mode differs", node.Class})
			}
			return nil
		})
		if err != nil {
			return nil, 0, reader.Damaged(tarball.Object, err)
		}
	}
	for path, node := range tree.All() {
		if !seen[node] {
			differences = append(differences, Difference{path, "only the log has it", node.Class})
		}
	}
	return differences, files, nil
}

func eachEntry(ctx context.Context, reader *pack.Reader, tarball wslog.Tarball, visit func(*tar.Header, io.Reader) error) error {
	object, whole := tarball.Object, sha256.New()
	body, err := reader.StoreOf(object).Open(ctx, object.Name(reader.Workspace), store.Range{})
	if err != nil {
		return err
	}
	defer body.Close()
	stream, err := gzip.NewReader(io.TeeReader(body, whole))
	for entries := tar.NewReader(stream); err == nil; {
		var header *tar.Header
		if header, err = entries.Next(); err == nil {
			err = visit(header, entries)
		} else if errors.Is(err, io.EOF) {
			if _, err = io.Copy(io.Discard, stream); err != nil {
				break
			}
			if wire.Hash(whole.Sum(nil)) != tarball.Hash { // gzip's checksums leave out its headers
				return wire.Corruptf("it does not match its hash")
			}
			return nil
		}
	}
	if _, ofStore := errors.AsType[*store.Error](err); ofStore || ctx.Err() != nil {
		return err
	}
	return fmt.Errorf("%w: tar cannot read it: %w", wire.ErrCorrupt, err)
}

package importer

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

var (
	// ErrBomb means that a tarball unpacks to more than it may.
	ErrBomb    = errors.New("it unpacks to too much")
	errDamaged = errors.New("it is damaged or cut short; put a good copy there, or remove it to import the rest")
)

// unpacking says what to take of a tarball.
type unpacking struct {
	// wanted picks paths. Without it all are.
	wanted func(path string) bool
	// hasCommit, if set, stops at the output of `git archive` for a commit of which it is true.
	hasCommit func(wire.GitID) (bool, error)
}

// unpacked is what a tarball held.
type unpacked struct {
	// commit is the one that it was made from, if that is known.
	commit wire.GitID
	// archived has its files, and is not nil, if it is the output of `git archive`.
	archived []string
	// written is when its files were as they are.
	written time.Time
}

// unpack returns nil if it stopped for hasCommit.
func (r *run) unpack(from store.Store, object *store.Object, into *stage, how unpacking) (*unpacked, error) {
	body, err := from.Open(r.ctx, object.Name, store.Range{})
	if err != nil {
		return nil, err
	}
	defer body.Close()
	plain, err := decompress(body)
	if err != nil {
		return nil, asDamage(err)
	}
	defer plain.Close()
	// Few real trees shrink to a hundredth, and a bomb to a thousandth or less.
	const allowance, ratio, perEntry = 1 << 30, 100, 4096
	limit := cmp.Or(r.MaxUnpacked, allowance+ratio*object.Size)
	bomb := fmt.Errorf("%w: more than %d bytes, or %d paths", ErrBomb, limit, listing.MaxPaths)
	stream := &io.LimitedReader{R: plain, N: limit}
	result, entries, room := &unpacked{written: object.Modified}, tar.NewReader(stream), limit
	dirs := map[string]time.Time{}
	for count := 0; ; count++ {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err = cmp.Or(r.ctx.Err(), err); err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return nil, asDamage(err)
		}
		if room -= min(max(header.Size, 0), limit) + perEntry; room < 0 || count > listing.MaxPaths {
			return nil, bomb
		}
		if header.Typeflag == tar.TypeXGlobalHeader {
			if count == 0 && how.hasCommit != nil && result.commit.UnmarshalText([]byte(header.PAXRecords["comment"])) == nil {
				if has, err := how.hasCommit(result.commit); has || err != nil {
					return nil, err
				}
				result.archived = []string{}
			}
			continue
		}
		path, err := cleanPath(header.Name)
		if err == nil && (path == "" || how.wanted != nil && !how.wanted(path)) {
			continue
		}
		if err == nil {
			err = r.unpackEntry(into, path, header, entries)
		}
		switch why, unsafe := errors.AsType[unsafePath](err); {
		case unsafe:
			r.lack(fmt.Sprintf("%.1000s", header.Name), fmt.Sprintf("in %s, %s", object.Name, why))
		case err != nil:
			return nil, asDamage(err)
		case header.Typeflag == tar.TypeDir:
			dirs[path] = header.ModTime
		case result.archived != nil:
			result.archived, result.written = append(result.archived, path), header.ModTime
		}
	}
	if _, err := io.Copy(io.Discard, stream); err != nil { // the checksum is at the end
		return nil, asDamage(err)
	} else if stream.N == 0 {
		return nil, bomb
	}
	for path, mtime := range dirs {
		_ = into.root.Chtimes(path, mtime, mtime) // nothing depends on a directory's time
	}
	return result, nil
}

func (r *run) unpackEntry(into *stage, path string, header *tar.Header, content io.Reader) error {
	mode := fs.FileMode(header.Mode).Perm()
	switch header.Typeflag {
	case tar.TypeDir:
		if err := into.makeDir(path); err != nil {
			return err
		}
		return into.root.Chmod(path, mode|0o700)
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		return into.write(path, mode, header.ModTime, content)
	case tar.TypeSymlink:
		return into.symlink(path, header.Linkname)
	case tar.TypeLink:
		return into.link(path, header.Linkname)
	}
	r.warnf("FIFOs and devices in a tarball are left out, as in any checkpoint")
	return nil
}

// asDamage blames a failure on the tarball, unless it is the store's or this machine's.
func asDamage(err error) error {
	_, ofStore := errors.AsType[*store.Error](err)
	_, ofDisk := errors.AsType[*fs.PathError](err)
	_, ofLink := errors.AsType[*os.LinkError](err)
	if ofStore || ofDisk || ofLink || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return fmt.Errorf("%w (%w)", errDamaged, err)
}

// decompress goes by the first bytes, since a key's ending is not always true.
func decompress(compressed io.Reader) (io.ReadCloser, error) {
	const largestWindow = 128 << 20
	in := bufio.NewReaderSize(compressed, 256<<10)
	magic, err := in.Peek(4)
	switch {
	case err != nil:
		return nil, err
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		return gzip.NewReader(in)
	case string(magic[1:]) == "\xb5\x2f\xfd" || string(magic[1:]) == "\x2a\x4d\x18": // a frame, or one to skip
		decoder, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(largestWindow), zstd.WithDecoderLowmem(true))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(in), nil
}

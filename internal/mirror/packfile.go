package mirror

import (
	"bufio"
	"bytes"
	"crypto/sha1" //nolint:gosec // git's checksum
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	gitpack "github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/klauspost/compress/zlib"

	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// The types of object, as a pack numbers them.
var objectTypes = map[string]byte{"commit": 1, "tree": 2, "blob": 3, "tag": 4}

// packfile collects objects for git to take in. They go to a file first, since a pack
// starts with their count.
type packfile struct {
	git
	file    *os.File
	out     *bufio.Writer
	deflate *zlib.Writer
	has     map[wire.GitID]bool
}

func newPackfile(g git) (*packfile, error) {
	file, err := os.CreateTemp(string(g.repo), "objects-")
	if err != nil {
		return nil, err
	}
	p := &packfile{git: g, file: file, out: bufio.NewWriterSize(file, 256<<10), has: map[wire.GitID]bool{}}
	p.deflate, _ = zlib.NewWriterLevel(p.out, zlib.DefaultCompression) // the level is valid
	return p, os.Remove(file.Name())
}

// add writes an object, which must have the wanted id unless that is zero.
func (p *packfile) add(kind string, content []byte, want wire.GitID) error {
	id := gitview.ObjectID(kind, content)
	if want != (wire.GitID{}) && id != want {
		return wire.Corruptf("a %s that should be %s comes out as %s", kind, want, id)
	}
	return p.stream(kind, id, int64(len(content)), func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

func (p *packfile) stream(kind string, id wire.GitID, size int64, write func(io.Writer) error) error {
	if p.has[id] {
		return nil
	}
	p.has[id] = true
	return writeObject(p.out, p.deflate, kind, size, write)
}

func packHeader(objects int) []byte {
	return binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(objects))
}

func writeObject(out io.Writer, deflate *zlib.Writer, kind string, size int64, write func(io.Writer) error) error {
	header := []byte{objectTypes[kind]<<4 | byte(size&15)}
	if size > 15 {
		header[0] |= 0x80
		header = binary.AppendUvarint(header, uint64(size>>4))
	}
	_, err := out.Write(header)
	deflate.Reset(out)
	return errors.Join(err, write(deflate), deflate.Close())
}

// addPack adds the objects of a pack that has no delta. That spares a run of git for each of an import's.
func (p *packfile) addPack(data []byte) error {
	scanner := gitpack.NewScanner(bytes.NewReader(data))
	_, count, err := scanner.Header()
	for ; err == nil && count > 0; count-- {
		var header *gitpack.ObjectHeader
		if header, err = scanner.NextObjectHeader(); err != nil {
			break
		}
		kind := header.Type.String()
		if objectTypes[kind] == 0 {
			return wire.Corruptf("an imported pack has a delta")
		}
		// It is read twice, as its id says whether it is wanted, and it may be too large to hold.
		sum := plumbing.NewHasher(header.Type, header.Length)
		if _, _, err = scanner.NextObject(sum); err != nil {
			break
		}
		failure := p.stream(kind, wire.GitID(sum.Sum()), header.Length, func(w io.Writer) (err error) {
			if _, err = scanner.SeekObjectHeader(header.Offset); err == nil {
				_, _, err = scanner.NextObject(w)
			}
			return err
		})
		if failure != nil {
			return failure
		}
	}
	if err != nil {
		return wire.Corruptf("an imported pack cannot be read: %w", err)
	}
	return nil
}

// keptPack stores the git pack that is written to it.
type keptPack struct {
	lane   *pack.Lane
	buffer []byte
	pieces []pack.Piece
	err    error
}

func (k *keptPack) Write(data []byte) (int, error) {
	const pieceBytes = 4 << 20
	for k.buffer = append(k.buffer, data...); len(k.buffer) >= pieceBytes && k.err == nil; {
		k.put(pieceBytes)
	}
	return len(data), k.err
}

func (k *keptPack) put(size int) {
	var piece pack.Piece
	piece, k.err = k.lane.Put(pack.Meta, false, sha256.Sum256(k.buffer[:size]), k.buffer[:size])
	k.pieces, k.buffer = append(k.pieces, piece), slices.Delete(k.buffer, 0, size)
}

func (k *keptPack) finish() ([]pack.Piece, error) {
	if len(k.buffer) > 0 && k.err == nil {
		k.put(len(k.buffer))
	}
	return k.pieces, k.err
}

// whole returns the pack of what has been added.
func (p *packfile) whole() (io.Reader, error) {
	if err := p.out.Flush(); err != nil {
		return nil, err
	}
	size, err := p.file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, err
	}
	header := packHeader(len(p.has))
	sum := sha1.New() //nolint:gosec // git's checksum
	contents := func() io.Reader { return io.MultiReader(bytes.NewReader(header), io.NewSectionReader(p.file, 0, size)) }
	_, err = io.Copy(sum, contents())
	return io.MultiReader(contents(), bytes.NewReader(sum.Sum(nil))), err
}

// flush hands what has been added to git, which checks each object and all that it names.
func (p *packfile) flush() error {
	if len(p.has) == 0 {
		return nil
	}
	whole, err := p.whole()
	if err == nil {
		err = p.take(whole)
	}
	if err != nil {
		return err
	}
	clear(p.has)
	_, err = p.file.Seek(0, io.SeekStart)
	return err
}

// strictly has git check what it takes in. A project's own .gitmodules and .gitattributes
// are whatever its files hold, and are for each client to judge.
const strictly = "--strict=gitmodulesName=ignore,gitmodulesUrl=ignore,gitmodulesPath=ignore,gitmodulesUpdate=ignore,gitmodulesParse=ignore," +
	"gitmodulesLarge=ignore,gitattributesLineLength=ignore,gitattributesLarge=ignore"

// oldFaults are what early versions of git and other tools wrote, and what harms no reader.
// An imported history keeps them, and so its ids.
const oldFaults = ",zeroPaddedFilemode=ignore,badFilemode=ignore,multipleAuthors=ignore,badName=ignore,badEmail=ignore,missingEmail=ignore," +
	"missingNameBeforeEmail=ignore,missingSpaceBeforeEmail=ignore,missingSpaceBeforeDate=ignore,badDate=ignore,badDateOverflow=ignore," +
	"zeroPaddedDate=ignore,badTimezone=ignore"

func (g git) take(pack io.Reader) error {
	return asDamage(g.pipe(pack, nil, "index-pack", "--stdin", strictly+oldFaults))
}

// asDamage blames a refusal of git's on the workspace, unless the disk is full.
func asDamage(err error) error {
	if refused, is := errors.AsType[*refusal](err); is && !strings.Contains(refused.message, "No space") {
		return wire.Corruptf("%w", err)
	}
	return err
}

package mirror

import (
	"bufio"
	"bytes"
	"crypto/sha1" //nolint:gosec // git's checksum
	"encoding/binary"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/klauspost/compress/zlib"

	"github.com/cairn-workspaces/cairn/internal/gitview"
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
	header := []byte{objectTypes[kind]<<4 | byte(size&15)}
	if size > 15 {
		header[0] |= 0x80
		header = binary.AppendUvarint(header, uint64(size>>4))
	}
	_, _ = p.out.Write(header) // a failure sticks
	p.deflate.Reset(p.out)
	return errors.Join(write(p.deflate), p.deflate.Close())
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
	header := binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(len(p.has)))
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

func (g git) take(pack io.Reader) error {
	return asDamage(g.pipe(pack, nil, "index-pack", "--stdin", strictly))
}

// asDamage blames a refusal of git's on the workspace, unless the disk is full.
func asDamage(err error) error {
	if refused, is := errors.AsType[*refusal](err); is && !strings.Contains(refused.message, "No space") {
		return wire.Corruptf("%w", err)
	}
	return err
}

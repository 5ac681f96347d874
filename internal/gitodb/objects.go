package gitodb

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/go-git/go-git/v5/plumbing/format/objfile"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

const (
	// maxCached is the largest object that is kept in memory for those that are deltas of it.
	maxCached = 4 << 20
	// maxDelta bounds what a delta makes. Git stores nothing larger as one.
	maxDelta = 512 << 20
	// maxChain is above the depth that git allows a chain of deltas.
	maxChain = 10_000
)

// ErrMissing means that the repository lacks an object.
var ErrMissing = errors.New("the repository lacks it")

var errDamaged = errors.New("it is damaged; `git fsck` says more")

type packFile struct {
	index   *idxfile.MemoryIndex
	scanner *packfile.Scanner
}

type place struct {
	pack   *packFile
	offset int64
}

type object struct {
	kind    plumbing.ObjectType
	content []byte
}

// Use is handed an object. Kind is "commit", "tree", "blob" or "tag". It may not read the repository.
type Use func(kind string, size int64, content io.Reader) error

// Read hands an object to use. Reading its last byte fails if it does not have its id.
func (r *Repo) Read(id wire.GitID, use Use) error {
	var failure error // of use, which is not the repository's fault
	err := r.read(id, func(kind plumbing.ObjectType, size int64, content io.Reader) {
		sum := plumbing.NewHasher(kind, size)
		if size == 0 && wire.GitID(sum.Sum()) != id { // it has no last byte to fail at
			failure = errObject(id, errDamaged)
			return
		}
		failure = use(kind.String(), size, &checked{id: id, content: content, left: size, sum: sum})
	})
	if err != nil {
		return errObject(id, err)
	}
	return failure
}

func errObject(id wire.GitID, cause error) error {
	return fmt.Errorf("git object %s: %w", id, cause)
}

// checked reads an object, and holds its end back unless it has its id.
type checked struct {
	id      wire.GitID
	content io.Reader
	left    int64
	sum     plumbing.Hasher
}

func (c *checked) Read(into []byte) (int, error) {
	if c.left == 0 {
		return 0, io.EOF
	}
	n, err := c.content.Read(into[:min(int64(len(into)), c.left)])
	c.sum.Write(into[:n])
	switch c.left -= int64(n); {
	case c.left == 0 && wire.GitID(c.sum.Sum()) == c.id:
		return n, nil
	case c.left == 0 || err != nil:
		c.left = 1 // so that it never seems to have ended well
		return 0, errObject(c.id, errDamaged)
	}
	return n, nil
}

// Load returns an object's content, unless it is longer than limit.
func (r *Repo) Load(id wire.GitID, limit int64) (kind string, content []byte, fits bool, err error) {
	err = r.Read(id, func(found string, size int64, stream io.Reader) (err error) {
		if kind, fits = found, size <= limit; fits {
			content = make([]byte, size)
			_, err = io.ReadFull(stream, content)
		}
		return err
	})
	return kind, content, fits, err
}

func (r *Repo) read(id wire.GitID, use func(plumbing.ObjectType, int64, io.Reader)) error {
	if err := r.index(); err != nil {
		return err
	}
	for _, p := range r.packs {
		if offset, err := p.index.FindOffset(plumbing.Hash(id)); err == nil {
			return r.readPacked(place{p, offset}, use)
		}
	}
	name := id.String()
	file, err := r.OpenFile("objects/" + name[:2] + "/" + name[2:])
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && r.Also != nil:
		return r.Also.read(id, use)
	case missing:
		return fmt.Errorf("%w; if it is a partial clone or borrows objects from another, import a full `git clone --bare --no-local` of it", ErrMissing)
	case err != nil:
		return err
	}
	defer file.Close()
	loose, err := objfile.NewReader(file)
	if err != nil {
		return err
	}
	defer loose.Close()
	kind, size, err := loose.Header()
	if err == nil && size < 0 {
		err = objfile.ErrNegativeSize
	}
	if err == nil {
		use(kind, size, loose)
	}
	return err
}

// index opens the packs, once an object is wanted.
func (r *Repo) index() error {
	if r.indexed {
		return nil
	}
	files, err := r.readDir("objects/pack")
	if err != nil {
		return err
	}
	for _, file := range files {
		if name, is := strings.CutSuffix("objects/pack/"+file.Name(), ".idx"); is && !strings.HasPrefix(file.Name(), ".") {
			if err := r.openPack(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("%s.idx: %w", name, err)
			}
		}
	}
	r.indexed = true
	return nil
}

func (r *Repo) openPack(name string) error {
	file, err := r.OpenFile(name + ".idx")
	if err != nil {
		return err
	}
	defer file.Close()
	index := idxfile.NewMemoryIndex()
	if err := idxfile.NewDecoder(file).Decode(index); err != nil {
		return err
	}
	data, err := r.OpenFile(name + ".pack")
	if err == nil {
		r.packs = append(r.packs, &packFile{index, packfile.NewScanner(data)})
	}
	return err
}

// readPacked follows deltas itself, as go-git's own reader does so with no bound on their depth or size.
func (r *Repo) readPacked(at place, use func(plumbing.ObjectType, int64, io.Reader)) error {
	var chain []place
	found, cached := r.cache.Get(at)
	for ; !cached; found, cached = r.cache.Get(at) {
		header, err := at.pack.scanner.SeekObjectHeader(at.offset)
		if err != nil {
			return err
		}
		if !header.Type.IsDelta() && len(chain) == 0 && header.Length > maxCached {
			stream, err := at.pack.scanner.ReadObject()
			if err != nil {
				return err
			}
			use(header.Type, header.Length, stream)
			return stream.Close()
		}
		if !header.Type.IsDelta() {
			if found.content, err = at.inflate(); err != nil {
				return err
			}
			found.kind = header.Type
			r.keep(at, found)
			break
		}
		if chain, at.offset = append(chain, at), header.OffsetReference; header.Type == plumbing.REFDeltaObject {
			at.offset, err = at.pack.index.FindOffset(header.Reference)
		}
		if err != nil || len(chain) > maxChain {
			return errors.New("its deltas lead to no object")
		}
	}
	for _, at := range slices.Backward(chain) {
		delta, err := at.inflate()
		if err == nil {
			found.content, err = patch(found.content, delta)
		}
		if err != nil {
			return err
		}
		r.keep(at, found)
	}
	use(found.kind, int64(len(found.content)), bytes.NewReader(found.content))
	return nil
}

func (r *Repo) keep(at place, found object) {
	const overhead = 200
	if len(found.content) <= maxCached {
		r.cache.Put(at, found, int64(cap(found.content)+overhead))
	}
}

var errTooLarge = fmt.Errorf("it is a delta of over %d MiB", maxDelta>>20)

func (at place) inflate() ([]byte, error) {
	header, err := at.pack.scanner.SeekObjectHeader(at.offset)
	if err != nil || header.Length > maxDelta {
		return nil, cmp.Or(err, errTooLarge)
	}
	stream, err := at.pack.scanner.ReadObject()
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	content := make([]byte, header.Length)
	_, err = io.ReadFull(stream, content)
	return content, err
}

func patch(base, delta []byte) ([]byte, error) {
	_, n := binary.Uvarint(delta) // the size of the base comes before that of the result
	if size, _ := binary.Uvarint(delta[max(n, 0):]); size > maxDelta {
		return nil, errTooLarge
	}
	return packfile.PatchDelta(base, delta)
}

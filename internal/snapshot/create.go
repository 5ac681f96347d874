package snapshot

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/progress"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// maxNotes is how many paths that were left out a description names.
const maxNotes = 200

// Options say what a snapshot holds, and where that comes from.
type Options struct {
	Selection
	// Live is the directory to freeze, with what its workspace knows of it if it has
	// one. It is not called for a snapshot that exists.
	Live func() (scan.Options, error)
	// Stored is used instead, if it is set.
	Stored func() (Stored, error)
	// Timeout is how long source has to come to rest.
	Timeout  time.Duration
	Progress *progress.Meter
}

// Stored is a checkpoint to build a snapshot from.
type Stored struct {
	Tree       *listing.Node
	Reader     *pack.Reader
	Checkpoint uint64
	Commit     string
}

// maker is one snapshot in the making.
type maker struct {
	Options
	shelf Shelf
	key   Key
	tmp   string
	dir   fsys.Dir
	// built is what tmp holds, with the stamps of its own files. Seen is what the
	// source holds, with the source's; previous is that as of the last snapshot.
	built, seen *listing.Node
	previous    func() *listing.Node
	// sent has each path as the last snapshot to hold it saw it, whatever its shape.
	sent        func() *listing.Node
	description Description
	mtimes      *mtimes
	again       map[*listing.Node]bool // nodes of seen that are not source, and are to be copied anew
}

// Create makes a snapshot, unless its id exists.
func (s Shelf) Create(ctx context.Context, key Key, options Options) (_ Description, created bool, err error) {
	unlock, err := s.lock(ctx, key, makeEnding, fsys.Wait)
	if err != nil {
		return Description{}, false, err
	}
	defer unlock()
	if description, err := s.Describe(key); !errors.Is(err, fs.ErrNotExist) {
		return description, false, err
	}
	m := &maker{Options: options, shelf: s, key: key, tmp: s.Path(key) + tmpEnding}
	if err := errors.Join(os.MkdirAll(filepath.Dir(m.tmp), 0o777), s.toTrash(key, m.tmp)); err != nil {
		return Description{}, false, err
	}
	if err = m.make(ctx); err != nil {
		_ = s.toTrash(key, m.tmp) // if this fails, the next sweep does it
		_ = os.Remove(s.books(key.Slug, key.ID+descriptionEnding))
		_ = os.Remove(s.books(key.Slug, key.ID+treeEnding))
	}
	_ = s.emptyTrash(context.WithoutCancel(ctx), key)
	return m.description, err == nil, err
}

func (m *maker) make(ctx context.Context) (err error) {
	m.previous = loadLater(m.books(seenPrefix + m.shape()))
	m.recallShapes()
	if m.Stored != nil {
		err = m.fromStore(ctx)
	} else {
		err = m.fromDisk(ctx)
	}
	if m.built != nil {
		defer m.dir.Close()
	}
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.Go(func() error {
		save(m.books(seenPrefix+m.shape()), m.seen, m.previous())
		m.mtimes.save()
		return nil
	})
	m.describe()
	if m.description.Files >= worthKeeping {
		save(m.books(m.key.ID+treeEnding), m.built, nil)
	}
	data, err := json.Marshal(m.description)
	if err == nil {
		err = os.WriteFile(m.books(m.key.ID+descriptionEnding), data, 0o600)
	}
	if err = errors.Join(err, group.Wait(), os.Chtimes(m.tmp, time.Time{}, time.Now())); err != nil {
		return err
	}
	parent, err := fsys.OpenRoot(filepath.Dir(m.tmp) + "/.")
	if err == nil {
		defer parent.Close()
		err = parent.Rename(m.key.ID+tmpEnding, m.key.ID)
	}
	if err != nil {
		return fmt.Errorf("rename %s: %w", m.tmp, err)
	}
	return nil
}

func (m *maker) books(name string) string { return m.shelf.books(m.key.Slug, name) }

// begin opens the directory to build in: the spare if there is a sound one, and
// otherwise a new one.
func (m *maker) begin(ctx context.Context, mode fs.FileMode) (err error) {
	built := m.takeSpare(ctx)
	if built == nil {
		if err := errors.Join(m.shelf.toTrash(m.key, m.tmp), os.Mkdir(m.tmp, 0o700)); err != nil {
			return err
		}
		built = listing.Empty()
	}
	if err := os.Chmod(m.tmp, mode.Perm()|0o700); err != nil {
		return err
	}
	if m.dir, err = fsys.OpenRoot(m.tmp); err != nil {
		return &fs.PathError{Op: "open", Path: m.tmp, Err: err}
	}
	m.built = built
	return nil
}

// describe sums up what was built.
func (m *maker) describe() {
	d := &m.description
	d.Shape, d.Time, d.LeftOutCount = m.shape(), time.Now().UTC(), len(d.LeftOut)
	slices.SortFunc(d.LeftOut, func(a, b Note) int { return listing.Compare(string(a.Path), string(b.Path)) })
	d.LeftOut = d.LeftOut[:min(len(d.LeftOut), maxNotes)]
	slices.Sort(d.Busy)
	d.Busy = slices.Compact(d.Busy)
	digest := sha256.New()
	var record []byte
	for node := range m.built.Nodes() {
		// In a walk's order, the number of children fixes the shape of the tree.
		record = append(wire.AppendBytes(record[:0], node.Name), byte(node.Kind))
		record = binary.LittleEndian.AppendUint16(record, node.Mode)
		record = binary.AppendUvarint(record, uint64(len(node.Children)))
		digest.Write(wire.AppendBytes(append(record, node.Hash[:]...), node.Target))
		if node.Kind != listing.Dir {
			d.Files, d.Bytes = d.Files+1, d.Bytes+node.Size
		}
	}
	d.Digest = fmt.Sprintf("sha256:%x", digest.Sum(nil))
}

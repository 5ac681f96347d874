package snapshot

import (
	"crypto/sha256"
	"io"
	"sync"
	"sync/atomic"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// copier copies files from the source, and notes those that are not what the scan saw.
type copier struct {
	seen     *listing.Node
	local    bool
	workers  []copyWorker
	noClones atomic.Bool

	mu         sync.Mutex
	differing  []scan.Note
	unreadable []scan.Note
	gone       map[*listing.Node]bool // of seen
}

type copyWorker struct {
	cursor *fsys.Cursor
	buffer []byte
}

func newCopier(source fsys.Dir, seen *listing.Node, workers int) *copier {
	c := &copier{seen: seen, local: source.IsLocal(), workers: make([]copyWorker, workers), gone: map[*listing.Node]bool{}}
	for i := range c.workers {
		c.workers[i].cursor = fsys.NewCursor(source)
	}
	return c
}

func (c *copier) close() {
	for _, worker := range c.workers {
		worker.cursor.Close()
	}
}

func (c *copier) note(note scan.Note) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.differing = append(c.differing, note)
}

func (c *copier) copy(worker int, path string, node *listing.Node, into fsys.File) error {
	w, seen := &c.workers[worker], c.seen.Find(path)
	isLog := listing.DatabaseOf(seen.Name) != seen.Name
	from, err := w.cursor.Open(path)
	var before fsys.Info
	if err == nil {
		defer func() { _ = from.Close() }()
		before, err = from.Stat()
	}
	if err != nil || !before.IsFile() { // of source, the next scan says why
		if node.Size, node.Hash = 0, goneHash; seen.Class == pack.Source || isLog {
			c.note(scan.Note{Path: path, Class: seen.Class})
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.gone[seen] = true; err != nil && !fsys.IsGone(err) && seen.Class != pack.Source {
			c.unreadable = append(c.unreadable, scan.Note{Path: path, Reason: err.Error()})
		}
		return nil
	}
	node.Size = min(seen.Size, before.Size) // of a log that grew, that is the version that was seen
	unhashed := seen.Hash == wire.Hash{}
	// The scan has not made sure of that for such a file, and a write through mmap moves no time.
	steady := !unhashed || seen.Class != pack.Source || !c.local || !from.HasWriter()
	hashed, err := c.fill(w, into, from, before, node, unhashed)
	if err != nil {
		return err
	}
	after, err := from.Stat()
	if steady = steady && scan.StampOf(after) == seen.Stamp; err == nil && !hashed && (unhashed || !steady) {
		node.Hash, err = scan.HashOf(into, node.Size)
	}
	// Of a database's log, any start is whole.
	grew := after.Size != seen.Size && !isLog
	if err == nil && !steady && (node.Hash != seen.Hash || grew) {
		if unhashed {
			seen.Stamp = listing.Stamp{}
		}
		c.note(scan.Note{Path: path, Class: seen.Class, Database: scan.IsDatabase(into)})
	}
	return err
}

// fill gives a file the first node.Size bytes of another, with its holes. If it is
// asked to hash them, and has them pass through anyway, it sets node.Hash.
func (c *copier) fill(w *copyWorker, into, from fsys.File, info fsys.Info, node *listing.Node, hash bool) (hashed bool, err error) {
	if node.Size > 0 && !c.noClones.Load() {
		if into.Clone(from) == nil {
			return false, into.Truncate(node.Size)
		}
		c.noClones.Store(true)
	}
	var copied int64
	switch {
	case info.Allocated < info.Size:
		for at := int64(0); at < node.Size && err == nil; {
			start, end := from.NextData(at, node.Size)
			_, err = into.Copy(from, start, end-start)
			at = end
		}
	case hash:
		if w.buffer == nil {
			w.buffer = make([]byte, 256<<10)
		}
		digest := sha256.New()
		copied, err = io.CopyBuffer(io.MultiWriter(io.NewOffsetWriter(into, 0), digest), io.NewSectionReader(from, 0, node.Size), w.buffer)
		digest.Sum(node.Hash[:0])
		hashed = copied == node.Size
	default:
		copied, err = into.Copy(from, 0, node.Size)
	}
	if err == nil && copied < node.Size {
		err = into.Truncate(node.Size)
	}
	return hashed, err
}

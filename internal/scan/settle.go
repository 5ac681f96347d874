package scan

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

const (
	// rested is how long a file that is open for writing must have been left
	// alone to count as whole.
	rested = 250 * time.Millisecond
	// growthRound is the round from which a new file that only grows is taken at
	// its length. Before that it has the chance to be finished.
	growthRound = 4
)

// reader is one goroutine's means to read files.
type reader struct {
	*Scanner
	ctx     context.Context
	round   int
	cursor  *fsys.Cursor
	writer  *pack.Writer
	lane    *pack.Lane
	chunker pack.Chunker
	buffer  []byte
}

// capture returns a node for a version that the file really had, or errBusy.
func (r *reader) capture(j *job) (*listing.Node, error) {
	file, info, err := r.open(j.path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	j.ctime = info.CTime
	started := time.Now().UnixNano()
	hasWriter := r.hasWriter(file, info)
	if hasWriter {
		file.AwaitWrite()
	}
	head, err := r.head(file, info.Size)
	if err != nil {
		return nil, err
	}
	if IsDatabaseHeader(head) {
		return r.database(j, file, head[versionByte] == walVersion)
	}

	if r.options.Haste != nil {
		return r.hastily(j, file, info, head, hasWriter, started)
	}

	active := hasWriter && info.CTime+int64(rested) > started
	if info.Size > pack.MaxWhole && isYoung(info, started) {
		// A short wait saves reading a large file twice now, and again next turn.
		later, err := age(file, info)
		if err != nil {
			return nil, err
		}
		active, started = active || later != info, time.Now().UnixNano()
	}
	var basis *listing.Node // a version that was whole, which what is read must start with
	if active || hasWriter {
		if basis = r.basis(j, file, info.Size, active); basis == nil {
			return nil, errBusy
		}
	}
	node, err := r.content(file, info, head, j.path, j.old, j.verdict)
	if err != nil {
		return nil, err
	}
	after, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case !hasWriter && StampOf(after) == trustedStamp(info, started):
		node.Stamp = StampOf(after)
		return node, nil
	case !hasWriter && after == info && j.old.IsFile() && j.old.Hash == node.Hash:
		return node, nil
	case basis != nil:
	case after.Digest() == info.Digest() && !r.hasWriter(file, info):
		basis = node
	default: // a writer came while it was read
		basis = r.basis(j, file, info.Size, true)
	}
	// The stat proves nothing here: a write through mmap, or in the same tick,
	// leaves it as it was. So the bytes are compared.
	if basis == nil || !holds(file, basis, node) {
		return nil, errBusy
	}
	return node, nil
}

func (r *reader) hasWriter(file fsys.File, info fsys.Info) bool {
	return r.local && info.Device == r.info.Device && file.HasWriter()
}

// hastily is the rest of capture for a scan in haste.
func (r *reader) hastily(j *job, file fsys.File, info fsys.Info, head []byte, hasWriter bool, started int64) (*listing.Node, error) {
	if !hasWriter || info.CTime+int64(r.options.Haste.Rested) <= started {
		node, err := r.content(file, info, head, j.path, j.old, j.verdict)
		if after, _ := file.Stat(); err == nil && after == info {
			if !hasWriter {
				node.Stamp = trustedStamp(info, started)
			}
			return node, nil
		}
		if err != nil && !isBusy(err) {
			return nil, err
		}
	}
	return nil, errBusy
}

func (r *reader) open(path string) (fsys.File, fsys.Info, error) {
	file, err := r.cursor.Open(path)
	if errors.Is(err, syscall.EWOULDBLOCK) { // another process holds a lease
		err = errBusy
	}
	if err != nil {
		return file, fsys.Info{}, err
	}
	info, err := file.Stat()
	switch {
	case err != nil:
	case !info.IsFile():
		err = syscall.ENOENT // the next round finds what it is now
	case info.Size > listing.MaxFileSize:
		err = errTooLarge
	default:
		return file, info, nil
	}
	_ = file.Close()
	return file, info, err
}

// glimpse is what a file that was being written held at one moment.
type glimpse struct {
	*listing.Node
	at time.Time
}

// basis returns an earlier version that a file with a writer has at most added
// to: its last save, or a glimpse from an earlier round. It is nil if there is
// none yet. Active means that the file's times show a recent write. Old times do
// not show rest, as writes through mmap leave them alone.
func (r *reader) basis(j *job, file fsys.File, size int64, active bool) *listing.Node {
	if j.old.IsFile() && j.old.Size > 0 && j.old.Size <= size && holds(file, j.old) {
		return j.old
	}
	r.mu.Lock()
	earlier, seen := r.glimpses[j.path]
	r.mu.Unlock()
	if seen && earlier.Size <= size {
		grew, still := earlier.Size > 0 && earlier.Size < size, earlier.Size == size && !active
		if r.round < growthRound || still && time.Since(earlier.at) < rested {
			return nil
		}
		if (grew || still) && holds(file, earlier.Node) {
			return earlier.Node
		}
	}
	hash, err := HashOf(file, size)
	now := &listing.Node{Size: size, Hash: hash}
	switch {
	case err != nil:
	case size == 0 && !active: // nothing can be written to it unseen
		return now
	case !seen || earlier.Size != size || earlier.Hash != hash:
		r.mu.Lock()
		r.glimpses[j.path] = glimpse{now, time.Now()}
		r.mu.Unlock()
	}
	return nil
}

// holds reports whether a file starts with each of these contents, shortest
// first. It reads once, so that it cannot find each in another version.
func holds(file fsys.File, versions ...*listing.Node) bool {
	h, done := sha256.New(), int64(0)
	for _, version := range versions {
		more := version.Size - done
		if more < 0 || hashInto(h, file, done, more) != nil || wire.Hash(h.Sum(nil)) != version.Hash {
			return false
		}
		done = version.Size
	}
	return true
}

// HashOf returns the hash of the first size bytes of a file.
func HashOf(file fsys.File, size int64) (wire.Hash, error) {
	h := sha256.New()
	err := hashInto(h, file, 0, size)
	return wire.Hash(h.Sum(nil)), err
}

func hashInto(h io.Writer, file fsys.File, offset, size int64) error {
	n, err := io.CopyBuffer(h, io.NewSectionReader(file, offset, size), make([]byte, min(size+1, 256<<10)))
	if err == nil && n < size {
		err = io.ErrUnexpectedEOF
	}
	return err
}

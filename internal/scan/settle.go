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
	hasWriter := r.local && info.Device == r.info.Device && file.HasWriter()
	head, err := r.head(file, info.Size)
	if err != nil {
		return nil, err
	}
	if isDatabaseHeader(head) {
		return r.database(j, file, head[versionByte] == walVersion)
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
	if active && !r.onlyGrew(j, file, info.Size) {
		return nil, errBusy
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
	case !hasWriter && after == info && j.old.IsFile() && j.old.Hash == node.Hash:
	// From here on the stat proves nothing: a write through mmap, or in the same
	// tick, leaves it as it was. So the bytes are compared.
	case !holds(file, node), !active && after.Digest() != info.Digest() && !r.onlyGrew(j, file, info.Size):
		return nil, errBusy
	}
	return node, nil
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

// onlyGrew reports whether a file that is being written has just been added to:
// since its last save, or since it was first found busy.
func (r *reader) onlyGrew(j *job, file fsys.File, size int64) bool {
	if j.old.IsFile() && j.old.Size > 0 && j.old.Size <= size && holds(file, j.old) {
		return true
	}
	r.mu.Lock()
	earlier := r.growing[j.path]
	r.mu.Unlock()
	if earlier != nil {
		return r.round >= growthRound && earlier.Size < size && holds(file, earlier)
	}
	if hash, err := HashOf(file, size); err == nil && size > 0 {
		r.mu.Lock()
		r.growing[j.path] = &listing.Node{Size: size, Hash: hash}
		r.mu.Unlock()
	}
	return false
}

// holds reports whether a file starts with a node's content.
func holds(file fsys.File, node *listing.Node) bool {
	hash, err := HashOf(file, node.Size)
	return err == nil && hash == node.Hash
}

// HashOf returns the hash of the first size bytes of a file.
func HashOf(file fsys.File, size int64) (wire.Hash, error) {
	h := sha256.New()
	n, err := io.CopyBuffer(h, io.NewSectionReader(file, 0, size), make([]byte, min(size+1, 256<<10)))
	if err == nil && n < size {
		err = io.ErrUnexpectedEOF
	}
	return wire.Hash(h.Sum(nil)), err
}

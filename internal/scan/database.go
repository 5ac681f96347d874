package scan

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
)

// What SQLite's file format and its locking protocol fix.
const (
	databaseMagic  = "SQLite format 3\x00"
	databaseHeader = 100
	versionByte    = 18 // of the header
	walVersion     = 2
	walHeader      = 32
	walEnding      = "-wal"

	// Every reader of a database shares a lock on these bytes of it.
	readersLock, readersLockSize = 0x40000002, 510
	// A shared lock on these two bytes of the -shm file keeps the log from being
	// copied into the database, and from starting over. Writers go on appending.
	readMarks, readMarksSize = 123, 2
)

// lockRound is the round from which a database without a WAL is locked. That
// makes its writers wait, so it first gets the chance to fall quiet.
const lockRound = 3

// IsDatabaseHeader reports whether a file that starts with head is a SQLite database.
func IsDatabaseHeader(head []byte) bool {
	return len(head) >= databaseHeader && string(head[:len(databaseMagic)]) == databaseMagic
}

// IsDatabase reports whether a file is a SQLite database.
func IsDatabase(file fsys.File) bool {
	var head [databaseHeader]byte
	n, _ := file.ReadAt(head[:], 0)
	return IsDatabaseHeader(head[:n])
}

func isDatabase(dir fsys.Dir, name string) bool {
	if info, err := dir.Stat(name); err != nil || !info.IsFile() {
		return false
	}
	file, err := dir.Open(name)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	return IsDatabase(file)
}

// databaseBeside returns the name of the database that a file belongs to, if any.
func databaseBeside(dir fsys.Dir, name string) string {
	database, found := strings.CutSuffix(name, listing.SharedMemory)
	if !found {
		database = listing.DatabaseOf(name)
	}
	if database == name || !isDatabase(dir, database) {
		return ""
	}
	return database
}

// databaseVerdict makes a database private, unless git tracks it.
func databaseVerdict(verdict classify.Verdict) classify.Verdict {
	if verdict.Reason == classify.Unmatched {
		return sidecarVerdict(verdict)
	}
	return verdict
}

func sidecarVerdict(verdict classify.Verdict) classify.Verdict {
	if verdict.Class == pack.Source {
		return classify.Verdict{Class: pack.State, Reason: classify.Database}
	}
	return verdict
}

func sidecarsUnchanged(p *place, database string) bool {
	for _, ending := range listing.Sidecars {
		old := p.old.Child(database + ending)
		info, err := p.dir.Stat(database + ending)
		if present := err == nil && info.IsFile(); present != old.IsFile() || present && old.Stamp != StampOf(info) {
			return false
		}
	}
	return true
}

// database captures a SQLite database with its log or journal, as one state that
// a crash could have left. That is so if the database file does not change while
// both are read, and the log does not start over. The locks, which any reader
// may take, only make that likely under a busy writer.
func (r *reader) database(j *job, file fsys.File, hasWAL bool) (*listing.Node, error) {
	j.sidecars = make([]listing.Change, 0, len(listing.Sidecars))
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	inUse := isYoung(info, time.Now().UnixNano())
	locked := (hasWAL || r.round >= lockRound) && share(file, readersLock, readersLockSize, inUse)
	if index, err := r.cursor.Open(j.path + listing.SharedMemory); err == nil {
		defer func() { _ = index.Close() }()
		share(index, readMarks, readMarksSize, inUse)
	}
	if info, err = file.Stat(); err != nil {
		return nil, err
	}
	if later, err := age(file, info); err != nil || later != info {
		return nil, errBusy
	}
	node, err := r.whole(file, info, j.path, j.old, databaseVerdict(j.verdict))
	if err != nil {
		return nil, err
	}
	node.Flags |= listing.Database
	for _, ending := range listing.Sidecars {
		sidecar, err := r.sidecar(j, ending, locked)
		if err != nil {
			return nil, err
		}
		j.sidecars = append(j.sidecars, listing.Change{Path: j.path + ending, New: sidecar})
	}
	if after, err := file.Stat(); err != nil || after != info {
		return nil, errBusy
	}
	return node, nil
}

// HoldDatabase takes a reader's locks on a database until release is called, so that
// it can be scanned and then copied as one state. If that fails, the scan finds it busy.
func HoldDatabase(root fsys.Dir, path string) (release func()) {
	cursor := fsys.NewCursor(root)
	defer cursor.Close()
	var held []fsys.File
	hold := func(path string, offset, length int64) {
		if file, err := cursor.Open(path); err == nil {
			held = append(held, file)
			share(file, offset, length, true)
		}
	}
	hold(path, readersLock, readersLockSize)
	hold(path+listing.SharedMemory, readMarks, readMarksSize)
	return func() {
		for _, file := range held {
			_ = file.Close()
		}
	}
}

// whole is content for a file that its writer changes only with write calls, so
// that a stamp is proof although the file is open.
func (r *reader) whole(file fsys.File, info fsys.Info, path string, old *listing.Node, verdict classify.Verdict) (*listing.Node, error) {
	started := time.Now().UnixNano()
	head, err := r.head(file, info.Size)
	if err != nil {
		return nil, err
	}
	node, err := r.content(file, info, head, path, old, verdict)
	if err == nil {
		node.Stamp = trustedStamp(info, started)
	}
	return node, err
}

// share takes a shared lock. If the file is in use it tries for a while, to get
// in between two transactions.
func share(file fsys.File, offset, length int64, inUse bool) bool {
	const tries, interval = 1000, 100 * time.Microsecond
	for try := 0; !file.Share(offset, length); try++ {
		if !inUse || try == tries {
			return false
		}
		time.Sleep(interval)
	}
	return true
}

// sidecar captures a database's log or journal. It is nil if there is none.
func (r *reader) sidecar(j *job, ending string, locked bool) (*listing.Node, error) {
	file, info, err := r.open(j.path + ending)
	if fsys.IsGone(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	var before, after [walHeader]byte
	_, _ = file.ReadAt(before[:], 0) // a short one is compared as far as it goes
	_, name := listing.Split(j.path + ending)
	node, err := r.whole(file, info, j.path+ending, j.parent.Child(name), sidecarVerdict(j.verdict))
	if err != nil {
		return nil, err
	}
	node.Link = 0
	_, _ = file.ReadAt(after[:], 0)
	later, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case ending == walEnding && bytes.Equal(before[:], after[:]), later == info:
		return node, nil
	case ending != walEnding && locked: // its transaction cannot have touched the database
		return nil, nil
	}
	return nil, errBusy
}

// isDatabase reports whether the job answers for a database's sidecars: it read
// them, or it failed, and they must stay at their known version with the database.
func (j *job) isDatabase() bool {
	if j.outcome == captured || j.outcome == vanished {
		return j.node != nil && j.sidecars != nil
	}
	return j.sidecars != nil || j.old != nil && j.old.Flags&listing.Database != 0
}

// withSidecars replaces what the walk found of sidecars by what their databases' jobs did.
func withSidecars(changes []listing.Change, databases []*job) []listing.Change {
	if len(databases) == 0 {
		return changes
	}
	owned := map[string]bool{}
	for _, j := range databases {
		for _, ending := range listing.Sidecars {
			owned[j.path+ending] = true
		}
	}
	// A directory or symlink of such a name is no sidecar.
	changes = slices.DeleteFunc(changes, func(c listing.Change) bool {
		if c.New != nil && c.New.Kind != listing.File {
			delete(owned, c.Path)
		}
		return owned[c.Path]
	})
	for _, j := range databases {
		for _, sidecar := range j.sidecars {
			_, name := listing.Split(sidecar.Path)
			if j.outcome == captured && owned[sidecar.Path] && (sidecar.New != nil || j.parent.Child(name).IsFile()) {
				changes = append(changes, sidecar)
			}
		}
	}
	slices.SortFunc(changes, func(a, b listing.Change) int { return listing.Compare(a.Path, b.Path) })
	return changes
}

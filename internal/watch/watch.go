// Package watch keeps track of where a directory may have changed, so that a scan
// need look only there.
//
// Its invariant: between a Take and the next, every path whose content or metadata
// changed is in the hints, or the hints are nil, which means anywhere. Whenever it
// cannot be sure, it says nil. The exception is a write through a hard link that was
// made outside the listing, or came and went, since the last scan; a write through a
// mapping whose open was not seen; and a mount. Callers make up for those with a full
// scan now and then.
package watch

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/scan"
)

// manyOpen is the number of files thought to be open from which they are checked.
const manyOpen = 256

// Watcher watches one directory. Take, Done and Undo are for one goroutine at a time.
type Watcher struct {
	root string
	memo classify.Memo

	mu      sync.Mutex
	kernel  *notifier // nil when polling
	cause   error     // of polling
	hints   *scan.Hints
	changed time.Time // when the first of the hints came

	// Events do not show all writes to these, so every scan looks at them.
	open      map[string]int // to how often
	unsure    []string
	unwatched map[string]uint64 // files with other names, to their inodes

	takenAt time.Time
}

// Taken is the changes that one scan answers for.
type Taken struct {
	scan.Narrow
	// Since is when the first was seen. It is zero if none was.
	Since time.Time
}

// New returns a watcher, which starts to watch with the first scan. With a cause, it
// polls instead: each Take is of everything.
func New(root string, cause error) *Watcher {
	w := &Watcher{root: root, cause: cause, open: map[string]int{}, unwatched: map[string]uint64{}}
	if cause == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.kernel, w.cause = newNotifier(w)
	}
	return w
}

// Close stops watching.
func (w *Watcher) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.poll(nil)
}

// poll gives up on events, which also frees the watches for the user's own tools.
func (w *Watcher) poll(cause error) {
	if w.kernel != nil {
		w.kernel.close()
		w.kernel, w.cause, w.hints = nil, cause, nil
		clear(w.open)
		clear(w.unwatched)
	}
}

// Polling returns why there are no events, or nil if there are.
func (w *Watcher) Polling() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.cause
}

// note records a change. The empty path with deep is a change anywhere.
func (w *Watcher) note(path string, deep bool) {
	if w.changed.IsZero() {
		w.changed = time.Now()
	}
	if path == "" && deep {
		w.hints = nil
	} else if w.hints != nil {
		w.hints.Add(path, deep)
	}
}

// Distrust makes the next scan a full one.
func (w *Watcher) Distrust() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hints = nil
}

// Changed returns when the oldest change that no scan has taken was seen, or zero,
// and whether the next scan must be a full one.
func (w *Watcher) Changed() (since time.Time, anywhere bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.changed, w.hints == nil
}

func (w *Watcher) loose() []string {
	return slices.AppendSeq(slices.AppendSeq(slices.Clone(w.unsure), maps.Keys(w.open)), maps.Keys(w.unwatched))
}

// Probe looks for changes to the files that events do not cover.
func (w *Watcher) Probe() {
	w.mu.Lock()
	paths, since := w.loose(), w.takenAt.UnixNano()
	w.mu.Unlock()
	w.each(paths, func(dir fsys.Dir, name, path string) {
		if info, err := dir.Stat(name); err == nil && info.CTime > since && info.CTime <= time.Now().UnixNano() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.note(path, false)
		}
	})
}

func (w *Watcher) each(paths []string, visit func(dir fsys.Dir, name, path string)) {
	if len(paths) == 0 {
		return
	}
	root, err := fsys.OpenRoot(w.root)
	if err != nil {
		return
	}
	defer root.Close()
	cursor := fsys.NewCursor(root)
	defer cursor.Close()
	slices.Sort(paths)
	for _, path := range paths {
		if dir, name, err := cursor.Parent(path); err == nil {
			visit(dir, name, path)
		}
	}
}

// Take hands over the changes so far, with every event that the kernel has queued.
// The caller ends with Done or Undo.
func (w *Watcher) Take() Taken {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.kernel != nil {
		w.kernel.drain()
	}
	taken := Taken{Narrow: scan.Narrow{Hints: w.hints, Memo: &w.memo}, Since: w.changed}
	w.changed, w.takenAt = time.Time{}, time.Now()
	if w.kernel == nil {
		return taken
	}
	w.forgetClosed()
	if taken.Watch, w.hints = w, new(scan.Hints); taken.Hints == nil {
		w.kernel.round++
		clear(w.unwatched)
		return taken
	}
	for _, path := range w.loose() {
		taken.Hints.Add(path, true) // a directory that was skipped took its hints with it
	}
	return taken
}

// forgetClosed mends the counts of open files, which drift as the kernel merges events.
func (w *Watcher) forgetClosed() {
	if len(w.open) < manyOpen {
		return
	}
	open := map[string]int{}
	w.each(slices.Collect(maps.Keys(w.open)), func(dir fsys.Dir, name, path string) {
		if file, err := dir.Open(name); err == nil {
			if file.HasWriter() {
				open[path] = 1
			}
			_ = file.Close()
		}
	})
	w.open = open
}

// Done says that the known listing now has all that was taken.
func (w *Watcher) Done(taken Taken, found *scan.Result) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.unsure = found.Unsure; w.kernel != nil && taken.Hints == nil {
		w.kernel.dropUnvisited()
	}
}

// Undo takes the changes back, for the next scan.
func (w *Watcher) Undo(taken Taken) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if taken.Hints == nil {
		w.hints = nil
	} else if w.hints != nil {
		w.hints.Merge(taken.Hints)
	}
}

// Directory implements scan.Watch.
func (w *Watcher) Directory(dir fsys.Dir, path string) (watched bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.kernel != nil && w.kernel.directory(dir, path)
}

// Linked implements scan.Watch.
func (w *Watcher) Linked(path string, inode uint64) (known bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.kernel == nil {
		return false
	}
	watched, known := w.kernel.file(path)
	if watched {
		delete(w.unwatched, path)
	} else {
		known, w.unwatched[path] = w.unwatched[path] == inode, inode
	}
	return known
}

// Held implements scan.Watch.
func (w *Watcher) Held(path string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.kernel != nil {
		w.kernel.drain() // the scan's own close must not count against it
		w.open[path] = max(w.open[path], 1)
	}
}

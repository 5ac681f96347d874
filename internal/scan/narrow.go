package scan

import (
	"strings"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
)

// Narrow lets a scan pass over what a watcher has seen no change in. The zero Narrow
// looks at everything. A narrowed scan's notes cover only what it looked at.
type Narrow struct {
	// Hints are where the disk may differ from Options.Known. Nil is anywhere.
	Hints *Hints
	Watch Watch
	Memo  *classify.Memo
}

// Watch is told of what to watch, each time that a scan comes by. It is called concurrently.
type Watch interface {
	// Directory reports whether the directory was being watched already.
	Directory(dir fsys.Dir, path string) (watched bool)
	// Linked is for a file that can be written under another name. It reports whether
	// it was told of that file under that path before.
	Linked(path string, inode uint64) (known bool)
	// Held is for a file that is open for writing.
	Held(path string)
}

// Hints is a tree of paths that may have changed.
type Hints struct {
	below map[string]*Hints
	deep  bool // anything below may have changed
	rules bool // the rules that class what is below may have changed
}

// nothing is the hints of a directory with no change in it.
var nothing = new(Hints)

// Add notes a path. With deep, that covers all below it.
func (h *Hints) Add(path string, deep bool) {
	for path != "" && !h.deep {
		var name string
		name, path, _ = strings.Cut(path, "/")
		switch classify.ReachOf(name, path) {
		case classify.Everything:
			h.deep = true
		case classify.Classes:
			h.rules = true
		}
		if name == ".git" { // its files are right only together
			path, deep = "", true
		}
		if database := listing.DatabaseOf(name); database != name {
			h.child(database)
		}
		h = h.child(name)
	}
	h.deep = h.deep || deep
}

func (h *Hints) child(name string) *Hints {
	if h.below[name] == nil {
		if h.below == nil {
			h.below = map[string]*Hints{}
		}
		h.below[name] = new(Hints)
	}
	return h.below[name]
}

// Merge adds other's paths, and takes other over.
func (h *Hints) Merge(other *Hints) {
	h.deep, h.rules = h.deep || other.deep, h.rules || other.rules
	for name, hints := range other.below {
		h.child(name).Merge(hints)
	}
}

// vouches reports whether a known name in the directory need not be looked at.
func (p *place) vouches(name string, old *listing.Node) bool {
	if p.hints == nil || p.reclass || old == nil || p.hints.below[name] != nil {
		return false
	}
	// Whether it is part of a database depends on its neighbour.
	database := listing.DatabaseOf(strings.TrimSuffix(name, listing.SharedMemory))
	return database == name || p.hints.below[database] == nil
}

// widen adds to the hints what no watcher can know of. They keep it, in case this
// scan is abandoned.
func (w *walk) widen(top *place) {
	changed := w.options.Memo.Changed(w.options.Threshold)
	hints := w.options.Hints
	if hints == nil {
		return
	}
	for _, path := range changed {
		hints.Add(path, false)
	}
	if top.hints == nil || hints.deep || w.reread || len(w.options.Releasing)+len(w.options.Unstick) > 0 {
		top.hints, hints.deep = nil, true
	}
	top.reclass = hints.rules
}

// narrow gives a directory its hints, if they can be trusted for it.
func (w *walk) narrow(p *place, hints *Hints) (watched bool) {
	watched = w.options.Watch == nil || w.options.Watch.Directory(p.dir, p.path)
	if watched && hints != nil && !hints.deep && p.old.IsDir() {
		p.hints, p.reclass = hints, hints.rules
	}
	return watched
}

func (p *place) hintsFor(name string) *Hints {
	if p.hints == nil {
		return nil
	}
	if hints := p.hints.below[name]; hints != nil {
		return hints
	}
	return nothing
}

// inherit passes a change of rules down. It stops at deps and at a .git, where no
// rule of git's reaches as long as the directory itself keeps its class.
func (p *place) inherit(parent *place, verdict classify.Verdict) {
	switch {
	case p.hints == nil:
	case verdict.Class != p.old.Class:
		p.hints = nil
	case verdict.Class != pack.Deps && verdict.Reason != classify.GitDir:
		p.reclass = p.reclass || parent.reclass
	}
}

// linked handles a file that has other names. If it has only just got one, that one
// may have changed with no event of its own.
func (w *walk) linked(p *place, name string, info fsys.Info, old *listing.Node) {
	known := w.options.Watch.Linked(listing.Join(p.path, name), info.Inode)
	if !known || !old.IsFile() || old.Stamp.Inode != info.Inode && old.Stamp.Inode != 0 {
		w.newLink.Store(true)
	}
}

// checkHeld handles a file that had an event and has not changed. One writer may have
// closed it while another, whose open the kernel merged with the first, has it mapped.
func (w *walk) checkHeld(p *place, name string) {
	if w.options.Watch == nil || p.hints == nil || p.hints.below[name] == nil {
		return
	}
	if file, err := p.dir.Open(name); err == nil {
		held := file.HasWriter()
		if _ = file.Close(); held {
			w.options.Watch.Held(listing.Join(p.path, name))
		}
	}
}

// OnlyState reports whether the walk found changes, and all of them in state.
func (s *Scanner) OnlyState() bool {
	state, other := false, false
	s.first.top.each(func(f *finding) {
		var class pack.Class
		if j := f.job; j != nil {
			if j.old.IsFile() && j.old.Stamp == (listing.Stamp{}) && j.old.Size == j.info.Size && j.old.MTime == j.info.MTime {
				return // it is only being checked again
			}
			class = j.verdict.Class
		} else {
			old, now := s.options.Known.Find(f.change.Path), f.change.New
			if (listing.Change{Old: old, New: now}).Weight() == listing.Unseen {
				return
			}
			if now == nil {
				now = old
			}
			class = now.Class
		}
		state, other = state || class == pack.State, other || class != pack.State
	})
	return state && !other
}

// unsure returns the paths that the next scan must look at whatever the hints say.
func (w *walk) unsure() (paths []string) {
	for _, j := range w.jobs {
		if j.outcome != vanished && (j.outcome != captured || j.node.Stamp == listing.Stamp{}) {
			paths = append(paths, j.path)
		}
	}
	for _, note := range w.skipped {
		paths = append(paths, note.Path)
	}
	return paths
}

package scan

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// walkers bounds the directories that are walked at once. It is above the
// number of cores, as a stat on a cold disk mostly waits.
const walkers = 16

// walk is one pass over the tree, and what it found to differ.
type walk struct {
	*Scanner
	ctx     context.Context
	started int64
	reread  bool
	slots   chan struct{}
	group   sync.WaitGroup

	paths      atomic.Int64
	recognized atomic.Bool
	rewound    atomic.Bool
	gitAtWork  atomic.Bool
	newLink    atomic.Bool

	top  findings
	jobs []*job // in path order

	notes             sync.Mutex
	skipped, withheld []Note
	granted           []string
	leftovers         []string
	excluded, special []string
}

// findings are one directory's differences, in name order.
type findings []finding

// finding is a finished change, a file to read, or a subdirectory's findings.
type finding struct {
	change listing.Change
	job    *job
	below  *findings
}

// changes returns what the walk and its jobs found, in path order.
func (w *walk) changes() []listing.Change {
	changes := make([]listing.Change, 0, len(w.jobs))
	var databases []*job
	w.top.each(func(f *finding) {
		switch {
		case f.job == nil:
			changes = append(changes, f.change)
			return
		case f.job.outcome == captured, f.job.outcome == vanished:
			changes = append(changes, listing.Change{Path: f.job.path, New: f.job.node})
		}
		if f.job.isDatabase() {
			databases = append(databases, f.job)
		}
	})
	return withSidecars(changes, databases)
}

// again reports whether another round could give a better result.
func (w *walk) again(round int) bool {
	// Files come and go all the time in a busy tree. The first rounds catch one
	// that is only being replaced.
	const patience = 2
	return w.gitAtWork.Load() || slices.ContainsFunc(w.jobs, func(j *job) bool {
		inGit := j.verdict.Reason == classify.GitDir
		return j.outcome == busy || j.outcome == vanished && (round < patience || inGit) ||
			inGit && j.outcome == captured && j.ctime > w.started
	})
}

// place is a directory that is being walked.
type place struct {
	dir    fsys.Dir
	path   string
	depth  int
	names  []string // nil if they are those of old's children
	old    *listing.Node
	wanted *listing.Node
	scope  *classify.Scope

	hints   *Hints // nil if all must be looked at
	reclass bool   // so must what the hints leave out, as its class may have changed

	awaited  []string // see Options
	arriving bool     // it is one of those, or lies in one
}

func (p *place) has(name string) bool {
	if p.names == nil {
		return p.old.Child(name) != nil
	}
	_, found := slices.BinarySearch(p.names, name)
	return found
}

func (p *place) hasSidecar(name string) bool {
	return slices.ContainsFunc(listing.Sidecars[:], func(ending string) bool { return p.has(name + ending) })
}

// list reads the directory's names.
func (p *place) list() (err error) {
	if p.names, err = p.dir.Names(); p.names == nil {
		p.names = []string{}
	}
	return err
}

func (s *Scanner) walk(ctx context.Context, known *listing.Node, reread bool) (*walk, error) {
	w := &walk{Scanner: s, ctx: ctx, started: time.Now().UnixNano(), reread: reread, slots: make(chan struct{}, s.root.Parallel(walkers))}
	top := place{old: known, wanted: s.options.Wanted, awaited: s.options.Awaited}
	var err error
	if top.dir, err = s.root.OpenDir("."); err == nil {
		defer top.dir.Close()
		w.narrow(&top, s.options.Hints)
		err = top.list()
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", wire.Path(s.options.Root), err)
	}
	if !s.byStat {
		top.scope = classify.Root(s.options.Root, s.rules(), top.has)
	}
	w.widen(&top)
	w.entries(&top, &w.top)
	w.group.Wait()
	if top.hints != nil && w.newLink.Load() {
		top.hints.deep = true
		return s.walk(ctx, known, reread)
	}
	if w.paths.Load() > listing.MaxPaths {
		return nil, ErrTooMany
	}
	w.top.each(func(f *finding) {
		if f.job != nil {
			w.jobs = append(w.jobs, f.job)
		}
	})
	return w, ctx.Err()
}

func (f findings) each(visit func(*finding)) {
	for i := range f {
		if f[i].below != nil {
			f[i].below.each(visit)
		} else {
			visit(&f[i])
		}
	}
}

// entries looks at everything in a directory, and reports whether the listing
// will hold all of its names.
func (w *walk) entries(p *place, out *findings) (complete bool) {
	known := p.old.Entries()
	if w.paths.Add(int64(max(len(p.names), len(known)))) > listing.MaxPaths || w.ctx.Err() != nil {
		return false
	}
	complete = true
	if p.names == nil {
		for _, old := range known {
			complete = w.entry(p, old.Name, old, out) && complete
		}
		return complete
	}
	for _, name := range p.names {
		for ; len(known) > 0 && known[0].Name < name; known = known[1:] {
			out.remove(p, known[0])
		}
		var old *listing.Node
		if len(known) > 0 && known[0].Name == name {
			old, known = known[0], known[1:]
		}
		complete = w.entry(p, name, old, out) && complete
	}
	for _, old := range known {
		out.remove(p, old)
	}
	return complete
}

func (f *findings) remove(p *place, old *listing.Node) {
	if old != nil && !p.owes(old) {
		*f = append(*f, finding{change: listing.Change{Path: listing.Join(p.path, old.Name)}})
	}
}

// entry looks at one name, and reports whether the listing is sure to hold it.
func (w *walk) entry(p *place, name string, old *listing.Node, out *findings) (listed bool) {
	if p.vouches(name, old) {
		return true
	}
	if w.isCovered(p, name) {
		return false
	}
	info, err := p.dir.Stat(name)
	if err != nil {
		return w.failed(p, name, old, err, out)
	}
	verdict, choice := w.judge(p, name, info, old)
	switch choice {
	case Omit:
		out.remove(p, old)
		return false
	case Freeze:
		return old != nil
	}
	if w.options.Haste != nil && !w.local && info.IsFile() && verdict.Class == pack.Source {
		if fresh, err := p.dir.StatFresh(name); err == nil && fresh.IsFile() {
			info = fresh
		}
	}
	if len(p.path)+len(name) >= listing.MaxPath || len(name) > listing.MaxName {
		return w.failed(p, name, old, errTooLong, out)
	}
	unchanged := w.compare(info, old, verdict)
	if info.IsDir() {
		return w.directory(p, name, info, old, verdict, unchanged, out)
	}
	w.record(p, name, verdict)
	if info.IsFile() {
		if info.Links > 1 && w.options.Watch != nil {
			w.linked(p, name, info, old)
		}
		return w.file(p, name, info, old, verdict, unchanged, out)
	}
	if unchanged && old.Class == verdict.Class {
		return true
	}
	node := newNode(name, listing.Symlink, info, verdict)
	if node.Target, err = p.dir.Readlink(name); err != nil {
		return w.failed(p, name, old, err, out)
	}
	node.Size, node.Stamp = int64(len(node.Target)), trustedStamp(info, w.started)
	if node.Class == pack.Source {
		node.GitID, node.Lines = gitview.ObjectID("blob", []byte(node.Target)), 1
	}
	*out = append(*out, finding{change: listing.Change{Path: listing.Join(p.path, name), New: node}})
	return true
}

// compare reports whether the stat cache vouches for a path, and gathers what
// its times say about the disk as a whole.
func (w *walk) compare(info fsys.Info, old *listing.Node, verdict classify.Verdict) (unchanged bool) {
	if old != nil && old.Stamp == StampOf(info) {
		if !w.recognized.Load() {
			w.recognized.Store(true)
		}
		return !w.reread
	}
	if old != nil && old.Stamp.Inode == info.Inode && info.CTime < old.Stamp.CTime {
		w.rewound.Store(true)
	}
	if verdict.Reason == classify.GitDir && info.CTime > w.started {
		w.gitAtWork.Store(true)
	}
	return false
}

func (w *walk) file(p *place, name string, info fsys.Info, old *listing.Node, verdict classify.Verdict, unchanged bool, out *findings) bool {
	if info.Size > listing.MaxFileSize {
		return w.failed(p, name, old, errTooLarge, out)
	}
	if w.byStat {
		if !unchanged {
			node := newNode(name, listing.File, info, verdict)
			if node.Size, node.Stamp = info.Size, StampOf(info); info.Links > 1 {
				node.Link = info.Inode
			}
			*out = append(*out, finding{change: listing.Change{Path: listing.Join(p.path, name), New: node}})
		}
		return true
	}
	if database := databaseBeside(p.dir, name); database != "" {
		// The database's own job reads it, if it is to be kept at all.
		if name == database+listing.SharedMemory || p.scope.Classify(database, false, p.old.Child(database)).Class == pack.Scratch {
			out.remove(p, old)
		}
		return false
	}
	// A file that was listed unhashed may be a database without the flag.
	if unchanged && w.options.Haste != nil && old.Flags&listing.Database == 0 && p.names != nil && p.hasSidecar(name) {
		unchanged = false
	}
	if unchanged && old.Class == verdict.Class && old.Flags&ruleFlags == w.flagsByRule(name, info.Size, verdict) &&
		(old.Flags&listing.Database == 0 || sidecarsUnchanged(p, name)) {
		w.checkHeld(p, name)
		return true
	}
	path := listing.Join(p.path, name)
	if old != nil && w.settled[path] {
		return true
	}
	j := &job{path: path, info: info, old: old, parent: p.old, verdict: verdict}
	j.unhashed = w.options.Haste != nil && w.options.Haste.Unhashed != nil && old == nil && verdict.Reason != classify.Unmatched &&
		!isYoung(info, w.started) && !p.hasSidecar(name) && w.options.Haste.Unhashed(path)
	*out = append(*out, finding{job: j})
	// It may be unreadable, or out of reach while a directory above is elsewhere,
	// which leaves no trace in this one's stamp.
	return false
}

func (w *walk) directory(parent *place, name string, info fsys.Info, old *listing.Node, verdict classify.Verdict, unchanged bool, out *findings) bool {
	if parent.depth+1 >= listing.MaxDepth {
		return w.failed(parent, name, old, errTooDeep, out)
	}
	p := &place{path: listing.Join(parent.path, name), depth: parent.depth + 1, old: old, wanted: parent.wanted.Child(name)}
	var err error
	if p.dir, err = parent.dir.OpenDir(name); err != nil {
		return w.failed(parent, name, old, err, out)
	}
	p.await(parent)
	// A directory whose times have not moved holds the names that it held.
	if watched := w.narrow(p, parent.hintsFor(name)); !watched || !unchanged || !w.local || info.Device != w.info.Device {
		if err := p.list(); err != nil {
			p.dir.Close()
			return w.failed(parent, name, old, err, out)
		}
	}
	// Choose may yet omit it, unless it and its class are as they were.
	stays := w.options.Choose == nil || unchanged && old.Class == verdict.Class
	below := new(findings)
	*out = append(*out, finding{below: below})
	visit := func() {
		defer p.dir.Close()
		if !w.byStat {
			class := verdict.Class
			p.scope, verdict = parent.scope.Enter(name, verdict, w.past(parent, name, old), p.has)
			// Only its names tell that a directory is a virtualenv.
			if choice := w.choose(parent, name, verdict, true, class != verdict.Class); choice != Include {
				if choice == Omit {
					below.remove(parent, old)
				}
				return
			}
		}
		p.inherit(parent, verdict)
		w.record(parent, name, verdict)
		var stamp listing.Stamp
		if w.entries(p, below) {
			stamp = trustedStamp(info, w.started)
		}
		if !old.IsDir() || old.Stamp != stamp || old.Class != verdict.Class || old.MTime != info.MTime || old.Mode != listing.KeptMode(listing.Dir, info.Mode) {
			node := newNode(name, listing.Dir, info, verdict)
			if node.Stamp = stamp; old.IsDir() {
				node.GitID = old.GitID
			}
			*below = slices.Insert(*below, 0, finding{change: listing.Change{Path: p.path, New: node}})
		}
	}
	select {
	case w.slots <- struct{}{}:
		w.group.Go(func() {
			visit()
			<-w.slots
		})
	default:
		visit()
	}
	return stays
}

// failed handles a path that could not be looked at. One that has gone is
// removed; any other keeps its known version.
func (w *walk) failed(p *place, name string, old *listing.Node, err error, out *findings) (listed bool) {
	// In haste, the caller's next scan finds one that has come back.
	if info, recheck := p.dir.Stat(name); fsys.IsGone(err) && (fsys.IsGone(recheck) || w.options.Haste != nil) {
		out.remove(p, old)
	} else {
		missed := Note{Path: listing.Join(p.path, name), Reason: err.Error(), Class: pack.State}
		if !w.byStat {
			missed.Class = p.scope.Classify(name, info.IsDir(), old).Class
		}
		w.note(func() { w.skipped = append(w.skipped, missed) })
	}
	return false
}

// record notes what the caller must be told of a verdict.
func (w *walk) record(p *place, name string, verdict classify.Verdict) {
	switch {
	case verdict.Withheld && !slices.Contains(p.awaited, listing.Join(p.path, name)): // a virtualenv may lack its mark yet
		w.note(func() {
			w.withheld = append(w.withheld, Note{Path: listing.Join(p.path, name), Reason: verdict.Explain()})
		})
	case verdict.Grants:
		w.note(func() { w.granted = append(w.granted, listing.Join(p.path, name)) })
	}
}

func (w *walk) note(add func()) {
	w.notes.Lock()
	defer w.notes.Unlock()
	add()
}

// ruleFlags are the flags that rules decide, which can change without the file.
const ruleFlags = listing.Large | listing.Guarded

func (s *Scanner) flagsByRule(name string, size int64, verdict classify.Verdict) listing.Flags {
	switch {
	case verdict.Guarded():
		return listing.Guarded
	case verdict.Class == pack.Source && gitview.IsLarge(name, size, s.options.Threshold, verdict.LFS):
		return listing.Large
	}
	return 0
}

func newNode(name string, kind listing.Kind, info fsys.Info, verdict classify.Verdict) *listing.Node {
	return &listing.Node{Name: name, Kind: kind, Class: verdict.Class, Mode: listing.KeptMode(kind, info.Mode), MTime: info.MTime}
}

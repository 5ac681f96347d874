package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/gitrepo"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

const (
	// A file that is open for writing must first rest for firstRest. That halves every
	// restHalves, so that it ends up just below the writer's own pauses.
	firstRest, leastRest, restHalves = 250 * time.Millisecond, 2 * time.Millisecond, 400 * time.Millisecond
	// patience is how long the names in a source directory that are not source are waited for.
	// It must also last for patientLooks scans, as a starved process can sleep through it.
	patience, patientLooks = 500 * time.Millisecond, 24
	// tick is how long after a change to a directory's names another can get the same mtime.
	tick = 10 * time.Millisecond
)

// ErrRestless means that source kept changing until the timeout.
var ErrRestless = errors.New("source never came to rest")

// freezer copies a directory that is being written.
//
// The copy is a point in time if every source file was as copied at one moment.
// Two scans that agree show that, but a busy agent seldom pauses for as long as a
// whole scan takes. So directories in which something changed are *hot*, and only
// those have to hold still, between two quick scans of them alone. A whole scan
// after that shows that all others were unchanged throughout.
type freezer struct {
	*maker
	source   fsys.Dir
	options  scan.Options
	selector *selector
	started  time.Time

	hot    map[string]bool // with all directories above them
	torn   tornDatabases
	before *listing.Node // what was built before the last round
	busy   []string      // source, when last looked at
	// private are the paths that were left out for their class. Later scans lack the
	// workspace's listing, and would take one whose rule has gone for source.
	private map[string]bool
	// renamed is when a source name last came or went in each directory, or else when any first did.
	renamed map[string]moment
	// The starts of the last scan, and of that of seen.
	scanned, seenAt moment
}

// moment is the start of a scan.
type moment struct {
	time.Time
	look     int   // counts the scans
	rootTime int64 // the root's mtime, which is in no listing
}

// fromDisk builds a point in time of the live directory.
func (m *maker) fromDisk(ctx context.Context) (err error) {
	f := &freezer{maker: m, hot: map[string]bool{}, private: map[string]bool{}, renamed: map[string]moment{}}
	if f.options, err = m.Live(); err != nil {
		return err
	}
	info, err := os.Stat(f.options.Root)
	if err != nil {
		return err
	}
	if f.source, err = fsys.OpenRoot(f.options.Root); err != nil {
		return &fs.PathError{Op: "open", Path: f.options.Root, Err: err}
	}
	defer f.source.Close()
	defer f.torn.reset()
	f.options.Own, f.options.First, f.options.Progress = append(f.options.Own, string(m.shelf)), false, m.Progress
	var first *scan.Result
	var group errgroup.Group
	group.Go(func() error { return m.begin(ctx, info.Mode()) })
	group.Go(func() (err error) {
		first, err = f.scanAll(ctx)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	if err := f.freeze(ctx, first); err != nil {
		return err
	}
	return f.addSpecial(first.Special)
}

func (f *freezer) readRules() (*selector, error) {
	return newSelector(f.Selection, func(path string) ([]byte, error) {
		data, err := gitrepo.ReadSmall(filepath.Join(f.options.Root, path))
		if fsys.IsGone(err) {
			return nil, nil
		}
		return append([]byte{}, data...), err
	})
}

// scanAll is the first scan, the only one that looks at what is not source.
func (f *freezer) scanAll(ctx context.Context) (found *scan.Result, err error) {
	if f.selector, err = f.readRules(); err != nil {
		return nil, err
	}
	// The workspace's listing says what must stay private. With every class that
	// makes no difference, and the last snapshot's is the fresher.
	if f.seen = f.options.Known; len(f.seen.Entries()) == 0 || f.All && len(f.previous().Children) > 0 {
		f.seen = f.previous()
	}
	var mu sync.Mutex
	f.description.LeftOut = nil
	found, err = f.scan(ctx, func(path string, verdict classify.Verdict, isDir bool) scan.Choice {
		choice, reason := f.choose(path, verdict, isDir)
		if reason != "" {
			mu.Lock()
			defer mu.Unlock()
			f.leftOut(path, reason)
			f.private[path] = verdict.Class != pack.Source
		}
		return choice
	})
	if err == nil {
		f.description.Warnings = slices.Concat(found.Warnings, f.selector.warnings)
	}
	return found, err
}

// choose says what to do with a path and, if it is left out, why.
func (f *freezer) choose(path string, verdict classify.Verdict, isDir bool) (scan.Choice, string) {
	if !f.selector.admits(verdict.Class) {
		if verdict.Reason == classify.Database { // or it would be read again as a new file
			return scan.Freeze, ""
		}
		return scan.Omit, verdict.Class.String() + ": " + verdict.Explain()
	}
	if ignored, leadsOn := f.selector.ignores(path, isDir); ignored && !leadsOn {
		return scan.Omit, f.selector.ignoreFile
	}
	return scan.Include, ""
}

func (f *freezer) scan(ctx context.Context, choose func(string, classify.Verdict, bool) scan.Choice) (*scan.Result, error) {
	options := f.options
	rest := firstRest
	if !f.started.IsZero() {
		rest >>= min(time.Since(f.started)/restHalves, 16)
		options.Progress = nil
	}
	options.Known, options.Choose, options.Haste = f.seen, choose, &scan.Haste{Rested: max(rest, leastRest)}
	// With no earlier snapshot to compare with, the copy can do the hashing.
	if f.started.IsZero() && len(f.previous().Children) == 0 {
		options.Haste.Unhashed = func(path string) bool { return f.sent().Find(path) == nil }
	}
	now := time.Now()
	root, err := f.source.Stat(".")
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: options.Root, Err: err}
	}
	f.scanned = moment{now, f.scanned.look + 1, root.MTime}
	scanner, err := scan.Start(ctx, f.source, options)
	if err != nil {
		return nil, err
	}
	return scanner.Read(ctx, nil)
}

// scanSource looks at source again, in the hot directories or in all.
func (f *freezer) scanSource(ctx context.Context, onlyHot bool) (*scan.Result, error) {
	return f.scan(ctx, func(path string, verdict classify.Verdict, isDir bool) scan.Choice {
		known := f.seen.Find(path)
		switch {
		case f.private[path]:
			return scan.Omit
		case verdict.Class != pack.Source && !f.torn.paths[path] && (known == nil || known.Class != pack.Source):
			return scan.Freeze
		case onlyHot && isDir && known.IsDir() && !f.hot[path]:
			return scan.Freeze
		}
		choice, _ := f.choose(path, verdict, isDir)
		return choice
	})
}

func (f *freezer) heat(dir string) {
	for ; !f.hot[dir]; dir, _ = listing.Split(dir) {
		f.hot[dir] = true
	}
}

func (f *freezer) freeze(ctx context.Context, found *scan.Result) error {
	for round := 0; ; round++ {
		f.seen, f.seenAt = found.Tree, f.scanned
		unsure, err := f.copyChanges(ctx, found, round == 0)
		if round == 0 {
			f.started = time.Now()
		}
		if err != nil {
			return err
		}
		var done bool
		if len(unsure) == 0 {
			if found, done, err = f.confirm(ctx); done || err != nil {
				return err
			}
		} else {
			f.retry(unsure)
		}
		if time.Since(f.started) > f.Timeout {
			return f.errRestless()
		}
		// Quick at first, to fit in the writer's pauses, and gentler as the wait grows.
		time.Sleep(min(time.Since(f.started)/1000, 20*time.Millisecond))
		if len(unsure) > 0 {
			f.torn.hold(f.source)
			if found, err = f.scanSource(ctx, true); err != nil {
				return err
			}
		}
	}
}

// retry makes the next scan look at paths whose copies may be wrong.
func (f *freezer) retry(paths []string) {
	f.busy = paths
	for _, path := range paths {
		dir, _ := listing.Split(path)
		f.heat(dir)
	}
}

// confirm reports whether the copy is a point in time. If not, it returns a newer scan.
func (f *freezer) confirm(ctx context.Context) (found *scan.Result, done bool, err error) {
	if len(f.hot) > 0 {
		if found, err = f.scanSource(ctx, true); err != nil {
			return nil, false, err
		}
		if changed := f.changes(found, nil); !f.isOneMoment(changed) {
			f.retry(changed)
			return found, false, nil
		}
	}
	if found, err = f.scanSource(ctx, false); err != nil {
		return nil, false, err
	}
	changed := f.changes(found, f.hot)
	done = len(changed) == 0 || len(f.hot) == 0 && f.isOneMoment(changed)
	if f.retry(changed); f.rulesChanged() {
		f.retry(append(changed, f.selector.ignoreFile))
		found, err = f.scanAll(ctx)
		return found, false, err
	}
	return found, done, nil
}

// isOneMoment reports whether the copy is a point in time although these paths have
// changed since. One may have, if it was copied after the last scan: the moment is that
// of its copy. So a large file need not also rest while it is hashed once more. A
// database is more than one file.
func (f *freezer) isOneMoment(changed []string) bool {
	if len(changed) != 1 {
		return len(changed) == 0
	}
	copied := f.built.Find(changed[0])
	return copied.IsFile() && copied.Flags&listing.Database == 0 && !listing.SameContent(f.before.Find(changed[0]), copied)
}

// rulesChanged reports whether the copy holds other rules than it was selected by.
func (f *freezer) rulesChanged() bool {
	if f.All {
		return false
	}
	if file := f.seen.Find(f.selector.ignoreFile); file.IsFile() && file.Class == pack.Source && file.Hash != f.selector.rules {
		return true
	}
	now, err := f.readRules() // the file may have gone, or another taken its place
	return err != nil || now.ignoreFile != f.selector.ignoreFile || now.rules != f.selector.rules
}

// changes returns the source that a scan found to differ from what was copied,
// outside the given directories. A directory whose names changed ends in a slash.
func (f *freezer) changes(found *scan.Result, except map[string]bool) (paths []string) {
	add := func(path string) {
		if dir, _ := listing.Split(path); !except[dir] {
			paths = append(paths, path)
		}
	}
	// A source name may have come and gone between the scans. But so may others, for
	// ever, so this counts only at first, and where source was lately seen to do it.
	addNames := func(dir string) {
		since := cmp.Or(f.renamed[dir], f.scanned)
		if f.renamed[dir] = since; f.scanned.Sub(since.Time) < patience || f.scanned.look-since.look < patientLooks {
			add(dir + "/")
		}
	}
	if f.scanned.rootTime != f.seenAt.rootTime || f.wasYoung(f.seenAt.rootTime) {
		addNames("")
	}
	f.youngDirs("", f.seen, addNames)
	for change := range listing.Diff(f.seen, found.Tree) {
		old, now := change.Old, change.New
		switch {
		case (old == nil || old.Class != pack.Source) && (now == nil || now.Class != pack.Source):
		case old.IsDir() && now.IsDir() && old.Mode == now.Mode:
			if old.MTime != now.MTime {
				addNames(change.Path)
			}
		case old == nil || now == nil || old.IsDir():
			dir, _ := listing.Split(change.Path)
			f.renamed[dir] = f.scanned
			if add(change.Path); old.IsDir() { // unless it is hot itself, no quick scan has looked at it
				add(change.Path + "/")
			}
		case change.Weight() > listing.Unseen, old.Stamp.CTime != 0 && now.Stamp.CTime != 0 && old.Stamp != now.Stamp:
			add(change.Path)
		}
	}
	for _, note := range found.Missed() {
		if note.Class == pack.Source {
			add(note.Path)
		}
	}
	return paths
}

// wasYoung reports whether a directory's names could have changed after the scan of
// seen, and left it this mtime.
func (f *freezer) wasYoung(mtime int64) bool {
	return mtime+int64(tick) > f.seenAt.UnixNano() && mtime <= f.scanned.UnixNano()
}

func (f *freezer) youngDirs(path string, dir *listing.Node, visit func(dir string)) {
	for _, node := range dir.Children {
		if node.IsDir() && node.Class == pack.Source {
			below := listing.Join(path, node.Name)
			if f.youngDirs(below, node, visit); f.wasYoung(node.MTime) {
				visit(below)
			}
		}
	}
}

func (f *freezer) errRestless() error {
	const most = 20
	names := map[string]bool{}
	for _, path := range f.busy {
		names[wire.Path(cmp.Or(strings.TrimPrefix(path, "/"), "./")).String()] = true
	}
	list := slices.Sorted(maps.Keys(names))
	if len(list) > most {
		list = append(list[:most], fmt.Sprintf("and %d more", len(list)-most))
	}
	return fmt.Errorf("%w in %s: %s kept changing", ErrRestless, f.Timeout, strings.Join(list, ", "))
}

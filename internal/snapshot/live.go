package snapshot

import (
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
	// patience is how long a database, and the names in a source directory that are
	// not source, are waited for.
	patience = 2 * time.Second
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

	hot       map[string]bool // with all directories above them
	databases map[string]bool // whose copies may be torn
	busy      []string        // source, when last looked at
}

// fromDisk builds a point in time of the live directory.
func (m *maker) fromDisk(ctx context.Context) (err error) {
	f := &freezer{maker: m, hot: map[string]bool{}, databases: map[string]bool{}}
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

func (f *freezer) readRules() (err error) {
	f.selector, err = newSelector(f.Selection, func(path string) ([]byte, error) {
		data, err := gitrepo.ReadSmall(filepath.Join(f.options.Root, path))
		if fsys.IsGone(err) {
			return nil, nil
		}
		return append([]byte{}, data...), err
	})
	return err
}

// scanAll is the first scan, the only one that looks at what is not source.
func (f *freezer) scanAll(ctx context.Context) (*scan.Result, error) {
	if err := f.readRules(); err != nil {
		return nil, err
	}
	// The workspace's listing says what must stay private. With every class that
	// makes no difference, and the last snapshot's is the fresher.
	if f.seen = f.options.Known; len(f.seen.Entries()) == 0 || f.All && len(f.previous().Children) > 0 {
		f.seen = f.previous()
	}
	var mu sync.Mutex
	f.description.LeftOut = nil
	found, err := f.scan(ctx, func(path string, verdict classify.Verdict, isDir bool) scan.Choice {
		choice, reason := f.choose(path, verdict, isDir)
		if reason != "" {
			mu.Lock()
			defer mu.Unlock()
			f.leftOut(path, reason)
		}
		return choice
	})
	if err == nil {
		f.description.Warnings = found.Warnings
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
	options.Haste.Unhashed = f.started.IsZero() && len(f.previous().Children) == 0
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
		case verdict.Class != pack.Source && !f.databases[path] && (known == nil || known.Class != pack.Source):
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
		f.seen = found.Tree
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
	clear(f.databases) // they were copied whole, and may go on
	if len(f.hot) > 0 {
		if found, err = f.scanSource(ctx, true); err != nil {
			return nil, false, err
		}
		if changed := f.changes(found, nil); len(changed) > 0 {
			f.retry(changed)
			return found, false, nil
		}
	}
	if found, err = f.scanSource(ctx, false); err != nil {
		return nil, false, err
	}
	changed := f.changes(found, f.hot)
	if f.retry(changed); f.rulesChanged() {
		f.options.Known = found.Tree
		found, err = f.scanAll(ctx)
		return found, false, err
	}
	return found, len(changed) == 0, nil
}

// rulesChanged reports whether the copy holds other rules than it was selected by.
func (f *freezer) rulesChanged() bool {
	file := f.seen.Find(f.selector.ignoreFile)
	return !f.All && file.IsFile() && file.Class == pack.Source && file.Hash != f.selector.rules
}

// changes returns the source that a scan found to differ from what was copied,
// outside the given directories. A directory whose names changed ends in a slash.
func (f *freezer) changes(found *scan.Result, except map[string]bool) (paths []string) {
	add := func(path string) {
		if dir, _ := listing.Split(path); !except[dir] {
			paths = append(paths, path)
		}
	}
	for change := range listing.Diff(f.seen, found.Tree) {
		old, now := change.Old, change.New
		switch {
		case (old == nil || old.Class != pack.Source) && (now == nil || now.Class != pack.Source):
		case old.IsDir() && now.IsDir() && old.Mode == now.Mode:
			// A name may have come and gone between the scans.
			if old.MTime != now.MTime && time.Since(f.started) < patience {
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

func (f *freezer) errRestless() error {
	const most = 20
	names := map[string]bool{}
	for _, path := range f.busy {
		names[wire.Path(path).String()] = true
	}
	list := slices.Sorted(maps.Keys(names))
	if len(list) > most {
		list = append(list[:most], fmt.Sprintf("and %d more", len(list)-most))
	}
	return fmt.Errorf("%w in %s: %s kept changing", ErrRestless, f.Timeout, strings.Join(list, ", "))
}

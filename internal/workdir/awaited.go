package workdir

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/fill"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/lazyfs"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/local"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// A directory of deps is awaited while the lineage has it and the disk has yet to get it.
// A scan takes it to hold what it will hold once it has arrived. So saves need not wait
// for it, and only a change to the disk that reaches into it does.

// ErrFilling means that another process is bringing the directory's deps.
var ErrFilling = errors.New("`cairn run` is still fetching this directory's dependencies")

// Awaited returns the directories of deps that have yet to arrive. A disk that has been
// emptied awaits none, so that it is seen to be empty.
func (d *Dir) Awaited() (paths []string) {
	if len(d.State.Awaited) == 0 || d.isBare() {
		return nil
	}
	for _, path := range d.State.Awaited {
		paths = append(paths, string(path))
	}
	return paths
}

func (d *Dir) isBare() bool {
	top, err := d.root.OpenDir(".")
	if err != nil {
		return false
	}
	defer top.Close()
	names, err := top.Names()
	// A workspace may hold nothing but deps.
	return err == nil && !slices.ContainsFunc(names, func(name string) bool { return name != fill.Stage }) && len(withoutDeps(d.State.Newest()).Children) > 0
}

// mounts returns the paths at which a mount shows deps, having cleared those that are dead.
func (d *Dir) mounts() []string {
	if d.stored != nil || d.Pod && (d.Fill == nil || !d.Fill.Mounted()) {
		return nil
	}
	return lazyfs.Survey(string(d.Root))
}

// unmounted returns a listing less what mounts show, for a caller that would read it from the disk.
func (d *Dir) unmounted(tree *listing.Node) *listing.Node { return without(tree, d.mounts()) }

func without(tree *listing.Node, paths []string) *listing.Node {
	var removals []listing.Change
	for _, path := range slices.Compact(slices.SortedFunc(slices.Values(paths), listing.Compare)) {
		if tree.Find(path) != nil {
			removals = append(removals, listing.Change{Path: path})
		}
	}
	tree, _ = listing.Apply(tree, removals) // they are in order
	return tree
}

// LockFill takes the lock that is held for as long as someone is bringing a directory's deps.
func LockFill(ctx context.Context, home local.Home, root string) (unlock func(), err error) {
	return fsys.Lock(ctx, home.Socket(root)+".fill", fsys.Wait)
}

// NewFill returns the fill of what is awaited. It reads from the stores of config, whose
// policy may differ from this operation's, and goes on after the operation.
func (d *Dir) NewFill(config Config) (*fill.Fill, error) {
	apart := &Dir{Config: config, folder: d.Home.Folder(d.Binding)}
	entry, paths := d.State.Lineage.Entry, d.Awaited()
	log := apart.newLog()
	holdInline(log, d.State.Log.Last+1, d.State.Outbox)
	return fill.New(fill.Options{
		Root: string(d.Root), Paths: paths, Tree: d.State.Newest(), Reader: log.Reader, Progress: config.Progress,
		Relist: func(ctx context.Context, tree *listing.Node) (*listing.Node, error) {
			return relist(ctx, apart.newLog(), entry, tree)
		},
	})
}

// relist returns the tree of a save with its content where the head has it or, failing
// that, where that save has it now. What has been purged from the save is left out.
func relist(ctx context.Context, log *wslog.Log, entry uint64, tree *listing.Node) (*listing.Node, error) {
	latest, err := log.Load(ctx, wslog.State{})
	if err != nil {
		return nil, err
	}
	for _, lender := range slices.Compact([]uint64{entry, latest.Branches[wslog.Main]}) {
		version, lent, err := log.Tree(ctx, lender, wslog.Held{})
		if isOutage(ctx, err) {
			return nil, err
		} else if err != nil {
			continue
		}
		var gone []string
		for change := range listing.Diff(tree, lent) {
			if change.New == nil && lender == entry && !version.Thinned {
				gone = append(gone, change.Path)
			}
		}
		tree = listing.Lend(without(tree, gone), lent, func(own, _ *listing.Node) bool { return own.Class != pack.Source })
	}
	return tree, ctx.Err()
}

// FinishFill returns once all that is awaited is on the disk.
func (d *Dir) FinishFill(ctx context.Context) (err error) {
	if err := d.recorded(); err != nil {
		return err
	}
	f := d.Fill
	if f == nil || f.IsDone() {
		if len(d.State.Awaited) == 0 {
			return nil
		}
		// One that only waits for it holds the lock for a moment.
		briefly, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		unlock, err := LockFill(briefly, d.Home, string(d.Root))
		if err != nil {
			return cmp.Or(ctx.Err(), ErrFilling)
		}
		defer unlock()
		lazyfs.Survey(string(d.Root))
		if f, err = d.NewFill(d.Config); err != nil {
			return err
		}
		defer func() { _ = f.Close() }() // it has no mount
	}
	if !d.isBare() {
		if err := f.Deliver(ctx, d.State.Newest()); err != nil {
			return err
		}
	}
	if d.State.Awaited = nil; !d.rebooted() {
		d.State.Unsynced = &local.Unsynced{Boot: fsys.Boot(), Until: time.Now().UnixNano()}
	}
	// Writes must not go on waiting for a state that cannot be written.
	return errors.Join(d.folder.Rewrite(d.State), f.Release(ctx))
}

// makeWay readies the disk for a change from one listing to another: deps that it
// reaches into must be there, as plain files.
func (d *Dir) makeWay(ctx context.Context, from, to *listing.Node) error {
	reaches := func(path string) bool {
		before, after := from.Find(path), to.Find(path)
		differs := func(c listing.Change) bool { return c.Weight() > listing.Unseen || c.Old.MTime != c.New.MTime }
		return before != after && (differs(listing.Change{Old: before, New: after}) || changesAny(before, after, differs))
	}
	if !slices.ContainsFunc(append(d.Awaited(), d.mounts()...), reaches) {
		return nil
	}
	if err := d.FinishFill(ctx); err != nil {
		return err
	}
	if d.Fill != nil {
		if _, err := d.Fill.Detach(func(*lazyfs.Mount) bool { return true }); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(d.mounts(), reaches) {
		return ErrFilling
	}
	return nil
}

// Deferral says which directories of deps a cold start leaves for later.
type Deferral int

// The deferrals.
const (
	DeferNone Deferral = iota
	DeferAll
	// DeferLarge leaves those that are worth a mount each.
	DeferLarge
	// deferNoMore leaves only those that are awaited already.
	deferNoMore
)

const (
	// A directory with less in it is written sooner than it is mounted and read from the store.
	largePaths, largeBytes = 100, 1 << 20
	// Each directory takes a handle, and each mount a server.
	mostDeferred, mostMounted = 512, 32
)

// deferrable returns the directories of a listing that a restore may leave for later.
func (r *restore) deferrable(to *listing.Node) (paths []string) {
	found := depsIn(nil, "", to)
	slices.SortStableFunc(found, func(a, b deps) int { return cmp.Compare(b.weight, a.weight) })
	if found = found[:min(len(found), mostDeferred)]; r.options.Defer == DeferLarge {
		found = slices.DeleteFunc(found[:min(len(found), mostMounted)], func(d deps) bool { return d.weight < largeBytes })
	}
	for _, dir := range found {
		if _, err := r.root.Stat(dir.path); err != nil { // one that is there may be a volume
			paths = append(paths, dir.path)
		}
	}
	// The names of one file are written together.
	for before := -1; before != len(paths); {
		links := map[uint64]bool{}
		for node := range without(to, paths).Nodes() {
			if node.Link != 0 {
				links[node.Link] = true
			}
		}
		before, paths = len(paths), slices.DeleteFunc(paths, func(path string) bool {
			return len(links) > 0 && to.Find(path).Holds(func(node *listing.Node) bool { return links[node.Link] })
		})
	}
	return paths
}

// deps is a directory of them that lies in none.
type deps struct {
	path   string
	weight int64
}

func depsIn(found []deps, path string, dir *listing.Node) []deps {
	const writable = 0o700
	for _, child := range dir.Children {
		switch {
		case !child.IsDir():
		case child.Class != pack.Deps:
			found = depsIn(found, listing.Join(path, child.Name), child)
		case path == "" || dir.Mode&writable == writable:
			next := deps{path: listing.Join(path, child.Name)}
			for node := range child.Nodes() {
				next.weight += largeBytes/largePaths + node.Size
			}
			found = append(found, next)
		}
	}
	return found
}

func pathsOf(paths []string) (all []wire.Path) {
	for _, path := range paths {
		all = append(all, wire.Path(path))
	}
	return all
}

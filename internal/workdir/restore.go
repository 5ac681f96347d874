package workdir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/apply"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/local"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// RestoreOptions say what to restore.
type RestoreOptions struct {
	// Ref is the save to make the disk equal to. Without one the disk catches up
	// with main, and keeps its unsaved changes where those do not conflict.
	Ref string
	// ForeignDeps restores dependencies that were installed on another platform.
	ForeignDeps bool
	// Author is for the checkpoint that rescues unsaved work.
	Author gitview.Author
	// SkipArchives goes by the log alone, without asking the fallback store for more.
	SkipArchives bool
	// Defer says which deps a cold start leaves awaited. With any, so do those stay that are.
	Defer Deferral
	// Import, if set, is called first if the workspace is new, or part way through an import.
	Import func(context.Context) error

	// onlyIfClean fails with ErrConflicts if the disk has changes of its own, and with
	// ErrHeadMoved if the directory's claim is not the newest.
	onlyIfClean bool
}

// Restored is how a restore ended.
type Restored struct {
	apply.Result
	Log wslog.State
	// Version is what the disk now stands on. It is zero for a new workspace.
	Version wslog.Version
	// Rescued is the branch that unsaved work was put on, if any.
	Rescued     string
	KeptChanges bool
	DepsLeftOut bool
	DepsMoved   bool // they were installed under another path
	Recovered   []Recovered
	// FromArchive is set if the mode had the archive read.
	FromArchive bool
	Warnings    []string
}

// restore is one call of Restore.
type restore struct {
	*Dir
	options RestoreOptions
	result  Restored

	tree, marked *listing.Node // of the version
	target       *listing.Node // tree, less what is left out
	own          bool          // the lineage holds, and no restore but a merge is unfinished
	found        *scan.Result

	deferred        []string
	distrustArchive bool
}

// Restore makes the disk equal to a save. Whatever that would destroy, and the
// log does not hold, is first saved on a rescued branch.
func (d *Dir) Restore(ctx context.Context, options RestoreOptions) (*Restored, error) {
	if err := d.prepare(ctx); err != nil {
		return nil, err
	}
	if err := d.deliverAll(ctx); err != nil {
		return nil, err
	}
	if unfinished := d.State.Restoring; unfinished != nil {
		options.Ref = cmp.Or(options.Ref, unfinished.Ref)
	}
	if err := d.finishFillFirst(ctx, options); err != nil {
		return nil, err
	}
	r := &restore{Dir: d, options: options}
	result, err := r.run(ctx)
	for r.result.Log.Last != 0 && d.Log.Overtaken(ctx, r.result.Log.Collection.Entry, &err) {
		r = &restore{Dir: d, options: options}
		result, err = r.run(ctx)
	}
	if damage, found := errors.AsType[*pack.Damage](err); found && damage.Object.Layer != 0 && r.result.FromArchive {
		r = &restore{Dir: d, options: options, distrustArchive: true}
		r.warnf("the archive is damaged, so the log was restored: %v", damage)
		return r.run(ctx)
	}
	return result, err
}

// finishFillFirst brings awaited deps before a restore that is to leave none. If those are
// damaged, a restore of some other save is the way out, and takes the disk for unfinished.
func (d *Dir) finishFillFirst(ctx context.Context, options RestoreOptions) error {
	if options.Defer != DeferNone || options.onlyIfClean {
		return nil
	}
	err := d.FinishFill(ctx)
	if options.Ref != "" && errors.Is(err, wire.ErrCorrupt) {
		d.State.Awaited, d.State.Restoring = nil, &local.Restoring{Entry: d.State.Lineage.Entry, Earlier: d.State.Restoring.Targets()}
		return nil
	}
	return err
}

func (r *restore) run(ctx context.Context) (*Restored, error) {
	d, options, unfinished := r.Dir, r.options, r.State.Restoring
	if err := r.findTarget(ctx); err != nil {
		return nil, err
	}
	if r.result.Version.Entry == 0 {
		return &r.result, d.remember()
	}
	if err := d.followTo(ctx, r.result.Log); err != nil {
		return nil, err
	}
	if err := r.scanDisk(ctx); err != nil {
		return nil, err
	}
	to, err := r.keepOrRescue(ctx)
	if err != nil {
		return nil, err
	}
	inPlace := len(r.from().Children) == 0 && !options.onlyIfClean || unfinished != nil && unfinished.InPlace
	if err := d.makeWay(ctx, r.from(), to); err != nil {
		return nil, err
	}
	if (options.Defer == DeferAll || options.Defer == DeferLarge) && inPlace && !r.own {
		r.deferred = r.deferrable(to)
		to = without(to, r.deferred)
	}
	changed, hold := false, func() bool { return false }
	if options.onlyIfClean { // a pod's turn may cancel it, but must not find half of it on the disk
		caller := ctx
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(context.WithoutCancel(caller))
		defer cancel()
		hold = context.AfterFunc(caller, cancel)
		defer hold()
	}
	r.result.Result, err = apply.Run(ctx, apply.Options{
		Root: d.root, RootPath: string(d.Root), From: r.from(), To: to, Leftovers: r.found.Leftovers, InPlace: inPlace,
		Reader: d.Log.Reader, Progress: d.Progress,
		BeforeChange: func() error {
			changed = true
			hold()
			d.State.Restoring = &local.Restoring{
				Ref: options.Ref, Entry: r.result.Version.Entry, Earlier: d.State.Restoring.Targets(),
				InPlace: inPlace, Merging: r.result.KeptChanges, Boot: fsys.Boot(),
			}
			return errors.Join(d.remember(), d.folder.Save(d.State), d.folder.Sync())
		},
	})
	if err != nil {
		return nil, fmt.Errorf("in %s: %w", d.Root, err)
	}
	return &r.result, r.record(to, changed)
}

// deliverAll is deliver for a caller that cannot go on in an outage.
func (d *Dir) deliverAll(ctx context.Context) error {
	err := d.deliver(ctx)
	if err == nil && len(d.State.Outbox) > 0 {
		err = errors.Join(d.down(), d.folder.Sync())
	}
	return err
}

// Resolve returns the entry that a ref names in a state, which Latest returned
// with the given error. History from before a damaged entry can still be reached
// by number, name or commit.
func (d *Dir) Resolve(ctx context.Context, latest wslog.State, loadErr error, ref string) (uint64, error) {
	if loadErr == nil {
		return d.Log.Resolve(ctx, latest, cmp.Or(d.State.Lineage.Entry, latest.Branches[wslog.Main]), ref)
	}
	if !errors.Is(loadErr, wire.ErrCorrupt) || latest.Checkpoints == 0 {
		return 0, loadErr
	}
	latest.Branches = nil // any of them may have moved
	entry, err := d.Log.Resolve(ctx, latest, 0, ref)
	if err != nil {
		return 0, fmt.Errorf("%w (checkpoint %d is the last before the damage)", loadErr, latest.Checkpoints)
	}
	return entry, nil
}

func (r *restore) findTarget(ctx context.Context) (err error) {
	var latest wslog.State
	toHead := r.options.Ref == "" || r.options.Ref == wslog.Main
	if toHead && !r.options.SkipArchives {
		latest, r.result.Recovered, err = r.recoverLatest(ctx, r.options.Author)
	} else {
		latest, err = r.Latest(ctx)
	}
	if err == nil && toHead {
		latest, err = r.afterImport(ctx, latest)
	}
	if err == nil && latest.Last == 0 && toHead {
		return nil
	}
	if err == nil && r.options.onlyIfClean && latest.Fences(r.parent()) {
		r.State.Log = latest
		return ErrHeadMoved
	}
	entry, err := r.Resolve(ctx, latest, err, cmp.Or(r.options.Ref, wslog.Main))
	if err != nil {
		return err
	}
	r.result.Log = latest
	r.result.Version, r.tree, err = r.Log.Tree(ctx, entry, r.Held())
	if r.target = r.tree; err == nil {
		r.marked, err = r.Log.Marked(ctx, r.result.Version, r.tree)
	}
	if err == nil || errors.Is(err, wire.ErrCorrupt) {
		err = r.preferArchive(ctx, entry, err)
	}
	if err != nil {
		return err
	}
	version, tree := r.result.Version, r.target
	switch here := r.platform(); {
	case !compatible(here, version.Platform) && !r.options.ForeignDeps && hasDeps(tree):
		r.result.DepsLeftOut, r.target = true, withoutDeps(tree)
	case here.Root != version.Platform.Root:
		r.result.DepsMoved = tree.Holds(func(node *listing.Node) bool { return node.Name == "pyvenv.cfg" })
	}
	return nil
}

// scanDisk finds what is on the disk, without storing it.
func (r *restore) scanDisk(ctx context.Context) (err error) {
	var scanner *scan.Scanner
	known := r.known()
	if unfinished := r.State.Restoring; unfinished == nil || unfinished.Merging && unfinished.Entry == r.result.Version.Entry && unfinished.Boot == fsys.Boot() {
		if scanner, err = r.walkOwn(ctx, r.scanOptions(known)); err != nil {
			return err
		}
	}
	if r.own = scanner != nil; !r.own {
		r.State.Awaited = nil // the disk is taken for what it holds
		if scanner, err = scan.Start(ctx, r.root, r.scanOptions(r.tree)); err != nil {
			return err
		}
	}
	if r.found, err = scanner.Read(ctx, nil); err != nil {
		return err
	}
	if r.own && r.rebooted() && r.lostInCrash(known, r.found.Tree) {
		r.own, r.State.Restoring = false, &local.Restoring{Entry: r.State.Lineage.Entry}
		if len(r.State.Awaited) > 0 { // what was found includes those
			return r.scanDisk(ctx)
		}
	}
	r.result.Warnings = append(r.result.Warnings, r.found.Warnings...)
	return nil
}

func (r *restore) scanOptions(known *listing.Node) scan.Options {
	options := r.Dir.scanOptions(known, r.result.Log.Settings)
	options.Wanted, options.First, options.Awaited = r.target, false, r.Awaited()
	return options
}

// from returns the part of the disk that the restore answers for. Deps that were
// installed here stay when the save's own are left out.
func (r *restore) from() *listing.Node { return r.visible(r.found.Tree) }

func (r *restore) visible(tree *listing.Node) *listing.Node {
	if r.result.Version.Thinned {
		return listing.Source(tree, nil, nil)
	}
	if r.result.DepsLeftOut {
		return withoutDeps(tree)
	}
	return tree
}

// record makes the version the lineage, now that the disk is equal to to.
func (r *restore) record(to *listing.Node, changed bool) error {
	unsynced := r.State.Unsynced
	if changed || r.State.Restoring != nil {
		unsynced = &local.Unsynced{Boot: fsys.Boot(), Until: time.Now().UnixNano()}
	} else if r.rebooted() {
		unsynced = nil
	}
	listing.Restamp(r.tree, to)
	private, awaited := r.keepPrivate(r.found, to), slices.Concat(r.State.Awaited, pathsOf(r.deferred))
	if r.result.Version.Thinned {
		private = slices.Concat(private, privateIn("", r.found.Tree))
	}
	r.standOn(r.result.Log, r.result.Version, r.tree, r.marked)
	r.State.Unsynced, r.State.DepsLeftOut, r.State.Private, r.State.Awaited = unsynced, r.result.DepsLeftOut, private, awaited
	if len(r.deferred) > 0 && changed { // until it is written, the state says that the restore is unfinished
		r.recordBesideClaim()
		return nil
	}
	if err := errors.Join(r.remember(), r.folder.Rewrite(r.State)); err != nil {
		return err
	}
	if r.own {
		r.folder.TrimCache(r.State)
	}
	return nil
}

package cairn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/watch"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// PodOptions tune a [Pod]. A field that is left empty takes its value from [PodDefaults].
type PodOptions struct {
	// Template is a directory whose content a new workspace starts with. A workspace
	// that exists ignores it.
	Template string
	// ForeignDeps and SkipArchives are as in [RestoreOptions].
	ForeignDeps, SkipArchives bool
	// Ready says what a cold start puts on the disk before it returns.
	Ready Readiness
	// Lazy has a cold start return before deps are on the disk, and shows them through
	// FUSE until they are. Where that cannot be had, the start goes by Ready, and logs why.
	// Until [Workspace.Wait] returns, only other processes should touch them.
	Lazy bool
	// Import, if it names a source, is imported before the workspace is taken for new.
	Import ImportOptions

	// Autosave is the time within which a change is saved, and AutosaveState the same
	// for a change to state alone, such as a growing log.
	Autosave, AutosaveState time.Duration
	// Poll scans the whole directory for changes, instead of using inotify.
	Poll bool

	// DegradeAfter is how many attempts in a row to make a save durable may fail
	// before the pod is degraded.
	DegradeAfter int
	// Patience is how long a turn waits for a store that is silent.
	Patience time.Duration
	// Retry is the longest pause between two attempts.
	Retry time.Duration
	// Handover is how long after its start the pod looks out for the last save of a
	// pod before it that did not stop cleanly.
	Handover time.Duration

	// SaveBudget and ArchiveBudget bound the two steps of [Pod.Stop].
	SaveBudget, ArchiveBudget time.Duration

	// AfterChange, if set, is called when a rollback, revert or merge has changed the
	// directory, before that call returns.
	AfterChange func()
	// Logger hears what the pod does. It gets no token, message or file content.
	Logger *slog.Logger
	// Observe, if set, is told of each timed piece of work.
	Observe func(work Work, took time.Duration, err error)
}

// PodDefaults returns the values of the options that are left empty.
func PodDefaults() PodOptions {
	return PodOptions{
		Ready: ReadyAll, Autosave: 10 * time.Second, AutosaveState: time.Minute, DegradeAfter: 3, Patience: 3 * time.Second, Retry: 10 * time.Second,
		Handover: time.Minute, SaveBudget: 5 * time.Second, ArchiveBudget: 10 * time.Second, Logger: slog.New(slog.DiscardHandler),
	}
}

func (o *PodOptions) complete() (err error) {
	defaults := PodDefaults()
	for value, standard := range map[*time.Duration]time.Duration{
		&o.Autosave: defaults.Autosave, &o.AutosaveState: defaults.AutosaveState, &o.Patience: defaults.Patience, &o.Retry: defaults.Retry,
		&o.Handover: defaults.Handover, &o.SaveBudget: defaults.SaveBudget, &o.ArchiveBudget: defaults.ArchiveBudget,
	} {
		if *value = cmp.Or(*value, standard); *value < 0 {
			return failf(ErrInvalid, "a time of %v is negative", *value)
		}
	}
	if o.DegradeAfter = cmp.Or(o.DegradeAfter, defaults.DegradeAfter); o.DegradeAfter < 0 {
		return failf(ErrInvalid, "the number of attempts before a pod is degraded is negative")
	}
	if o.Ready = cmp.Or(o.Ready, defaults.Ready); o.Ready != ReadyAll && o.Ready != ReadySource {
		return failf(ErrInvalid, "a pod cannot be ready with %q; choose %s or %s", o.Ready, ReadyAll, ReadySource)
	}
	if o.Logger = cmp.Or(o.Logger, defaults.Logger); o.Observe == nil {
		o.Observe = func(Work, time.Duration, error) {}
	}
	if o.AfterChange == nil {
		o.AfterChange = func() {}
	}
	if o.Template != "" {
		o.Template, err = localPath("template", o.Template)
	}
	return err
}

// Work is a kind of work that a pod times.
type Work string

// The kinds of work.
const (
	WorkRestore    Work = "restore"
	WorkFill       Work = "fill" // of the deps that a start left for later
	WorkCheckpoint Work = "checkpoint"
	WorkAutosave   Work = "autosave"
	WorkArchive    Work = "archive"
	WorkReport     Work = "report" // to the server
)

// Pod keeps a directory saved for as long as it runs: it owns main, watches the tree,
// autosaves, and rides out outages. It is what `cairn run` is made of.
type Pod struct {
	w       *Workspace // calls through it go through the pod
	options PodOptions
	log     *slog.Logger
	author  gitview.Author
	brisk   store.Policy
	watcher *watch.Watcher
	unlock  func()
	// ticket names the slots that it can write while its server is down.
	ticket string
	slots  *workdir.Reserve
	filler *filler // nil if the start left nothing for later

	// Whoever holds turn may use dir, and the fields up to the next blank line.
	turn chan struct{}
	dir  *workdir.Dir
	seen map[uint64]bool // heads of rescued branches that are not to be taken in

	background context.Context
	halt       context.CancelFunc
	loops      sync.WaitGroup
	stopping   sync.Once

	mu sync.Mutex
	condition
}

// Start restores the directory, or seeds a new workspace from it, and claims the
// workspace. Once it returns, the directory is ready for an agent. The caller ends the
// pod with [Pod.Stop]; ctx only bounds the start.
func (w *Workspace) Start(ctx context.Context, options PodOptions) (_ *Pod, err error) {
	defer explain(&err)
	p, err := w.start(ctx, options)
	if err != nil {
		return nil, err
	}
	p.runLoops()
	return p, nil
}

// start is Start without the work in the background.
func (w *Workspace) start(ctx context.Context, options PodOptions) (_ *Pod, err error) {
	if err := cmp.Or(options.complete(), w.needRoot()); err != nil {
		return nil, err
	}
	if template := options.Template; template != "" && (listing.Within(w.root, template) || listing.Within(template, w.root)) {
		return nil, failf(ErrInvalid, "the template %s overlaps the workspace %s; keep it outside", template, w.root)
	}
	p := &Pod{options: options, brisk: store.BriskPolicy, turn: make(chan struct{}, 1), seen: map[uint64]bool{}}
	p.brisk.Stall, p.changes = options.Patience/time.Duration(p.brisk.StalledAttempts), make(chan struct{})
	if p.author, err = w.author(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(w.root, 0o777); err != nil {
		return nil, err
	}
	if p.unlock, err = w.home().LockPod(ctx, w.root); errors.Is(err, fsys.ErrLocked) {
		return nil, failf(ErrConflict, "`cairn run` is live in %s already; a directory has one pod", w.root)
	} else if err != nil {
		return nil, err
	}
	began := time.Now()
	err = p.attach(ctx, w)
	if options.Observe(WorkRestore, time.Since(began), err); err != nil {
		p.endFill()
		p.unlock()
		return nil, err
	}
	var polling error
	if options.Poll {
		polling = errors.New("it was asked for")
	}
	p.watcher = watch.New(w.root, polling)
	p.background, p.halt = context.WithCancel(context.WithoutCancel(ctx))
	p.takeSlots(ctx)
	return p, nil
}

func (p *Pod) attach(ctx context.Context, w *Workspace) error {
	// A store that is missing may be a volume that is not mounted, but no workspace that is yet to be named is there.
	for _, remote := range []workdir.Remote{w.remote, w.archives} {
		if w.Name() == "" && remote.Make != nil {
			if err := remote.Make(); err != nil {
				return err
			}
		}
	}
	return w.write(ctx, false, func(dir *workdir.Dir) error {
		p.log = p.options.Logger.With("workspace", dir.Workspace)
		restore := workdir.RestoreOptions{ForeignDeps: p.options.ForeignDeps, SkipArchives: p.options.SkipArchives, Author: p.author, Defer: p.deferral()}
		restore.Import = p.importer(w, p.options.Import)
		started, err := dir.Start(ctx, restore, func() (mode wslog.Mode, err error) {
			if p.options.Template != "" {
				err = dir.CopyTemplate(ctx, p.options.Template)
			}
			return p.firstMode(ctx, w), err
		}, p.fillStarter(ctx, w, dir))
		if err != nil {
			return fmt.Errorf("start in %s: %w", dir.Root, err)
		}
		if done := started.Restored; done != nil && done.Version.Entry != 0 {
			p.logRestored(w.restoreResult(done))
		} else if started.Seeded {
			p.log.Info("seeded a new workspace")
		}
		if started.Succeeds {
			p.handover = schedule{next: time.Now().Add(p.options.Handover / 64), pause: p.options.Handover / 64}
		}
		p.w = w.clone()
		p.w.pod, p.w.options.Mode, p.w.options.Progress = p, Mode(dir.SyncMode()), nil
		p.dir, p.Mode = dir, p.w.options.Mode
		p.record(dir)
		dir.Suspend(false)
		return nil
	})
}

func (p *Pod) logRestored(result *RestoreResult) {
	p.log.Info("restored", "checkpoint", result.Checkpoint.Number, "files", result.FilesWritten, "bytes", result.BytesWritten)
	if result.SavedTo != "" {
		p.log.Warn("rescued what the directory held", "branch", result.SavedTo)
	}
	for _, warning := range result.Warnings {
		p.log.Warn(warning)
	}
}

// Workspace returns the pod's workspace. What is done through it goes through the pod:
// a checkpoint looks only at what changed, and takes in what other writers saved.
func (p *Pod) Workspace() *Workspace { return p.w }

// Snapshots returns the build snapshots of the pod's directory, and the slug that stands for
// it there. They lie in dir, or by default in .snapshots beside the pod's directory.
func (p *Pod) Snapshots(dir string) (snapshots Snapshots, slug string) {
	return p.w.snapshots(dir)
}

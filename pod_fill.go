package cairn

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cairn-workspaces/cairn/internal/fill"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/lazyfs"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/workdir"
)

// Readiness says what must be on the disk when a pod is ready.
type Readiness string

// The choices.
const (
	// ReadyAll is everything.
	ReadyAll Readiness = "all"
	// ReadySource is source and state. Deps follow, and [Workspace.Wait] waits for them.
	ReadySource Readiness = "source"
)

const (
	// headStart is how long the files that a command opens first have the link and the cores to themselves.
	headStart = 300 * time.Millisecond
	// foreseenStart is the same for as long as the hint names those files, which are then at hand.
	foreseenStart = 2 * time.Second
	// readPatience is how many times a turn's patience a read of a mount waits for the store.
	readPatience = 20
	// mostCleanings is how often a fill goes on after finding its files removed, as by `git clean -x`.
	mostCleanings = 8
)

// filler brings the deps that a pod's start has left for later.
type filler struct {
	*fill.Fill
	hint     func() fill.Hint
	hinted   chan struct{} // closed once the hint's files are there
	unlock   func()        // of the lock that other processes wait for
	again    chan struct{} // after a failure
	saveHint sync.Once
}

// deferral says what the start leaves for later.
func (p *Pod) deferral() workdir.Deferral {
	if p.options.Lazy {
		err := lazyfs.Available()
		if err == nil {
			return workdir.DeferLarge
		}
		p.cannotMount(err)
	}
	if p.options.Ready == ReadySource {
		return workdir.DeferAll
	}
	return workdir.DeferNone
}

func (p *Pod) cannotMount(cause error) {
	p.options.Lazy = false
	message := "cannot start lazily, so dependencies are restored in full"
	if p.options.Ready == ReadySource {
		message = "cannot start lazily, so dependencies follow the source"
	}
	p.log.Error(message, "cause", cause.Error())
}

// fillStarter returns what a start does with awaited deps, once the rest is on the disk.
// Meanwhile it fetches the hint.
func (p *Pod) fillStarter(ctx context.Context, w *Workspace, dir *workdir.Dir) func() error {
	hint := func() fill.Hint { return nil }
	if p.options.Lazy {
		hint = sync.OnceValue(func() fill.Hint { return fill.LoadHint(ctx, w.remote.With(p.brisk), dir.Workspace) })
		go hint()
	}
	return func() (err error) {
		if len(dir.Awaited()) == 0 || !p.options.Lazy && p.options.Ready != ReadySource {
			return dir.FinishFill(ctx)
		}
		f := &filler{hint: hint, hinted: make(chan struct{}), again: make(chan struct{}, 1)}
		config := w.config(dir.Workspace)
		config.Remote, config.Archives = config.Remote.With(p.fillPolicy()), config.Archives.With(p.fillPolicy())
		if f.Fill, err = dir.NewFill(config); err != nil {
			return err
		}
		if p.filler, dir.Fill = f, f.Fill; p.options.Lazy {
			err = f.Mount(readPatience * p.options.Patience)
		}
		if err != nil {
			f.Hurry()
			if p.cannotMount(err); p.options.Ready != ReadySource {
				return dir.FinishFill(ctx)
			}
		}
		go func() {
			defer close(f.hinted)
			f.Prefetch(hint())
		}()
		f.unlock, err = workdir.LockFill(ctx, w.home(), w.root)
		return err
	}
}

// fillPolicy gives up on a request soon, since the fill goes on from where it was.
func (p *Pod) fillPolicy() store.Policy {
	policy := store.BriskPolicy
	policy.Stall = p.options.Patience
	return policy
}

// fillLoop lasts until the deps are plain files.
func (p *Pod) fillLoop(ctx context.Context) {
	f, began := p.filler, time.Now()
	if p.options.Lazy {
		f.holdBack(ctx)
	}
	for !f.IsDone() {
		err := p.fillThroughOutages(ctx)
		if f.letGo(); ctx.Err() != nil {
			return
		}
		if p.options.Observe(WorkFill, time.Since(began), err); f.IsDone() {
			break
		}
		explain(&err)
		p.log.Error("dependencies cannot be fetched; `cairn restore` tries again", "cause", err.Error())
		p.update(func() { p.fillCause, p.fillFailed = err, true })
		f.Fail(err)
		select {
		case <-f.again:
			f.unlock, _ = workdir.LockFill(ctx, p.w.home(), p.w.root)
		case <-f.Done():
		case <-ctx.Done():
			return
		}
	}
	f.letGo()
	p.log.Info("dependencies have arrived", "took", time.Since(began).Round(time.Millisecond).String())
	p.recordUse(ctx)
	p.detachLoop(ctx)
}

// holdBack gives the command its head start, unless someone waits for the fill.
func (f *filler) holdBack(ctx context.Context) {
	for began := time.Now(); ; {
		select {
		case <-f.Hurried():
			return
		case <-ctx.Done():
			return
		case <-time.After(headStart):
		}
		select {
		case <-f.hinted:
			if used := f.Used(); time.Since(began) >= foreseenStart || len(used) == 0 || !f.hint().Foresees(used) {
				return
			}
		default:
		}
	}
}

func (f *filler) letGo() {
	if f.unlock != nil {
		f.unlock()
		f.unlock = nil
	}
}

func (p *Pod) fillThroughOutages(ctx context.Context) error {
	var again schedule
	for cleanings := 0; ; {
		switch err := p.finishFill(ctx); {
		case ctx.Err() != nil:
			return err
		case pack.IsOutage(err):
			if p.state().fillCause == nil {
				p.log.Warn("dependencies wait for the store", "cause", err.Error())
			}
			p.update(func() { p.fillCause = err })
		case fsys.IsGone(err) && cleanings < mostCleanings:
			cleanings++
		default:
			return err
		}
		again.postpone(p.options.Retry)
		select {
		case <-time.After(time.Until(again.next)):
		case <-ctx.Done():
		}
	}
}

// finishFill holds the directory only to move what is whole into place.
func (p *Pod) finishFill(ctx context.Context) error {
	if err := p.filler.Stage(ctx); err != nil {
		return err
	}
	return p.with(ctx, prompt, func(ctx context.Context, dir *workdir.Dir) error {
		defer p.watcher.Distrust()
		return dir.FinishFill(ctx)
	})
}

// retryFill starts a fill that has failed again, and waits for it.
func (p *Pod) retryFill(ctx context.Context) error {
	f := p.filler
	if f == nil {
		return nil
	}
	p.update(func() {
		if p.fillFailed && !f.IsDone() {
			p.fillCause, p.fillFailed = nil, false
			f.Fail(nil)
			select {
			case f.again <- struct{}{}:
			default:
			}
		}
	})
	return f.Wait(ctx)
}

// recordUse stores which files the start opened, if the hint did not foresee that.
func (p *Pod) recordUse(ctx context.Context) {
	p.filler.saveHint.Do(func() {
		// It is small, and a stop that comes meanwhile would not try again.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(p.options.Patience, time.Second))
		defer cancel()
		if used := p.filler.Used(); len(used) > 0 && used.Replaces(p.filler.hint()) {
			if err := used.Save(ctx, p.w.remote.With(p.brisk), p.w.Name()); err != nil {
				p.log.Debug("could not record which dependencies the start used", "cause", err.Error())
			}
		}
	})
}

// detachLoop ends the mounts in which processes were at work when the deps arrived. One
// ends when they have left, or when what was written through it is due to be saved.
func (p *Pod) detachLoop(ctx context.Context) {
	due := func(m *lazyfs.Mount) bool {
		return !m.Written().IsZero() && time.Since(m.Written()) >= p.options.Autosave/4 || !m.Held()
	}
	for pause := 10 * time.Millisecond; p.filler.Mounted(); pause = min(2*pause, time.Second) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		if p.filler.IsDue(due) {
			_ = p.with(ctx, prompt, func(context.Context, *workdir.Dir) error { return p.detach(due) })
		}
	}
	p.watcher.Distrust()
}

func (p *Pod) detach(due fill.Due) error {
	ended, err := p.filler.Detach(due)
	if ended {
		p.watcher.Distrust()
	}
	return err
}

// tendFill lets the scan that follows see all that the agent has done to deps.
func (p *Pod) tendFill(ctx context.Context, dir *workdir.Dir) error {
	if p.filler == nil {
		return nil
	}
	if !p.filler.IsDone() && p.filler.Displaced() { // no listing has them where they will be
		defer p.watcher.Distrust()
		if err := dir.FinishFill(ctx); err != nil {
			p.log.Warn("dependencies whose directory was renamed are left out of saves until they arrive", "cause", err.Error())
		}
	}
	return p.detach(func(m *lazyfs.Mount) bool { return !m.Written().IsZero() })
}

// lastFill gives the deps some time to arrive, so that a short command leaves a whole directory.
func (p *Pod) lastFill(ctx context.Context) {
	if p.filler == nil {
		return
	}
	if c := p.state(); !p.filler.IsDone() && c.fillCause == nil {
		ctx, cancel := context.WithTimeout(ctx, p.options.ArchiveBudget/2)
		defer cancel()
		p.filler.Hurry()
		if err := p.finishFill(ctx); err != nil && !errors.Is(err, context.Canceled) {
			p.log.Warn("dependencies have not arrived; the next start or `cairn restore` brings them", "cause", err.Error())
		}
	}
	p.recordUse(ctx)
}

// endFill leaves no mount.
func (p *Pod) endFill() {
	if p.filler == nil {
		return
	}
	if err := p.filler.Close(); err != nil {
		p.log.Error("a mount is left; the next cairn command here clears it", "cause", err.Error())
	}
	p.filler.letGo()
}

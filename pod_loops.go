package cairn

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	"github.com/cairn-workspaces/cairn/internal/archive"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// runLoops starts what a pod does unasked. Each loop has one concern, so that none waits
// for a store on another's behalf.
func (p *Pod) runLoops() {
	saver := autosaver{Pod: p}
	keeper := housekeeper{Pod: p}
	p.every(saver.step)
	p.every(keeper.step)
	p.loops.Go(func() { p.shelterLoop(p.background) })
	if p.filler != nil {
		p.loops.Go(func() { p.fillLoop(p.background) })
	}
	p.runServerLoops()
}

func (p *Pod) every(step func(context.Context)) {
	p.loops.Go(func() {
		ticker := time.NewTicker(min(max(min(p.options.Autosave, p.options.Retry)/40, 5*time.Millisecond), 250*time.Millisecond))
		defer ticker.Stop()
		for {
			step(p.background)
			select {
			case <-ticker.C:
			case <-p.background.Done():
				return
			}
		}
	})
}

// autosaver decides when the disk is scanned.
type autosaver struct {
	*Pod
	scanned, probed time.Time
	took            time.Duration
	warm            bool      // there has been a scan
	audit           time.Time // when a full scan is due, if one is
	polling         bool
}

// step starts a save when half of the allowed time has passed, which leaves the other half for the store.
func (a *autosaver) step(ctx context.Context) {
	now, wait := time.Now(), a.options.Autosave/2
	if now.Sub(a.probed) >= wait/2 {
		a.probed = now
		a.watcher.Probe()
	}
	changed, anywhere := a.watcher.Changed()
	c, polling := a.state(), a.watcher.Polling()
	if polling != nil && !a.polling {
		a.polling = true
		a.log.Warn("polling for changes", "cause", polling.Error())
	}
	oldest := earliest(changed, c.uncaptured)
	stateDue := !oldest.IsZero() && now.Sub(oldest) >= a.options.AutosaveState-wait
	rested := now.Sub(a.scanned)
	switch {
	case !a.warm, c.recapture && rested >= wait:
	case polling != nil && rested >= max(wait, 4*a.took):
	case polling == nil && anywhere && changed.IsZero() && c.uncaptured.IsZero() && rested >= wait/8: // so that the next turn need not
	case !changed.IsZero() && now.Sub(changed) >= wait:
	case !c.uncaptured.IsZero() && rested >= wait && (stateDue || c.failures > 0):
	case !a.audit.IsZero() && now.After(a.audit):
		a.watcher.Distrust()
		anywhere = true
	default:
		if a.audit.IsZero() && c.narrowed && polling == nil {
			a.audit = now.Add(a.options.AutosaveState)
		}
		return
	}
	if anywhere {
		a.audit = time.Time{}
	}
	err := a.autosave(ctx, workdir.SaveOptions{DeferState: !stateDue && !c.recapture})
	a.scanned, a.took, a.warm = time.Now(), time.Since(now), true
	if err != nil && ctx.Err() == nil {
		a.update(func() { a.uncaptured = earliest(a.uncaptured, now) })
	}
}

func (p *Pod) autosave(ctx context.Context, options workdir.SaveOptions) error {
	began := time.Now()
	options.Autosave, options.Automatic, options.Author = true, true, p.author
	worked := false
	err := p.withSave(ctx, func(ctx context.Context, dir *workdir.Dir) error {
		var offline error
		if c := p.state(); c.Pending > 0 { // the housekeeper is on it
			offline = c.cause
		}
		before := dir.State.Log.Last
		saved, err := p.save(ctx, dir, options, offline)
		if worked = err != nil || dir.State.Log.Last != before || saved.Outage != nil; err != nil {
			return err
		}
		p.update(func() {
			if p.recapture = false; saved.Scan == nil {
				p.uncaptured = earliest(p.uncaptured, began)
			}
		})
		return errNotDurable(saved.Outage)
	})
	if worked && !errors.Is(err, context.Canceled) {
		p.options.Observe(WorkAutosave, time.Since(began), err)
		p.log.Debug("autosave", "durable", err == nil, "took", time.Since(began).Round(time.Millisecond).String())
	}
	if isShortfall(err) {
		return nil
	}
	return err
}

// housekeeper does all else that needs the directory, and gives way to any save.
type housekeeper struct {
	*Pod
	chores schedule
	tidied time.Time
}

func (h *housekeeper) step(ctx context.Context) {
	c := h.state()
	quiet := time.Since(c.usedAt) >= min(h.options.Autosave/20, 100*time.Millisecond)
	switch {
	case c.Pending > 0:
		if c.retry.due() {
			h.redeliver(ctx)
		}
	case !c.handover.next.IsZero() && c.handover.due():
		h.lookOut(ctx)
	case (c.owed || c.shadow || c.baseNear && quiet) && h.chores.due():
		if err := h.doChores(ctx); err == nil {
			h.chores = schedule{}
		} else if !errors.Is(err, context.Canceled) {
			h.chores.postpone(h.options.Retry)
			h.log.Warn("will try again", "cause", err.Error())
		}
	case c.usedAt.After(h.tidied) && time.Since(c.usedAt) >= h.options.Autosave/5:
		_ = h.with(ctx, yielding, func(_ context.Context, dir *workdir.Dir) error { return dir.Tidy() }) // the next save says what is wrong
		h.tidied = time.Now()
		debug.FreeOSMemory()
	}
}

// redeliver tries to empty the outbox. A store may be too slow for brisk attempts, and
// patient ones are slow to notice its return, so a degraded pod makes both in turn.
func (p *Pod) redeliver(ctx context.Context) {
	how := yielding
	if c := p.state(); c.Degraded && c.failures%2 == 0 {
		how = patient
	}
	err := p.with(ctx, how, func(ctx context.Context, dir *workdir.Dir) error {
		err := dir.Finish(ctx)
		if err == nil {
			p.account(dir, true)
		}
		return err
	})
	if err != nil {
		p.attempted(err)
	}
}

// lookOut looks for the last save of the pod before this one.
func (h *housekeeper) lookOut(ctx context.Context) {
	err := h.sync(ctx, yielding)
	if errors.Is(err, context.Canceled) {
		return
	}
	if err != nil {
		h.log.Warn("could not look for an earlier pod's last save", "cause", err.Error())
	}
	h.update(func() {
		if h.handover.pause *= 2; h.handover.pause > h.options.Handover/2 || h.Fenced {
			h.handover = schedule{}
		} else {
			h.handover.next = time.Now().Add(h.handover.pause)
		}
	})
}

// doChores does what the last operations have left to do.
func (p *Pod) doChores(ctx context.Context) error {
	return p.with(ctx, yielding, func(ctx context.Context, dir *workdir.Dir) error {
		if err := errors.Join(dir.Unmark(ctx), p.catchUp(ctx, dir)); err != nil || len(dir.State.Outbox) > 0 {
			return err
		}
		if base := p.state().baseNear && dir.State.Log.BaseNear(); base || dir.NeedsBackfill() {
			if _, err := p.save(ctx, dir, workdir.SaveOptions{Autosave: true, Automatic: true, Author: p.author, Base: base}, nil); err != nil {
				return err
			}
		}
		if !dir.OwesArchive() {
			return nil
		}
		began := time.Now()
		_, err := dir.ArchiveHead(ctx, false)
		p.options.Observe(WorkArchive, time.Since(began), err)
		return err
	})
}

// wantsShelter reports whether a capture waits that should be in an archive, and is not.
func (c condition) wantsShelter() bool {
	return !c.deleted && c.newest != (wire.ID{}) && c.newest != c.sheltered && (c.Degraded || c.Mode != GitOnly && c.failures > 0)
}

func (p *Pod) shelterLoop(ctx context.Context) {
	var again schedule
	for p.await(ctx, condition.wantsShelter) && ctx.Err() == nil {
		err := p.shelterLatest(ctx, workdir.SaveOptions{})
		if err == nil || errors.Is(err, context.Canceled) {
			again = schedule{}
			continue
		}
		if again.pause == 0 {
			p.log.Error("the fallback store took no archive, so what is not durable is on this machine alone", "cause", err.Error())
		}
		// A newer capture is worth a try at once, as someone may be waiting for it.
		again.postpone(p.options.Retry)
		pause, cancel := context.WithDeadline(ctx, again.next)
		failed := p.state().newest
		p.await(pause, func(c condition) bool { return c.newest != failed })
		if cancel(); p.state().Pending == 0 { // the next outage is news again
			again = schedule{}
		}
	}
}

// shelterLatest is shelter for a disk that goes on changing. While the store is down, a
// file that is rewritten before the archive has it spoils the capture, so it makes another.
func (p *Pod) shelterLatest(ctx context.Context, recapture workdir.SaveOptions) error {
	const tries = 8
	for try := 1; ; try++ {
		err := p.shelter(ctx)
		if try == tries || !errors.Is(err, archive.ErrOvertaken) {
			return err
		}
		if spoilt := p.state().newest; p.autosave(ctx, recapture) != nil || p.state().newest == spoilt {
			return err
		}
	}
}

// shelter puts the newest capture in a pending archive. It holds the directory only to
// see what that is, and to record the result.
func (p *Pod) shelter(ctx context.Context) (err error) {
	began := time.Now()
	var shelter *workdir.Shelter
	err = p.with(ctx, prompt, func(_ context.Context, dir *workdir.Dir) (err error) {
		shelter, err = dir.Shelter(p.w.config(dir.Workspace))
		return err
	})
	if err == nil && shelter == nil && p.state().newest != (wire.ID{}) {
		err = errors.New("a change to the directory has not finished")
	}
	if shelter == nil || err != nil {
		return err
	}
	writing, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() { // a recovery stops the archives
		p.await(writing, func(c condition) bool { return c.Pending == 0 })
		cancel()
	}()
	safe := func() { p.update(func() { p.sheltered = shelter.Capture() }) }
	var made *wslog.Archive
	if time.Now().Before(p.state().reservedUntil) {
		err = shelter.WriteReserved(writing, p.slots, safe)
	} else {
		made, err = shelter.Write(writing, safe)
	}
	if p.options.Observe(WorkArchive, time.Since(began), err); err != nil {
		p.update(func() {
			p.sheltered, p.shelterFailedAt, p.recapture = wire.ID{}, time.Now(), errors.Is(err, archive.ErrOvertaken)
		})
		return err
	}
	p.log.Info("archived what is not durable", "took", time.Since(began).Round(time.Millisecond).String())
	return p.with(ctx, prompt, func(_ context.Context, dir *workdir.Dir) error { return dir.NoteArchive(made) })
}

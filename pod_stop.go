package cairn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Stop makes a last checkpoint from a full scan, then an archive, and ends the pod. Each
// step has its budget, within which source goes before deps. The archive is of the head
// if the checkpoint is durable, and otherwise of the disk.
//
// It returns as [Workspace.Checkpoint] does. An archive that fails beside a durable
// checkpoint is logged, and is no error.
func (p *Pod) Stop(ctx context.Context) (result *CheckpointResult, err error) {
	defer explain(&err)
	err = failf(ErrConflict, "the pod has stopped")
	p.stopping.Do(func() {
		p.halt()
		p.loops.Wait()
		defer p.end()
		var sourceSaved bool
		result, sourceSaved, err = p.lastCheckpoint(ctx)
		archiving, cancel := context.WithTimeout(ctx, p.options.ArchiveBudget)
		defer cancel()
		if result != nil && result.Durable {
			p.lastFill(archiving)
			p.lastArchive(archiving)
		} else if !p.state().deleted {
			result, err = p.lastShelter(archiving, sourceSaved, err)
		}
		if p.state().deleted {
			result, err = nil, wslog.ErrDeleted
		}
		if p.w.server != nil {
			_ = p.report(archiving, p.Health()) // the server reads the log itself
		}
	})
	return result, err
}

// end releases what the pod holds, as its death would.
func (p *Pod) end() {
	p.halt()
	p.loops.Wait()
	p.update(func() { p.stopped = true })
	p.endFill()
	p.watcher.Close()
	p.unlock()
}

func (p *Pod) lastOptions() workdir.SaveOptions {
	return workdir.SaveOptions{Author: p.author, Automatic: true, Message: "Save as the pod stops"}
}

func (p *Pod) lastCheckpoint(ctx context.Context) (result *CheckpointResult, sourceSaved bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, p.options.SaveBudget)
	defer cancel()
	began := time.Now()
	// In s3 mode a save is a whole archive, whose first tarball has the source anyway.
	if p.Health().Mode != S3 {
		sourceSaved = p.autosave(ctx, workdir.SaveOptions{SkipDeps: true}) == nil && p.state().Pending == 0 // what follows fails in the same way
	}
	if c := p.state(); c.Pending > 0 && c.failedAt.After(began) {
		return nil, false, c.cause
	}
	p.watcher.Distrust()
	result, err = p.checkpoint(ctx, p.lastOptions(), nil)
	return result, sourceSaved, err
}

func (p *Pod) lastArchive(ctx context.Context) {
	began, written := time.Now(), false
	err := p.with(ctx, patient, func(ctx context.Context, dir *workdir.Dir) (err error) {
		if err = dir.Unmark(ctx); err == nil {
			written, err = dir.ArchiveHead(ctx, true)
		}
		return err
	})
	if written || err != nil {
		p.options.Observe(WorkArchive, time.Since(began), err)
	}
	switch {
	case err != nil && !p.state().deleted:
		p.log.Warn("the last archive was not written; the log has everything", "cause", err.Error())
	case err == nil && written:
		p.log.Info("archived the head", "took", time.Since(began).Round(time.Millisecond).String())
	}
}

// lastShelter captures the disk without the store, which has failed with cause, and archives that.
func (p *Pod) lastShelter(ctx context.Context, sourceSaved bool, cause error) (result *CheckpointResult, err error) {
	cause = cmp.Or(p.state().cause, cause)
	var saved *workdir.Saved
	capture := func(options workdir.SaveOptions) error {
		p.watcher.Distrust()
		return p.with(ctx, prompt, func(ctx context.Context, dir *workdir.Dir) (err error) {
			if saved, err = p.save(ctx, dir, options, cause); err == nil {
				result = new(resultOf(dir, saved))
			}
			return err
		})
	}
	if !sourceSaved { // capturing deps may take the rest of the budget
		sourceOnly := p.lastOptions()
		sourceOnly.Autosave, sourceOnly.SkipDeps = true, true
		if capture(sourceOnly) == nil {
			_ = p.shelterLatest(ctx, workdir.SaveOptions{SkipDeps: true})
		}
	}
	switch err = capture(p.lastOptions()); {
	case err == nil && saved.Outage == nil:
		return result, result.shortfall(nil)
	case err == nil:
		err = p.shelterLatest(ctx, workdir.SaveOptions{})
	case result == nil || ctx.Err() == nil: // otherwise the budget went on source, and that capture stands
		return nil, err
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		p.log.Error("the last archive is not whole", "cause", err.Error())
	}
	result.Durable, result.Archived = false, p.Health().Archived
	// The store may only have been too slow for the first budget.
	if retried, err := p.checkpoint(ctx, p.lastOptions(), nil); retried != nil && retried.Durable {
		return retried, err
	}
	if errors.Is(cause, context.DeadlineExceeded) {
		cause = fmt.Errorf("the store did not take it within the save's budget of %v", p.options.SaveBudget)
	}
	if result.Archived {
		return result, failf(ErrNotDurable, "the last save is in an archive, but not in the log: %w; the next start takes it in", cause)
	}
	return result, failf(ErrNotDurable, "the last save is on this machine alone: %w; `cairn checkpoint` here sends it", cause)
}

package cairn

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// urgency says how an operation shares the directory with others.
type urgency int

const (
	// prompt work has others give way, and gives up on the store soon.
	prompt urgency = iota
	// yielding work is cancelled when prompt work comes.
	yielding
	// patient work also yields, and so can afford to wait long for the store.
	patient
)

// with runs an operation on the directory, whose state stays in memory from one to the
// next. It takes the same lock as any other process, and notices what those did.
func (p *Pod) with(ctx context.Context, how urgency, do func(context.Context, *workdir.Dir) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := p.takeTurn(ctx, how, cancel); err != nil {
		return err
	}
	defer func() {
		p.update(func() { p.preempt = nil })
		<-p.turn
	}()
	if p.state().stopped {
		return failf(ErrConflict, "the pod has stopped")
	}
	unlock, err := p.w.home().Lock(ctx, p.w.root)
	if err != nil {
		return err
	}
	defer unlock()
	config := p.w.config(p.w.Name())
	config.Pod, config.Remote, config.Archives = true, config.Remote.With(p.policy(how)), config.Archives.With(p.policy(how))
	if p.filler != nil {
		config.Fill = p.filler.Fill
	}
	reloaded, err := p.dir.Resume(config)
	if reloaded {
		p.watcher.Distrust()
	}
	if os.IsNotExist(err) {
		return p.w.errNoRoot()
	}
	if err != nil {
		return err
	}
	if how == prompt {
		err = p.tendFill(ctx, p.dir)
	}
	if err == nil {
		err = do(ctx, p.dir)
	}
	if errors.Is(err, wslog.ErrDeleted) {
		p.noteDeleted(ctx)
	}
	p.record(p.dir)
	p.dir.Suspend(err != nil && !isShortfall(err))
	return err
}

// noteDeleted erases what the pod sent before it learned that the workspace is gone.
func (p *Pod) noteDeleted(ctx context.Context) {
	if _, err := p.w.newLog().Load(ctx, wslog.State{}); !errors.Is(err, wslog.ErrDeleted) { // the operation met another workspace
		return
	}
	p.update(func() { p.deleted = true })
	if p.w.server != nil { // it takes nothing for a deleted workspace
		return
	}
	if _, err := p.w.erase(ctx); err != nil && ctx.Err() == nil {
		p.log.Warn("what this pod sent to the deleted workspace stays until `cairn gc`", "cause", err.Error())
	}
}

// policy says when work gives up on a store.
func (p *Pod) policy(how urgency) store.Policy {
	if how != patient {
		return p.brisk
	}
	policy := store.DefaultPolicy
	policy.Stall = 3 * p.options.Patience
	return policy
}

// withSave is with for a save, whose attempt counts also if the directory cannot be had.
func (p *Pod) withSave(ctx context.Context, do func(context.Context, *workdir.Dir) error) error {
	entered := false
	err := p.with(ctx, prompt, func(ctx context.Context, dir *workdir.Dir) error {
		entered = true
		return do(ctx, dir)
	})
	if !entered && ctx.Err() == nil && !p.state().stopped {
		p.attempted(err)
	}
	return err
}

func (p *Pod) takeTurn(ctx context.Context, how urgency, cancel context.CancelFunc) error {
	for {
		c := p.state()
		if how == prompt && c.preempt != nil {
			c.preempt()
		}
		select {
		case p.turn <- struct{}{}:
			if how != prompt {
				p.update(func() { p.preempt = cancel })
			}
			return nil
		case <-c.changes:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// isShortfall reports whether an error comes with a save that was made.
func isShortfall(err error) bool {
	return errors.Is(err, ErrIncomplete) || errors.Is(err, ErrRescued) || errors.Is(err, ErrNotDurable)
}

// write runs one of the workspace's own operations for a caller.
func (p *Pod) write(ctx context.Context, do func(*workdir.Dir) error) error {
	err := p.with(ctx, prompt, func(_ context.Context, dir *workdir.Dir) error {
		defer p.watcher.Distrust() // it may have changed what the hints are relative to
		defer p.account(dir, len(dir.State.Outbox) > 0)
		return do(dir)
	})
	if errors.Is(err, ErrNotDurable) {
		p.awaitShelter(ctx, time.Now())
	}
	return err
}

// account counts what came of an operation's attempt to deliver, if it made one.
func (p *Pod) account(dir *workdir.Dir, delivering bool) {
	if len(dir.State.Outbox) > 0 && dir.Outage() != nil {
		p.attempted(dir.Outage())
	} else if len(dir.State.Outbox) == 0 && delivering {
		p.attempted(nil)
	}
}

// save captures what has changed, and delivers it unless offline is the reason not to try.
func (p *Pod) save(ctx context.Context, dir *workdir.Dir, options workdir.SaveOptions, offline error) (*workdir.Saved, error) {
	taken := p.watcher.Take()
	p.update(func() { p.uncaptured, p.narrowed = earliest(p.uncaptured, taken.Since), taken.Hints != nil })
	options.Narrow = taken.Narrow
	dir.Offline(offline)
	saved, err := dir.Save(ctx, options)
	if offline == nil && dir.State.HasLineage() && refusesSaves(err) {
		// The log will take nothing, but an archive can still keep the work.
		dir.Offline(err)
		saved, err = dir.Save(ctx, options)
	}
	if err != nil || saved.Scan == nil || options.SkipDeps {
		p.watcher.Undo(taken)
	} else {
		p.watcher.Done(taken, saved.Scan)
		p.update(func() { p.undelivered, p.uncaptured = earliest(p.undelivered, p.uncaptured), time.Time{} })
	}
	switch {
	case offline != nil, errors.Is(err, workdir.ErrNameTaken):
	case err != nil:
		p.attempted(err)
	default:
		p.attempted(saved.Outage)
	}
	return saved, err
}

// refusesSaves reports whether an error is one of the log's that no retry will soon mend.
func refusesSaves(err error) bool {
	return errors.Is(err, wslog.ErrReplaced) || errors.Is(err, wire.ErrCorrupt) || errors.Is(err, wire.ErrNewer) || errors.Is(err, store.ErrUnsafe)
}

// checkpoint is a turn. Then, if it is set, follows under the same lock once the turn is durable on main.
func (p *Pod) checkpoint(ctx context.Context, options workdir.SaveOptions, then func(*workdir.Dir) error) (result *CheckpointResult, err error) {
	began := time.Now()
	err = p.withSave(ctx, func(ctx context.Context, dir *workdir.Dir) error {
		var offline error
		if c := p.state(); c.Pending > 0 && c.failedAt.After(began) { // it has waited for one attempt already
			offline = c.cause
		}
		saved, err := p.save(ctx, dir, options, offline)
		if err == nil && then != nil && !saved.Created && saved.Outage == nil && options.Turn != "" {
			// A repeated turn's changes went in an autosave, and what follows needs them in a commit.
			options.Turn = ""
			saved, err = p.save(ctx, dir, options, nil)
		}
		if err != nil {
			return err
		}
		if dir.Unsettled() {
			p.takeIn(ctx, dir, saved)
		}
		result = checkpointResult(ctx, dir, saved, options.Name)
		if err = result.shortfall(saved.Outage); then != nil && (err == nil || errors.Is(err, ErrIncomplete)) {
			defer p.account(dir, false)
			err = cmp.Or(then(dir), err)
		}
		return err
	})
	if errors.Is(err, ErrNotDurable) && result != nil {
		if result.Archived = p.awaitShelter(ctx, began); !result.Durable {
			err = result.shortfall(cmp.Or(p.state().cause, err))
		}
	}
	p.options.Observe(WorkCheckpoint, time.Since(began), err)
	if result != nil && result.Created {
		p.log.Info("checkpoint", "number", result.Number, "commit", result.Commit, "branch", result.Branch, "durable", result.Durable, "took", time.Since(began).Round(time.Millisecond).String())
	}
	return result, err
}

// awaitShelter gives the archive of a save that is not durable a little time, if one is
// being written, and reports whether it is there.
func (p *Pod) awaitShelter(ctx context.Context, began time.Time) bool {
	ctx, cancel := context.WithTimeout(ctx, max(p.options.Patience-time.Since(began), p.options.Patience/2))
	defer cancel()
	waiting := p.state()
	if p.background.Err() == nil { // a pod that stops writes its archive afterwards
		p.await(ctx, func(c condition) bool { return !c.wantsShelter() || c.shelterFailedAt.After(began) })
	}
	return waiting.Pending > 0 && p.Health().Archived
}

// takeIn brings a save that found another writer ahead onto main, if it can.
func (p *Pod) takeIn(ctx context.Context, dir *workdir.Dir, saved *workdir.Saved) {
	if err := p.settle(ctx, dir); err != nil {
		p.log.Warn("another writer's save could not be taken in yet", "cause", err.Error())
	}
	if saved.Checkpoint, _ = dir.State.LastCheckpoint(); len(dir.State.Outbox) > 0 {
		saved.Outage = dir.Outage()
	}
}

// settle takes in what other writers saved on main.
func (p *Pod) settle(ctx context.Context, dir *workdir.Dir) error {
	defer p.watcher.Distrust()
	before := len(dir.State.Log.Rescued())
	err := dir.Settle(ctx, p.author)
	if p.account(dir, false); err == nil && dir.Owns() && len(dir.State.Outbox) == 0 {
		p.log.Info("took in another writer's save", "checkpoint", dir.State.Lineage.Checkpoint.Number, "rescued", dir.State.Log.Rescued()[min(before, len(dir.State.Log.Rescued())):])
	}
	return err
}

// takeInLatecomers merges what earlier pods saved after this one's claim, where that is clean.
func (p *Pod) takeInLatecomers(ctx context.Context, dir *workdir.Dir) error {
	branches, err := dir.Latecomers(ctx, p.seen)
	for i := 0; i < len(branches) && err == nil; i++ {
		head := dir.State.Log.Branches[branches[i]]
		_, err = dir.Move(ctx, workdir.MoveOptions{Kind: workdir.Merge, Ref: branches[i], Author: p.author, Automatic: true})
		p.watcher.Distrust()
		if p.account(dir, false); err == nil {
			p.log.Info("took in the last save of an earlier pod", "branch", branches[i], "whole", dir.State.Log.Branches[branches[i]] == 0)
		} else if errors.Is(err, workdir.ErrConflicts) {
			p.log.Warn("the last save of an earlier pod conflicts, and stays on its branch", "branch", branches[i])
			err = nil
		}
		p.seen[head] = err == nil
	}
	return err
}

// Sync brings the directory up to date with what other writers have saved. On a conflict
// the disk stays as it is, and the other side goes to a rescued branch.
func (p *Pod) Sync(ctx context.Context) (err error) {
	defer explain(&err)
	return p.sync(ctx, prompt)
}

func (p *Pod) sync(ctx context.Context, how urgency) error {
	return p.with(ctx, how, func(ctx context.Context, dir *workdir.Dir) error {
		if err := dir.Refresh(ctx, p.author, p.options.SkipArchives); err != nil {
			return err
		}
		return p.catchUp(ctx, dir)
	})
}

func (p *Pod) catchUp(ctx context.Context, dir *workdir.Dir) error {
	if dir.Unsettled() {
		if err := p.settle(ctx, dir); err != nil {
			return err
		}
	}
	if len(dir.State.Outbox) > 0 {
		return nil
	}
	return p.takeInLatecomers(ctx, dir)
}

// FlushResult is a turn, and its tag if one was asked for.
type FlushResult struct {
	CheckpointResult
	Tag *Tag `json:"tag"`
}

// Flush is [Workspace.Checkpoint] and, if tag is set and the checkpoint is durable on
// main, a tag on it with no other save in between. The name may be of the form
// publish/<subdomain>/<unix time>, and is then placed as [Workspace.Publish] places it.
func (p *Pod) Flush(ctx context.Context, options CheckpointOptions, tag, tagMessage string) (_ *FlushResult, err error) {
	defer explain(&err)
	save, err := p.w.saveOptions(options)
	if err != nil {
		return nil, err
	}
	if tag == "" && tagMessage != "" {
		return nil, failf(ErrInvalid, "there is a message for a tag, but no tag; name one")
	}
	var made *TagResult
	var then func(*workdir.Dir) error
	if tag != "" {
		if subdomain, publishes := wslog.IsPublishTag(tag); !publishes || !isLabel(subdomain) {
			if err := wslog.CheckTagName(tag); err != nil {
				return nil, failf(ErrInvalid, "%w", err)
			}
		}
		then = func(dir *workdir.Dir) (err error) {
			if dir.State.Log.Tags[tag].Checkpoint == dir.State.Lineage.Checkpoint.Number { // the same call again
				tags, err := dir.Log.Tags(ctx, dir.State.Log, tag)
				if err == nil {
					made = &TagResult{Tag: tagOf(tags[0]), Durable: true}
				}
				return err
			}
			made, err = tagCheckpoint(ctx, dir, tag, dir.State.Lineage.Checkpoint, cmp.Or(cleanMessage(tagMessage), tag), save.Author)
			return err
		}
	}
	result, err := p.checkpoint(ctx, save, then)
	if result == nil {
		return nil, err
	}
	flushed := &FlushResult{CheckpointResult: *result}
	if made != nil && made.Durable {
		flushed.Tag = &made.Tag
	}
	return flushed, err
}

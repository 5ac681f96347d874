package workdir

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/apply"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Owns reports whether the directory made the newest claim that it has seen.
func (d *Dir) Owns() bool { return d.State.Holds != 0 && d.State.Holds == d.State.Log.Claim.Entry }

// parent returns what the next capture is made from. A pod that has lost its claim
// stays fenced, whatever it has caught up with since.
func (d *Dir) parent() wslog.Version {
	parent := d.State.Lineage
	if d.Pod {
		parent.Claim = d.State.Holds
	}
	return parent
}

// appendNow appends an entry that saves nothing and must not wait in the outbox, which
// has to be empty: a claim that was sent long after would fence a pod for no one.
func (d *Dir) appendNow(ctx context.Context, p *wslog.Proposal) error {
	p.ID, p.Intent, p.Checkpoint.Time = cmp.Or(p.ID, wire.NewID()), wslog.AsRefs, time.Now().UTC().Truncate(time.Millisecond)
	if err := d.checkStore(ctx); err != nil {
		return err
	}
	for {
		entry, err := d.Log.Append(ctx, d.State.Log, d.parent(), d.State.Saved, p)
		if err := d.recorded(); err != nil {
			return err
		}
		if err == nil {
			if d.State.Log, err = d.State.Log.After(entry); entry.Claim != nil && !entry.Claim.Ended {
				d.hold(entry)
			}
			return errors.Join(err, d.folder.Save(d.State))
		}
		if !errors.Is(err, wslog.ErrLost) {
			return err
		}
		if err := d.fallBehind(ctx); err != nil {
			return err
		}
	}
}

// claim appends a claim. Its id is recorded first, so that a directory which never hears
// the reply does not take the claim for another pod's.
func (d *Dir) claim(ctx context.Context) error {
	if d.recording == nil {
		d.State.Claiming = cmp.Or(d.State.Claiming, wire.NewID())
		if err := d.folder.Save(d.State); err != nil {
			return err
		}
	}
	host, _ := os.Hostname()
	err := d.appendNow(ctx, &wslog.Proposal{ID: d.State.Claiming, Claim: &wslog.Claim{Host: host, Fallback: string(d.Fallback)}})
	return err
}

// recordBesideClaim writes the state of a cold start while its claim is on its way, as
// that takes longer the more deps there are. Nothing else may write it until recorded returns.
func (d *Dir) recordBesideClaim() {
	d.State.Claiming = cmp.Or(d.State.Claiming, wire.NewID())
	state := *d.State
	d.recording = new(errgroup.Group)
	d.recording.Go(func() error { return d.folder.Rewrite(&state) })
}

func (d *Dir) recorded() (err error) {
	if d.recording != nil {
		err, d.recording = d.recording.Wait(), nil
	}
	return err
}

// findOwnClaim looks whether the newest claim is one whose reply was lost.
func (d *Dir) findOwnClaim(ctx context.Context) error {
	if d.State.Claiming == (wire.ID{}) || d.State.Log.Claim.Entry <= d.State.Holds {
		return nil
	}
	entry, err := d.Log.Entry(ctx, d.State.Log.Claim.Entry)
	if err == nil && entry.ID == d.State.Claiming {
		d.hold(entry)
	}
	return err
}

func (d *Dir) hold(claim *wslog.Entry) {
	d.State.Holds, d.State.Lineage.Claim, d.State.Claiming = claim.Number, claim.Number, wire.ID{}
}

// Seed fills the directory of a new workspace, and returns the mode that it is to have, if any.
type Seed func() (wslog.Mode, error)

// Started is how a directory came to be a pod's.
type Started struct {
	// Restored is nil if the disk was kept as it is.
	Restored *Restored
	Seeded   bool
	// Succeeds is set if the claim before this one has not ended, so that its pod may
	// still have a last save to make.
	Succeeds bool
}

// Start makes the disk the workspace's present, and claims it. A directory
// that has work waiting under another's newer claim is
// left as it is, and does not claim. Before the claim, it calls startFill for what is awaited.
func (d *Dir) Start(ctx context.Context, options RestoreOptions, seed Seed, startFill func() error) (*Started, error) {
	started := new(Started)
	var probing sync.WaitGroup
	defer probing.Wait()
	defer func() { _ = d.recorded() }()                      // the start has failed, if it is left to this
	if options.Defer != DeferNone && !d.State.HasLineage() { // it spares the claim a round trip, which finds any failure again
		probing.Go(func() { _ = d.Probe(ctx, d.Remote, d.Binding) })
	}
	keep, claim, err := d.resume(ctx)
	if err == nil && !keep {
		err = d.restoreOrSeed(ctx, options, seed, started)
	}
	if err == nil {
		err = startFill()
	}
	if probing.Wait(); err != nil || !claim {
		return started, err
	}
	if options.Defer != DeferNone {
		options.Defer = deferNoMore
	}
	before := d.State.Log.Claim
	started.Succeeds = before.Entry != 0 && !before.Ended && !d.Owns()
	if err := d.claim(ctx); err != nil {
		return nil, err
	}
	// What was saved before the claim is main, and is on the disk before anything runs.
	if !keep && d.behind() {
		started.Restored, err = d.Restore(ctx, options)
	} else if keep {
		err = d.Settle(ctx, options.Author)
	}
	return started, err
}

// resume decides what a directory that has run before does. Its agent may still be
// running, so it keeps its disk if it can.
func (d *Dir) resume(ctx context.Context) (keep, claim bool, err error) {
	if err := d.prepare(ctx); err != nil || !d.State.HasLineage() || d.State.Restoring != nil {
		return false, true, err
	}
	waiting := len(d.State.Outbox) > 0
	if err := d.CatchUpLog(ctx); err != nil {
		return false, false, err
	}
	if err := d.findOwnClaim(ctx); err != nil {
		return false, false, err
	}
	sight, err := d.Look(ctx, d.noLog)
	if err != nil || !sight.HasLineage || emptied(d.known(), sight.Tree) || d.rebooted() && d.lostInCrash(d.known(), sight.Tree) {
		return false, true, err
	}
	waiting = waiting || listing.Distance(d.State.Newest(), sight.Tree) == listing.Changed
	if log := d.State.Log; waiting && !d.Owns() && log.Fences(d.State.Lineage) && !log.Claim.Ended {
		return true, false, nil
	}
	return d.Owns() && !d.State.Log.Claim.Ended, true, nil
}

func (d *Dir) restoreOrSeed(ctx context.Context, options RestoreOptions, seed Seed, started *Started) (err error) {
	if started.Restored, err = d.Restore(ctx, options); err != nil || started.Restored.Version.Entry != 0 {
		return err
	}
	mode, err := seed()
	if err != nil {
		return err
	}
	override := d.Mode
	d.Mode = cmp.Or(override, mode)
	saved, err := d.Save(ctx, SaveOptions{Author: options.Author, Automatic: true, AllowEmpty: true, Mode: mode})
	d.Mode = override
	if err == nil && saved.Outage != nil {
		err = saved.Outage
	}
	if started.Seeded = d.State.Lineage.Branch == wslog.Main; err == nil && !started.Seeded { // another pod was first
		started.Restored, err = d.Restore(ctx, options)
	}
	return err
}

func (d *Dir) behind() bool {
	return d.State.Lineage.Branch != wslog.Main || d.State.Lineage.Entry != d.State.Log.Branches[wslog.Main]
}

// Unsettled reports whether the directory owns main, and does not stand on its head.
func (d *Dir) Unsettled() bool { return d.Owns() && len(d.State.Outbox) == 0 && d.behind() }

// Settle takes in what another writer saved on main, if the directory owns that. On a
// conflict the disk stays, and the other side goes on a rescued branch.
func (d *Dir) Settle(ctx context.Context, author gitview.Author) error {
	const tries = 4
	for try := 0; d.Unsettled(); try++ {
		if try == tries {
			return ErrHeadMoved
		}
		if d.State.Lineage.Branch != wslog.Main {
			moved, err := d.Move(ctx, MoveOptions{Kind: TakeIn, Ref: wslog.Main, Author: author, Automatic: true})
			if err != nil && !errors.Is(err, ErrHeadMoved) {
				return err
			}
			if err == nil && moved.Outage != nil {
				return nil
			}
			continue
		}
		err := d.fastForward(ctx, author)
		if errors.Is(err, ErrConflicts) || errors.Is(err, apply.ErrInTheWay) { // saving puts the disk's changes on a branch of their own
			_, err = d.Save(ctx, SaveOptions{Author: author, Automatic: true, Autosave: true})
		}
		if err != nil && !errors.Is(err, ErrHeadMoved) {
			return err
		}
	}
	return nil
}

// fastForward takes a disk that has no changes of its own to the head of main.
//
// A pod must be able to save, whatever cuts that short. So what has reached the disk then
// counts as its own change, which the lineage keeps off main until it is merged.
func (d *Dir) fastForward(ctx context.Context, author gitview.Author) error {
	if err := d.CheckRestored(); err != nil {
		return err
	}
	_, err := d.Restore(ctx, RestoreOptions{Author: author, SkipArchives: true, onlyIfClean: true})
	if unfinished := d.State.Restoring; unfinished != nil && unfinished.Boot == fsys.Boot() {
		d.State.Restoring = nil
		return cmp.Or(d.folder.Save(d.State), err)
	}
	return err
}

// Refresh reads what is new in the log, after giving every pending archive an entry.
func (d *Dir) Refresh(ctx context.Context, author gitview.Author, skipArchives bool) error {
	if skipArchives {
		return d.CatchUpLog(ctx)
	}
	if err := d.prepare(ctx); err != nil {
		return err
	}
	if err := d.deliverAll(ctx); err != nil {
		return err
	}
	latest, _, err := d.recoverLatest(ctx, author)
	if err == nil {
		d.State.Log, d.State.Contact = latest, d.contact()
	}
	return err
}

// Latecomers returns the rescued branches whose heads an earlier pod has saved since
// this directory's claim, leaving out those heads that are seen. It adds them to those.
func (d *Dir) Latecomers(ctx context.Context, seen map[uint64]bool) (branches []string, err error) {
	for _, branch := range d.State.Log.Rescued() {
		head := d.State.Log.Branches[branch]
		if !d.Owns() || head < d.State.Holds || seen[head] {
			continue
		}
		entry, err := d.Log.Entry(ctx, head)
		if err != nil {
			return nil, err
		}
		if save := entry.Save; save != nil && save.Branch == branch && save.Holder != 0 && save.Holder < d.State.Holds {
			branches = append(branches, branch)
		} else {
			seen[head] = true
		}
	}
	return branches, nil
}

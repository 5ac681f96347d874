// Package collect takes out of a store what a workspace no longer needs: it thins
// history, repacks content, and removes what is left behind.
//
// Its invariants:
//
//   - It computes liveness itself, from every entry up to the one before its own.
//   - Nothing is removed until an entry has retired it. No later entry can name it
//     then, as its writer has read that one. The grace period only spares readers.
//   - Content leaves a place only once it has been read, checked and stored again.
//     So a listing that lies about a hash cannot cost another its content.
package collect

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/progress"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// mostRaces bounds how often a collection catches up with other writers.
const mostRaces = 50

// ErrBusy means that other writers were always first.
var ErrBusy = errors.New("the workspace is being saved to too quickly to be collected")

// Options describe one collection.
type Options struct {
	Now time.Time
	// Grace is how long what is retired stays for readers, and how old an object must be
	// before it is taken for an orphan.
	Grace  time.Duration
	DryRun bool
	Purge  *Purge
	Heal   *Heal
	// Unfinished are the stores that may hold parts of uploads.
	Unfinished []store.Sweeper
	Progress   *progress.Meter
}

// Tally counts objects.
type Tally struct {
	Objects int
	Bytes   int64
}

func (t *Tally) add(bytes int64) { t.Objects, t.Bytes = t.Objects+1, t.Bytes+bytes }

// Report says what a collection did or, in a dry run, would do.
type Report struct {
	// Collected is set if history was gone through, and not only swept.
	Collected bool
	// Checkpoints lost their deps and state, and Autosaves all.
	Checkpoints, Autosaves int
	// Repacked is the stored bytes of the content that moved.
	Repacked int64
	// Removed is what has gone, and Waiting what will after the grace period.
	Removed, Waiting Tally
	// Unread is the objects with content that could not be read. They stay.
	Unread []string
	Purged Purged
	// Due is when there will be more to do if nothing is saved meanwhile, or zero.
	Due time.Time
}

func (r *Report) dueBy(t time.Time) {
	if !t.IsZero() && (r.Due.IsZero() || t.Before(r.Due)) {
		r.Due = t
	}
}

// Run collects a workspace, which must exist. The log must not be used for anything else.
func Run(ctx context.Context, log *wslog.Log, options Options) (*Report, error) {
	for range mostRaces {
		c, err := start(ctx, log, options)
		if err == nil {
			err = c.run(ctx)
		}
		// Another collection makes all that this one has read out of date.
		if c == nil || !log.Overtaken(ctx, c.state.Collection.Entry, &err) {
			if err != nil {
				return nil, err
			}
			return &c.report, nil
		}
	}
	return nil, ErrBusy
}

// collector is one attempt at a collection.
type collector struct {
	Options
	log     *wslog.Log
	state   wslog.State
	index   *wslog.Index
	shelves shelves
	report  Report
}

func start(ctx context.Context, log *wslog.Log, options Options) (c *collector, err error) {
	c = &collector{Options: options, log: log}
	log.Walking()
	if c.state, err = log.Load(ctx, wslog.State{}); err != nil {
		return nil, err
	}
	if c.state.Last == 0 {
		return nil, wslog.ErrNew
	}
	if c.index, err = log.Index(ctx); err == nil {
		c.shelves, err = list(ctx, log)
	}
	return c, err
}

func (c *collector) run(ctx context.Context) error {
	if c.Purge != nil || c.Heal != nil || c.isDue() {
		if err := c.collect(ctx); err != nil {
			return err
		}
	}
	c.report.dueBy(c.index.Due)
	return c.sweep(ctx)
}

// isDue reports whether a collection could change anything.
func (c *collector) isDue() bool {
	if c.state.Last != c.state.Collection.Entry || !c.index.Due.IsZero() && !c.Now.Before(c.index.Due) {
		return true
	}
	return len(c.garbage(setOf(c.index.Kept), nil)) > 0
}

func (c *collector) collect(ctx context.Context) error {
	s, err := c.newSurvey(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.read(ctx, c.state.Last); err != nil {
		return err
	}
	if err := s.plan(ctx); err != nil {
		return err
	}
	defer s.purge.finish(s)
	if c.report.Collected = true; c.DryRun {
		c.index = c.nextIndex(s, s.staying())
		return nil
	}
	rewrite := c.log.NewRewrite(ctx)
	defer rewrite.Close()
	for range mostRaces {
		if err := c.commit(ctx, s, rewrite); !errors.Is(err, wslog.ErrLost) {
			return err
		}
		if err := c.catchUp(ctx, s); err != nil {
			return err
		}
	}
	return ErrBusy
}

// commit rewrites what the survey has read, and appends the collection.
func (c *collector) commit(ctx context.Context, s *survey, rewrite *wslog.Rewrite) error {
	if err := s.rewrite(ctx, rewrite); err != nil {
		return err
	}
	state, history, err := rewrite.Seal(ctx, c.state)
	if err == nil {
		c.shelves, err = list(ctx, c.log)
	}
	if err != nil {
		return err
	}
	maps.Copy(history, s.live)
	state.Stored = 0
	for object := range history {
		if object.Layer == 0 {
			state.Stored += c.shelves.objects[object.Below()].Size
		}
	}
	var settings wslog.Settings
	if c.Purge != nil {
		settings.Purged = c.Purge.Paths
	}
	if !c.keepsArchive(state.Archive) {
		state.Archive = nil
	}
	index := c.nextIndex(s, history)
	if c.state, err = rewrite.Commit(ctx, state, *index, settings, c.Now); err == nil {
		c.index = index
	}
	return err
}

// catchUp reads what other writers have appended meanwhile. All of it is kept.
func (c *collector) catchUp(ctx context.Context, s *survey) error {
	latest, err := c.log.Load(ctx, wslog.State{})
	switch {
	case err != nil:
		return err
	case latest.Collection.Entry != c.state.Collection.Entry:
		return wslog.ErrCollected
	case latest.Last <= c.state.Last:
		return fmt.Errorf("%w: its listing lags behind its entries", ErrBusy)
	}
	c.state = latest
	return s.read(ctx, latest.Last)
}

// keepsArchive reports whether an archive may stay. A tarball cannot be changed, only replaced.
func (c *collector) keepsArchive(archive *wslog.Archive) bool {
	return c.Purge == nil && !slices.ContainsFunc(archive.Tarballs(), func(t wslog.Tarball) bool { return c.Heal.distrusts(t.Object) })
}

// nextIndex returns the index of a collection that needs the given objects.
func (c *collector) nextIndex(s *survey, needed map[pack.Object]bool) *wslog.Index {
	kept := map[string]bool{}
	for object := range needed {
		kept[object.Below()] = object.Entry == 0
	}
	if c.keepsArchive(c.state.Archive) {
		for _, tarball := range c.state.Archive.Tarballs() {
			kept[tarball.Object.Below()] = true
		}
	}
	maps.DeleteFunc(kept, func(_ string, isKept bool) bool { return !isKept })
	index := &wslog.Index{Kept: slices.Sorted(maps.Keys(kept)), Due: s.retention.due, Retired: s.unswept}
	index.Retired = append(slices.Clip(index.Retired), wslog.Retirement{
		Time: c.Now, First: max(c.state.Collection.Entry, 1), Last: c.state.Last, Objects: c.garbage(kept, s.named),
	})
	return index
}

// garbage returns the objects that are not kept, and are yet to be retired. One that no entry
// has named may be on its way into the log, so it is given time.
func (c *collector) garbage(kept, named map[string]bool) (names []string) {
	retired := c.index.Retires()
	for name, object := range c.shelves.objects {
		if kept[name] || retired[name] || c.shelves.pending[name] {
			continue
		}
		if ripe := object.Modified.Add(max(c.Grace, patience(name))); named[name] || c.Purge != nil || c.Heal.names(name) || !c.Now.Before(ripe) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

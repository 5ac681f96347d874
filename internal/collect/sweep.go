package collect

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// sweep removes what was retired a grace period ago, and what was staged and never used.
// It is safe to repeat, and beside any other.
func (c *collector) sweep(ctx context.Context) (err error) {
	doomed := map[string]store.Object{}
	for _, retired := range c.index.Retired {
		entries, err := c.log.Unstubbed(ctx, retired)
		if err != nil {
			return err
		}
		objects, ripe := c.present(retired), retired.Time.Add(c.Grace)
		tally := &c.report.Waiting
		if c.Grace == 0 || !c.Now.Before(ripe) {
			tally = &c.report.Removed
			maps.Copy(doomed, objects)
			if !c.DryRun {
				err = c.log.Stub(ctx, entries)
			}
		} else if len(entries)+len(objects) > 0 {
			c.report.dueBy(ripe)
		}
		if err != nil {
			return err
		}
		for _, entry := range entries {
			tally.add(entry.Size)
		}
		for _, object := range objects {
			tally.add(object.Size)
		}
	}
	unused, err := c.unused(ctx)
	if err != nil {
		return err
	}
	for name, object := range unused {
		c.report.Removed.add(object.Size)
		doomed[name] = object
	}
	if c.DryRun {
		return nil
	}
	if err := remove(ctx, c.log, doomed); err != nil {
		return err
	}
	return dropUnfinished(ctx, c.log, c.Unfinished, c.Now.Add(-max(c.Grace, wslog.Day)))
}

// present returns the objects of a retirement that are still there. A degraded pod may have
// put one in a marker since.
func (c *collector) present(retired wslog.Retirement) map[string]store.Object {
	objects := map[string]store.Object{}
	for _, name := range retired.Objects {
		if object, there := c.shelves.objects[name]; there && !c.shelves.pending[name] {
			objects[name] = object
		}
	}
	return objects
}

// unswept returns the retirements of which something is left.
func (c *collector) unswept(ctx context.Context) (left []wslog.Retirement, _ error) {
	for _, retired := range c.index.Retired {
		entries, err := c.log.Unstubbed(ctx, retired)
		if err != nil {
			return nil, err
		}
		retired.Objects = slices.DeleteFunc(slices.Clone(retired.Objects), func(name string) bool {
			_, there := c.shelves.objects[name]
			return !there
		})
		if len(entries)+len(retired.Objects) > 0 {
			left = append(left, retired)
		}
	}
	return left, nil
}

// unused returns the staged objects that have waited long enough, and notes when the
// others, and the orphans, will have.
func (c *collector) unused(ctx context.Context) (objects map[string]store.Object, err error) {
	if objects = map[string]store.Object{}; c.Purge != nil { // they hold names
		if objects, err = listDirs(ctx, c.log, []string{hintsDir}); err != nil {
			return nil, err
		}
	}
	for name, object := range c.shelves.staged {
		switch ripe := object.Modified.Add(stagingMargin); {
		case c.shelves.pending[name]:
		case c.Purge != nil || !c.Now.Before(ripe):
			objects[name] = object
		default:
			c.report.dueBy(ripe)
		}
	}
	kept, retired := setOf(c.index.Kept), c.index.Retires()
	for name, object := range c.shelves.objects {
		if !kept[name] && !retired[name] && !c.shelves.pending[name] {
			c.report.dueBy(object.Modified.Add(max(c.Grace, patience(name))))
		}
	}
	return objects, nil
}

func dropUnfinished(ctx context.Context, log *wslog.Log, stores []store.Sweeper, before time.Time) error {
	for _, s := range stores {
		if err := s.DropUploads(ctx, log.Workspace, before); err != nil {
			return err
		}
	}
	return nil
}

// Erase deletes a workspace. Its entries stay as tombstones, so that no writer can bring it back.
// It takes up an earlier call's work.
func Erase(ctx context.Context, log *wslog.Log, unfinished []store.Sweeper) (removed Tally, _ error) {
	if err := log.Bury(ctx); err != nil {
		return removed, err
	}
	objects, err := listDirs(ctx, log, append([]string{"packs", "archives", "archives/pending", hintsDir}, stagingDirs...))
	if err == nil {
		err = remove(ctx, log, objects)
	}
	if err != nil {
		return removed, err
	}
	entries, err := log.Blank(ctx)
	if err != nil {
		return removed, err
	}
	for _, entry := range entries {
		removed.add(entry.Size)
	}
	for _, object := range objects {
		removed.add(object.Size)
	}
	return removed, dropUnfinished(ctx, log, unfinished, time.Now().Add(wslog.Day))
}

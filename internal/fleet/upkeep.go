package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/catalog"
)

const (
	// ErasedTopic is woken when a purge or a deletion has made what replicas cache a leak.
	ErasedTopic = "erased"
	// retryAfter is how long a collection may take, or wait after a failure.
	retryAfter = 6 * time.Hour
)

var itself = access.Grant{Name: "the server", Scope: access.Admin, Workspace: access.All}

// CollectAll collects each workspace within CollectEvery of a change to it, and whenever
// its retention has something to thin or to remove, until the context ends.
func (f *Fleet) CollectAll(ctx context.Context) {
	for looked := (time.Time{}); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(f.CollectEvery, time.Minute)):
		}
		var err error
		if time.Since(looked) > f.CollectEvery { // for writers that go straight to the store, and tell nobody
			if _, _, err = f.List(ctx, itself, catalog.Filter{}); err == nil {
				looked = time.Now()
			}
		}
		if err = cmp.Or(f.collectDue(ctx), err); err != nil && ctx.Err() == nil {
			f.Log.Warn("collection is held up", "cause", err.Error())
		}
	}
}

func (f *Fleet) collectDue(ctx context.Context) error {
	for {
		retry := time.Now().Add(retryAfter)
		name, err := f.Catalog.TakeDue(ctx, retry)
		if name == "" {
			return err
		}
		result, err := f.collect(ctx, itself, name, cairn.GCOptions{})
		if err != nil {
			if ctx.Err() == nil && !errors.Is(err, cairn.ErrDeleted) {
				f.Log.Error("a workspace could not be collected", "workspace", name, "cause", err.Error())
				f.Uncollected.Add(1)
			}
			continue
		}
		f.Log.Info("collected", "workspace", name, "removed_bytes", result.Removed.Bytes, "waiting_bytes", result.Waiting.Bytes)
		if err := f.Catalog.Replan(ctx, name, retry, result.Due); err != nil {
			return err
		}
		// A save that came meanwhile found a collection planned already.
		p, err := f.open(ctx, itself, name, access.Read)
		if err == nil && p.Summary.Uncollected {
			err = f.Catalog.Plan(ctx, name, time.Now().Add(f.CollectEvery))
		}
		if err != nil {
			return err
		}
	}
}

func (f *Fleet) collect(ctx context.Context, who access.Grant, name string, options cairn.GCOptions) (*cairn.GCResult, error) {
	p, err := f.open(ctx, who, name, access.Admin)
	if err != nil {
		return nil, err
	}
	return p.GC(ctx, options)
}

// Collect collects a workspace now.
func (f *Fleet) Collect(ctx context.Context, who access.Grant, name string, options cairn.GCOptions) (result *cairn.GCResult, err error) {
	if result, err = f.collect(ctx, who, name, options); !options.DryRun {
		f.Audit(ctx, who, "gc", name, "", err)
	}
	if err == nil && !options.DryRun && !result.Due.IsZero() {
		err = f.Catalog.Plan(ctx, name, result.Due)
	}
	return result, err
}

// SetPolicy changes what a workspace keeps.
func (f *Fleet) SetPolicy(ctx context.Context, who access.Grant, name string, change cairn.PolicyChange) (result *cairn.PolicyResult, err error) {
	defer func() {
		f.Audit(ctx, who, "policy", name, fmt.Sprintf("%+v", cmp.Or(result, new(cairn.PolicyResult)).Policy), err)
	}()
	w, err := f.workspace(who, name)
	if err == nil {
		result, err = w.Policy(ctx, change)
	}
	if err == nil {
		_, err = f.Changed(ctx, who, name, true)
	}
	return result, err
}

// Purge takes paths out of a workspace's history, and out of every replica's caches.
func (f *Fleet) Purge(ctx context.Context, who access.Grant, name string, paths []string, options cairn.PurgeOptions) (result *cairn.PurgeResult, err error) {
	w, err := f.workspace(who, name)
	if err == nil {
		result, err = w.Purge(ctx, paths, options)
	}
	if options.DryRun {
		return result, err
	}
	if f.Audit(ctx, who, "purge", name, fmt.Sprintf("%.2000q", paths), err); err == nil {
		_, err = f.Changed(ctx, who, name, true)
	}
	return result, err
}

// Delete erases a workspace, from the catalog and every replica's caches too.
func (f *Fleet) Delete(ctx context.Context, who access.Grant, name string) (result *cairn.DeleteResult, err error) {
	defer func() { f.Audit(ctx, who, "delete", name, "", err) }()
	w, err := f.workspace(who, name)
	if err != nil {
		return nil, err
	}
	if rows, err := f.Catalog.Names(ctx, []string{name}); err != nil {
		return nil, err
	} else if result, err = w.Delete(ctx, cairn.DeleteOptions{Unsaved: len(rows) > 0}); err != nil {
		return nil, err
	}
	return result, f.erase(ctx, name)
}

func (f *Fleet) erase(ctx context.Context, name string) error {
	err := f.Catalog.Erase(ctx, name)
	for _, topic := range []string{ErasedTopic, changesTopic(name), commandsTopic(name)} {
		f.Catalog.Wake(ctx, topic)
	}
	return err
}

// workspace returns a workspace for an admin, without reading it.
func (f *Fleet) workspace(who access.Grant, name string) (*cairn.Workspace, error) {
	if err := who.Need(access.Admin, name); err != nil {
		return nil, err
	}
	return f.Store.Workspace(name)
}

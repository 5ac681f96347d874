package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/catalog"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
	"github.com/cairn-workspaces/cairn/internal/store"
)

// probesAtOnce bounds the workspaces that one call asks the store about at a time.
const probesAtOnce = 32

// Health is how a workspace's pod stands.
type Health string

// The states of health.
const (
	Empty    Health = "new"      // it has no checkpoint
	Idle     Health = "idle"     // no pod runs
	Healthy  Health = "healthy"  // a pod is attached
	Detached Health = "detached" // its pod has not stopped, and is not attached to this server
	Degraded Health = "degraded"
	Damaged  Health = "damaged" // it cannot be read
	deleted  Health = "deleted" // no list shows it
)

// Workspace is a workspace in a list.
type Workspace struct {
	catalog.Workspace
	Health Health `json:"health" enum:"new,idle,healthy,detached,degraded,damaged"`
	// Problem is why it cannot be read, if it cannot.
	Problem string `json:"problem,omitempty"`
}

func workspaceOf(who access.Grant, row catalog.Workspace, problem string) Workspace {
	w := Workspace{Workspace: row, Health: Idle, Problem: problem}
	if w.Cause != "" && !who.Has(access.Write, w.Name) { // it may name a private path
		w.Cause = hidden
	}
	switch w.Mode = cmp.Or(w.Mode, cairn.GitOnly); {
	case problem != "":
		w.Health = Damaged
	case row.Entries == 0:
		w.Health = Empty
	case row.Degraded:
		w.Health = Degraded
	case row.Attached:
		w.Health = Healthy
	case row.Claim != 0:
		w.Health = Detached
	}
	return w
}

// Info returns the workspace as a list would show it.
func (p *Project) Info(ctx context.Context) (Workspace, error) {
	row, err := p.Row(ctx)
	return workspaceOf(p.Who, row, ""), err
}

// List returns a page of the workspaces that the caller may see and a filter picks, each
// as the store has it now. Next is the name that the following page comes after, or empty.
func (f *Fleet) List(ctx context.Context, who access.Grant, filter catalog.Filter) (page []Workspace, next string, err error) {
	return f.list(ctx, who, filter, true)
}

// LastKnown is List from the catalog alone, for when the store does not answer.
func (f *Fleet) LastKnown(ctx context.Context, who access.Grant, filter catalog.Filter) (page []Workspace, next string, err error) {
	return f.list(ctx, who, filter, false)
}

func (f *Fleet) list(ctx context.Context, who access.Grant, filter catalog.Filter, askStore bool) (page []Workspace, next string, err error) {
	switch {
	case who.Workspace != access.All && len(filter.Names) > 0 && !slices.Contains(filter.Names, who.Workspace):
		return []Workspace{}, "", nil
	case who.Workspace != access.All:
		filter.Names = []string{who.Workspace}
	}
	if filter.After == "" && askStore {
		if err := f.discover(ctx, filter.Names); err != nil {
			return nil, "", err
		}
	}
	// What the store decides is tested only once each row is fresh.
	candidates := filter
	candidates.Mode, candidates.Rescued, candidates.Degraded = "", false, false
	if candidates.Limit = 500; filter.Limit > 0 && filter.Mode == "" && !filter.Rescued && !filter.Degraded {
		candidates.Limit = filter.Limit + 1
	}
	for page = []Workspace{}; ; {
		batch, err := f.fresh(ctx, who, candidates, askStore)
		if err != nil {
			return nil, "", err
		}
		for _, w := range batch {
			if w.Health == deleted || filter.Mode != "" && w.Mode != filter.Mode || filter.Rescued && w.Rescued == 0 || filter.Degraded && !w.Degraded {
				continue
			}
			if len(page) == filter.Limit && filter.Limit > 0 {
				return page, page[len(page)-1].Name, nil
			}
			page = append(page, w)
		}
		if len(batch) < candidates.Limit {
			return page, "", nil
		}
		candidates.After = batch[len(batch)-1].Name
	}
}

// discover gives a row to each workspace, of those named or of all, that has been saved without the server.
func (f *Fleet) discover(ctx context.Context, names []string) error {
	rows, err := f.Catalog.Names(ctx, names)
	if err == nil && len(names) == 0 {
		names, err = f.Store.Names(ctx)
	}
	if err != nil {
		return err
	}
	slices.Sort(rows)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(probesAtOnce)
	for _, name := range names {
		if _, known := slices.BinarySearch(rows, name); known || cairn.CheckName(name) != nil {
			continue
		}
		group.Go(func() error {
			exists, err := f.Store.Engine().HasEntry(ctx, name, 1)
			if exists {
				_, err = f.Catalog.Add(ctx, name, "")
			}
			return err
		})
	}
	return group.Wait()
}

// fresh returns rows, having brought those that the store has moved on from up to date.
func (f *Fleet) fresh(ctx context.Context, who access.Grant, filter catalog.Filter, askStore bool) ([]Workspace, error) {
	rows, err := f.Catalog.Workspaces(ctx, filter)
	if err != nil {
		return nil, err
	}
	workspaces := make([]Workspace, len(rows))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(probesAtOnce)
	for i, row := range rows {
		if !askStore {
			workspaces[i] = workspaceOf(who, row, "")
			continue
		}
		group.Go(func() error {
			changed, err := f.Store.Engine().HasEntry(ctx, row.Name, row.Entries+1)
			if workspaces[i] = workspaceOf(who, row, ""); !changed {
				return err
			}
			p, err := f.open(ctx, who, row.Name, access.Read)
			switch {
			case err == nil:
				workspaces[i], err = p.Info(ctx)
			case errors.Is(err, cairn.ErrDeleted):
				workspaces[i].Health, err = deleted, nil
			case isDamage(err): // it fails alone
				workspaces[i], err = workspaceOf(who, row, err.Error()), nil
			}
			return err
		})
	}
	return workspaces, group.Wait()
}

// isDamage tells a fault of one workspace from one of the store or the database.
func isDamage(err error) bool {
	return slices.ContainsFunc([]error{cairn.ErrCorrupt, cairn.ErrNewerFormat, cairn.ErrKey, cairn.ErrLimit, store.ErrNotFound, store.ErrShort, store.ErrTooLarge},
		func(damage error) bool { return errors.Is(cairn.AsError(err), damage) })
}

// Create makes a workspace's row. It has no history until its first pod, save or push.
func (f *Fleet) Create(ctx context.Context, who access.Grant, name string, labels map[string]string, mode cairn.Mode) (_ Workspace, err error) {
	defer func() { f.Audit(ctx, who, "create", name, fmt.Sprint(labels), err) }()
	if mode != "" || len(labels) > 0 { // both decide what a rollout does to it
		err = who.Need(access.Admin, name)
	}
	if err = cmp.Or(err, checkLabels(labels)); err != nil {
		return Workspace{}, err
	}
	p, err := f.open(ctx, who, name, access.Write)
	if err == nil && mode == "" {
		mode, err = f.DefaultMode(ctx)
	}
	if err != nil {
		return Workspace{}, err
	}
	if added, err := f.Catalog.Add(ctx, name, mode); err != nil || !added {
		return Workspace{}, cmp.Or(err, error(httpapi.Failf(cairn.ErrExists, "there is a workspace %s already; choose another name", name)))
	}
	if err := f.Catalog.Label(ctx, name, labels); err != nil {
		return Workspace{}, err
	}
	return p.Info(ctx)
}

// Label sets labels, and removes those whose value is empty.
func (f *Fleet) Label(ctx context.Context, who access.Grant, name string, labels map[string]string) (w Workspace, err error) {
	defer func() { f.Audit(ctx, who, "label", name, fmt.Sprint(labels), err) }()
	p, err := f.open(ctx, who, name, access.Admin)
	if err == nil {
		w, err = p.Info(ctx)
	}
	if err != nil {
		return w, err
	}
	maps.Copy(w.Labels, labels)
	maps.DeleteFunc(w.Labels, func(_, value string) bool { return value == "" })
	if err = cmp.Or(checkLabels(labels), checkLabels(w.Labels)); err == nil {
		err = f.Catalog.Label(ctx, name, labels)
	}
	return w, err
}

// Fork makes a new workspace from a checkpoint. That hands on private content, so it takes write scope for both.
func (f *Fleet) Fork(ctx context.Context, who access.Grant, name, to string, options cairn.ForkOptions) (result *cairn.ForkResult, err error) {
	defer func() { f.Audit(ctx, who, "fork", name, "to "+to, err) }()
	if err := cmp.Or(who.Need(access.Write, name), who.Need(access.Write, to)); err != nil {
		return nil, err
	}
	p, err := f.Open(ctx, who, name)
	if err != nil {
		return nil, err
	}
	options.Ref = p.Ref(ctx, options.Ref)
	if result, err = p.As(authorOf(who)).Fork(ctx, to, options); err != nil {
		return nil, err
	}
	_, err = f.Open(ctx, who, to)
	return result, err
}

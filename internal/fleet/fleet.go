// Package fleet is what a server does, for its API, its git routes and its web pages
// alike: it checks who is asking, keeps the catalog in step with the store, and gets each
// change to wherever the workspace's directory is.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/catalog"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
	"github.com/cairn-workspaces/cairn/internal/lru"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/workdir"
)

// Fleet is a store and its catalog. It is safe for concurrent use.
type Fleet struct {
	Store     *cairn.Store
	Catalog   *catalog.Catalog
	Authority *access.Authority
	Log       *slog.Logger
	// Local, if set, carries out the commands for its workspace in place of a pod.
	Local Directory
	// Arbitrated is set if the bucket lacks create-only writes, so that the catalog decides each.
	Arbitrated bool
	// CollectEvery is how soon after a change a workspace is collected. With zero it never is, unasked.
	CollectEvery time.Duration
	// Uncollected counts the collections of its own that have failed.
	Uncollected atomic.Int64

	copied   *lru.Cache[version, struct{}] // what the catalog is known to have
	purges   *lru.Cache[version, struct{}] // the same, by the entry of a purge
	watchers watchers
}

type version struct {
	workspace string
	entries   uint64
}

// New returns the fleet of a store, having found out whether that has create-only writes.
// A local directory, which may be nil, finds that out for itself.
func New(ctx context.Context, s *cairn.Store, c *catalog.Catalog, authority *access.Authority, log *slog.Logger, local Directory) (*Fleet, error) {
	f := &Fleet{Store: s, Catalog: c, Authority: authority, Log: log, Local: local, copied: lru.New[version, struct{}](20_000)}
	f.watchers.counts, f.purges = map[string]int{}, lru.New[version, struct{}](20_000)
	remote := &s.Engine().Remote
	if local != nil {
		return f, nil
	}
	if remote.Path != "" {
		_, err := s.Names(ctx)
		return f, err
	}
	err := store.Probe(ctx, remote, ".server/probe")
	if f.Arbitrated = errors.Is(err, store.ErrUnsafe); f.Arbitrated {
		log.Warn("the bucket lacks create-only writes, so the database decides them; every writer must go through this server")
		s.Arbitrate(c.Arbitrate)
		return f, nil
	}
	return f, err
}

// Explain returns any error of this package's as its caller should be told of it.
func (f *Fleet) Explain(err error) *cairn.Error {
	if errors.Is(err, catalog.ErrUnavailable) && !errors.Is(err, context.Canceled) {
		f.Log.Error("the database failed", "cause", err.Error())
		return httpapi.Failf(httpapi.ErrUnavailable, "the server's database failed; try again")
	}
	return cairn.AsError(err)
}

// Authenticate returns what a token allows now.
func (f *Fleet) Authenticate(ctx context.Context, token string) (access.Grant, error) {
	who, err := f.Authority.Verify(token)
	if err == nil {
		err = f.Recheck(ctx, who)
	}
	return who, err
}

// Recheck fails once a grant has ended, for a request that lasts.
func (f *Fleet) Recheck(ctx context.Context, who access.Grant) error {
	revoked, err := f.Catalog.Revoked(ctx, who.ID)
	if revoked || time.Now().After(who.ExpiresAt) {
		return access.Unauthorized("the token has been revoked, or has expired; get a new one")
	}
	return err
}

// Audit records who changed, or tried to change, what.
func (f *Fleet) Audit(ctx context.Context, who access.Grant, action, workspace, detail string, failure error) {
	event := catalog.Event{Token: who.ID, Actor: who.Name, Action: action, Workspace: workspace, Detail: detail, Outcome: "ok"}
	if failure != nil {
		event.Outcome = string(cairn.AsError(failure).Code)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if err := f.Catalog.Record(ctx, event); err != nil { // the change has been made, so the log must do
		f.Log.Error("an event is missing from the audit log", "event", event, "cause", err.Error())
	}
}

// Project is a workspace as of one moment, for one caller. Reading through it needs no further check.
type Project struct {
	*cairn.Workspace
	Summary *cairn.Summary
	Who     access.Grant
	fleet   *Fleet
}

// Open returns a workspace as it is in the store now, and gives its new checkpoints their rows.
func (f *Fleet) Open(ctx context.Context, who access.Grant, name string) (*Project, error) {
	p, err := f.open(ctx, who, name, access.Read)
	if err == nil && p.Summary.Entries == 0 {
		_, err = p.Row(ctx)
	}
	return p, err
}

// open is Open for a workspace that need not exist.
func (f *Fleet) open(ctx context.Context, who access.Grant, name string, scope access.Scope) (*Project, error) {
	if err := who.Need(scope, name); err != nil {
		return nil, err
	}
	w, err := f.Store.Workspace(name)
	if err != nil {
		return nil, err
	}
	p := &Project{Who: who, fleet: f}
	if p.Workspace, p.Summary, err = w.Pin(ctx); errors.Is(err, cairn.ErrDeleted) {
		if rows, _ := f.Catalog.Workspaces(ctx, catalog.Filter{Names: []string{name}}); len(rows) > 0 { // it was done without this server
			_ = f.erase(ctx, name)
		}
	}
	if err != nil {
		return nil, err
	}
	return p, p.copyToCatalog(ctx)
}

func (p *Project) copyToCatalog(ctx context.Context) error {
	const batch = 1000
	f, s := p.fleet, p.Summary
	if _, copied := f.copied.Get(version{s.Workspace, s.Entries}); copied || s.Entries == 0 {
		return nil
	}
	if _, noted := f.purges.Get(version{s.Workspace, s.Purge}); s.Purge != 0 && !noted {
		if err := f.Catalog.NotePurge(ctx, s.Workspace, s.Purge); err != nil {
			return err
		}
		f.purges.Put(version{s.Workspace, s.Purge}, struct{}{}, 1)
		f.Catalog.Wake(ctx, ErasedTopic)
	}
	// Rows go in in order, so the highest says which are missing.
	last, err := f.Catalog.LastCheckpoint(ctx, s.Workspace)
	for ; err == nil && last < s.Checkpoints; last += batch {
		count := min(batch, s.Checkpoints-last)
		var rows []cairn.Checkpoint
		if rows, err = p.Log(ctx, cairn.LogOptions{Before: last + count + 1, Limit: int(count)}); err == nil {
			slices.Reverse(rows)
			err = f.Catalog.AddCheckpoints(ctx, s.Workspace, rows)
		}
	}
	if err == nil {
		err = f.Catalog.Update(ctx, s, time.Now().Add(f.CollectEvery))
	}
	if err == nil {
		f.copied.Put(version{s.Workspace, s.Entries}, struct{}{}, 1)
	}
	return err
}

// Row returns the workspace's row of the catalog.
func (p *Project) Row(ctx context.Context) (catalog.Workspace, error) {
	rows, err := p.fleet.Catalog.Workspaces(ctx, catalog.Filter{Names: []string{p.Name()}})
	if len(rows) == 0 {
		return catalog.Workspace{}, cmp.Or(err, error(httpapi.Failf(cairn.ErrNotFound, "there is no workspace %s", p.Name())))
	}
	return rows[0], err
}

// Ref returns a ref that means the same, and is quicker to look up: the log would search all of its history for a commit.
func (p *Project) Ref(ctx context.Context, ref string) string {
	const shortestUnlikeName = 7
	if len(ref) < shortestUnlikeName || strings.Trim(ref, "0123456789abcdef") != "" || p.HasName(ref) {
		return ref
	}
	if numbers, _ := p.fleet.Catalog.ByCommit(ctx, p.Name(), ref); len(numbers) == 1 && numbers[0] <= p.Summary.Checkpoints {
		return fmt.Sprint(numbers[0])
	}
	return ref
}

// hidden stands for what a read token may not see.
const hidden = "(hidden)"

// Shown returns a checkpoint as the caller may see it. The paths that it missed may be private ones.
func (p *Project) Shown(c cairn.Checkpoint) cairn.Checkpoint {
	if !p.Who.Has(access.Write, p.Name()) {
		one := []cairn.Path{hidden}
		c.Skipped, c.Unsettled = slices.Repeat(one, len(c.Skipped)), slices.Repeat(one, len(c.Unsettled))
	}
	return c
}

// Checkpoints returns a page of all branches' checkpoints, newest first, from a number
// down or from the newest. Next is where the following page starts, or zero.
func (p *Project) Checkpoints(ctx context.Context, from uint64, limit int) (page []cairn.Checkpoint, next uint64, err error) {
	if from != 0 {
		from++
	}
	page, err = p.Log(ctx, cairn.LogOptions{Before: from, Limit: limit})
	for i := range page {
		page[i], next = p.Shown(page[i]), page[i].Number-1
	}
	return page, next, err
}

// Compare returns a checkpoint, and its difference from another or, if from is empty, from its parent.
func (p *Project) Compare(ctx context.Context, from, to string, paths ...string) (cairn.Checkpoint, *cairn.Diff, error) {
	var checkpoint *cairn.Checkpoint
	var diff *cairn.Diff
	var err error
	if to = p.Ref(ctx, to); from == "" {
		checkpoint, diff, err = p.Show(ctx, to, paths...)
	} else if checkpoint, err = p.Describe(ctx, to); err == nil {
		diff, err = p.Diff(ctx, cairn.DiffOptions{From: p.Ref(ctx, from), To: cmp.Or(to, "main"), Paths: paths})
	}
	if err != nil {
		return cairn.Checkpoint{}, nil, err
	}
	return p.Shown(*checkpoint), diff, nil
}

// Activity sums up the checkpoints since a time, in periods of one length.
func (p *Project) Activity(ctx context.Context, since time.Time, period time.Duration) ([]catalog.Period, error) {
	return p.fleet.Catalog.Activity(ctx, p.Name(), since, period)
}

// Stored returns the engine's side of a workspace, for a caller with a scope.
func (f *Fleet) Stored(who access.Grant, scope access.Scope, name string) (*workdir.Stored, error) {
	if err := cmp.Or(who.Need(scope, name), cairn.CheckName(name)); err != nil {
		return nil, err
	}
	return f.Store.Engine().Workspace(name), nil
}

func checkLabels(labels map[string]string) error {
	const most, longest = 64, 128
	for name, value := range labels {
		if len(labels) > most || name == "" || max(len(name), len(value)) > longest || strings.ContainsAny(name, "=, ") || strings.Contains(value, ",") || !wire.IsPlain(name+value) {
			return httpapi.Failf(cairn.ErrInvalid, "give at most %d labels, each with a name and a value of at most %d bytes of printable text; a name has no space or '=', and neither has a comma", most, longest)
		}
	}
	return nil
}

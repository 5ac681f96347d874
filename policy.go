package cairn

import (
	"context"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Policy says how much a workspace keeps. Source history is always kept, and so is all of
// a checkpoint that has a tag or a name, is on a rescued branch, or is the head.
type Policy struct {
	// KeepAll is the seconds for which every checkpoint and autosave is kept whole.
	KeepAll int64 `json:"keep_all_seconds"`
	// KeepDaily is the days for which the last checkpoint of each, by UTC, is kept whole.
	KeepDaily int64 `json:"keep_daily_days"`
	// Quota is the stored bytes past which a save is refused, or zero for no limit.
	Quota int64 `json:"quota_bytes"`
}

// PolicyChange sets those parts of a [Policy] that are not nil.
type PolicyChange struct {
	KeepAll   *int64 `json:"keep_all_seconds,omitempty"`
	KeepDaily *int64 `json:"keep_daily_days,omitempty"`
	Quota     *int64 `json:"quota_bytes,omitempty"`
	// Allow lets purged paths be saved again.
	Allow []string `json:"allow,omitempty"`
}

// PolicyResult is a workspace's policy, and how it stands against its quota.
type PolicyResult struct {
	Workspace string `json:"workspace"`
	Policy
	// Stored is what counts towards the quota: all that the last collection kept, and the
	// content that has been added since. Archives do not count.
	Stored int64 `json:"stored_bytes"`
	// Purged paths are never saved.
	Purged []Path `json:"purged"`
}

// Policy changes the workspace's policy, and returns it. The zero change only reads it.
// Through a server a change takes admin scope.
func (w *Workspace) Policy(ctx context.Context, change PolicyChange) (_ *PolicyResult, err error) {
	defer explain(&err)
	if w.Name() == "" {
		return nil, w.errUnnamed(ctx)
	}
	dir := w.detached(w.Name()).stored.Dir(nil)
	if err := dir.CatchUpLog(ctx); err != nil {
		return nil, err
	}
	if dir.State.Log.Last == 0 {
		return nil, w.errNoSuchWorkspace()
	}
	changes, err := change.to(dir.State.Log.Settings)
	if err == nil && (changes.Policy != nil || len(changes.Allowed) > 0) {
		if _, err = dir.Set(ctx, changes); err == nil {
			w.tellDirectory(ctx)
		}
	}
	if err != nil {
		return nil, err
	}
	return policyOf(w.Name(), dir.State.Log), nil
}

func policyOf(name string, state wslog.State) *PolicyResult {
	return &PolicyResult{Workspace: name, Policy: Policy(state.Settings.Keeps()), Stored: state.Stored, Purged: append([]Path{}, state.Settings.Purged...)}
}

// to returns the settings that the change would make different.
func (c PolicyChange) to(settings wslog.Settings) (changes wslog.Settings, _ error) {
	policy := settings.Keeps()
	for part, value := range map[*int64]*int64{&policy.KeepAll: c.KeepAll, &policy.KeepDaily: c.KeepDaily, &policy.Quota: c.Quota} {
		if value != nil {
			*part = *value
		}
	}
	if !policy.Valid() {
		return changes, failf(ErrInvalid, "no part of a policy may be negative, and no time longer than %d days", wslog.MostDays)
	}
	if policy != settings.Keeps() {
		changes.Policy = &policy
	}
	paths, err := cleanPaths(c.Allow)
	for _, path := range paths {
		if !slices.Contains(settings.Purged, Path(path)) {
			return changes, failf(ErrNotFound, "%s has not been purged; `cairn policy` lists the paths that have", Path(path))
		}
		changes.Allowed = append(changes.Allowed, Path(path))
	}
	return changes, err
}

// tellDirectory has the directory read a change that was made without it. Any other learns of it as it next saves.
func (w *Workspace) tellDirectory(ctx context.Context) {
	if bound, _, _ := w.home().Binding(w.root); w.stored == nil && bound == w.binding(w.Name()) {
		_ = w.write(ctx, false, func(dir *workdir.Dir) error { return dir.Learn(ctx) })
	}
}

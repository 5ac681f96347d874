package wslog

import (
	"cmp"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Settings belong to the workspace, so that all of its writers agree on them.
type Settings struct {
	Released     []wire.Path `json:"released,omitempty"` // in byte order
	LFSThreshold int64       `json:"lfs_threshold,omitempty"`
	Mode         Mode        `json:"mode,omitempty"`
	// Withdrawn is set once a source file has become private. From then on a pack of
	// source may hold bytes that a fork must not get.
	Withdrawn bool    `json:"withdrawn,omitempty"`
	Policy    *Policy `json:"policy,omitempty"`
	// Purged paths are never saved again. Allowed, in an entry, takes some off that list.
	Purged  []wire.Path `json:"purged,omitempty"`
	Allowed []wire.Path `json:"allowed,omitempty"`
}

// Policy says how much a workspace keeps.
type Policy struct {
	// KeepAll is the seconds for which every save is kept whole, and KeepDaily the days
	// for which the last checkpoint of each is.
	KeepAll   int64 `json:"keep_all"`
	KeepDaily int64 `json:"keep_daily"`
	// Quota bounds State.Stored, unless it is zero.
	Quota int64 `json:"quota,omitempty"`
}

// Day is the unit of Policy.KeepDaily. Days are those of UTC.
const Day = 24 * time.Hour

// MostDays bounds both times of a policy.
const MostDays = 36_500

// Valid reports whether a policy is within the limits.
func (p Policy) Valid() bool {
	return min(p.KeepAll, p.KeepDaily, p.Quota) >= 0 && max(p.KeepAll/int64(Day.Seconds()), p.KeepDaily) <= MostDays
}

// Keeps returns the workspace's policy, or the default one.
func (s Settings) Keeps() Policy {
	return *cmp.Or(s.Policy, &Policy{KeepAll: int64(Day.Seconds()), KeepDaily: 30})
}

// Bars reports whether a path has been purged.
func (s Settings) Bars(path string) bool {
	return slices.ContainsFunc(s.Purged, func(purged wire.Path) bool { return listing.Within(path, string(purged)) })
}

func (s Settings) valid() bool {
	return s.LFSThreshold >= 0 && s.Mode.Valid() && s.Keeps().Valid() && !slices.Contains(s.Purged, "")
}

// forAdmin names a change that no sandbox may make, if there is one.
func (s Settings) forAdmin() string {
	switch {
	case s.Policy != nil:
		return "set the policy"
	case len(s.Allowed) > 0:
		return "allow a purged path"
	}
	return ""
}

// With returns the settings after an entry has changed some.
func (s Settings) With(changes Settings) Settings {
	s.Released, s.Purged = union(s.Released, changes.Released), union(s.Purged, changes.Purged)
	if len(changes.Allowed) > 0 {
		s.Purged = slices.DeleteFunc(slices.Clone(s.Purged), func(path wire.Path) bool { return slices.Contains(changes.Allowed, path) })
	}
	s.Withdrawn, s.Policy = s.Withdrawn || changes.Withdrawn, cmp.Or(changes.Policy, s.Policy)
	s.LFSThreshold, s.Mode = cmp.Or(changes.LFSThreshold, s.LFSThreshold), cmp.Or(changes.Mode, s.Mode)
	return s
}

func union(sorted, more []wire.Path) []wire.Path {
	if len(more) == 0 {
		return sorted
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(sorted, more))))
}

package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/catalog"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
)

const (
	defaultModeSetting = "default_mode"

	// A soak in dual_shadow doubles a workspace's writes, so it is for few, and not for long.
	mostShadowed  = 10
	longestShadow = 7 * 24 * time.Hour
)

// DefaultMode returns the mode in which new workspaces start.
func (f *Fleet) DefaultMode(ctx context.Context) (cairn.Mode, error) {
	mode, err := f.Catalog.Setting(ctx, defaultModeSetting)
	return cmp.Or(cairn.Mode(mode), cairn.GitOnly), err
}

// SetDefaultMode sets it. Workspaces that exist keep theirs.
func (f *Fleet) SetDefaultMode(ctx context.Context, who access.Grant, mode cairn.Mode) (err error) {
	defer func() { f.Audit(ctx, who, "default mode", "", string(mode), err) }()
	if err := who.Need(access.Admin, access.All); err != nil {
		return err
	}
	return f.Catalog.SetSetting(ctx, defaultModeSetting, string(mode))
}

// FirstMode returns the mode in which one workspace is to start.
func (f *Fleet) FirstMode(ctx context.Context, who access.Grant, name string) (cairn.Mode, error) {
	if err := cmp.Or(who.Need(access.Write, name), cairn.CheckName(name)); err != nil {
		return "", err
	}
	rows, err := f.Catalog.Workspaces(ctx, catalog.Filter{Names: []string{name}})
	if err != nil || len(rows) == 0 || rows[0].FirstMode == "" {
		mode, failure := f.DefaultMode(ctx)
		return mode, cmp.Or(err, failure)
	}
	return rows[0].FirstMode, nil
}

// Cohort picks workspaces: those that match all that is set. It must name some, or be All.
type Cohort struct {
	Workspaces []string          `json:"workspaces,omitempty" maxItems:"1000"`
	Labels     map[string]string `json:"labels,omitempty"`
	From       cairn.Mode        `json:"from,omitempty" enum:"git_only,dual_shadow,s3" doc:"Only those that are in this mode."`
	All        bool              `json:"all,omitempty"`
}

func (f *Fleet) members(ctx context.Context, who access.Grant, c Cohort) ([]Workspace, error) {
	if len(c.Workspaces)+len(c.Labels) == 0 && c.From == "" && !c.All {
		return nil, httpapi.Failf(cairn.ErrInvalid, "the cohort is empty; name workspaces, labels or a mode to go from, or ask for all")
	}
	if len(c.Workspaces) > 0 { // a misspelt name must not pass for one that needs no change
		named, _, err := f.List(ctx, who, catalog.Filter{Names: c.Workspaces})
		for _, name := range c.Workspaces {
			if err == nil && !slices.ContainsFunc(named, func(w Workspace) bool { return w.Name == name }) {
				err = cmp.Or(who.Need(access.Read, name), error(httpapi.Failf(cairn.ErrNotFound, "there is no workspace %q; nothing was done", name)))
			}
		}
		if err != nil {
			return nil, err
		}
	}
	members, _, err := f.List(ctx, who, catalog.Filter{Names: c.Workspaces, Labels: c.Labels, Mode: c.From})
	return members, err
}

// Switch is what a rollout did, or would do, to one workspace.
type Switch struct {
	Workspace string       `json:"workspace"`
	From      cairn.Mode   `json:"from"`
	To        cairn.Mode   `json:"to"`
	Changed   bool         `json:"changed"`
	Error     *cairn.Error `json:"error,omitempty"`
}

// Rollout is the setting of a cohort's mode.
type Rollout struct {
	Cohort
	Mode   cairn.Mode `json:"mode" enum:"git_only,dual_shadow,s3"`
	DryRun bool       `json:"dry_run,omitempty"`
	Force  bool       `json:"force,omitempty" doc:"Allows more than 10 workspaces in dual_shadow."`
}

// Roll sets a cohort's mode, which each pod takes at its next start. A workspace that fails does so alone.
func (f *Fleet) Roll(ctx context.Context, who access.Grant, r Rollout) ([]Switch, error) {
	if err := who.Need(access.Admin, who.Workspace); err != nil {
		return nil, err
	}
	members, err := f.members(ctx, who, r.Cohort)
	if err != nil {
		return nil, err
	}
	switches, changing := make([]Switch, len(members)), 0
	for i, w := range members {
		if switches[i] = (Switch{Workspace: w.Name, From: w.Mode, To: r.Mode, Changed: w.Mode != r.Mode}); switches[i].Changed {
			changing++
		}
	}
	if r.Mode == cairn.DualShadow && changing > 0 && !r.Force {
		shadowed, err := f.Catalog.Workspaces(ctx, catalog.Filter{Mode: cairn.DualShadow})
		if err != nil || changing+len(shadowed) > mostShadowed {
			return nil, cmp.Or(err, error(httpapi.Failf(cairn.ErrLimit, "that would put more than %d workspaces in dual_shadow, which doubles their writes; choose fewer, or force it", mostShadowed)))
		}
	}
	var group errgroup.Group
	group.SetLimit(probesAtOnce)
	for i, w := range members {
		if s := &switches[i]; !r.DryRun && (s.Changed || w.Health == Empty) {
			group.Go(func() error {
				err := f.setMode(ctx, who, w, r.Mode)
				s.Changed, s.Error = s.Changed && err == nil, f.Explain(err)
				f.Audit(ctx, who, "mode", w.Name, string(w.Mode)+" to "+string(r.Mode), err)
				return nil
			})
		}
	}
	return switches, group.Wait()
}

func (f *Fleet) setMode(ctx context.Context, who access.Grant, member Workspace, mode cairn.Mode) error {
	if member.Health == Empty {
		return f.Catalog.SetFirstMode(ctx, member.Name, mode)
	}
	w, err := f.Store.Workspace(member.Name)
	if err == nil {
		_, err = w.SetMode(ctx, mode)
	}
	if err == nil {
		_, err = f.Changed(ctx, who, member.Name, false)
	}
	return err
}

// ParityRow is one workspace of a parity report.
type ParityRow struct {
	Workspace string        `json:"workspace"`
	Equal     bool          `json:"equal"`
	Overdue   bool          `json:"overdue" doc:"It has been in dual_shadow for more than 7 days."`
	Parity    *cairn.Parity `json:"parity,omitempty"`
	Error     *cairn.Error  `json:"error,omitempty"`
}

// Parity compares each member's newest archive with its log, and counts its checkpoints within a window.
func (f *Fleet) Parity(ctx context.Context, who access.Grant, cohort Cohort, window time.Duration) ([]ParityRow, error) {
	if err := who.Need(access.Admin, who.Workspace); err != nil { // it reads every byte
		return nil, err
	}
	members, err := f.members(ctx, who, cohort)
	members = slices.DeleteFunc(members, func(w Workspace) bool { return w.Health == Empty })
	rows := make([]ParityRow, len(members))
	var group errgroup.Group
	group.SetLimit(4)
	for i, member := range members {
		group.Go(func() error {
			row := ParityRow{Workspace: member.Name, Overdue: member.Mode == cairn.DualShadow && time.Since(member.ModeSince) > longestShadow}
			w, err := f.Store.Workspace(member.Name)
			if err == nil {
				row.Parity, err = w.Parity(ctx, window)
			}
			row.Equal, row.Error = err == nil, cairn.AsError(err)
			rows[i] = row
			return nil
		})
	}
	return rows, errors.Join(err, group.Wait())
}

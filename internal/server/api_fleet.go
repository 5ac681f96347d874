package server

import (
	"context"
	"time"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/catalog"
	"github.com/cairn-workspaces/cairn/internal/fleet"
)

// Settings are the fleet's.
type Settings struct {
	DefaultMode cairn.Mode `json:"default_mode" enum:"git_only,dual_shadow,s3" doc:"The mode in which a pod starts a new workspace."`
}

// Switches is what a rollout did, or would do.
type Switches struct {
	Workspaces []fleet.Switch `json:"workspaces"`
	DryRun     bool           `json:"dry_run"`
}

// ParityQuery asks for a parity report.
type ParityQuery struct {
	fleet.Cohort
	Hours int `json:"hours,omitempty" minimum:"1" maximum:"87600" doc:"How far back to count checkpoints. The default is 24."`
}

// ParityReport has a row for each member of a cohort that has a history.
type ParityReport struct {
	Equal      bool              `json:"equal"`
	Workspaces []fleet.ParityRow `json:"workspaces"`
}

// AuditPage is a page of the audit log, newest first.
type AuditPage struct {
	Events []catalog.Event `json:"events"`
	Next
}

// adminPage is the input of a list that is for admins.
type adminPage struct {
	Paging
	Workspace string `query:"workspace"`
}

func (s *Server) routeFleet() {
	route(s, operation("getSettings", "GET /api/fleet/settings", "Get the fleet's settings"), func(ctx context.Context, _ *struct{}) (settings Settings, err error) {
		if err = caller(ctx).Need(access.Read, access.All); err == nil {
			settings.DefaultMode, err = s.fleet.DefaultMode(ctx)
		}
		return settings, err
	})
	route(s, operation("setSettings", "PUT /api/fleet/settings", "Set the fleet's settings"), func(ctx context.Context, in *struct{ Body Settings }) (Settings, error) {
		return in.Body, s.fleet.SetDefaultMode(ctx, caller(ctx), in.Body.DefaultMode)
	})
	route(s, operation("setMode", "POST /api/fleet/mode", "Set the mode of a list or a labelled cohort"), func(ctx context.Context, in *struct{ Body fleet.Rollout }) (Switches, error) {
		switches, err := s.fleet.Roll(ctx, caller(ctx), in.Body)
		return Switches{switches, in.Body.DryRun}, err
	})
	route(s, operation("getParity", "POST /api/fleet/parity", "Compare a cohort's archives with their logs, and count checkpoints"), func(ctx context.Context, in *struct{ Body ParityQuery }) (ParityReport, error) {
		rows, err := s.fleet.Parity(ctx, caller(ctx), in.Body.Cohort, time.Duration(in.Body.Hours)*time.Hour)
		report := ParityReport{Equal: true, Workspaces: rows}
		for _, row := range rows {
			report.Equal = report.Equal && row.Equal
		}
		return report, err
	})
	route(s, operation("listEvents", "GET /api/audit", "Read the audit log"), func(ctx context.Context, in *adminPage) (page AuditPage, err error) {
		if err = caller(ctx).Need(access.Admin, in.Workspace); err == nil {
			page.Events, err = s.fleet.Catalog.Events(ctx, in.Workspace, in.Cursor, in.Limit+1)
		}
		page.Events, page.Next = cut(page.Events, in.Limit, func(e catalog.Event) string { return e.ID })
		return page, err
	})
}

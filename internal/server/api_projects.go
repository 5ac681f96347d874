package server

import (
	"context"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/catalog"
	"github.com/cairn-workspaces/cairn/internal/fleet"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
)

// ProjectPage is a page of workspaces, by name.
type ProjectPage struct {
	Projects []fleet.Workspace `json:"projects"`
	Next
}

// Status is how a workspace stands.
type Status struct {
	fleet.Workspace
	Head      *cairn.Checkpoint `json:"head,omitempty" doc:"The last checkpoint of main."`
	Autosaved bool              `json:"autosaved" doc:"A save has followed it."`
	Branches  []string          `json:"rescued" doc:"The rescued branches."`
	Published []cairn.Tag       `json:"published" doc:"The newest tag of each subdomain."`
	Host      string            `json:"host,omitempty" doc:"Where its pod runs."`
}

// Activity is a workspace's checkpoints over time.
type Activity struct {
	Periods []catalog.Period `json:"periods"`
}

func (s *Server) routeProjects() {
	route(s, operation("listProjects", "GET /api/projects", "List workspaces"), func(ctx context.Context, in *struct {
		Paging
		Search   string     `query:"search" doc:"Part of the name."`
		Labels   []string   `query:"label,explode" doc:"Each as name=value."`
		Mode     cairn.Mode `query:"mode" enum:"git_only,dual_shadow,s3"`
		Degraded bool       `query:"degraded"`
		Rescued  bool       `query:"rescued"`
	},
	) (page ProjectPage, err error) {
		filter := catalog.Filter{Contains: in.Search, Labels: map[string]string{}, Mode: in.Mode, Degraded: in.Degraded, Rescued: in.Rescued, After: in.Cursor, Limit: in.Limit}
		for _, label := range in.Labels {
			name, value, found := strings.Cut(label, "=")
			if filter.Labels[name] = value; !found {
				return page, httpapi.Failf(cairn.ErrInvalid, "the label %q is not of the form name=value", label)
			}
		}
		page.Projects, page.NextCursor, err = s.fleet.List(ctx, caller(ctx), filter)
		return page, err
	})

	type NewProject struct {
		Name   string            `json:"name"`
		Labels map[string]string `json:"labels,omitempty"`
		Mode   cairn.Mode        `json:"mode,omitempty" enum:"git_only,dual_shadow,s3" doc:"The default is the fleet's."`
	}
	route(s, operation("createProject", "POST /api/projects", "Create a workspace, which has no history until its first pod, save or push"),
		func(ctx context.Context, in *struct{ Body NewProject }) (fleet.Workspace, error) {
			return s.fleet.Create(ctx, caller(ctx), in.Body.Name, in.Body.Labels, in.Body.Mode)
		})

	type Labels struct {
		Labels map[string]string `json:"labels" doc:"An empty value removes a label."`
	}
	route(s, operation("labelProject", "PATCH "+projectPath, "Set a workspace's labels"), func(ctx context.Context, in *struct {
		InProject
		Body Labels
	},
	) (fleet.Workspace, error) {
		return s.fleet.Label(ctx, caller(ctx), in.Workspace, in.Body.Labels)
	})

	route(s, operation("getProject", "GET "+projectPath, "Get a workspace"), s.status)
	route(s, operation("getStatus", "GET "+projectPath+"/git/status", "Get a workspace's head, branches and health"), s.status)

	route(s, operation("getActivity", "GET "+projectPath+"/activity", "Sum up checkpoints over time"), func(ctx context.Context, in *struct {
		InProject
		Hours   int `query:"hours" default:"24" minimum:"1" maximum:"87600"`
		Periods int `query:"periods" default:"24" minimum:"1" maximum:"1000"`
	},
	) (activity Activity, err error) {
		p, err := s.open(ctx, in.InProject)
		if span := time.Duration(in.Hours) * time.Hour; err == nil {
			activity.Periods, err = p.Activity(ctx, time.Now().Add(-span), span/time.Duration(in.Periods))
		}
		return activity, err
	})
}

func (s *Server) status(ctx context.Context, in *InProject) (Status, error) {
	p, err := s.open(ctx, *in)
	if err != nil {
		return Status{}, err
	}
	return statusOf(ctx, p)
}

func statusOf(ctx context.Context, p *fleet.Project) (status Status, err error) {
	summary := p.Summary
	if status = (Status{Autosaved: summary.Autosaved, Branches: summary.Rescued, Published: summary.Published, Host: summary.Host}); summary.Head != nil {
		status.Head = new(p.Shown(*summary.Head))
	}
	status.Workspace, err = p.Info(ctx)
	return status, err
}

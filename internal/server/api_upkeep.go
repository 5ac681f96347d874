package server

import (
	"context"
	"time"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/fleet"
)

func (s *Server) routeUpkeep() {
	// Both name private paths.
	private := func(ctx context.Context, in InProject) (*cairn.Workspace, error) {
		if err := caller(ctx).Need(access.Write, in.Workspace); err != nil {
			return nil, err
		}
		return s.fleet.Store.Workspace(in.Workspace)
	}
	route(s, operation("getUsage", "GET "+projectPath+"/usage", "See what takes a workspace's space"), func(ctx context.Context, in *struct {
		InProject
		Limit int `query:"limit" default:"10" minimum:"0" maximum:"1000" doc:"How many of the largest paths to list."`
	},
	) (*cairn.Usage, error) {
		w, err := private(ctx, in.InProject)
		if err != nil {
			return nil, err
		}
		return w.Usage(ctx, in.Limit)
	})
	route(s, operation("getPolicy", "GET "+projectPath+"/policy", "Get a workspace's retention and quota"), func(ctx context.Context, in *InProject) (*cairn.PolicyResult, error) {
		w, err := private(ctx, *in)
		if err != nil {
			return nil, err
		}
		return w.Policy(ctx, cairn.PolicyChange{})
	})
	route(s, operation("setPolicy", "PATCH "+projectPath+"/policy", "Change a workspace's retention or quota"), func(ctx context.Context, in *struct {
		InProject
		Body cairn.PolicyChange
	},
	) (*cairn.PolicyResult, error) {
		return s.fleet.SetPolicy(ctx, caller(ctx), in.Workspace, in.Body)
	})

	type Collection struct {
		DryRun bool   `json:"dry_run,omitempty"`
		Grace  *int64 `json:"grace_seconds,omitempty" minimum:"0" maximum:"315360000" doc:"The default is a day."`
	}
	route(s, operation("collect", "POST "+projectPath+"/gc", "Collect a workspace now"), func(ctx context.Context, in *struct {
		InProject
		Body *Collection
	},
	) (*cairn.GCResult, error) {
		var options cairn.GCOptions
		if body := in.Body; body != nil {
			if options.DryRun = body.DryRun; body.Grace != nil {
				options.Grace = new(time.Duration(*body.Grace) * time.Second)
			}
		}
		return s.fleet.Collect(ctx, caller(ctx), in.Workspace, options)
	})

	type Purge struct {
		Paths  []cairn.Path `json:"paths" minItems:"1" maxItems:"1000"`
		DryRun bool         `json:"dry_run,omitempty"`
	}
	route(s, operation("purge", "POST "+projectPath+"/purge", "Remove paths from all history, for good"), func(ctx context.Context, in *struct {
		InProject
		Body Purge
	},
	) (*cairn.PurgeResult, error) {
		var paths []string
		for _, path := range in.Body.Paths {
			paths = append(paths, string(path))
		}
		return s.fleet.Purge(ctx, caller(ctx), in.Workspace, paths, cairn.PurgeOptions{DryRun: in.Body.DryRun})
	})
	route(s, operation("deleteProject", "DELETE "+projectPath, "Erase a workspace, for good"), func(ctx context.Context, in *InProject) (*cairn.DeleteResult, error) {
		return s.fleet.Delete(ctx, caller(ctx), in.Workspace)
	})
}

// upkeep collects workspaces, and drops the mirrors of those that any replica has purged or deleted.
func (s *Server) upkeep(ctx context.Context) {
	if s.fleet.CollectEvery > 0 {
		go s.fleet.CollectAll(ctx)
	}
	erased, cancel := s.fleet.Catalog.Subscribe(fleet.ErasedTopic)
	defer cancel()
	for {
		select {
		case <-ctx.Done():
			return
		case <-erased:
		case <-time.After(time.Hour): // a command may have gone straight to the store
		}
		s.cache.dropOutdated(ctx, s.fleet.Store.Engine())
	}
}

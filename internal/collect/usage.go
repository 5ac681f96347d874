package collect

import (
	"context"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Usage is what takes a workspace's space, in stored bytes.
type Usage struct {
	// Head is the content of the head of main, and History all other that retention keeps.
	Head, History [pack.Meta + 1]int64
	// Paths has all that content, under the first path that had it.
	Paths map[string]PathUsage
	// Total is all of the log and the packs, and so includes the above.
	Total, Archives, Staged int64
	State                   wslog.State
}

// PathUsage is the content of one path, in all of its versions.
type PathUsage struct {
	Class         pack.Class
	Head, History int64
}

// Measure goes through a workspace's history as a collection would, and changes nothing.
func Measure(ctx context.Context, log *wslog.Log, options Options) (*Usage, error) {
	options.DryRun = true
	c, err := start(ctx, log, options)
	if err != nil {
		return nil, err
	}
	s, err := c.newSurvey(ctx)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if err := s.read(ctx, c.state.Last); err != nil {
		return nil, err
	}
	usage := &Usage{Paths: map[string]PathUsage{}, State: c.state}
	for _, u := range s.fresh {
		if u.Block.Layer != 0 {
			continue
		}
		path := usage.Paths[u.path]
		if path.Class = u.class; u.head {
			usage.Head[u.class], path.Head = usage.Head[u.class]+u.stored(), path.Head+u.stored()
		} else {
			usage.History[u.class], path.History = usage.History[u.class]+u.stored(), path.History+u.stored()
		}
		usage.Paths[u.path] = path
	}
	delete(usage.Paths, "")
	entries, err := log.List(ctx, 0, 0)
	for _, entry := range entries {
		usage.Total += entry.Size
	}
	for name, object := range c.shelves.objects {
		if pack.IsTarball(name) {
			usage.Archives += object.Size
		} else {
			usage.Total += object.Size
		}
	}
	for _, object := range c.shelves.staged {
		usage.Staged += object.Size
	}
	return usage, err
}

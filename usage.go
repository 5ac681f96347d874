package cairn

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn/internal/collect"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Usage is what takes a workspace's space. All is in bytes as stored, which is compressed.
type Usage struct {
	PolicyResult
	// Total is the sum of Head, History, Other, Archives and Uploads.
	Total int64 `json:"total"`
	// Head is the content of the head of main, and History all older content that the policy keeps.
	Head    Size `json:"head"`
	History Size `json:"history"`
	// Other is listings, rows and commits, and whatever the next collection will remove.
	Other    int64 `json:"other"`
	Archives int64 `json:"archives"`
	// Uploads wait for a push, or are a pod's slots.
	Uploads int64 `json:"uploads"`
	// Largest is the paths that take the most, in all of their versions.
	Largest []PathUsage `json:"largest"`
	// Local is this machine's cache and state, for all workspaces.
	Local int64 `json:"local"`
}

// PathUsage is a file, a package among deps, or a .git.
type PathUsage struct {
	Path    Path  `json:"path"`
	Class   Class `json:"class"`
	Head    int64 `json:"head"`
	History int64 `json:"history"`
}

// Usage reads all of the workspace's history, and lists that many of its largest paths.
func (w *Workspace) Usage(ctx context.Context, largest int) (_ *Usage, err error) {
	defer explain(&err)
	if largest < 0 {
		return nil, failf(ErrInvalid, "the number of paths must not be negative")
	}
	if w.Name() == "" {
		return nil, w.errUnnamed(ctx)
	}
	meter := w.options.meter()
	defer meter.Stop()
	found, err := collect.Measure(ctx, w.newLog(), collect.Options{Now: time.Now(), Progress: meter})
	if errors.Is(err, wslog.ErrNew) {
		err = w.errNoSuchWorkspace()
	}
	if err != nil {
		return nil, err
	}
	usage := &Usage{PolicyResult: *policyOf(w.Name(), found.State), Total: found.Total + found.Archives + found.Staged, Other: found.Total, Archives: found.Archives, Uploads: found.Staged}
	for size, classes := range map[*Size][pack.Meta + 1]int64{&usage.Head: found.Head, &usage.History: found.History} {
		*size = Size{Source: classes[pack.Source], Deps: classes[pack.Deps], State: classes[pack.State]}
		usage.Other -= size.Source + size.Deps + size.State
	}
	units := map[string]PathUsage{}
	for path, use := range found.Paths {
		path = unitOf(path, use.Class)
		unit := units[path]
		units[path] = PathUsage{Path: Path(path), Class: Class(use.Class.String()), Head: unit.Head + use.Head, History: unit.History + use.History}
	}
	sorted := slices.SortedFunc(maps.Values(units), func(a, b PathUsage) int {
		return cmp.Or(cmp.Compare(b.Head+b.History, a.Head+a.History), cmp.Compare(a.Path, b.Path))
	})
	if usage.Largest = append([]PathUsage{}, sorted[:min(len(sorted), largest)]...); w.stored == nil {
		usage.Local = w.home().Size()
	}
	return usage, nil
}

// unitOf returns what a user would think of a path as part of.
func unitOf(path string, class pack.Class) string {
	if dir, found := listing.Above(path, ".git"); found {
		return listing.Join(dir, ".git")
	}
	for _, packages := range []string{"node_modules/.pnpm/", "node_modules/", "site-packages/"} {
		if before, after, found := strings.Cut(path, packages); found && class == pack.Deps {
			names := strings.SplitN(after, "/", 3)
			if len(names) > 1 && strings.HasPrefix(after, "@") && packages == "node_modules/" {
				return before + packages + names[0] + "/" + names[1]
			}
			return before + packages + names[0]
		}
	}
	return path
}

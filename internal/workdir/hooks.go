package workdir

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/agents"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/merge"
)

// keepHooks takes out of a plan the changes that would uninstall an agent's hooks, as
// no later turn would be saved.
func (m *move) keepHooks(ctx context.Context) error {
	for _, agent := range agents.All() {
		route := m.route(m.result.From, agent.File)
		changed := slices.DeleteFunc(slices.Clone(route), func(path string) bool {
			ours, planned := m.result.From.Find(path), m.result.To.Find(path)
			return planned != nil && ours.Kind == planned.Kind && ours.Target == planned.Target && ours.Hash == planned.Hash
		})
		if len(changed) == 0 {
			continue
		}
		end := route[len(route)-1]
		ours := m.result.From.Find(end)
		if ours.IsFile() && ours.Size <= agents.MaxFile {
			settings, err := m.ReadBack(end, ours)
			if err == nil && !agent.HasHooks(settings) { // what is being rewritten just now may have them
				continue
			}
		} else if ours.Kind != listing.Symlink || !agent.InstalledIn(string(m.Root)) {
			continue
		}
		if survive, err := m.hooksSurvive(ctx, agent); err != nil {
			return err
		} else if survive {
			continue
		}
		for _, path := range changed {
			if err := m.keep(path); err != nil {
				return err
			}
		}
	}
	return nil
}

// route returns the symlinks that lead from a path to its file, and then the file. It ends
// with a symlink if that leaves the tree, and is empty if the path leads nowhere.
func (m *move) route(tree *listing.Node, path string) (route []string) {
	const maxLinks = 40
	for at := ""; len(route) < maxLinks; {
		name, rest, _ := strings.Cut(path, "/")
		next := listing.Join(at, name)
		switch node := tree.Find(next); {
		case node == nil:
			return nil
		case node.Kind == listing.Symlink:
			route = append(route, next)
			if path = filepath.Join(node.Target, rest); !filepath.IsAbs(path) {
				path = filepath.Join(string(m.Root), at, path)
			}
			var inside bool
			if path, inside = strings.CutPrefix(path, string(m.Root)+"/"); !inside {
				return route
			}
			at = ""
		case rest == "":
			return append(route, next)
		default:
			at, path = next, rest
		}
	}
	return nil
}

// hooksSurvive reports whether the planned version of an agent's file has the hooks too.
func (m *move) hooksSurvive(ctx context.Context, agent agents.Agent) (bool, error) {
	route := m.route(m.result.To, agent.File)
	if len(route) == 0 {
		return false, nil
	}
	// A version merged by line is not stored yet, and has the hooks if both sides do.
	theirs := m.theirs.Find(route[len(route)-1])
	if !theirs.IsFile() || theirs.Size > agents.MaxFile {
		return false, nil
	}
	settings, err := m.Log.Reader.Load(ctx, theirs.Pieces)
	return agent.HasHooks(settings), err
}

// keep makes the plan leave a path as it is, with the directories that it needs.
func (m *move) keep(path string) (err error) {
	var changes []listing.Change
	for at := path; at != ""; at, _ = listing.Split(at) {
		if at == path || !m.result.To.Find(at).IsDir() {
			changes = append(changes, listing.Change{Path: at, New: m.result.From.Find(at)})
		}
	}
	slices.Reverse(changes)
	m.result.To, err = listing.Apply(m.result.To, changes)
	m.result.Conflicts = append(m.result.Conflicts, merge.Conflict{Path: path, Reason: "Cairn's hooks need it", Private: true})
	return err
}

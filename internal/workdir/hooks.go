package workdir

import (
	"context"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/agents"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/merge"
)

// maxSettings is the largest file that is searched for Cairn's hooks.
const maxSettings = 4 << 20

// keepHooks takes out of a plan the changes that would uninstall an agent's hooks, as
// no later turn would be saved.
func (m *move) keepHooks(ctx context.Context) error {
	for _, path := range agents.Files() {
		ours, theirs := m.result.From.Find(path), m.result.To.Find(path)
		if !ours.IsFile() || ours.Size > maxSettings || listing.SameContent(ours, theirs) {
			continue
		}
		if settings, err := m.ReadBack(path, ours); err != nil || !agents.HasHooks(settings) {
			continue
		}
		if m.theirs.Find(path).IsFile() && m.theirs.Find(path).Size <= maxSettings { // a version merged by line has the hooks if both sides do
			settings, err := m.Log.Reader.Load(ctx, m.theirs.Find(path).Pieces)
			if err != nil {
				return err
			}
			if agents.HasHooks(settings) {
				continue
			}
		}
		var changes []listing.Change
		for at := path; at != ""; at, _ = listing.Split(at) {
			if at == path || !m.result.To.Find(at).IsDir() {
				changes = append(changes, listing.Change{Path: at, New: m.result.From.Find(at)})
			}
		}
		slices.Reverse(changes)
		var err error
		if m.result.To, err = listing.Apply(m.result.To, changes); err != nil {
			return err
		}
		m.result.Conflicts = append(m.result.Conflicts, merge.Conflict{Path: path, Reason: "it holds Cairn's hooks", Private: true})
	}
	return nil
}

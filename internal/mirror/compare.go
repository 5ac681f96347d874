package mirror

import (
	"fmt"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/gitodb"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// compare adds the changes between two trees. The budget ends what a few small trees could make endless.
func (s *Step) compare(dir string, old, now wire.GitID, budget *int) error {
	if old == now {
		return nil
	}
	var sides [2]map[string]gitodb.Entry
	var names []string
	for side, id := range [2]wire.GitID{old, now} {
		entries, err := s.repo.Tree(id)
		if err != nil {
			return err
		}
		sides[side] = make(map[string]gitodb.Entry, len(entries))
		for _, entry := range entries {
			entry.Mode, entry.Padded = plainMode(entry.Mode), false
			sides[side][entry.Name] = entry
		}
	}
	for side := range sides {
		for name, entry := range sides[side] {
			if entry != sides[1-side][name] {
				names = append(names, name)
			}
		}
	}
	if *budget -= len(names); *budget < 0 {
		return fmt.Errorf("commit %s changes more than %d paths", s.commit.ID, listing.MaxPaths)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if err := s.compareEntry(listing.Join(dir, name), [2]gitodb.Entry{sides[0][name], sides[1][name]}, budget); err != nil {
			return err
		}
	}
	return nil
}

func (s *Step) compareEntry(path string, sides [2]gitodb.Entry, budget *int) error {
	var trees [2]wire.GitID
	var leaves [2]change
	for side, entry := range sides {
		switch tooLong := checkPath(path); {
		case entry.ID == (wire.GitID{}), s.settings.Bars(path):
		case entry.Mode == 0 || !isSafeName(entry.Name, entry.Mode) || tooLong != nil:
			if side == 1 {
				s.skip(path, "no checkout takes its name")
			}
		case entry.Mode == gitview.ModeGitlink:
			s.Submodules[path] = true
		case entry.Mode == gitview.ModeDir:
			trees[side] = entry.ID
		default:
			leaves[side] = change{mode: entry.Mode, id: entry.ID}
		}
	}
	if c := leaves[1]; c != leaves[0] {
		c.path = path
		s.net = append(s.net, c)
	}
	return s.compare(path, trees[0], trees[1], budget)
}

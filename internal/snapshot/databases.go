package snapshot

import (
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/scan"
)

// maxHolds is how often databases are locked before they count as merely busy.
const maxHolds = 20

// tornDatabases are those that changed while they were copied. They are copied again
// under a reader's locks, which a quiet one's writers are spared.
type tornDatabases struct {
	// paths has their logs too, and the directories above them.
	paths    map[string]bool
	names    map[string]bool
	releases []func()
	holds    int
}

// add reports whether the database gets another try.
func (t *tornDatabases) add(database string) bool {
	if t.holds >= maxHolds {
		return false
	}
	if t.paths == nil {
		t.paths, t.names = map[string]bool{}, map[string]bool{}
	}
	t.names[database] = true
	for _, ending := range listing.Sidecars {
		t.paths[database+ending] = true
	}
	for path := database; path != ""; path, _ = listing.Split(path) {
		t.paths[path] = true
	}
	return true
}

// hold locks them until reset.
func (t *tornDatabases) hold(source fsys.Dir) {
	for database := range t.names {
		t.releases = append(t.releases, scan.HoldDatabase(source, database))
	}
	if len(t.names) > 0 {
		t.holds++
	}
}

func (t *tornDatabases) reset() {
	for _, release := range t.releases {
		release()
	}
	*t = tornDatabases{holds: t.holds}
}

package fleet

import (
	"context"

	"github.com/cairn-workspaces/cairn"
)

// Directory is a workspace's directory on this machine.
type Directory interface {
	// Location has no workspace until the directory is first saved.
	Location() cairn.Location
	Do(context.Context, cairn.Command) cairn.Outcome
	Status(context.Context) (*cairn.Status, error)
	// Unsaved compares the directory's last checkpoint, whose number it returns, with the disk.
	Unsaved(ctx context.Context, paths ...string) (*cairn.Diff, uint64, error)
}

// IsLocal reports whether a workspace is that of the local directory.
func (f *Fleet) IsLocal(name string) bool {
	return f.Local != nil && f.Local.Location().Workspace == name
}

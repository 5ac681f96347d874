package snapshot

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// takeSpare moves the spare into place, and returns what it holds. The last build
// may have written in it: any file whose stamp has changed is to be replaced. If
// something of that build is still running there, it could write again, so the
// tree is of no use.
func (m *maker) takeSpare(ctx context.Context) *listing.Node {
	spare := m.books(sparePrefix + m.shape())
	if os.Rename(spare, m.tmp) != nil {
		return nil
	}
	known := load(spare + treeEnding)
	_ = os.Remove(spare + treeEnding)
	if fsys.InUse(m.tmp) {
		return nil
	}
	dir, err := fsys.OpenRoot(m.tmp)
	if err != nil {
		return nil
	}
	defer dir.Close()
	found, err := scan.ByStat(ctx, dir, m.tmp, known)
	if err != nil || len(found.Skipped)+len(found.Special) > 0 {
		return nil
	}
	// Only its stamp identifies a changed file, and removing one of its names moves that.
	// So those with several go now, and the rest is looked at again.
	if !slices.ContainsFunc(slices.Collect(found.Tree.Nodes()), isChangedLink) {
		return found.Tree
	}
	for path, node := range found.Tree.All() {
		if isChangedLink(node) && os.Remove(filepath.Join(m.tmp, path)) != nil {
			return nil
		}
	}
	if found, err = scan.ByStat(ctx, dir, m.tmp, found.Tree); err != nil {
		return nil
	}
	return found.Tree
}

func isChangedLink(node *listing.Node) bool { return node.Link != 0 && node.Hash == wire.Hash{} }

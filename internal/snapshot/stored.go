package snapshot

import (
	"context"
	"errors"

	"github.com/cairn-workspaces/cairn/internal/apply"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// maxRules bounds a .dockerignore.
const maxRules = 4 << 20

// fromStore builds a checkpoint.
func (m *maker) fromStore(ctx context.Context) error {
	stored, err := m.Stored()
	if err != nil {
		return err
	}
	selector, err := storedSelector(ctx, stored, m.Selection)
	if err != nil {
		return err
	}
	if err := m.begin(ctx, 0o755); err != nil {
		return err
	}
	m.description.Checkpoint, m.description.Commit = stored.Checkpoint, stored.Commit
	m.description.Warnings = selector.warnings
	selected := selector.prune("", stored.Tree, m.leftOut)
	m.seen = listing.Rewrite(selected, func(node *listing.Node) *listing.Node { // they are another disk's
		node = new(*node)
		node.Stamp = listing.Stamp{}
		return node
	})
	to := m.wanted(m.seen, m.built, m.sent(), false)
	_, err = apply.Run(ctx, apply.Options{Root: m.dir, RootPath: m.tmp, From: m.built, To: to, InPlace: true, Reader: stored.Reader, Progress: m.Progress})
	m.built = to
	return err
}

func (m *maker) leftOut(path, reason string) {
	m.description.LeftOut = append(m.description.LeftOut, Note{Path: wire.Path(path), Reason: reason})
}

func storedSelector(ctx context.Context, stored Stored, selection Selection) (*selector, error) {
	return newSelector(selection, func(path string) ([]byte, error) {
		switch file := stored.Tree.Find(path); {
		case file == nil:
			return nil, nil
		case !file.IsFile() || file.Size > maxRules:
			return nil, errors.New("in a checkpoint it must be a regular file, of at most 4 MiB")
		default:
			return stored.Reader.Load(ctx, file.Pieces)
		}
	})
}

// Select returns what a snapshot of a checkpoint would hold.
func Select(ctx context.Context, stored Stored, selection Selection) (*listing.Node, error) {
	selector, err := storedSelector(ctx, stored, selection)
	if err != nil {
		return nil, err
	}
	return selector.prune("", stored.Tree, func(_, _ string) {}), nil
}

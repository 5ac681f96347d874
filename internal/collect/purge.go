package collect

import (
	"context"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/compare"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Purge has a collection take paths out of all history, and leave no dead byte behind.
type Purge struct {
	Paths []wire.Path
	// Pushed takes them out of the commits that a save has in a git pack. It adds each commit
	// that changes to commits and, if any does, gives the save a new pack, which it stores with lane.
	Pushed func(ctx context.Context, save *wslog.Save, commits map[wire.GitID]wire.GitID, lane *pack.Lane) error
}

// Purged is what a purge found.
type Purged struct {
	// Saves is how many had one of the paths.
	Saves int
	// Commits gives the new id of each that changed.
	Commits map[wire.GitID]wire.GitID
	// Twins is other paths that have, or had, some of the same content.
	Twins []string
	// Git is the directories with a captured .git, whose own history may have it.
	Git []string
	// Markers is how many archives of degraded pods are yet to be taken in.
	Markers int
	// ArchivesElsewhere is set if the newest archive is not in the store that was given for archives.
	ArchivesElsewhere bool
}

type purge struct {
	*Purged
	options *Purge
	log     *wslog.Log
	// had is each checkpoint's listing, less all but the paths.
	had    map[uint64]*listing.Node
	last   *listing.Node
	hashes map[wire.Hash]bool
}

func newPurge(c *collector) *purge {
	c.report.Purged.Commits = map[wire.GitID]wire.GitID{}
	c.report.Purged.ArchivesElsewhere = slices.ContainsFunc(c.state.Archive.Tarballs(), func(tarball wslog.Tarball) bool {
		_, there := c.shelves.objects[tarball.Object.Below()]
		return !there
	})
	return &purge{Purged: &c.report.Purged, options: c.Purge, log: c.log, had: map[uint64]*listing.Node{}, hashes: map[wire.Hash]bool{}}
}

// take returns a save's listing without the paths, and makes the save agree with that.
func (p *purge) take(ctx context.Context, save *wslog.Save, tree *listing.Node, lane *pack.Lane) (*listing.Node, error) {
	left, had := listing.Without(tree, p.options.Paths), listing.Only(tree, p.options.Paths)
	for change := range listing.Diff(p.last, had) {
		if change.New != nil {
			for _, piece := range change.New.Pieces {
				p.hashes[piece.Hash] = true
			}
		}
	}
	p.last = had
	row := save.Checkpoint
	if left != tree {
		p.Saves++
		id, err := gitview.Hash(tree, left, func(file *listing.Node) ([]byte, error) { return p.log.Reader.Load(ctx, file.Pieces) })
		if err != nil {
			return nil, err
		}
		if row != nil {
			row.Tree, row.Size = id, row.Size.After(tree, left)
		}
	}
	if row == nil {
		return left, nil
	}
	p.had[row.Number] = had
	for _, file := range compare.Files(ctx, compare.Options{Old: p.had[row.Parent], New: had, Reader: p.log.Reader, AsView: true}) {
		added, deleted, _, _ := file.Stat() // a purge does not fail for its statistics
		row.FilesChanged, row.Additions, row.Deletions = max(row.FilesChanged-1, 0), max(row.Additions-added, 0), max(row.Deletions-deleted, 0)
	}
	return left, p.recommit(ctx, save, lane)
}

func (p *purge) recommit(ctx context.Context, save *wslog.Save, lane *pack.Lane) error {
	row := save.Checkpoint
	if len(save.Pushed) > 0 {
		if err := p.options.Pushed(ctx, save, p.Commits, lane); err != nil {
			return err
		}
	} else if save.Commit != "" {
		commit := gitview.Recommit([]byte(save.Commit), row.Tree, p.Commits)
		if string(commit) != save.Commit {
			save.Commit, p.Commits[row.Commit] = string(commit), gitview.ObjectID("commit", commit)
		}
	}
	if commit, changed := p.Commits[row.Commit]; changed {
		row.Commit, row.Replaces = commit, append(slices.Clip(row.Replaces), row.Commit)
	}
	return nil
}

// retag moves an entry's tag to the commit that replaces its own.
func (p *purge) retag(entry *wslog.Entry) {
	if p == nil || entry.Tag == nil {
		return
	}
	if commit, changed := p.Commits[entry.Tag.Commit]; changed {
		entry.Tag = new(*entry.Tag)
		if entry.Tag.Commit = commit; entry.Tag.Object != nil {
			entry.Tag.Object = gitview.Retag(entry.Tag.Object, commit)
		}
	}
}

// finish notes the copies that stay.
func (p *purge) finish(s *survey) {
	if p == nil {
		return
	}
	for _, b := range s.blocks {
		for _, u := range b.uses {
			if dir, inGit := listing.Above(u.path, ".git"); inGit {
				p.Git = append(p.Git, listing.Join(dir, ".git"))
			} else if p.hashes[u.Hash] && u.path != "" {
				p.Twins = append(p.Twins, u.path)
			}
		}
	}
	p.Twins, p.Git, p.Markers = slices.Compact(slices.Sorted(slices.Values(p.Twins))), slices.Compact(slices.Sorted(slices.Values(p.Git))), len(s.shelves.markers)
}

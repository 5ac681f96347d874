package importer

import (
	"errors"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/mirror"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// finish appends the import's last entry: a checkpoint if there is more than the commits hold.
func (r *run) finish() (err error) {
	tip := listing.Empty()
	if r.mark.Commit != (wire.GitID{}) {
		if _, tip, err = r.dir.Log.Tree(r.ctx, r.rowOf(r.mark.Commit).Entry, r.dir.Held()); err != nil {
			return err
		}
	}
	r.reportHistory()
	p, err := r.lastProposal(tip)
	if err != nil {
		return err
	}
	before := r.dir.State.Log
	if r.mark.Unfinished, r.mark.Since, r.mark.Source = false, 0, r.digest; r.awaitsContent {
		r.mark.Source = wire.Hash{} // so that the next run looks for it again
	}
	p.Settings.Released = slices.DeleteFunc(p.Settings.Released, func(path wire.Path) bool { return slices.Contains(before.Settings.Released, path) })
	if lineage := r.dir.State.Lineage; before.Branches[wslog.Main] != lineage.Entry || before.Fences(lineage) {
		p.Settings.Released = nil // it is no longer the import's to say
	}
	if p.Intent == wslog.AsRefs && r.mark == *before.Import && len(p.Settings.Released) == 0 {
		return nil
	}
	return r.extend(r.dir, p)
}

// lastProposal returns what follows the commits, whose last has this listing.
func (r *run) lastProposal(tip *listing.Node) (p *wslog.Proposal, err error) {
	p = &wslog.Proposal{Intent: wslog.AsRefs}
	switch {
	case r.repo == nil && r.disk.tree == nil && r.mark.Commit != (wire.GitID{}):
		r.warnf("the source has neither a repository nor a tree any more, so main stays")
		return p, nil
	case r.repo != nil && r.tip != r.mark.Commit:
		r.warnf("the source is at %.10s, which is older than what was imported before, so main stays", r.tip)
		return p, nil
	}
	var review mirror.Review
	var pointers []string
	mendable := false
	if r.repo != nil {
		if review, err = r.converter.Review(tip); err != nil {
			return nil, err
		}
		if pointers, mendable, err = r.pointersIn(tip); err != nil {
			return nil, err
		}
	}
	if r.disk.gitDir == "" && !r.disk.hasGit {
		r.warnOf("git tracks these although a rule makes them private, so with no .git they leave the next commit", review.Private)
	}
	released := review.Releasable
	if r.disk.layout != nil || mendable {
		if p, released, err = r.proposeDisk(tip, released); err != nil {
			return nil, err
		}
		pointers = r.disk.pointers
	}
	for _, path := range pointers {
		r.lack(path, mirror.NoContent)
	}
	r.awaitsContent = len(pointers) > 0
	for _, path := range released {
		p.Settings.Released = append(p.Settings.Released, wire.Path(path))
	}
	return p, nil
}

// pointersIn returns the pointers of a listing that still lack their content, and whether another no longer does.
func (r *run) pointersIn(tip *listing.Node) (lacking []string, mendable bool, err error) {
	err = r.converter.Pointers(tip, func(path string, id wire.Hash, size int64) error {
		_, err := r.findLFS(id, size)
		if mendable = mendable || err == nil; errors.Is(err, mirror.ErrNoObject) {
			lacking, err = append(lacking, path), nil
		}
		return err
	})
	return lacking, mendable, err
}

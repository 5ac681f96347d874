package importer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/gitodb"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/mirror"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/progress"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// batchCommits is how many commits share their packs.
const batchCommits = 256

// lineTo returns the commits, oldest first, that lead to one by first parents from the nearest that
// has a checkpoint on the main line. From is that one, or zero if they start at a root.
func (r *run) lineTo(id wire.GitID) (from wire.GitID, line []wire.GitID, _ error) {
	for {
		if i, done := r.converted[id]; done && r.rows[i].Meta[asideKey] == "" {
			from = id
			break
		}
		commit, err := r.repo.Commit(id)
		if errors.Is(err, gitodb.ErrMissing) && len(line) > 0 && r.repo.Shallow[line[len(line)-1]] {
			break
		} else if err = cmp.Or(err, r.ctx.Err()); err != nil {
			return from, nil, err
		}
		if line = append(line, id); len(commit.Parents) == 0 {
			break
		}
		id = commit.Parents[0]
	}
	slices.Reverse(line)
	return from, line, nil
}

// point returns a commit that has a checkpoint, or what comes before a root.
func (r *run) point(id wire.GitID) (mirror.Point, error) {
	if id == (wire.GitID{}) {
		return mirror.Point{Listing: listing.Empty()}, nil
	}
	row := r.rowOf(id)
	commit, err := r.repo.Commit(id)
	if errors.Is(err, gitodb.ErrMissing) { // a shallow clone starts right after it
		return mirror.Point{Listing: listing.Empty(), Commit: row.Commit}, nil
	} else if err != nil {
		return mirror.Point{}, err
	}
	_, tree, err := r.dir.Log.Tree(r.ctx, row.Entry, r.dir.Held())
	return mirror.Point{Tree: commit.Tree, Listing: tree, Commit: row.Commit}, err
}

// commits gives each commit of the main line that lacks one its checkpoint.
func (r *run) commits() error {
	from, line, err := r.lineTo(r.tip)
	switch last := r.mark.Commit; {
	case err != nil || len(line) == 0:
		return err
	case from == last || last == (wire.GitID{}):
	case from == (wire.GitID{}) && !r.repo.Shallow[line[0]]:
		return fmt.Errorf("%w: it was imported from a repository that shares no commit with this one", ErrOtherHistory)
	default:
		r.warnf("the source's main line no longer goes through %.10s, which was imported last; the checkpoints up to that stay", last)
	}
	at, err := r.point(from)
	if err != nil {
		return err
	}
	r.Progress.Expect(progress.Copying, len(line), 0)
	tip, err := r.storeTip(at, line)
	for len(line) > 0 && err == nil {
		var batch []*wslog.Proposal
		batch, at, err = r.convert(at, line[:min(len(line), batchCommits)], tip)
		for i := 0; i < len(batch) && err == nil; i++ {
			r.mark.Commit, r.mark.Unfinished, r.mark.Source = line[i], true, wire.Hash{}
			r.dir.Count(r.ctx, batch[i], r.converter.Load)
			err = r.extend(r.dir, batch[i])
			r.Progress.Add(1, 0)
		}
		line = line[len(batch):]
		r.dir.Log.Forget()
	}
	return err
}

// newWriter returns a writer that stores nothing again that these listings have.
func (r *run) newWriter(known ...*listing.Node) *pack.Writer {
	writer := pack.NewWriter(r.ctx, r.uploads.Upload, nil)
	for _, tree := range known {
		for node := range tree.Nodes() {
			writer.Know(node.Class, node.Pieces)
		}
	}
	return writer
}

// storeTip stores the files of a line's last commit before any other. They then lie
// together, so a cold start does not read through all their earlier versions.
func (r *run) storeTip(from mirror.Point, line []wire.GitID) (*listing.Node, error) {
	if len(line) == 1 {
		return nil, nil
	}
	step, err := r.converter.Plan(from, line[len(line)-1])
	if err != nil {
		return nil, err
	}
	writer := r.newWriter(from.Listing)
	defer writer.Abort()
	tree, err := step.Listing(writer.Lane())
	if err == nil {
		_, err = writer.Close(0, 0)
	}
	return tree, err
}

// convert stores the content of at least the first of some commits, and returns their checkpoints.
func (r *run) convert(at mirror.Point, line []wire.GitID, stored *listing.Node) (batch []*wslog.Proposal, _ mirror.Point, _ error) {
	writer := r.newWriter(stored, at.Listing)
	defer writer.Abort()
	lane := writer.Lane()
	for _, id := range line {
		step, err := r.converter.Plan(at, id)
		if err == nil && len(batch) > 0 && step.ReadsStored() {
			break
		}
		var p *wslog.Proposal
		if err == nil {
			p, at, err = step.Propose(lane)
		}
		if err = cmp.Or(err, r.ctx.Err()); err != nil {
			return nil, at, fmt.Errorf("commit %.10s: %w", id, err)
		}
		batch = append(batch, p)
	}
	_, err := writer.Close(0, 0)
	return batch, at, err
}

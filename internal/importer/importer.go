// Package importer brings a git repository, or a project in the tarball layout, into a workspace.
//
// Its invariants:
//
//   - The source is only read, and nothing in it is run or obeyed.
//   - All that it must remember is in the log, so any run on any machine goes on from any other.
//   - Main counts as unfinished from its first commit until its last entry.
//   - Its lineage is its own last save, so it never replaces what another writer saved.
//   - When another writer is first, it relies on no place of content from before.
package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/mirror"
	"github.com/cairn-workspaces/cairn/internal/progress"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

var (
	// ErrNoProject means that the source answered, and has nothing of the project.
	ErrNoProject = errors.New("there is nothing to import")
	// ErrOtherHistory means that the workspace has a history that is not the source's.
	ErrOtherHistory = errors.New("the workspace has another history")
)

// Source is a git repository, or a project in the tarball layout.
type Source interface {
	// survey returns a digest of all that the source has, as cheaply as it can.
	survey(ctx context.Context) (wire.Hash, error)
	// fetch readies what was surveyed, in the run's directory.
	fetch(r *run) error
}

// Options say what to import, and where to.
type Options struct {
	Source Source
	Into   *workdir.Stored
	// Work is a directory for the import alone. It is emptied before and after.
	Work string
	// Ready is called once the source has something, before the workspace is read.
	Ready func() error
	// Prepare is called before anything is written to a new workspace, and returns its mode, if it is to have one.
	Prepare func(context.Context) (wslog.Mode, error)
	// OnlyNew leaves a workspace alone, unless it is new or part way through an import.
	OnlyNew bool
	// Author is for the checkpoints that are no commit of the source's.
	Author   gitview.Author
	Platform wslog.Platform
	// MaxUnpacked bounds what one tarball unpacks to. Zero bounds it by the tarball's size.
	MaxUnpacked int64
	Progress    *progress.Meter
}

// run is one call of Run.
type run struct {
	Options
	contents
	ctx      context.Context
	digest   wire.Hash
	mode     wslog.Mode
	result   Result
	findings mirror.Findings
	missing  map[string]string

	// The rest holds only until another writer is first.
	dir       *workdir.Dir
	uploads   *workdir.Uploads
	mark      wslog.Import
	rows      []wslog.Checkpoint // all of the workspace's
	converted map[wire.GitID]int // a commit of the source, to its place in rows
	converter *mirror.Converter
	lender    *listing.Node // the import's last listing, if all of its content is still kept
}

// Run brings a workspace up to its source.
func Run(ctx context.Context, options Options) (*Result, error) {
	r := &run{Options: options, ctx: ctx, missing: map[string]string{}, contents: contents{lfs: map[wire.Hash]lfsFile{}}}
	r.findings = mirror.Findings{Submodules: map[string]bool{}, Skipped: map[string]string{}}
	var err error
	if r.digest, err = r.Source.survey(ctx); err != nil {
		return nil, err
	}
	if err := r.Ready(); err != nil {
		return nil, err
	}
	leave, err := r.enterWork()
	if err != nil {
		return nil, err
	}
	defer leave()
	if done, err := r.look(); done || err != nil {
		return r.report(err)
	}
	defer r.close()
	if err := r.Source.fetch(r); err != nil {
		return nil, err
	}
	const mostRaces = 20
	for races := 0; races < mostRaces; races++ {
		done, err := r.look()
		if !done && err == nil {
			err = r.write()
		}
		if !errors.Is(err, wslog.ErrLost) && !errors.Is(err, wslog.ErrCollected) {
			return r.report(err)
		}
		if rival, err := r.yield(); err != nil {
			return nil, err
		} else if rival {
			races = 0
		}
	}
	return nil, fmt.Errorf("%w: other writers were first %d times", workdir.ErrHeadMoved, mostRaces)
}

// enterWork takes the working directory, and empties it of what a run that was killed left.
func (r *run) enterWork() (leave func(), _ error) {
	if err := os.MkdirAll(filepath.Dir(r.Work), 0o700); err != nil {
		return nil, err
	}
	unlock, err := fsys.Lock(r.ctx, r.Work+".lock", fsys.Wait)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(fsys.RemoveTree(r.ctx, r.Work), os.Mkdir(r.Work, 0o700)); err != nil {
		unlock()
		return nil, err
	}
	return func() {
		_ = fsys.RemoveTree(context.WithoutCancel(r.ctx), r.Work) // the next run tries again
		unlock()
	}, nil
}

// look reads the workspace's present, and reports whether there is nothing to do.
func (r *run) look() (done bool, err error) {
	r.dir, r.mark = r.Into.Dir(nil), wslog.Import{}
	state, err := r.dir.Latest(r.ctx)
	switch r.dir.State.Log = state; {
	case err != nil || state.Last == 0:
		return false, err
	case r.OnlyNew && !state.Importing():
		return true, nil
	case state.Import == nil:
		return false, fmt.Errorf("%w, which no import began", ErrOtherHistory)
	}
	r.mark = *state.Import
	return r.mark.Source == r.digest, nil
}

// yield waits while another import of the workspace is getting on, and reports whether one was.
func (r *run) yield() (rival bool, _ error) {
	const poll, patience = 100 * time.Millisecond, 2 * time.Second
	seen := *cmp.Or(r.dir.State.Log.Import, new(wslog.Import))
	for moved := time.Now(); time.Since(moved) < patience; {
		state, err := r.Into.Latest(r.ctx)
		if err != nil || state.Import == nil {
			return rival, err
		}
		if *state.Import != seen {
			seen, rival, moved = *state.Import, true, time.Now()
		}
		if !rival || !seen.Unfinished {
			break
		}
		select {
		case <-time.After(poll):
		case <-r.ctx.Done():
			return rival, r.ctx.Err()
		}
	}
	return rival, nil
}

// write appends all that the workspace lacks. It fails with wslog.ErrLost if another writer is first.
func (r *run) write() error {
	steps := []func() error{r.stand, r.commits, r.tags, r.finish}
	if r.repo == nil {
		steps = []func() error{r.stand, r.finish}
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// stand goes on from the import's last save.
func (r *run) stand() (err error) {
	d := r.dir
	r.uploads = &workdir.Uploads{Dir: d}
	r.lender, r.rows, r.converted = nil, nil, map[wire.GitID]int{}
	if d.State.Log.Last == 0 {
		r.mode, err = r.Prepare(r.ctx)
	} else if err = d.StandOn(r.ctx, r.mark.Head); err == nil {
		r.rows, err = d.Log.History(r.ctx, d.State.Log, 1, d.State.Log.Checkpoints)
	}
	if d.OnHead() {
		r.lender = d.State.Saved
	}
	if !r.mark.Unfinished {
		r.mark.Since = d.State.Log.Checkpoints
	}
	var imported []wslog.Checkpoint
	for i, row := range r.rows {
		if source := mirror.SourceOf(row); source != (wire.GitID{}) {
			r.converted[source], imported = i, append(imported, row)
		}
	}
	if _, known := r.converted[r.mark.Commit]; err == nil && (r.mark.Since > uint64(len(r.rows)) || !known && r.mark.Commit != (wire.GitID{})) {
		err = wire.Corruptf("the record of the import names a checkpoint that the workspace lacks")
	}
	if err == nil && r.repo != nil {
		r.converter, err = mirror.NewConverter(r.ctx, d.Log, d.State.Log.Settings, imported, r.repo, r.findLFS, r.Work, &r.findings)
	}
	return err
}

// rowOf returns the checkpoint of a commit that has one.
func (r *run) rowOf(commit wire.GitID) wslog.Checkpoint { return r.rows[r.converted[commit]] }

// extend appends a proposal from a directory's lineage, with the import's mark.
func (r *run) extend(d *workdir.Dir, p *wslog.Proposal) error {
	if d.State.Log = r.dir.State.Log; d.State.Log.Last == 0 {
		p.Settings.Mode = r.mode
	}
	switch p.Intent {
	case wslog.AsCheckpoint:
		r.mark.Head = d.State.Log.Last + 1
	case wslog.AsRefs:
		p.Checkpoint.Time = time.Now().UTC().Truncate(time.Millisecond)
	}
	p.Platform, p.Import, p.Added = r.Platform, new(r.mark), p.Added+r.uploads.Take()
	entry, err := d.Extend(r.ctx, p)
	if err != nil {
		return err
	}
	if r.dir.State.Log = d.State.Log; entry.Tag != nil {
		r.result.Tags++
	}
	if entry.Save != nil {
		row := *entry.Save.Checkpoint
		if source := mirror.SourceOf(row); source != (wire.GitID{}) {
			r.converted[source] = len(r.rows)
		}
		r.rows = append(r.rows, row)
		r.result.Checkpoints++
	}
	return nil
}

// aside returns a directory whose next rescue opens a branch from a checkpoint.
func (r *run) aside(from wslog.Checkpoint) (*workdir.Dir, error) {
	d := r.Into.Dir(nil)
	err := d.StandOn(r.ctx, from.Entry)
	d.State.Log, d.State.Lineage.Branch = r.dir.State.Log, wslog.Main
	return d, err
}

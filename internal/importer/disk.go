package importer

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/mirror"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// disk is the working directory that the source stands for. It is put together on this
// machine's disk, so that the one scanner gives each of its paths its class.
type disk struct {
	layout *Layout // nil for a repository
	// tree is nil unless there is one that has more than a commit of the repository.
	tree   *unpacked
	hasGit bool   // the stage has a .git
	gitDir string // that of the repository's tarball, until it is the stage's

	stage *stage
	// The rest is set once the stage is filled.
	filled   bool
	tracked  []string
	private  map[string]bool
	pointers []string // that lack their content
}

func (r *run) stage() (_ *stage, err error) {
	if r.disk.stage == nil {
		r.disk.stage, err = newStage(filepath.Join(r.Work, "disk"))
	}
	return r.disk.stage, err
}

// proposeDisk returns the checkpoint of the working directory, or only refs if that adds
// nothing. It also returns those of the tip's releasable files that stay source.
func (r *run) proposeDisk(tip *listing.Node, releasable []string) (p *wslog.Proposal, released []string, err error) {
	if _, err := r.stage(); err != nil {
		return nil, nil, err
	}
	known := tip
	if !r.disk.filled {
		if known, err = r.fill(tip, releasable); err != nil {
			return nil, nil, err
		}
	}
	released = r.unchanged(tip, releasable)
	found, err := r.scan(tip, known, released)
	if err != nil {
		return nil, nil, err
	}
	r.reportScan(found)
	if r.dir.State.Log.Last != 0 && listing.Distance(r.dir.State.Saved, found.Tree) != listing.Changed {
		return &wslog.Proposal{Intent: wslog.AsRefs}, released, nil
	}
	if p, err = r.dir.Propose(r.ctx, found.Tree, workdir.SaveOptions{Message: "Import the working directory", Author: r.Author}); err != nil {
		return nil, nil, err
	}
	for _, path := range r.disk.pointers[:min(len(r.disk.pointers), mirror.MostSkipped)] {
		p.Checkpoint.Skipped = append(p.Checkpoint.Skipped, wire.Path(path))
	}
	return p, released, nil
}

// unchanged returns those of the tip's files that the stage has as they were committed. A secret's
// name that was committed with harmless content may hold real credentials on the disk.
func (r *run) unchanged(tip *listing.Node, paths []string) []string {
	stage := r.disk.stage
	return slices.DeleteFunc(slices.Sorted(slices.Values(paths)), func(path string) bool {
		if !stage.isFile(path) {
			return true
		}
		hash, _, err := hashOf(func() (*os.File, error) { return stage.root.Open(path) })
		return err != nil || hash != tip.Find(path).Hash
	})
}

// scan stores what the stage holds. Known is the tip, or an earlier scan.
func (r *run) scan(tip, known *listing.Node, released []string) (*scan.Result, error) {
	root, err := fsys.OpenRoot(r.disk.stage.path)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	scanner, err := scan.Start(r.ctx, root, scan.Options{
		Root: r.disk.stage.path, Known: known, Detached: true, Tracked: r.disk.tracked, Private: r.disk.private, Released: released, Releasing: released,
		Threshold: cmp.Or(r.dir.State.Log.Settings.LFSThreshold, gitview.DefaultThreshold), Purged: r.dir.State.Log.Settings.Purged, Progress: r.Progress,
	})
	if err != nil {
		return nil, err
	}
	writer := r.newWriter(tip, r.lender)
	defer writer.Abort()
	found, err := scanner.Read(r.ctx, writer)
	if err == nil {
		_, err = writer.Close(0, 0)
	}
	return found, err
}

func (r *run) reportScan(found *scan.Result) {
	for _, note := range found.Missed() {
		r.lack(note.Path, note.Reason)
	}
	for _, warning := range found.Warnings {
		r.warnf("%s", strings.ReplaceAll(warning, r.disk.stage.path, "the project"))
	}
	var withheld, ignored []string
	for _, note := range found.Withheld {
		withheld = append(withheld, note.Path)
	}
	r.warnOf("these are private, so they are restored and reach no clone", withheld)
	for _, asset := range cmp.Or(r.disk.layout, new(Layout)).assets {
		if node := found.Tree.Find(asset.Name); node.IsFile() && node.Class != pack.Source && r.missing[r.disk.layout.assetKey(asset.Name)] == "" {
			ignored = append(ignored, asset.Name)
		}
	}
	r.warnOf("the project's rules make these assets private, so they are saved with each checkpoint and reach no clone", ignored)
}

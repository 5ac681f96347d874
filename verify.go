package cairn

import (
	"context"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/verify"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// VerifyOptions say how much to check.
type VerifyOptions struct {
	// SkipData checks only that packs are there and long enough, without reading them.
	SkipData bool
}

// VerifyReport is what a check of a workspace found.
type VerifyReport struct {
	Workspace   string   `json:"workspace"`
	OK          bool     `json:"ok"`
	Checkpoints uint64   `json:"checkpoints"`
	Entries     int      `json:"entries"`
	Packs       int      `json:"packs"`
	BytesRead   int64    `json:"bytes_read"`
	Damage      []Damage `json:"damage"`
}

// Damage is one stored object that is missing, or fails a check.
type Damage struct {
	Object  string `json:"object"`
	Message string `json:"message"`
	// Path and Checkpoint are the first place that needs the object, if that is known.
	Path       Path   `json:"path,omitempty"`
	Checkpoint uint64 `json:"checkpoint,omitempty"`
}

// Verify checks all of the workspace's history in the store against its hashes,
// using nothing that is cached locally. With [ErrCorrupt] it returns the report too.
func (w *Workspace) Verify(ctx context.Context, options VerifyOptions) (_ *VerifyReport, err error) {
	defer explain(&err)
	name := w.Name()
	if name == "" {
		return nil, w.errUnnamed(ctx)
	}
	meter := w.options.meter()
	defer meter.Stop()
	log := wslog.New(&pack.Reader{Store: w.remote, Archives: w.archives.Store, Workspace: name})
	found, err := verify.Run(ctx, log, !options.SkipData, meter)
	if err != nil {
		return nil, err
	}
	report := &VerifyReport{
		Workspace: name, OK: len(found.Problems) == 0, Checkpoints: found.Checkpoints, Entries: found.Entries,
		Packs: found.Packs, BytesRead: found.Bytes, Damage: []Damage{},
	}
	for _, problem := range found.Problems {
		report.Damage = append(report.Damage, Damage{
			Object: problem.Object, Message: strings.TrimPrefix(problem.Cause.Error(), problem.Object+": "),
			Path: Path(problem.Path), Checkpoint: problem.Checkpoint,
		})
	}
	if !report.OK {
		return report, failf(ErrCorrupt, "workspace %s has damage in %d of its objects, starting with %s; "+
			"put them back from a backup, or save a good directory with `--workspace NEW`", name, len(report.Damage), report.Damage[0].Object)
	}
	// Only a directory that saw them can tell that the newest entries have gone.
	state, err := w.home().Folder(w.binding(name)).Load()
	if err == nil {
		err = log.Confirm(ctx, state.Log)
	}
	if err == nil && found.Entries == 0 {
		err = w.errNoSuchWorkspace()
	}
	if err != nil {
		return nil, err
	}
	return report, nil
}

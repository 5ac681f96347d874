package cairn

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/verify"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// VerifyOptions say how much to check.
type VerifyOptions struct {
	// SkipData checks only that packs are there and long enough, without reading them.
	SkipData bool
	// Heal stores damaged content anew, from the directory, the newest archive or elsewhere
	// in the history. It collects, as [Workspace.GC] does, so through a server it takes admin scope.
	Heal bool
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
	// Affected is the checkpoints that the damage keeps from being restored or cloned whole.
	Affected []uint64 `json:"affected"`
	// Healed is the damaged objects that nothing needs any more.
	Healed []string `json:"healed,omitempty"`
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
	check := func() (*verify.Report, error) {
		meter := w.options.meter()
		defer meter.Stop()
		return verify.Run(ctx, w.newLog(), !options.SkipData, meter)
	}
	found, err := check()
	if err != nil {
		return nil, err
	}
	var healed []string
	remedy := "try --heal in a directory that has the files, put them back from a backup, or save a good directory with `--workspace NEW`"
	if damaged := found.Problems; options.Heal && len(damaged) > 0 {
		remedy = "nothing here has the rest, so put them back from a backup, or save a good directory with `--workspace NEW`"
		if err = w.heal(ctx, found); err == nil {
			found, err = check()
		} else if errors.Is(err, wire.ErrCorrupt) { // only content can be healed, not an entry or a listing
			err = nil
		}
		if err != nil {
			return nil, err
		}
		for _, problem := range damaged {
			if !slices.ContainsFunc(found.Problems, func(left verify.Problem) bool { return left.Object == problem.Object }) {
				healed = append(healed, problem.Object)
			}
		}
	}
	report := &VerifyReport{
		Workspace: name, OK: len(found.Problems) == 0, Checkpoints: found.Checkpoints, Entries: found.Entries,
		Packs: found.Packs, BytesRead: found.Bytes, Damage: []Damage{}, Affected: append([]uint64{}, found.Affected...), Healed: healed,
	}
	for _, problem := range found.Problems {
		report.Damage = append(report.Damage, Damage{
			Object: problem.Object, Message: strings.TrimPrefix(problem.Cause.Error(), problem.Object+": "),
			Path: Path(problem.Path), Checkpoint: problem.Checkpoint,
		})
	}
	if !report.OK {
		return report, failf(ErrCorrupt, "workspace %s has damage in %d of its objects, starting with %s; %s", name, len(report.Damage), report.Damage[0].Object, remedy)
	}
	// Only a directory that saw them can tell that the newest entries have gone.
	state, err := w.home().Folder(w.binding(name)).Load()
	if err == nil {
		err = w.newLog().Confirm(ctx, state.Log)
	}
	if err == nil && found.Entries == 0 {
		err = w.errNoSuchWorkspace()
	}
	if err != nil {
		return nil, err
	}
	return report, nil
}

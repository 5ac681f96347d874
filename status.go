package cairn

import (
	"context"
	"errors"
	"sync"

	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Status is how a directory stands against its workspace.
type Status struct {
	Workspace string `json:"workspace"` // empty if the directory has none yet
	Store     string `json:"store"`
	Root      Path   `json:"root"`
	Mode      Mode   `json:"mode"`
	// Degraded is set if the store does not answer, which StoreError explains, or
	// captures wait for it. Under a pod it is the pod's own state.
	Degraded   bool   `json:"degraded"`
	StoreError string `json:"store_error,omitempty"`
	// Rescued is the branches that hold work which is not on main.
	Rescued []string `json:"rescued"`

	// Pod is nil unless the call went through one.
	Pod *Health `json:"pod"`

	// Checkpoint is the last durable one that the directory holds, if any.
	Checkpoint *Checkpoint `json:"checkpoint"`
	// Behind is set if main holds work that the directory has not seen, so that a
	// checkpoint would go to a rescued branch.
	Behind bool `json:"behind"`
	// Restoring is set if a restore or a rollback is not complete.
	Restoring bool `json:"restoring"`
	// Deps is how those stand that a pod's start has left for later.
	Deps Arrival `json:"deps"`
	// Pending is the captures in the outbox, oldest first.
	Pending []Checkpoint `json:"pending"`

	// Unsaved is the source that changed since the last checkpoint. For the private
	// classes there are only counts of paths.
	Unsaved      []Change `json:"unsaved"`
	UnsavedDeps  int      `json:"unsaved_deps"`
	UnsavedState int      `json:"unsaved_state"`
	// Private is the paths that git would publish, and Cairn keeps private.
	Private []Note `json:"private"`
	// Problems is the paths that a checkpoint could not capture now.
	Problems []Note   `json:"problems"`
	Warnings []string `json:"warnings"`
}

// Change is one path that differs.
type Change struct {
	Path Path       `json:"path"`
	Kind ChangeKind `json:"status"`
}

// ChangeKind is what happened to a path.
type ChangeKind string

// The kinds of change. Only a [Diff] finds renames.
const (
	Added    ChangeKind = "added"
	Modified ChangeKind = "modified"
	Deleted  ChangeKind = "deleted"
	Renamed  ChangeKind = "renamed"
)

// Status scans the directory and asks the store, changing neither. A store that
// does not answer is reported in the result, and is no error.
func (w *Workspace) Status(ctx context.Context) (status *Status, err error) {
	defer explain(&err)
	if err := w.needRoot(); err != nil {
		return nil, err
	}
	if w.pod != nil { // it may be asked in an outage, and must answer
		w = w.clone()
		w.remote = w.remote.With(w.pod.brisk)
	}
	err = w.look(ctx, func(dir *workdir.Dir) error {
		latest := sync.OnceValues(func() (wslog.State, error) {
			if dir.Workspace == "" {
				return wslog.State{}, nil
			}
			return dir.Latest(ctx)
		})
		go func() { _, _ = latest() }() // beside the scan
		status = &Status{
			Workspace: dir.Workspace, Store: w.store, Root: Path(w.root), Restoring: dir.State.Restoring != nil || dir.State.Moving,
			Pending: []Checkpoint{}, Unsaved: []Change{}, Private: []Note{}, Problems: []Note{}, Warnings: []string{},
		}
		if status.Deps.Awaited = append([]Path{}, dir.State.Awaited...); w.pod != nil {
			status.Deps = w.pod.Arrival()
		}
		hasLineage := false
		if !status.Restoring {
			sight, err := dir.Look(ctx, func() (wslog.State, error) {
				if log, err := latest(); err == nil {
					return log, nil
				}
				return wslog.State{}, nil
			})
			if err != nil {
				return err
			}
			status.addSight(sight)
			hasLineage = sight.HasLineage
		}
		log, err := latest()
		if explain(&err); errors.Is(err, ErrKey) && w.pod == nil {
			return err
		} else if err != nil {
			log, status.StoreError = dir.State.Log, err.Error()
		}
		status.addHistory(dir, log, hasLineage)
		if status.Mode = w.modeResult(log.Settings.Mode).Effective; w.pod != nil {
			status.Pod = new(w.pod.Health())
			status.Degraded = status.Pod.Degraded
			status.Behind = status.Pod.Fenced || log.Fences(dir.State.Lineage)
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	return status, nil
}

func (s *Status) addSight(sight *workdir.Sight) {
	s.Private, s.Problems, s.Warnings = notesOf(sight.Withheld), notesOf(sight.Skipped, sight.Unsettled), append(s.Warnings, sight.Warnings...)
	unsaved := changesOf(sight.Marked, sight.Tree)
	s.Unsaved, s.UnsavedDeps, s.UnsavedState = unsaved.Source, unsaved.Deps, unsaved.State
}

func (s *Status) addHistory(dir *workdir.Dir, log wslog.State, hasLineage bool) {
	lineage := dir.State.Lineage
	if hasLineage && lineage.Checkpoint.Number != 0 {
		s.Checkpoint = new(labelsOf(log).checkpoint(lineage.Checkpoint))
	}
	for _, waiting := range dir.State.Outbox {
		s.Pending = append(s.Pending, labels{}.checkpoint(waiting.Checkpoint))
	}
	s.Rescued, s.Degraded = log.Rescued(), s.StoreError != "" || len(s.Pending) > 0
	s.Behind = log.Last != 0 && (!hasLineage || lineage.Branch != wslog.Main || lineage.Entry != log.Branches[wslog.Main] || log.Fences(lineage))
}

package cairn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/merge"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Side is one of the two versions in a conflict.
type Side string

// The sides.
const (
	Ours   Side = "ours"   // what the directory, or main, holds
	Theirs Side = "theirs" // what the revert or the merge brings
)

// ChangeOptions are for [Workspace.Rollback], [Workspace.Revert], [Workspace.Undo]
// and [Workspace.Merge]. All may be left empty.
type ChangeOptions struct {
	// Paths limit the change to those files and directories. A merge takes none.
	Paths []string
	// With adds [State] to source and deps. A .git is never rolled back.
	With []Class
	// DryRun only lists the changes.
	DryRun bool
	// Expect is a ref. Unless it is the head of main, nothing is done.
	Expect string
	// Prefer settles conflicts in source, file by file.
	Prefer  Side
	Message string
}

// ChangeResult is the checkpoint that holds the directory after a change, and what
// that change was.
type ChangeResult struct {
	CheckpointResult
	// Target is the checkpoint that was rolled back to, reverted or merged.
	Target uint64 `json:"target"`
	// Safety is the checkpoint that was first made of unsaved changes, if there were any.
	Safety uint64 `json:"safety,omitempty"`
	DryRun bool   `json:"dry_run"`
	// SourceOnly is set if retention has taken the deps and state that it would have brought.
	SourceOnly bool `json:"source_only,omitempty"`
	Changes
	// Conflicts is the source that kept the change from being made.
	Conflicts []Note `json:"conflicts"`
	// Kept is the private paths that were left as they are, though the target has others.
	Kept []Note `json:"kept"`
}

// Changes is the source that differs between two states. For the private classes
// there are only counts of paths.
type Changes struct {
	Source []Change `json:"changes"`
	Deps   int      `json:"deps_changed"`
	State  int      `json:"state_changed"`
}

func changesOf(before, after *listing.Node) Changes {
	changes := Changes{Source: []Change{}}
	for change := range listing.Diff(before, after) {
		if change.Weight() != listing.Changed {
			continue
		}
		node, kind := change.New, Modified
		switch {
		case change.New == nil:
			node, kind = change.Old, Deleted
		case change.Old == nil:
			kind = Added
		}
		switch {
		case node.IsDir() && kind != Modified && len(node.Children) > 0: // what it holds is listed
		case node.Class == pack.Deps:
			changes.Deps++
		case node.Class == pack.State:
			changes.State++
		default:
			changes.Source = append(changes.Source, Change{Path: Path(change.Path), Kind: kind})
		}
	}
	return changes
}

// Rollback brings back the source and deps of a checkpoint, as a new checkpoint, so
// that it can itself be undone. Unsaved changes are saved first. All that it needs
// is fetched and checked before the directory changes, and if it is interrupted
// after that, the next call of any kind finishes it.
//
// It returns a result with the same errors as [Workspace.Checkpoint].
func (w *Workspace) Rollback(ctx context.Context, ref string, options ChangeOptions) (*ChangeResult, error) {
	return w.move(ctx, workdir.Rollback, ref, options)
}

// Revert undoes what one checkpoint changed, and keeps what came after. Text is
// merged by line. With [ErrConflict] nothing has changed, and the result lists the
// paths. In all else it is like [Workspace.Rollback].
func (w *Workspace) Revert(ctx context.Context, ref string, options ChangeOptions) (*ChangeResult, error) {
	return w.move(ctx, workdir.Revert, ref, options)
}

// Undo reverts the directory's last checkpoint. A second Undo undoes the first.
func (w *Workspace) Undo(ctx context.Context, options ChangeOptions) (*ChangeResult, error) {
	return w.move(ctx, workdir.Revert, wslog.Head, options)
}

// Merge takes a rescued branch into main, with its private changes, and ends the
// branch. A directory that is not at the head of main catches up first. In all else
// it is like [Workspace.Revert].
func (w *Workspace) Merge(ctx context.Context, branch string, options ChangeOptions) (*ChangeResult, error) {
	if len(options.Paths) > 0 {
		return nil, failf(ErrInvalid, "a merge takes a whole branch; `cairn rollback %s PATH` takes single paths from it", branch)
	}
	return w.move(ctx, workdir.Merge, branch, options)
}

func (w *Workspace) move(ctx context.Context, kind workdir.MoveKind, ref string, options ChangeOptions) (result *ChangeResult, err error) {
	defer explain(&err)
	move := workdir.MoveOptions{
		Kind: kind, Ref: ref, WithState: slices.Contains(options.With, State), DryRun: options.DryRun, Expect: options.Expect,
		Prefer: merge.Side(options.Prefer), Message: cleanMessage(options.Message),
	}
	if ref == "" {
		return nil, failf(ErrInvalid, "the ref is empty; `cairn log` lists the checkpoints")
	}
	if options.Prefer != "" && options.Prefer != Ours && options.Prefer != Theirs {
		return nil, failf(ErrInvalid, "%q is not a side to prefer; use ours or theirs", string(options.Prefer))
	}
	if move.Paths, err = cleanPaths(options.Paths); err != nil {
		return nil, err
	}
	if move.Author, err = w.author(); err != nil {
		return nil, err
	}
	if err := errors.Join(checkClasses(options.With), w.checkRoot()); err != nil {
		return nil, err
	}
	if w.stored != nil {
		return w.moveStored(ctx, move)
	}
	err = w.change(ctx, func(dir *workdir.Dir) error {
		if dir.Pod && !options.DryRun {
			if err := w.pod.readyToMove(ctx, dir, kind); err != nil {
				return err
			}
		}
		moved, err := dir.Move(ctx, move)
		if moved == nil {
			return err
		}
		if err == nil && !options.DryRun && dir.Pod && dir.Unsettled() {
			w.pod.takeIn(ctx, dir, &moved.Saved)
		}
		result = changeResult(dir, moved, options.DryRun)
		switch {
		case err != nil:
			return result.errConflicts(move)
		case options.DryRun:
			return nil
		}
		result.shadow(ctx, dir)
		return result.shortfall(moved.Outage)
	})
	if w.pod != nil && result != nil && result.Created && !result.DryRun {
		w.pod.options.AfterChange()
	}
	return result, err
}

// readyToMove has a pod take in what is new on main first, so that a move starts from the head.
func (p *Pod) readyToMove(ctx context.Context, dir *workdir.Dir, kind workdir.MoveKind) error {
	if err := dir.CatchUpLog(ctx); err != nil {
		return err
	}
	if kind == workdir.Merge && !dir.Owns() {
		return errFenced()
	}
	if dir.Unsettled() {
		return p.settle(ctx, dir)
	}
	return nil
}

func changeResult(dir *workdir.Dir, moved *workdir.Moved, dryRun bool) *ChangeResult {
	result := &ChangeResult{
		CheckpointResult: resultOf(dir, &moved.Saved), Target: moved.Target.Number, Safety: moved.Safety, DryRun: dryRun, SourceOnly: moved.Thinned != 0,
		Changes: changesOf(moved.From, moved.To), Conflicts: []Note{}, Kept: []Note{},
	}
	for _, conflict := range moved.Conflicts {
		if note := (Note{Path: Path(conflict.Path), Reason: conflict.Reason}); conflict.Private {
			result.Kept = append(result.Kept, note)
		} else {
			result.Conflicts = append(result.Conflicts, note)
		}
	}
	for _, path := range moved.Withheld {
		result.Warnings = append(result.Warnings, fmt.Sprintf("%s is private, and was left as it is; --with state takes ignored files and secrets too", Path(path)))
	}
	if moved.ForeignDeps {
		result.Warnings = append(result.Warnings, fmt.Sprintf("dependencies were left as they are, since those of checkpoint %d are another platform's; reinstall them", result.Target))
	}
	if moved.Thinned != 0 {
		result.Warnings = append(result.Warnings, fmt.Sprintf(
			"dependencies and state were left as they are, since retention has kept only the source of checkpoint %d; reinstall if that needs others", moved.Thinned))
	}
	if moved.Rescued != "" {
		result.Warnings = append(result.Warnings, "this directory's unsaved changes conflicted with main, and were saved on "+moved.Rescued)
	}
	return result
}

// errConflicts names the conflicts. Once a side has been chosen, the only ones left
// are directories that hold private files.
func (r *ChangeResult) errConflicts(move workdir.MoveOptions) error {
	const most = 10
	var paths []string
	for _, conflict := range r.Conflicts[:min(len(r.Conflicts), most)] {
		paths = append(paths, conflict.Path.String())
	}
	if len(r.Conflicts) > most {
		paths = append(paths, fmt.Sprintf("and %d more", len(r.Conflicts)-most))
	}
	remedy := "move the private files out of the way"
	if move.Kind != workdir.Rollback && move.Prefer == "" {
		remedy = "edit them to agree, or settle them with --prefer ours or --prefer theirs"
	}
	return failf(ErrConflict, "nothing was changed, because of conflicts in %s; %s", strings.Join(paths, ", "), remedy)
}

package cairn

import (
	"context"
	"errors"

	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Action is what a [Command] does.
type Action string

// The actions. Each is the method of that name.
const (
	DoCheckpoint Action = "checkpoint"
	DoRollback   Action = "rollback"
	DoRevert     Action = "revert"
	DoMerge      Action = "merge"
	DoTag        Action = "tag"
	DoPublish    Action = "publish"
	DoName       Action = "name"
	DoDrop       Action = "drop"
	// DoSync has a pod take in what others have saved. Elsewhere it does nothing.
	DoSync Action = "sync"
)

// Command is a change to a workspace as a value, which can be sent to wherever its directory is.
type Command struct {
	Action Action `json:"action"`
	// Ref is the checkpoint or the branch that it concerns.
	Ref string `json:"ref,omitempty"`
	// Name is a checkpoint's name, a tag or a subdomain.
	Name    string  `json:"name,omitempty"`
	Message string  `json:"message,omitempty"`
	Author  string  `json:"author,omitempty"`
	Paths   []Path  `json:"paths,omitempty"`
	With    []Class `json:"with,omitempty"`
	DryRun  bool    `json:"dry_run,omitempty"`
	Expect  string  `json:"expect,omitempty"`
	Prefer  Side    `json:"prefer,omitempty"`
}

// Outcome is what came of a [Command]: the result of its kind, an error, or both.
type Outcome struct {
	Checkpoint *CheckpointResult `json:"checkpoint,omitempty"`
	Change     *ChangeResult     `json:"change,omitempty"`
	Tag        *TagResult        `json:"tag,omitempty"`
	Error      *Error            `json:"error,omitempty"`
}

// Err returns the error, or nil.
func (o Outcome) Err() error {
	if o.Error == nil {
		return nil
	}
	return o.Error
}

// Do carries out a command.
func (w *Workspace) Do(ctx context.Context, c Command) (o Outcome) {
	w = w.As(c.Author)
	change := ChangeOptions{With: c.With, DryRun: c.DryRun, Expect: c.Expect, Prefer: c.Prefer, Message: c.Message}
	for _, path := range c.Paths {
		change.Paths = append(change.Paths, string(path))
	}
	var err error
	switch c.Action {
	case DoCheckpoint:
		o.Checkpoint, err = w.Checkpoint(ctx, CheckpointOptions{Message: c.Message, Name: c.Name})
	case DoRollback:
		o.Change, err = w.Rollback(ctx, c.Ref, change)
	case DoRevert:
		o.Change, err = w.Revert(ctx, c.Ref, change)
	case DoMerge:
		o.Change, err = w.Merge(ctx, c.Ref, change)
	case DoTag:
		o.Tag, err = w.Tag(ctx, c.Name, TagOptions{Ref: c.Ref, Message: c.Message})
	case DoPublish:
		o.Tag, err = w.Publish(ctx, c.Name, TagOptions{Ref: c.Ref, Message: c.Message})
	case DoName:
		err = w.NameCheckpoint(ctx, c.Ref, c.Name)
	case DoDrop:
		_, err = w.DropBranch(ctx, c.Ref)
	case DoSync:
		if w.pod != nil {
			err = w.pod.Sync(ctx)
		}
	default:
		err = failf(ErrInvalid, "%q is not an action that this version of Cairn knows; upgrade it", string(c.Action))
	}
	o.Error = AsError(err)
	return o
}

// NameCheckpoint gives any checkpoint a name to refer to it by.
func (w *Workspace) NameCheckpoint(ctx context.Context, ref, name string) (err error) {
	defer explain(&err)
	if err := wslog.CheckName(name); err != nil {
		return failf(ErrInvalid, "%w", err)
	}
	return w.change(ctx, func(dir *workdir.Dir) error {
		if err := dir.CatchUpLog(ctx); err != nil {
			return err
		}
		row, err := (&history{Dir: dir, state: dir.State.Log}).row(ctx, ref)
		if err != nil {
			return err
		}
		outage, err := dir.Name(ctx, name, row.Number)
		if err != nil {
			return err
		}
		return errNotDurable(outage)
	})
}

// AsError returns any error as an [*Error], with the code and the remedy that this package would give it.
// It is nil for nil.
func AsError(err error) *Error {
	explain(&err)
	explained, _ := errors.AsType[*Error](err)
	return explained
}

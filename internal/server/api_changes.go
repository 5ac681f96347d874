package server

import (
	"cmp"
	"context"
	"errors"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/fleet"
)

// Done says where a change was made. It is durable by the time that this is sent.
type Done struct {
	Via fleet.Via `json:"via" enum:"pod,log,directory" doc:"On the live pod, or with none attached, on the log."`
}

// Saved is the checkpoint that holds a workspace's present.
type Saved struct {
	cairn.CheckpointResult
	Done
}

// Changed is the checkpoint after a rollback, a revert or a merge.
type Changed struct {
	cairn.ChangeResult
	Done
}

// Tagged is a tag.
type Tagged struct {
	cairn.TagResult
	Done
}

// Words describe a new checkpoint or tag.
type Words struct {
	Message string `json:"message,omitempty"`
	Author  string `json:"author,omitempty" doc:"Name <email>. The default is the token's name."`
}

// ChangeRequest narrows a rollback, a revert or a merge.
type ChangeRequest struct {
	Words
	Paths  []cairn.Path `json:"paths,omitempty"`
	With   []string     `json:"with,omitempty" enum:"state"`
	DryRun bool         `json:"dry_run,omitempty"`
	Expect string       `json:"expect,omitempty" doc:"Do nothing unless this ref is the head of main."`
	Prefer cairn.Side   `json:"prefer,omitempty" enum:"ours,theirs"`
}

func orZero[T any](body *T) T { return *cmp.Or(body, new(T)) }

// do returns an outcome that is durable on main, though it may name paths that it missed.
func (s *Server) do(ctx context.Context, in InProject, words Words, c cairn.Command) (cairn.Outcome, Done, error) {
	c.Message, c.Author = words.Message, words.Author
	outcome, via := s.fleet.Do(ctx, caller(ctx), in.Workspace, c)
	if outcome.Error == nil || errors.Is(outcome.Error, cairn.ErrIncomplete) {
		return outcome, Done{via}, nil
	}
	failure := failureOf(s.explain(ctx, outcome.Error))
	failure.Conflicts = orZero(outcome.Change).Conflicts
	return outcome, Done{}, failure
}

func (s *Server) routeChanges() {
	type NewCheckpoint struct {
		Words
		Name string `json:"name,omitempty"`
	}
	route(s, operation("createCheckpoint", "POST "+projectPath+"/checkpoints", "Make a checkpoint: flush the pod, or mark what was autosaved"), func(ctx context.Context, in *struct {
		InProject
		Body *NewCheckpoint
	},
	) (Saved, error) {
		body := orZero(in.Body)
		outcome, done, err := s.do(ctx, in.InProject, body.Words, cairn.Command{Action: cairn.DoCheckpoint, Name: body.Name})
		return Saved{orZero(outcome.Checkpoint), done}, err
	})

	for action, summary := range map[cairn.Action]string{
		cairn.DoRollback: "Bring a checkpoint back, as a new one", cairn.DoRevert: "Undo one turn", cairn.DoMerge: "Take a rescued branch into main",
	} {
		route(s, operation(string(action), "POST "+projectPath+"/checkpoints/{ref}/"+string(action), summary), func(ctx context.Context, in *struct {
			AtRef
			Body *ChangeRequest
		},
		) (Changed, error) {
			body := orZero(in.Body)
			outcome, done, err := s.do(ctx, in.InProject, body.Words, cairn.Command{
				Action: action, Ref: in.Ref, Paths: body.Paths, With: classesOf(body.With), DryRun: body.DryRun, Expect: body.Expect, Prefer: body.Prefer,
			})
			return Changed{orZero(outcome.Change), done}, err
		})
	}

	type NewName struct {
		Name string `json:"name"`
	}
	route(s, operation("nameCheckpoint", "POST "+projectPath+"/checkpoints/{ref}/name", "Give a checkpoint a name"), func(ctx context.Context, in *struct {
		AtRef
		Body NewName
	},
	) (Done, error) {
		_, done, err := s.do(ctx, in.InProject, Words{}, cairn.Command{Action: cairn.DoName, Ref: in.Ref, Name: in.Body.Name})
		return done, err
	})

	route(s, operation("dropBranch", "DELETE "+projectPath+"/branches/{ref}", "End a rescued branch without merging it"), func(ctx context.Context, in *AtRef) (Done, error) {
		_, done, err := s.do(ctx, in.InProject, Words{}, cairn.Command{Action: cairn.DoDrop, Ref: in.Ref})
		return done, err
	})

	type Publication struct {
		Words
		Subdomain string `json:"subdomain"`
		Ref       string `json:"ref,omitempty" doc:"The default is the workspace as it is now, which is saved first."`
	}
	route(s, operation("publish", "POST "+projectPath+"/publish", "Make the tag publish/<subdomain>/<unix time>"), func(ctx context.Context, in *struct {
		InProject
		Body Publication
	},
	) (Tagged, error) {
		outcome, done, err := s.do(ctx, in.InProject, in.Body.Words, cairn.Command{Action: cairn.DoPublish, Ref: in.Body.Ref, Name: in.Body.Subdomain})
		return Tagged{orZero(outcome.Tag), done}, err
	})

	type NewTag struct {
		Words
		Name string `json:"name"`
		Ref  string `json:"ref,omitempty" doc:"The default is the workspace as it is now, which is saved first."`
	}
	route(s, operation("createTag", "POST "+projectPath+"/tags", "Make an annotated tag"), func(ctx context.Context, in *struct {
		InProject
		Body NewTag
	},
	) (Tagged, error) {
		outcome, done, err := s.do(ctx, in.InProject, in.Body.Words, cairn.Command{Action: cairn.DoTag, Ref: in.Body.Ref, Name: in.Body.Name})
		return Tagged{orZero(outcome.Tag), done}, err
	})

	type NewFork struct {
		Name string   `json:"name"`
		Ref  string   `json:"ref,omitempty"`
		With []string `json:"with,omitempty" enum:"state"`
	}
	route(s, operation("fork", "POST "+projectPath+"/fork", "Make a new workspace from this one's source and deps"), func(ctx context.Context, in *struct {
		InProject
		Body NewFork
	},
	) (*cairn.ForkResult, error) {
		return s.fleet.Fork(ctx, caller(ctx), in.Workspace, in.Body.Name, cairn.ForkOptions{Ref: in.Body.Ref, With: classesOf(in.Body.With)})
	})
}

package cairn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/mirror"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Tag is an annotated git tag on a checkpoint. It never moves.
type Tag struct {
	Name       string    `json:"tag"`
	Commit     string    `json:"commit"`
	Checkpoint uint64    `json:"checkpoint"`
	Object     string    `json:"object"` // git's id of the tag itself
	Message    string    `json:"message"`
	Tagger     string    `json:"tagger"`
	CreatedAt  time.Time `json:"created_at"`
}

func tagOf(tag wslog.Tag) Tag {
	id, _ := mirror.TagRef(tag)
	return Tag{
		Name: tag.Name, Commit: tag.Commit.String(), Checkpoint: tag.Checkpoint, Message: tag.Message, Tagger: tag.Tagger, CreatedAt: tag.Time,
		Object: id.String(),
	}
}

// TagOptions describe a tag. All may be left empty.
type TagOptions struct {
	// Ref is the checkpoint to tag. Without one the directory is saved first, and
	// that is tagged.
	Ref     string
	Message string
}

// TagResult is a tag that was asked for.
type TagResult struct {
	Tag
	// Created is false if the checkpoint had the tag already.
	Created bool `json:"created"`
	Durable bool `json:"durable"`
}

// Tag tags a checkpoint, and returns once both are durable. If the directory's save
// goes to a rescued branch or the outbox, no tag is made. With [ErrIncomplete], and
// with [ErrNotDurable] for the tag itself, it returns the result too.
func (w *Workspace) Tag(ctx context.Context, name string, options TagOptions) (_ *TagResult, err error) {
	defer explain(&err)
	if err := wslog.CheckTagName(name); err != nil {
		return nil, failf(ErrInvalid, "%w", err)
	}
	options.Message = cmp.Or(cleanMessage(options.Message), name)
	return w.tag(ctx, func() string { return name }, options)
}

// Publish is [Workspace.Tag] with the name publish/<subdomain>/<unix time>. If the
// subdomain has a tag of that second or a later one, the next second is used.
func (w *Workspace) Publish(ctx context.Context, subdomain string, options TagOptions) (_ *TagResult, err error) {
	defer explain(&err)
	if !isLabel(subdomain) {
		return nil, errNotLabel("subdomain", subdomain)
	}
	options.Message = cmp.Or(cleanMessage(options.Message), "Publish "+subdomain)
	return w.tag(ctx, func() string { return wslog.PublishTag(subdomain, time.Now().Unix()) }, options)
}

func (w *Workspace) tag(ctx context.Context, name func() string, options TagOptions) (result *TagResult, err error) {
	tagger, err := w.author()
	if err != nil {
		return nil, err
	}
	var target wslog.Checkpoint
	var incomplete error
	makeTag := func(dir *workdir.Dir) (err error) {
		result, err = tagCheckpoint(ctx, dir, name(), target, options.Message, tagger)
		return cmp.Or(err, incomplete)
	}
	if w.stored != nil && options.Ref == "" {
		saved, err := w.Checkpoint(ctx, CheckpointOptions{})
		if err != nil {
			return nil, err
		}
		options.Ref = fmt.Sprint(saved.Number)
	}
	if options.Ref != "" {
		err = w.change(ctx, func(dir *workdir.Dir) (err error) {
			if err = dir.CatchUpLog(ctx); err == nil {
				target, err = (&history{Dir: dir, state: dir.State.Log}).row(ctx, options.Ref)
			}
			if err != nil {
				return err
			}
			return makeTag(dir)
		})
		return result, err
	}
	save, err := w.saveOptions(CheckpointOptions{})
	if err != nil {
		return nil, err
	}
	err = w.write(ctx, false, func(dir *workdir.Dir) error {
		if _, incomplete = w.checkpoint(ctx, dir, save); incomplete != nil && !errors.Is(incomplete, ErrIncomplete) {
			if failure, ours := errors.AsType[*Error](incomplete); ours {
				return failf(failure.Code, "no tag was made: %w", incomplete)
			}
			return incomplete
		}
		target = dir.State.Lineage.Checkpoint
		return makeTag(dir)
	})
	return result, err
}

func tagCheckpoint(ctx context.Context, dir *workdir.Dir, name string, target wslog.Checkpoint, message string, tagger gitview.Author) (*TagResult, error) {
	tag, created, outage, err := dir.Tag(ctx, name, target, message, tagger)
	if err != nil {
		return nil, err
	}
	return &TagResult{Tag: tagOf(tag), Created: created, Durable: outage == nil}, errNotDurable(outage)
}

// Tags returns the workspace's tags, newest first.
func (w *Workspace) Tags(ctx context.Context) ([]Tag, error) {
	tags, _, err := w.TagsFrom(ctx, "", math.MaxInt)
	return tags, err
}

// TagsFrom returns some of them, from the one with a name on or from the newest. Next is
// the name of the one that follows, if any does.
func (w *Workspace) TagsFrom(ctx context.Context, from string, limit int) (tags []Tag, next string, err error) {
	defer explain(&err)
	tags = []Tag{}
	err = w.readRows(ctx, func(dir *workdir.Dir) error {
		state, err := dir.Latest(ctx)
		if err != nil {
			return err
		}
		names := slices.SortedFunc(maps.Keys(state.Tags), func(a, b string) int { return cmp.Compare(state.Tags[b].Entry, state.Tags[a].Entry) })
		first := slices.Index(names, from)
		if from != "" && first < 0 {
			return failf(ErrInvalid, "there is no tag %q to go on from", from)
		}
		if names = names[max(first, 0):]; len(names) > limit {
			names, next = names[:limit], names[limit]
		}
		if len(names) == 0 {
			return nil
		}
		stored, err := dir.Log.Tags(ctx, state, names...)
		for _, tag := range stored {
			tags = append(tags, tagOf(tag))
		}
		return err
	})
	return tags, next, err
}

package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

func (a *app) tag() *cobra.Command {
	return a.tagging(&cobra.Command{
		Use:   "tag [NAME [REF]]",
		Short: "List tags, or make one",
		Long: `Give a checkpoint an annotated tag, which never moves. Without a REF, save the
directory and tag that. Without a NAME, list the tags.`,
		Args: arguments(0, 2),
	}, (*cairn.Workspace).Tag)
}

func (a *app) publish() *cobra.Command {
	return a.tagging(&cobra.Command{
		Use:   "publish SUBDOMAIN [REF]",
		Short: "Save, and tag what is to be published",
		Long: `Save the directory and tag it publish/SUBDOMAIN/<unix time>. The command returns once
both are durable. To build exactly that, give the tag to "cairn snapshot create --ref".`,
		Args: arguments(1, 2),
	}, (*cairn.Workspace).Publish)
}

func (a *app) tagging(command *cobra.Command, run func(*cairn.Workspace, context.Context, string, cairn.TagOptions) (*cairn.TagResult, error)) *cobra.Command {
	var options cairn.TagOptions
	command.ValidArgsFunction = a.completeSecondRef
	command.RunE = a.withWorkspace(func(ctx context.Context, w *cairn.Workspace, args []string) error {
		if len(args) == 0 {
			return a.listTags(ctx, w)
		}
		options.Ref = argument(args, 1)
		result, err := run(w, ctx, args[0], options)
		if result == nil {
			return err
		}
		return a.present(result, err, func() {
			sentence := "Tagged checkpoint %d (%s) as %s\n"
			if !result.Created {
				sentence = "Checkpoint %d (%s) has the tag %s already\n"
			}
			a.printf(sentence, result.Checkpoint, a.paint.yellow(shortCommit(result.Commit)), a.paint.bold(oneLine(result.Name)))
		})
	})
	command.Flags().StringVarP(&options.Message, "message", "m", "", "the tag's message")
	command.Flags().StringVar(&a.options.Author, "author", "", authorHelp)
	return command
}

func (a *app) listTags(ctx context.Context, w *cairn.Workspace) error {
	tags, err := w.Tags(ctx)
	if err != nil {
		return err
	}
	return a.present(tags, nil, func() {
		var rows [][]string
		for _, tag := range tags {
			rows = append(rows, []string{oneLine(tag.Name), strconv.FormatUint(tag.Checkpoint, 10), shortCommit(tag.Commit), a.paint.when(tag.CreatedAt), oneLine(tag.Message)})
		}
		a.table([]column{{title: "TAG", paint: a.paint.bold}, {title: "#", right: true}, {title: "COMMIT", paint: a.paint.yellow}, {title: "WHEN"}, {title: "MESSAGE", cut: true}}, rows)
	})
}

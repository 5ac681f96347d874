package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

func (a *app) show() *cobra.Command {
	var refs, paths []string
	var stat bool
	command := &cobra.Command{
		Use:               "show [REF] [-- PATH...]",
		Short:             "Show a checkpoint and what it changed",
		Args:              refsThenPaths(1, &refs, &paths),
		ValidArgsFunction: a.completeRef,
		RunE: a.withWorkspace(func(ctx context.Context, w *cairn.Workspace, _ []string) error {
			checkpoint, diff, err := w.Show(ctx, argument(refs, 0), a.fromRoot(w, paths...)...)
			if err != nil {
				return err
			}
			if !a.json {
				a.printCheckpoint(checkpoint)
				return a.printDiff(ctx, diff, stat)
			}
			files, err := diff.Files(ctx)
			if err == nil {
				a.printJSON(struct {
					*cairn.Checkpoint
					Files []cairn.FileDiff `json:"files"`
				}{checkpoint, files})
			}
			return err
		}),
	}
	command.Flags().BoolVar(&stat, "stat", false, statHelp)
	return command
}

func (a *app) printCheckpoint(c *cairn.Checkpoint) {
	a.printf("%s\n", a.paint.bold(fmt.Sprintf("checkpoint %d on %s", c.Number, c.Branch)))
	field := func(name, value string) {
		if value != "" {
			a.printf("%-10s %s\n", name+":", oneLine(value))
		}
	}
	field("Name", c.Name)
	field("Tags", strings.Join(c.Tags, ", "))
	field("Published", strings.Join(c.Published, ", "))
	field("Commit", c.Commit)
	field("Author", c.Author)
	field("Date", c.CreatedAt.Local().Format(time.RFC1123Z))
	field("Turn", c.Turn)
	for _, key := range slices.Sorted(maps.Keys(c.Meta)) {
		field("Meta", key+"="+c.Meta[key])
	}
	for _, path := range c.Skipped {
		field("Skipped", path.String())
	}
	for _, path := range c.Unsettled {
		field("Unsettled", path.String())
	}
	// Indented, so that git apply never takes a message for part of the patch.
	a.printf("\n    %s\n\n", strings.ReplaceAll(printable(c.Message), "\n", "\n    "))
}

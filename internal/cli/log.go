package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

func (a *app) log() *cobra.Command {
	var options cairn.LogOptions
	var graph bool
	command := &cobra.Command{
		Use:               "log [REF]",
		Short:             "List checkpoints, newest first",
		Long:              "List the checkpoints of all branches, newest first, or REF and those it descends from.",
		Args:              arguments(0, 1),
		ValidArgsFunction: a.completeRef,
		RunE: a.withWorkspace(func(ctx context.Context, w *cairn.Workspace, args []string) error {
			options.Ref = argument(args, 0)
			checkpoints, err := w.Log(ctx, options)
			if err != nil {
				return err
			}
			if graph && !a.json {
				branches, err := w.Branches(ctx)
				if err == nil {
					a.printGraph(checkpoints, branches)
				}
				return err
			}
			return a.present(checkpoints, nil, func() { a.printLog(w, checkpoints) })
		}),
	}
	command.Flags().IntVarP(&options.Limit, "limit", "n", 0, "list only the newest `N`")
	command.Flags().BoolVar(&graph, "graph", false, "draw the branches, with tags and what is published")
	return command
}

func (a *app) printLog(w *cairn.Workspace, checkpoints []cairn.Checkpoint) {
	if len(checkpoints) == 0 && a.paint.terminal {
		a.printf("Workspace %s has no checkpoints\n", w.Name())
	}
	var rows [][]string
	for _, c := range checkpoints {
		branch := c.Branch
		if a.paint.terminal && branch == "main" { // so that the others stand out
			branch = ""
		}
		rows = append(rows, []string{
			strconv.FormatUint(c.Number, 10), shortCommit(c.Commit), a.paint.when(c.CreatedAt), branch, oneLine(strings.TrimSpace(c.Name + " " + strings.Join(c.Tags, " "))),
			strconv.Itoa(c.FilesChanged), fmt.Sprintf("+%d", c.Additions), fmt.Sprintf("-%d", c.Deletions), oneLine(c.Message),
		})
	}
	a.table([]column{
		{title: "#", right: true, paint: a.paint.bold}, {title: "COMMIT", paint: a.paint.yellow}, {title: "WHEN"},
		{title: "BRANCH", paint: a.paint.red}, {title: "NAME", paint: a.paint.cyan}, {title: "FILES", right: true},
		{right: true, paint: a.paint.green}, {right: true, paint: a.paint.red}, {title: "MESSAGE", cut: true},
	}, rows)
}

package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

func (a *app) workspaces() *cobra.Command {
	return &cobra.Command{
		Use:               "workspaces",
		Short:             "List the workspaces in the store",
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withWorkspace(func(ctx context.Context, w *cairn.Workspace, _ []string) error {
			infos, err := w.Workspaces(ctx)
			if err != nil {
				return err
			}
			return a.present(infos, nil, func() {
				if len(infos) == 0 && a.paint.terminal {
					a.printf("%s has no workspaces\n", printable(w.Store()))
				}
				var rows [][]string
				for _, info := range infos {
					row := []string{info.Name, strconv.FormatUint(info.Checkpoints, 10), a.paint.when(info.UpdatedAt), ""}
					if info.Problem != "" {
						row = []string{info.Name, "", "", oneLine(info.Problem)}
					}
					rows = append(rows, row)
				}
				a.table([]column{{title: "NAME", paint: a.paint.bold}, {title: "CHECKPOINTS", right: true}, {title: "UPDATED"}, {title: "PROBLEM", paint: a.paint.red}}, rows)
			})
		}),
	}
}

package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

func (a *app) move() *cobra.Command {
	var encrypt bool
	command := &cobra.Command{
		Use:   "move STORE",
		Short: "Copy the whole history to another store",
		Long: `Copy the workspace's whole history to another store, and go on there. The old copy
stays. If the move is interrupted, run it again.`,
		Example: "  cairn move s3://my-bucket/agents",
		Args:    arguments(1, 1),
		RunE: a.withWorkspace(func(ctx context.Context, w *cairn.Workspace, args []string) error {
			move := w.Move
			if encrypt {
				move = w.MoveEncrypted
			}
			result, err := move(ctx, args[0])
			if err != nil {
				return err
			}
			report := struct {
				*cairn.MoveResult
				RestoreCommand string `json:"restore_command"`
			}{result, restoreCommand(w.Location(), result.Store, result.Workspace)}
			return a.present(report, nil, func() {
				a.printf("Copied %s (%s) to %s. To restore it there:\n  %s\n", counted(result.Checkpoints, "checkpoint"), size(result.BytesCopied), printable(result.Store), report.RestoreCommand)
				if result.Followed && os.Getenv("CAIRN_STORE") != "" {
					a.warn("CAIRN_STORE is set, and beats the store that this directory now remembers; change or unset it")
				}
			})
		}),
	}
	command.Flags().BoolVar(&encrypt, "encrypt", false, "encrypt the copy, with the key of --key-file")
	return command
}

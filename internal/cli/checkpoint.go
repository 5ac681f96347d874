package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

const (
	forgetHelp = "first discard this directory's local state, outbox included"
	authorHelp = `"Name <email>" (CAIRN_AUTHOR)`
)

func (a *app) checkpoint() *cobra.Command {
	var options cairn.CheckpointOptions
	var meta []string
	command := &cobra.Command{
		Use:   "checkpoint",
		Short: "Save the directory",
		Long: `Save the directory: source, dependencies and private state. If nothing has changed
since the last checkpoint, none is added.

Exit 0 means that the store alone can bring these bytes back.`,
		Example: `  cairn checkpoint -m "Add the login page"
  cairn checkpoint --store s3://my-bucket/agents --workspace shop`,
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withWorkspace(func(ctx context.Context, w *cairn.Workspace, _ []string) error {
			options.Meta = map[string]string{}
			for _, pair := range meta {
				key, value, found := strings.Cut(pair, "=")
				if !found {
					return usagef("--meta %q is not of the form KEY=VALUE", pair)
				}
				options.Meta[key] = value
			}
			if text := a.getenv("CAIRN_LFS_THRESHOLD"); options.LFSThreshold == 0 { // a pod does not have the caller's variables
				options.LFSThreshold, _ = strconv.ParseInt(text, 10, 64)
			}
			result, err := w.Checkpoint(ctx, options)
			if result == nil {
				return err
			}
			if a.pod == nil { // a pod does its own
				startUpkeep(w)
			}
			return a.present(result, err, func() { a.printCheckpointResult(w, result) })
		}),
	}
	flags := command.Flags()
	flags.StringVarP(&options.Message, "message", "m", "", "describe the checkpoint")
	flags.StringVar(&options.Name, "name", "", "give the checkpoint a name to refer to it by")
	flags.StringVar(&options.Turn, "turn", "", "the agent's turn; the same `ID` again stores an autosave")
	flags.StringArrayVar(&meta, "meta", nil, "attach `KEY=VALUE`; may be repeated")
	flags.StringVar(&a.options.Author, "author", "", authorHelp)
	flags.Int64Var(&options.LFSThreshold, "lfs-threshold", 0, "source files over this many `BYTES` are LFS pointers in git (CAIRN_LFS_THRESHOLD)")
	flags.BoolVar(&options.AllowEmpty, "allow-empty", false, "save a directory whose files have all gone")
	flags.BoolVar(&options.Forget, "forget", false, forgetHelp)
	return command
}

func (a *app) printCheckpointResult(w *cairn.Workspace, result *cairn.CheckpointResult) {
	title := a.paint.bold(fmt.Sprintf("checkpoint %d", result.Number))
	switch {
	case !result.Durable:
		a.printf("Captured %s: %s\n", a.paint.yellow(shortCommit(result.Commit)), a.changeSummary(result.Checkpoint))
	case result.Created:
		a.printf("Saved %s (%s) on %s: %s\n", title, a.paint.yellow(shortCommit(result.Commit)), result.Branch, a.changeSummary(result.Checkpoint))
	default:
		a.printf("No new checkpoint; the directory is saved as of %s on %s\n", title, result.Branch)
	}
	if result.Created && result.Number == 1 && a.paint.terminal {
		a.printf("To bring it back: %s\n", restoreCommand(w.Location(), w.Store(), result.Workspace))
	}
	if len(result.Problems) > 1 {
		a.printNotes("Not captured", result.Problems)
	}
	a.warn(result.Warnings...)
}

func (a *app) changeSummary(c cairn.Checkpoint) string {
	if c.FilesChanged == 0 {
		return "no source changed"
	}
	return fmt.Sprintf("%s changed, %s %s", counted(c.FilesChanged, "file"),
		a.paint.green(fmt.Sprintf("+%d", c.Additions)), a.paint.red(fmt.Sprintf("-%d", c.Deletions)))
}

// restoreCommand returns a command that restores a workspace into a directory of its name,
// with the key that is in use here.
func restoreCommand(here cairn.Location, store, workspace string) string {
	command := fmt.Sprintf("cairn -C %s restore --store %s --workspace %[1]s", workspace, shellWord(store))
	if here.KeyFile == "" {
		return command
	}
	if command += " --key-file " + shellWord(here.KeyFile); here.AllowPlain {
		command += " --allow-plain"
	}
	return command
}

// shellWord quotes text so that a shell takes it as one word.
func shellWord(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/:._-"
	if strings.Trim(text, plain) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(printable(text), "'", `'\''`) + "'"
}

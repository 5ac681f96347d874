package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cairn-workspaces/cairn"
)

func (a *app) importCommand() *cobra.Command {
	var options cairn.ImportOptions
	var all bool
	command := &cobra.Command{
		Use:   "import SOURCE",
		Short: "Bring in a git repository, or a bucket of tarballs",
		Long: `Make a workspace of a git repository, or of a project in a bucket or directory in the
tarball layout. Each commit of the main line becomes a checkpoint, and commits and tags
keep their ids. The source is only read. Run it again to finish an import that was
interrupted, or to append what is newer.

Only a repository at a URL needs git.`,
		Example: `  cairn import ~/code/shop
  cairn import https://example.com/shop.git --workspace shop
  cairn import s3://old-bucket/projects --all`,
		Args: arguments(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			if err := checkGlobals(command); err != nil {
				return err
			}
			if all && (options.Project != "" || a.options.Workspace != "") {
				return usagef("--all names each workspace after its project; leave --project and --workspace out")
			}
			if options.From = args[0]; options.From != "" && !filepath.IsAbs(options.From) {
				if _, err := os.Stat(filepath.Join(a.dir, options.From)); err == nil {
					options.From = filepath.Join(a.dir, options.From)
				}
			}
			a.watchProgress()
			tuneCollector()
			store, err := cairn.OpenStore(command.Context(), a.options)
			if err != nil {
				return err
			}
			if all {
				return a.importAll(command.Context(), store, options)
			}
			return a.importOne(command.Context(), store, options)
		},
	}
	flags := command.Flags()
	flags.BoolVar(&all, "all", false, "import every project of the layout")
	flags.StringVar(&options.Project, "project", "", "the project's `NAME` in the layout (default: the workspace's)")
	flags.StringVar(&options.Branch, "branch", "", "the `BRANCH` that is the main line (default: HEAD)")
	flags.StringVar(&options.Platform, "platform", "", "the `OS/ARCH[/LIBC]` of the dependencies (default: this machine's)")
	flags.Var((*bytesFlag)(&options.MaxUnpacked), "max-unpacked", "the most that one tarball may unpack to (default: 1 GiB plus 100 times its size)")
	flags.StringVar(&a.options.Author, "author", "", authorHelp)
	return command
}

// addImportFlags gives `cairn run` its flags for an import.
func addImportFlags(flags *pflag.FlagSet, options *cairn.ImportOptions) {
	flags.StringVar(&options.From, "import-from", "", "import from the repository or bucket at `URL` before taking the workspace for new")
	flags.StringVar(&options.Project, "import-project", "", "the project's `NAME` there (default: the workspace's)")
}

func (a *app) importOne(ctx context.Context, store *cairn.Store, options cairn.ImportOptions) error {
	result, err := store.Import(ctx, cmp.Or(a.options.Workspace, a.getenv("CAIRN_WORKSPACE")), options)
	if result == nil {
		return err
	}
	imported, unnamed := store.Workspace(result.Workspace)
	if unnamed != nil {
		return cmp.Or(err, unnamed)
	}
	report := struct {
		*cairn.ImportResult
		RestoreCommand string `json:"restore_command"`
	}{result, restoreCommand(imported.Location(), result.Store, result.Workspace)}
	return a.present(report, err, func() {
		a.printImported(*result)
		if result.Checkpoints > 0 {
			a.printf("To start from it:\n  %s\n", report.RestoreCommand)
		}
	})
}

func (a *app) importAll(ctx context.Context, store *cairn.Store, options cairn.ImportOptions) error {
	results, err := store.ImportAll(ctx, options, func(result cairn.ImportResult) {
		if a.bar.clear(); !a.json {
			a.printImported(result)
		}
	})
	if len(results) == 0 {
		return err
	}
	return a.present(struct {
		Projects []cairn.ImportResult `json:"projects"`
	}{results}, err, func() {})
}

func (a *app) printImported(result cairn.ImportResult) {
	name := a.paint.bold(printable(result.Workspace))
	switch {
	case result.Checkpoint == nil:
		a.printf("%s: %s %s\n", name, a.paint.red("failed:"), printable(result.Error.Message))
	case result.Checkpoints+result.Tags == 0:
		a.printf("%s: nothing is newer than checkpoint %d.\n", name, result.Checkpoint.Number)
	default:
		a.printf("%s: imported %s and %s to %s, up to checkpoint %d (%s).\n", name, counted(result.Checkpoints, "checkpoint"), counted(result.Tags, "tag"),
			result.Checkpoint.Branch, result.Checkpoint.Number, shortCommit(result.Checkpoint.Commit))
	}
	for _, note := range result.Missing {
		a.printf("  %s %s: %s\n", a.paint.yellow("missing"), note.Path, printable(note.Reason))
	}
	if result.NewIDs != "" {
		a.printf("  %s\n", printable(fmt.Sprint("Commits have new ids ", result.NewIDs, ".")))
	}
	a.warn(result.Warnings...)
}

package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

// toStdout, as the name of a file, stands for standard output.
const toStdout = "-"

func (a *app) export() *cobra.Command {
	var options cairn.ExportOptions
	var output, gitDir string
	command := &cobra.Command{
		Use:   "export [REF]",
		Short: "Write a checkpoint as a tar or zip, or the history as git",
		Long:  "Write a checkpoint's source as an archive that ordinary tools open. It needs only the store.",
		Example: `  cairn export 12 -o app.zip
  cairn --workspace shop export main --with deps,state | tar x`,
		Args:              arguments(0, 1),
		ValidArgsFunction: a.completeRef,
	}
	export := func(ctx context.Context, w *cairn.Workspace, args []string) error {
		options.Ref, options.Format = argument(args, 0), cmp.Or(options.Format, formatOf(output))
		var result *cairn.ExportResult
		err := a.writeArchive(output, func(out io.Writer) (err error) {
			result, err = w.Export(ctx, out, options)
			return err
		})
		if err != nil || output == toStdout {
			return err
		}
		return a.present(result, nil, func() {
			a.printf("Wrote checkpoint %d to %s: %s (%s)\n", result.Checkpoint.Number, printable(output), counted(result.Files, "file"), size(result.Bytes))
		})
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		if command.Flag("git").Changed {
			if len(args) > 0 || gitDir == "" {
				return usagef("--git takes a directory, and exports the whole history: give it no REF")
			}
			return a.here(func(ctx context.Context, w *cairn.Workspace, _ []string) error { return a.exportGit(ctx, w, gitDir) })(command, args)
		}
		if output == toStdout {
			return a.withWorkspace(export)(command, args)
		}
		return a.here(export)(command, args) // a pod may see other files
	}
	command.Flags().StringVarP(&output, "output", "o", toStdout, "the `FILE` to write")
	command.Flags().StringVar((*string)(&options.Format), "format", "", "tar, tar.gz or zip (default: by the file's ending, or tar)")
	_ = command.RegisterFlagCompletionFunc("format", cobra.FixedCompletions([]string{"tar", "tar.gz", "zip"}, cobra.ShellCompDirectiveNoFileComp))
	addWithFlag(command, &options.With, "deps,state", addClassesHelp)
	command.Flags().StringVar(&gitDir, "git", "", "write the whole history as a bare git repository in `DIR`")
	for _, other := range []string{"output", "format", "with"} {
		command.MarkFlagsMutuallyExclusive("git", other)
	}
	return command
}

func (a *app) exportGit(ctx context.Context, w *cairn.Workspace, dir string) error {
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(a.dir, dir)
	}
	result, err := w.ExportGit(ctx, dir)
	if err != nil {
		return err
	}
	return a.present(result, nil, func() {
		a.printf("Wrote %s and %s; clone them with: git clone %s\n", counted(result.Checkpoints, "checkpoint"), counted(result.LFSObjects, "LFS object"), shellWord(string(result.Path)))
	})
}

func formatOf(file string) cairn.Format {
	switch strings.ToLower(filepath.Ext(file)) {
	case ".zip":
		return cairn.Zip
	case ".gz", ".tgz":
		return cairn.TarGz
	}
	return cairn.Tar
}

// writeArchive writes to standard output, or to a file that appears whole or not at
// all. Only its owner may read that, as it can hold secrets.
func (a *app) writeArchive(output string, write func(io.Writer) error) error {
	if output == toStdout {
		if a.json || a.paint.terminal {
			return usagef("an archive cannot share standard output with --json or a terminal; name a file, or redirect it")
		}
		return write(a.out)
	}
	if !filepath.IsAbs(output) {
		output = filepath.Join(a.dir, output)
	}
	// A device or a pipe must not be replaced, nor a link such as /dev/stdout.
	info, err := os.Lstat(output)
	inPlace := err == nil && !info.Mode().IsRegular()
	var file *os.File
	if inPlace {
		file, err = os.OpenFile(output, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	} else if file, err = os.CreateTemp(filepath.Dir(output), ".cairn-new-*"); err == nil {
		defer func() { _ = os.Remove(file.Name()) }()
	}
	if err == nil {
		buffered := bufio.NewWriterSize(file, 256<<10)
		if err = write(buffered); err == nil {
			err = buffered.Flush()
		}
		err = cmp.Or(err, file.Close())
	}
	if err == nil && !inPlace {
		err = os.Rename(file.Name(), output)
	}
	if _, ours := errors.AsType[*cairn.Error](err); err != nil && !ours {
		return &cairn.Error{Code: cairn.ErrFailed, Message: "write " + output + ": " + cmp.Or(errors.Unwrap(err), err).Error() + "; check the path and its free space"}
	}
	return err
}

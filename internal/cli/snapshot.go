package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

// snapshots is the snapshot command, and the flags that its subcommands share.
type snapshots struct {
	*app
	root, shelf string
	making      cairn.SnapshotOptions
}

func (a *app) snapshot() *cobra.Command {
	s := &snapshots{app: a}
	command := &cobra.Command{
		Use:   "snapshot",
		Short: "Freeze a directory for a build",
		Long: `Freeze ROOT/SLUG as ROOT/.snapshots/SLUG/BUILD_ID, for a build to read while an agent
goes on editing. Only --ref needs a store.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return usagef("name one of create, exec, release, list and sweep; see `%s --help`", command.CommandPath())
		},
	}
	flags := command.PersistentFlags()
	flags.StringVar(&s.root, "root", "", "the `DIR` that holds the workspaces (CAIRN_ROOT)")
	flags.StringVar(&s.shelf, "snapshots-dir", "", "the `DIR` for the snapshots, instead of ROOT/.snapshots (CAIRN_SNAPSHOTS_DIR)")
	_ = command.MarkPersistentFlagDirname("root")
	_ = command.MarkPersistentFlagDirname("snapshots-dir")
	command.AddCommand(s.create(), s.exec(), s.release(), s.list(), s.sweep())
	return command
}

func (s *snapshots) open() cairn.Snapshots {
	tuneCollector()
	s.watchProgress()
	path := func(flag, variable string) string {
		if value := cmp.Or(flag, os.Getenv(variable)); value == "" || filepath.IsAbs(value) {
			return value
		}
		return filepath.Join(s.dir, cmp.Or(flag, os.Getenv(variable)))
	}
	return cairn.Snapshots{Root: path(s.root, "CAIRN_ROOT"), Dir: path(s.shelf, "CAIRN_SNAPSHOTS_DIR"), Options: s.options}
}

func (s *snapshots) addMakingFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&s.making.Ref, "ref", "", "build from a checkpoint or tag, instead of the directory")
	flags.BoolVar(&s.making.All, "all", false, "the whole tree, as cp -a would copy it")
	flags.StringVarP(&s.making.Dockerfile, "dockerfile", "f", "", "the Dockerfile's `PATH`, which is always kept (default Dockerfile)")
	s.making.Timeout = cairn.DefaultSnapshotTimeout
	flags.Var((*span)(&s.making.Timeout), "timeout", "how long source has to come to rest")
	addWithFlag(command, &s.making.With, "deps,state", addClassesHelp)
	command.PreRunE = func(*cobra.Command, []string) error {
		if flags.Changed("ref") && s.making.Ref == "" { // it would build the live directory instead
			return usagef("--ref is empty; give it a ref, or leave it out")
		}
		return nil
	}
}

func (s *snapshots) create() *cobra.Command {
	var tar string
	command := &cobra.Command{
		Use:   "create SLUG BUILD_ID",
		Short: "Make a snapshot, and print its path",
		Long: `Make a snapshot, and print its absolute path. It holds source as it was at one moment,
less what .dockerignore excludes. An id that exists is never replaced.`,
		Example: `  cairn snapshot create shop build-17 --root /workspaces
  cairn snapshot create shop build-17 --root /workspaces --tar | docker build -`,
		Args: cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			ctx, shelf := command.Context(), s.open()
			var made *cairn.Snapshot
			var err error
			if tar == "" {
				made, err = shelf.Create(ctx, args[0], args[1], s.making)
			} else {
				err = s.writeArchive(tar, func(out io.Writer) (err error) {
					made, err = s.stream(ctx, shelf, args[0], args[1], out)
					return err
				})
			}
			if err != nil {
				return err
			}
			return s.present(made, nil, func() {
				if tar == "" {
					s.printf("%s\n", string(made.Path))
				}
				s.printContents(made)
			})
		},
	}
	s.addMakingFlags(command)
	command.Flags().StringVar(&tar, "tar", "", "stream it as a gzipped tar and release it; --tar=FILE writes a file")
	command.Flag("tar").NoOptDefVal = toStdout
	return command
}

// stream writes a snapshot as a tar. One that it made for that is released again.
func (s *snapshots) stream(ctx context.Context, shelf cairn.Snapshots, slug, id string, out io.Writer) (*cairn.Snapshot, error) {
	signal.Ignore(syscall.SIGPIPE) // a reader that goes must not prevent that
	made, err := shelf.Create(ctx, slug, id, s.making)
	if err != nil {
		return nil, err
	}
	if err = shelf.WriteTar(ctx, out, slug, id); made.Created {
		_, failure := shelf.Release(context.WithoutCancel(ctx), slug, id, cairn.ReleaseOptions{})
		err = cmp.Or(err, failure)
	}
	return made, err
}

// printContents says what a snapshot lacks. That goes to standard error, so that a
// script can take standard output as the path.
func (s *snapshots) printContents(made *cairn.Snapshot) {
	const most = 8
	s.warn(made.Warnings...)
	for _, note := range made.LeftOut[:min(len(made.LeftOut), most)] {
		fmt.Fprintf(os.Stderr, "left out: %s (%s)\n", note.Path, printable(note.Reason))
	}
	if made.LeftOutCount > most {
		fmt.Fprintf(os.Stderr, "left out: %d more, which --json lists\n", made.LeftOutCount-most)
	}
	for _, path := range made.Busy {
		fmt.Fprintf(os.Stderr, "copied while it was being written: %s\n", path)
	}
}

func (s *snapshots) release() *cobra.Command {
	var options cairn.ReleaseOptions
	command := &cobra.Command{
		Use:   "release SLUG BUILD_ID",
		Short: "Remove a snapshot",
		Long:  "Remove a snapshot. One that is not there is no error.",
		Args:  cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			existed, err := s.open().Release(command.Context(), args[0], args[1], options)
			if err != nil {
				return err
			}
			return s.present(map[string]bool{"released": existed}, nil, func() {})
		},
	}
	command.Flags().BoolVar(&options.Purge, "purge", false, "delete it now, instead of keeping it as a start for the next")
	return command
}

func (s *snapshots) list() *cobra.Command {
	return &cobra.Command{
		Use:   "list [SLUG]",
		Short: "List snapshots, with age and size",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			found, err := s.open().List(command.Context(), argument(args, 0))
			if err != nil {
				return err
			}
			return s.present(found, nil, func() {
				var rows [][]string
				for _, one := range found {
					rows = append(rows, []string{one.Slug, one.BuildID, s.paint.when(one.CreatedAt), strconv.Itoa(one.Files), size(one.Bytes), one.Path.String()})
				}
				s.table([]column{{title: "SLUG", paint: s.paint.bold}, {title: "BUILD"}, {title: "MADE"}, {title: "FILES", right: true}, {title: "SIZE", right: true}, {title: "PATH"}}, rows)
			})
		},
	}
}

func (s *snapshots) sweep() *cobra.Command {
	age := cairn.DefaultSnapshotAge
	command := &cobra.Command{
		Use:   "sweep [SLUG]",
		Short: "Remove orphans and old snapshots",
		Long:  "Remove orphaned .tmp directories, and old snapshots and spares. One that is being made is never removed.",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			removed, err := s.open().Sweep(command.Context(), argument(args, 0), age)
			if removed == nil || errors.Is(err, cairn.ErrInvalid) {
				return err
			}
			return s.present(map[string][]cairn.Path{"removed": removed}, err, func() {
				for _, path := range removed {
					s.printf("%s\n", path)
				}
			})
		},
	}
	command.Flags().Var((*span)(&age), "older-than", "the `AGE` past which a snapshot goes, such as 90m or 7d")
	return command
}

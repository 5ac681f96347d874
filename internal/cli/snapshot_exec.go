package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/daemon"
)

func (s *snapshots) exec() *cobra.Command {
	command := &cobra.Command{
		Use:   "exec SLUG BUILD_ID -- CMD...",
		Short: "Run a build in a snapshot, and release it",
		Long: `Make a snapshot, run CMD in it, and release it however CMD ends. CMD finds the path in
CAIRN_SNAPSHOT and the digest in CAIRN_SNAPSHOT_DIGEST. Its exit code is passed on.
With --json its standard output goes to standard error.`,
		Example: "  cairn snapshot exec shop build-17 --root /workspaces -- docker build .",
		Args: func(command *cobra.Command, args []string) error {
			if command.ArgsLenAtDash() != 2 || len(args) < 3 {
				return errors.New(`give a slug, a build id, "--" and a command`)
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			var made *cairn.Snapshot
			err := s.open().Use(command.Context(), args[0], args[1], s.making, func(snapshot *cairn.Snapshot) (err error) {
				if made = snapshot; !s.json {
					s.bar.clear()
					s.printContents(made)
				}
				s.exitCode, err = s.build(command.Context(), made, args[2:])
				return err
			})
			if err != nil {
				return err
			}
			return s.present(merged{made, map[string]int{"exit_code": s.exitCode}}, nil, func() {})
		},
	}
	s.addMakingFlags(command)
	return command
}

// build runs a command in a snapshot, hands it the signals that would end this
// process, and returns its exit code as a shell would.
func (s *snapshots) build(ctx context.Context, made *cairn.Snapshot, args []string) (exitCode int, err error) {
	child := exec.Command(args[0], args[1:]...)
	child.Dir, child.Stdin, child.Stdout, child.Stderr = string(made.Path), os.Stdin, os.Stdout, os.Stderr
	child.Env = append(child.Environ(), "CAIRN_SNAPSHOT="+string(made.Path), "CAIRN_SNAPSHOT_DIGEST="+made.Digest)
	if s.json {
		child.Stdout = os.Stderr
	}
	// They stay caught, so that a second one cannot cut the release short.
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	if err := ctx.Err(); err != nil { // one came just before
		return 0, err
	}
	if err := child.Start(); err != nil {
		return 0, &cairn.Error{Code: cairn.ErrSnapshot, Message: fmt.Sprintf("start the build: %v; check the command", err)}
	}
	go func() {
		for received := range signals {
			_ = child.Process.Signal(received) // it may have ended
		}
	}()
	_ = child.Wait() // the state says how
	return daemon.ExitCode(child.ProcessState.Sys().(syscall.WaitStatus)), nil
}

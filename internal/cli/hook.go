package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/agents"
)

// inputPatience is how long a hook waits for its event, before it saves without one.
const inputPatience = 10 * time.Second

// hookAnswer is what an agent reads. It shows the message to the user.
type hookAnswer struct {
	SystemMessage string `json:"systemMessage,omitempty"`
}

func (a *app) hook() *cobra.Command {
	var agent string
	command := &cobra.Command{
		Use:   "hook",
		Short: "Save each turn of a coding agent",
		Long: `Make a checkpoint of a coding agent's turn, or of what changed before its prompt.
The agent runs this, with its event as JSON on standard input.

It prints {}, or a systemMessage for the user if the save failed or fell short, and
exits 0. It never exits 2, which agents read as "keep going".`,
		Example: `  cairn hook install claude`,
		Args:    arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			if term.IsTerminal(int(os.Stdin.Fd())) {
				return command.Help()
			}
			abortOnCrash()
			a.printJSON(hookAnswer{printable(a.saveTurn(command, agent))})
			return nil
		},
	}
	command.Flags().StringVar(&agent, "agent", "", "the agent's `NAME`, for the checkpoint's metadata")
	command.AddCommand(a.hookInstall(), a.hookUninstall())
	return command
}

// abortOnCrash makes a fatal error, or a panic that nothing can recover, end the process
// by SIGABRT, where Go would exit 2. No core file may land in the workspace for that.
func abortOnCrash() {
	_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{}) // lowering a limit cannot fail
	debug.SetTraceback("crash")
}

// finishHook is finish for a command line that was meant for `cairn hook`, if it was.
func (a *app) finishHook(command *cobra.Command, err error) (exitCode int, isHook bool) {
	// After a flag that it does not know, cobra may not find the command.
	byAgent := command.Name() == "hook" || !command.HasParent() && slices.Contains(a.args, "hook")
	if !byAgent && (!command.HasParent() || command.Parent().Name() != "hook") {
		return 0, false
	}
	if err != nil && byAgent && !a.paint.terminal {
		a.printJSON(hookAnswer{notSaved(err)})
	}
	return min(a.finish(err), exitFailed), true
}

func notSaved(cause any) string { return fmt.Sprint("Cairn did not save: ", cause) }

// saveTurn makes the checkpoint, and returns what the user should be told.
func (a *app) saveTurn(command *cobra.Command, agent string) (notice string) {
	defer func() {
		if cause := recover(); cause != nil {
			fmt.Fprintf(a.errOut, "panic: %v\n%s", cause, debug.Stack())
			notice = notSaved(fmt.Sprint("it crashed: ", cause))
		}
	}()
	event, unread := awaitEvent(command.Context())
	if event.WithinTurn() {
		return ""
	}
	if err := checkGlobals(command); err != nil {
		return notSaved(err)
	}
	location, err := a.agentLocation(event.Dir())
	if err != nil {
		return notSaved(err)
	}

	// As a command line of its own, it goes through a live pod like any other.
	args := []string{"checkpoint", "--json", "--directory=" + location.Root, "--message=" + event.Message(), "--turn=" + event.Turn(location.Home)}
	command.InheritedFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != "directory" && flag.Name != "json" {
			args = append(args, "--"+flag.Name+"="+flag.Value.String())
		}
	})
	for _, pair := range event.Meta() {
		args = append(args, "--meta="+pair)
	}
	if agent != "" {
		args = append(args, "--meta=agent="+strings.ToValidUTF8(agent, ""))
	}
	var report strings.Builder
	exitCode := newApp(args, io.Discard, &report).execute(command.Context())
	switch cause := strings.TrimSpace(strings.TrimPrefix(report.String(), "cairn:")); {
	case exitCode >= exitIncomplete:
		return "Cairn: " + cause
	case exitCode != exitDone:
		return notSaved(cause)
	case unread != nil:
		return fmt.Sprintf("Cairn saved %s, but could not read all of the agent's event: %v", cairn.Path(location.Root), unread)
	}
	return ""
}

// awaitEvent reads standard input, which the agent may never write to or close.
func awaitEvent(ctx context.Context) (agents.Event, error) {
	var event agents.Event
	done := make(chan error, 1)
	go func() {
		var err error
		event, err = agents.ReadEvent(os.Stdin)
		done <- err
	}()
	select {
	case err := <-done:
		return event, err
	case <-ctx.Done():
	case <-time.After(inputPatience):
	}
	return nil, errors.New("standard input did not end")
}

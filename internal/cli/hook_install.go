package cli

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/agents"
)

// hookEdit is the result of an install or an uninstall.
type hookEdit struct {
	Agent    string     `json:"agent"`
	Path     cairn.Path `json:"path"`
	Changed  bool       `json:"changed"`
	Next     string     `json:"next,omitempty"`
	Warnings []string   `json:"warnings"`
}

func (a *app) hookInstall() *cobra.Command {
	return a.editHooks(&cobra.Command{
		Use:   "install " + strings.Join(agents.Names(), "|"),
		Short: "Add the hooks to the project's settings for an agent",
		Long: `Add the hooks to the project's settings for an agent, and keep all that is there.
Codex runs no hook until you trust it in /hooks.`,
	}, agents.Agent.Install, func(agent agents.Agent, location cairn.Location, result *hookEdit) func() {
		result.Next = agent.Next
		return func() {
			if result.Changed {
				a.printf("Installed the hooks for %s in %s\n", agent.Title, result.Path)
			} else {
				a.printf("The hooks for %s are already in %s\n", agent.Title, result.Path)
			}
			if location.Workspace == "" {
				a.say("The first turn makes a workspace in %s. For another store, run `cairn checkpoint --store STORE` first.", cairn.Path(location.Store))
			}
			a.say("%s", agent.Next)
		}
	})
}

func (a *app) hookUninstall() *cobra.Command {
	return a.editHooks(&cobra.Command{
		Use:   "uninstall " + strings.Join(agents.Names(), "|"),
		Short: "Take the hooks out again",
	}, agents.Agent.Uninstall, func(agent agents.Agent, _ cairn.Location, result *hookEdit) func() {
		return func() {
			if result.Changed {
				a.printf("Removed the hooks for %s from %s\n", agent.Title, result.Path)
			} else {
				a.printf("There are no hooks to remove in %s\n", result.Path)
			}
		}
	})
}

// editHooks completes a command that edits an agent's file. Describe may add to the result,
// and returns what prints it as text.
func (a *app) editHooks(command *cobra.Command, edit func(agent agents.Agent, root, home string) (agents.Edit, error),
	describe func(agents.Agent, cairn.Location, *hookEdit) func(),
) *cobra.Command {
	command.Args, command.ValidArgs = arguments(1, 1), agents.Names()
	command.RunE = func(command *cobra.Command, args []string) error {
		agent, err := agents.Find(args[0])
		if err != nil {
			return usagef("%v", err)
		}
		if err := checkGlobals(command); err != nil {
			return err
		}
		// Written into the hooks, these would go with them to every fork and every other machine.
		for _, name := range []string{"store", "workspace", "fallback-store", "mode"} {
			if command.Flag(name).Changed && command.Name() == "install" {
				return usagef("the hooks do not keep --%s; they use what the directory remembers from `cairn checkpoint`, and the agent's variables", name)
			}
		}
		location, _, err := a.project(a.dir)
		if err != nil {
			return err
		}
		done, err := edit(agent, location.Root, location.Home)
		if err != nil {
			return &cairn.Error{Code: cairn.ErrFailed, Message: err.Error()}
		}
		result := &hookEdit{Agent: agent.Name, Path: cairn.Path(filepath.Join(location.Root, agent.File)), Changed: done.Changed, Warnings: append([]string{}, done.Warnings...)}
		text := describe(agent, location, result)
		return a.present(result, nil, func() {
			text()
			a.warn(result.Warnings...)
		})
	}
	return command
}

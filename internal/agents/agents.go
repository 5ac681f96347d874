// Package agents knows how each coding agent runs hooks: where they are installed,
// what the agent sends them, and how to tell one of its turns from the next.
package agents

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// timeout is how long an agent lets a hook run. A first save can be large.
const timeout = 5 * time.Minute

// Agent is a coding agent.
type Agent struct {
	Name, Title string
	// File is the path, from a project's root, in which its hooks are installed.
	File string
	// Next is what the user must do before the agent runs them.
	Next string

	format format
}

// format edits the content of an agent's file. Nil content is no file.
type format interface {
	has(content []byte) bool
	add(content []byte, call call) (_ []byte, warnings []string, _ error)
	// remove reports a result as bare if it says nothing at all.
	remove(content []byte) (_ []byte, bare bool, _ error)
}

var all = []Agent{
	{
		Name: "claude", Title: "Claude Code", File: ".claude/settings.local.json",
		Next:   "Start Claude Code in this project, or restart it.",
		format: settings{events: []string{"UserPromptSubmit", "Stop", "StopFailure"}, timeUnit: time.Second},
	},
	{
		Name: "codex", Title: "Codex", File: ".codex/hooks.json",
		Next:   "Codex runs no hook until you trust it: start Codex in this project, and trust the project and then both hooks in /hooks.",
		format: settings{events: []string{"UserPromptSubmit", "Stop"}, timeUnit: time.Second},
	},
	{
		Name: "gemini", Title: "Gemini CLI", File: ".gemini/settings.json",
		Next:   "Start Gemini CLI in this project, or restart it, and trust the folder if it asks.",
		format: settings{events: []string{"BeforeAgent", "AfterAgent"}, timeUnit: time.Millisecond, readsComments: true},
	},
	{
		Name: "opencode", Title: "opencode", File: ".opencode/plugins/cairn.js",
		Next:   "Start opencode in this project, or restart it.",
		format: plugin{},
	},
}

// All returns every agent.
func All() []Agent { return all }

// Names returns the name of every agent.
func Names() (names []string) {
	for _, agent := range all {
		names = append(names, agent.Name)
	}
	return names
}

// Find returns the agent of a name.
func Find(name string) (Agent, error) {
	i := slices.Index(Names(), name)
	if i < 0 {
		return Agent{}, fmt.Errorf("the agent %q is not one of %s", name, strings.Join(Names(), ", "))
	}
	return all[i], nil
}

// HasHooks reports whether the content of the agent's file runs Cairn.
func (a Agent) HasHooks(content []byte) bool { return a.format.has(content) }

// InstalledIn reports whether a directory has the agent's hooks.
func (a Agent) InstalledIn(dir string) bool {
	file, err := readFile(filepath.Join(dir, a.File))
	return err == nil && file.info != nil && a.HasHooks(file.content)
}

// Installed reports whether a directory has the hooks of any agent.
func Installed(dir string) bool {
	return slices.ContainsFunc(all, func(agent Agent) bool { return agent.InstalledIn(dir) })
}

// Enclosing returns the nearest directory that matches, from dir upwards, or else "". It
// stops short of the home directory, whose settings are for every project.
func Enclosing(dir string, matches func(dir string) bool) string {
	for ; !isTooBroad(dir); dir = filepath.Dir(dir) {
		if matches(dir) {
			return dir
		}
	}
	return ""
}

func isTooBroad(dir string) bool {
	home, _ := filepath.EvalSymlinks(os.Getenv("HOME"))
	return dir == filepath.Dir(dir) || dir == home
}

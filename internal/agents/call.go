package agents

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// call is how a hook starts Cairn: by the agent's PATH, and failing that from where it
// was at the install. So the hooks also work on a machine that keeps it elsewhere.
type call struct {
	agent string
	// dir may start with $HOME. It is empty if there is no such directory to give.
	dir string
}

// guard answers for a Cairn that is missing or has crashed. Every agent reads exit 2
// as "block", and Gemini CLI reads 127 that way too.
const guard = ` || echo '{"systemMessage":"Cairn did not save: the cairn command is not on PATH, or it crashed."}'`

func (c call) shell() string {
	command := "cairn hook --agent " + c.agent + guard
	if c.dir == "" {
		return command
	}
	return `PATH="$PATH:` + c.dir + `" ` + command
}

// The patterns are compiled on first use, since most runs of Cairn need neither.
var (
	// runsHook also matches what a user wrote by hand, with flags or among other commands.
	runsHook = matcher(`(^|[\s/;&|("'])cairn["']?\s+(-[^;&|]*\s)?hook(\s*$|\s*[;&|)<>"']|\s+[-\d])`)
	// isAsInstalled matches what shell returns, on any machine.
	isAsInstalled = matcher(`^(PATH="[^"]*" )?cairn hook --agent \w+` + regexp.QuoteMeta(guard) + `$`)
)

func matcher(pattern string) func(string) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
	return func(text string) bool { return compiled().MatchString(text) }
}

// onlyRunsHook reports whether nothing but Cairn's hook is lost with a command.
func onlyRunsHook(command string) bool {
	command = strings.TrimSuffix(command, guard)
	return runsHook(command) && !strings.ContainsAny(command, ";&|\n")
}

// ownDir returns the directory in which this program is called cairn, as a call takes it.
func ownDir() string {
	program, _ := os.Executable()
	own, _ := os.Stat(program)
	// A package manager's link outlasts the version that it points to.
	if link, err := exec.LookPath("cairn"); err == nil {
		if info, _ := os.Stat(link); os.SameFile(own, info) {
			program = link
		}
	}
	dir := filepath.Dir(program)
	if filepath.Base(program) != "cairn" || strings.ContainsAny(dir, ":\"$`\\") || strings.ContainsFunc(dir, unicode.IsControl) {
		return ""
	}
	// The file may be shared with people whose home is elsewhere.
	if rest, err := filepath.Rel(os.Getenv("HOME"), dir); err == nil && filepath.IsLocal(rest) && os.Getenv("HOME") != "/" {
		return filepath.Join("$HOME", rest)
	}
	return dir
}

package e2e

import (
	"os"
	"strings"
	"testing"
)

type hookEdit struct {
	Changed  bool     `json:"changed"`
	Next     string   `json:"next"`
	Warnings []string `json:"warnings"`
}

func (m *machine) editHooks(verb, agent string) hookEdit {
	m.t.Helper()
	return answer[hookEdit](m.start("hook", verb, agent), exitDone)
}

func (m *machine) hookFile(agent string) string {
	m.t.Helper()
	content, err := os.ReadFile(m.path(hookFiles[agent]))
	must(m.t, err)
	return string(content)
}

func (m *machine) setHookFile(agent, content string) {
	m.t.Helper()
	must(m.t, os.WriteFile(m.path(hookFiles[agent]), []byte(content), 0o640))
}

func TestHookInstallLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("mkdir .gemini sub; cairn checkpoint")
	for agent := range hookFiles {
		wantEqual(t, "changed", m.editHooks("uninstall", agent).Changed, false)
		m.sh("cd sub; cairn hook install " + agent)
		wantEqual(t, "changed", m.editHooks("install", agent).Changed, false)
		wantEqual(t, "changed", m.editHooks("uninstall", agent).Changed, true)
	}
	m.wantOutput("find . | sort", ".\n./.gemini\n./sub")
	wantContains(t, m.sh("cairn hook install codex"), "no hook until you trust it")
	wantContains(t, m.sh("cairn -C $HOME hook install gemini || :"), "not a project's directory")
}

func TestHookInstallKeepsTheSettings(t *testing.T) {
	t.Parallel()
	const own = `{"hooks": [{"type": "command", "command": "make lint && echo é"}]}`
	for name, c := range map[string]struct {
		original, want, warning string
		// needsReceipt is set if the edited file does not tell what was there.
		needsReceipt bool
	}{
		"four spaces": {original: "{\n    \"z\": 1.50,\n    \"a\": \"\\u00e9\"\n}\n", want: "\"\\u00e9\",\n    \"hooks\": {\n        \"UserPromptSubmit\": [\n            {\n"},
		"one line":    {original: `{"z":1}`, want: `{"z":1,"hooks":{"UserPromptSubmit":[{"hooks":[{"type":"command",`},
		"windows":     {original: "\uFEFF{\r\n\t\"z\": 1\r\n}", want: "1,\r\n\t\"hooks\": {\r\n\t\t\"User", warning: "byte order mark"},
		"comments":    {original: "// top\n{\n  \"z\": 1 // why\n  /* last */\n}\n// end", want: "1, // why\n  /* last */\n  \"hooks\"", warning: "comments"},
		"commas":      {original: "{\n  \"hooks\": {\n    \"Stop\": [\n      " + own + ",\n    ],\n  },\n}\n", want: own + ",\n      {\n", warning: "trailing comma"},
		"other hooks": {original: "{\n  \"hooks\": {\"Stop\": [" + own + "]},\n  \"allow\": [\"Bash(cairn hook)\"]\n}\n", want: own + ",\n"},
		"named twice": {original: `{"hooks":1,"hooks":{"X":[]}}`, want: `{"X":[],"UserPromptSubmit"`},
		"turned off":  {original: `{"disableAllHooks":true}`, warning: "disableAllHooks"},
		"only a note": {original: "// to come", want: "// to come\n{\n", warning: "comments", needsReceipt: true},
		"empty":       {original: "", want: "{\n  \"hooks\": {\n", needsReceipt: true},
		"no settings": {original: "{ }\n", needsReceipt: true},
		"null":        {original: `{"hooks":null}`, needsReceipt: true},
		"empty event": {original: `{"hooks":{"Stop":[]}}`, needsReceipt: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newWorld(t).machine("mkdir .claude")
			m.setHookFile("claude", c.original)
			warnings := strings.Join(m.editHooks("install", "claude").Warnings, "\n")
			wantContains(t, warnings, c.warning)
			wantEqual(t, "silence, not "+warnings, warnings == "", c.warning == "")
			wantContains(t, m.hookFile("claude"), c.want)
			wantEqual(t, "hooks", strings.Count(m.hookFile("claude"), "cairn hook --agent claude"), 3)
			wantEqual(t, "changed", m.editHooks("install", "claude").Changed, false)
			if !c.needsReceipt { // as on another machine
				must(t, os.RemoveAll(m.stateDir()))
			}
			m.editHooks("uninstall", "claude")
			wantEqual(t, "the file", m.hookFile("claude"), c.original)
			m.wantOutput("find .claude -type f -perm 640", hookFiles["claude"])
		})
	}
}

func TestHookUninstallKeepsLaterEdits(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("cairn hook install codex")
	m.setHookFile("codex", strings.Replace(m.hookFile("codex"), "\n}", ",\n  \"later\": 1\n}", 1))
	m.editHooks("uninstall", "codex")
	wantEqual(t, "the file", m.hookFile("codex"), "{\n  \"later\": 1\n}\n")

	const byHand = `{"hooks":{"Stop":[{"hooks":[{"command":"make && cairn -w x hook"}]}]}}`
	m.setHookFile("codex", byHand)
	m.editHooks("install", "codex")
	wantEqual(t, "added hooks", strings.Count(m.hookFile("codex"), "--agent"), 1)
	wantContains(t, m.editHooks("uninstall", "codex").Warnings[0], "by hand")
	wantEqual(t, "the file", m.hookFile("codex"), byHand)
}

func TestHookInstallRefusesWhatItCannotRead(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("mkdir -p .gemini .opencode/plugins .codex/hooks.json; ln -s gone .claude")
	for content, want := range map[string]string{
		"{\n\"a\": 1\n\"b\": 2}": "line 3", "[]": "not a JSON object", "\xff\xfe{\x00}\x00": "not UTF-8",
		`{"hooks":[]}`: `"hooks" is not an object`, `{"hooks":{"AfterAgent":{}}}`: `"hooks.AfterAgent" is not an array`,
	} {
		m.setHookFile("gemini", content)
		wantContains(t, m.fails("FAILED", "hook", "install", "gemini"), hookFiles["gemini"], want)
		wantEqual(t, "the file", m.hookFile("gemini"), content)
	}
	m.setHookFile("opencode", "export const Mine = 1")
	wantContains(t, m.fails("FAILED", "hook", "install", "opencode"), "did not write")
	wantEqual(t, "changed", m.editHooks("uninstall", "opencode").Changed, false)
	wantContains(t, m.fails("FAILED", "hook", "install", "codex"), "not a regular file")
	wantContains(t, m.fails("FAILED", "hook", "install", "claude"), "links to gone")
}

func TestHookInstallFollowsSymlinks(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine(`mkdir .codex; echo {} >../common.json; ln -s ../../common.json .codex/hooks.json`)
	wantContains(t, m.editHooks("install", "codex").Warnings[0], "out of the project")
	m.wantOutput("test -L .codex/hooks.json; grep -c 'cairn hook' ../common.json", "2")
	m.editHooks("uninstall", "codex")
	m.wantOutput("test -L .codex/hooks.json; cat ../common.json", "{}")
}

func TestGoingBackKeepsTheHooks(t *testing.T) {
	t.Parallel()
	const (
		ignored = "printf '.claude\n.codex\n.gemini\n.opencode\n' >.gitignore"
		linked  = `mkdir -p team/codex .gemini ../claude; echo {} >team/gemini.json; ln -s team/codex .codex
			ln -s "$PWD/team/gemini.json" .gemini/settings.json; ln -s ../claude .claude`
		// Claude Code records such a permission, which runs nothing.
		allowed = `mkdir .claude; echo '{"allow":["Bash(cairn hook install claude)"]}' >.claude/settings.local.json`
	)
	for name, c := range map[string]struct{ before, with, move string }{
		"rollback":            {before: allowed, move: "rollback 1"},
		"rollback of paths":   {move: "rollback 1 f .claude .opencode"},
		"revert":              {before: allowed, move: "revert 2"},
		"undo":                {move: "undo"},
		"ignored":             {before: ignored, move: "rollback 1"},
		"ignored, with state": {before: ignored, move: "rollback 1 --with state"},
		"undo with state":     {before: ignored + ";" + allowed, move: "undo --with state"},
		"ignored since":       {before: allowed, with: ignored, move: "rollback 1 --with state"},
		"linked":              {before: linked, move: "rollback 1"},
		"linked since":        {with: linked, move: "undo --with state"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const show = "cat .claude/settings.local.json .codex/hooks.json .gemini/settings.json .opencode/plugins/cairn.js"
			m := newWorld(t).machine("")
			m.turns("echo 1 >f;"+c.before, c.with+"\necho 2 >f; for a in claude codex gemini opencode; do cairn hook install $a; done")
			installed := m.sh(show)
			m.change(strings.Fields(c.move)...)
			m.wantOutput("cat f;"+show, "1\n"+installed)
			wantEqual(t, "created", m.checkpoint().Created, false)
		})
	}
}

func TestGoingBackChangesSettingsThatHaveTheHooks(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("")
	m.turns("echo 1 >f", "cairn hook install codex")
	installed := m.hookFile("codex")
	m.setHookFile("codex", installed+"// later\n")
	m.change("rollback", "2")
	wantEqual(t, "the file", m.hookFile("codex"), installed)
	wantList(t, "kept", pathsOf(m.change("rollback", "1").Kept), hookFiles["codex"])
}

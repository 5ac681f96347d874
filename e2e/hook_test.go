package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

var hookFiles = map[string]string{
	"claude": ".claude/settings.local.json", "codex": ".codex/hooks.json", "gemini": ".gemini/settings.json", "opencode": ".opencode/plugins/cairn.js",
}

type hookHandler struct {
	Type, Command string
	Timeout       int
}

// hookHandlers returns the last handler of each event in an agent's file.
func (m *machine) hookHandlers(agent string) map[string]hookHandler {
	m.t.Helper()
	var settings struct {
		Hooks map[string][]struct{ Hooks []hookHandler }
	}
	must(m.t, json.Unmarshal([]byte(m.sh("cat "+hookFiles[agent])), &settings))
	handlers := map[string]hookHandler{}
	for event, groups := range settings.Hooks {
		handlers[event] = groups[len(groups)-1].Hooks[0]
	}
	return handlers
}

// runHook runs a command as an agent would, and returns the message for the user.
func (m *machine) runHook(command, input string) string {
	m.t.Helper()
	cmd := m.command(m.t.Context(), "/bin/sh", "-c", command)
	cmd.Dir, cmd.Stdin = m.dir, strings.NewReader(input)
	output, err := cmd.Output()
	must(m.t, err)
	var fields map[string]string
	must(m.t, json.Unmarshal(output, &fields))
	if fields["systemMessage"] == "" {
		wantEqual(m.t, "the output", string(output), "{}\n")
	}
	return fields["systemMessage"]
}

// hookEvent returns an event in the machine's directory. Later fields win.
func (m *machine) hookEvent(name, fields string) string {
	return fmt.Sprintf(`{"session_id":"s1","cwd":%q,"hook_event_name":%q%s}`, m.dir, name, fields)
}

// fire makes an edit, and then runs the installed hook of an event, which must save in full.
func (m *machine) fire(agent, edit, event, fields string) {
	m.t.Helper()
	m.sh(edit)
	wantEqual(m.t, "the message", m.runHook(m.hookHandlers(agent)[event].Command, m.hookEvent(event, fields)), "")
}

// wantMessages checks every checkpoint's message, oldest first.
func (m *machine) wantMessages(want ...string) {
	m.t.Helper()
	var got []string
	for _, c := range m.log() {
		got = append([]string{c.Message}, got...)
	}
	wantList(m.t, "the messages", got, want...)
}

const betweenTurns = "Changes since the last turn"

func TestHookMakesOneCheckpointForEachTurn(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, agent, prompt, stop, reply, id string
		timeout                              int
	}{
		{"claude", "claude", "UserPromptSubmit", "Stop", "last_assistant_message", "prompt_id", 300},
		{"claude without ids", "claude", "UserPromptSubmit", "Stop", "last_assistant_message", "other", 300},
		{"codex", "codex", "UserPromptSubmit", "Stop", "last_assistant_message", "turn_id", 300},
		{"gemini", "gemini", "BeforeAgent", "AfterAgent", "prompt_response", "other", 300_000},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			m := newWorld(t).machine("echo 0 >f; cairn hook install " + c.agent)
			wantEqual(t, "the timeout", m.hookHandlers(c.agent)[c.stop].Timeout, c.timeout)
			turn := func(id string) string { return fmt.Sprintf(`,%q:%q,"prompt":"go on",%q:"Did it"`, c.id, id, c.reply) }
			m.fire(c.agent, "", c.prompt, turn("1"))
			m.fire(c.agent, "echo half >f", c.prompt, turn("9")+`,"agent_id":"a subagent"`)
			m.fire(c.agent, "echo 1 >f", c.stop, turn("1"))
			m.fire(c.agent, "", c.prompt, turn("2")) // the same words again are another turn
			m.fire(c.agent, "echo 2 >f", c.stop, turn("2"))
			m.fire(c.agent, "echo 3 >f", c.stop, turn("2"))
			m.fire(c.agent, "echo mine >g", c.prompt, turn("3"))
			m.fire(c.agent, "echo 4 >f", c.stop, turn("3"))
			if c.agent == "gemini" { // it tells of a retry as of a prompt
				m.fire(c.agent, "", c.prompt, turn("3"))
			}
			m.fire(c.agent, "echo 5 >f", c.stop, turn("3")+`,"stop_hook_active":true`)

			m.wantMessages(betweenTurns, "Did it", "Did it", betweenTurns, "Did it")
			wantEqual(t, "the user's edit is in the turn", strings.Contains(m.sh("cairn diff 4 5"), "mine"), false)
			wantContains(t, m.sh("cairn show --json 5"), `"agent":"`+c.agent+`"`, `"session_id":"s1"`)
			m.cold().wantOutput("cat f", "5")
		})
	}
}

func TestHookTakesItsMessageFromTheTurn(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("cairn hook install claude")
	long := strings.Repeat("Änderung ", 20) + "fertig"
	// With no prompt and no id, each stop is a turn.
	m.fire("claude", "echo 1 >f", "Stop", `,"last_assistant_message":"\n## **Login** page\n\n- a form"`)
	m.fire("claude", "echo 2 >f", "Stop", `,"last_assistant_message":"`+long+`"`)
	m.fire("claude", "echo 3 >f", "StopFailure", `,"error":"rate_limit","last_assistant_message":"Try later"`)
	m.fire("claude", "echo 4 >f", "Stop", `,"prompt_response":"[no response text]","prompt":"--fix it"`)
	m.wantMessages("Login page\n\n## **Login** page\n\n- a form", strings.Repeat("Änderung ", 6)+"Änderung…\n\n"+long,
		"A turn that failed: rate_limit\n\nTry later", "--fix it")
	m.fire("claude", "echo 5 >f", "Stop", `,"last_assistant_message":null`)
	wantEqual(t, "checkpoints", len(m.log()), 5)
}

func TestHookFindsTheProject(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, setup, cwd, command string }{
		{"by its workspace", "cairn checkpoint; (cd a; mkdir .git)", "a/b", "cairn hook"},
		{"by its hooks", "cairn hook install codex; mkdir a/.git", "a/b", "cairn hook"},
		{"from a deleted directory", "cairn hook install opencode", "a/gone/too", "cairn hook"},
		{"by its repository", "mkdir .git; cairn hook install gemini; mv .gemini ..", "a/b", "cairn hook"},
		{"by Claude Code's variable", "", "a/b", "CLAUDE_PROJECT_DIR=$PWD cairn hook"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			m := newWorld(t).machine("mkdir -p a/b; echo 1 >f; " + c.setup)
			m.sh("echo 2 >f")
			wantEqual(t, "the message", m.runHook(c.command, m.hookEvent("Stop", fmt.Sprintf(`,"cwd":%q`, m.path(c.cwd)))), "")
			m.cold().wantOutput("cat f", "2")
		})
	}
}

func TestHookGoesThroughThePod(t *testing.T) {
	t.Parallel()
	w, _ := newS3World(t)
	m := w.machine("echo 1 >f; cairn hook install codex")
	// Only the pod can reach the bucket.
	m.extraEnv = []string{"EVENT=" + m.hookEvent("Stop", `,"turn_id":"1","last_assistant_message":"Through the pod"`)}
	m.wantOutput(`cairn run --log-level error -- sh -c 'echo 2 >f; echo "$EVENT" | AWS_SECRET_ACCESS_KEY=wrong cairn hook'`, "{}")
	wantEqual(t, "the message", m.log()[0].Message, "Through the pod")
}

func TestHookSavesWhateverItIsSent(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("cairn hook install claude")
	for i, c := range []struct{ input, want string }{
		{"", ""},
		{`{"cwd":7.5,"session_id":{"a":[]},"turn_id":null}`, ""},
		{m.hookEvent("Stop", `,"turn_id":"`+strings.Repeat("é", 9000)+`","model":"\u0000`+"\xff"+`","prompt":"`+strings.Repeat("x", 1<<20)+`"`), ""},
		{"not json", "not a JSON object"},
		{"[1]", "not a JSON object"},
		{`{"session_id":"s1","prompt":"cut`, "unexpected EOF"},
		{m.hookEvent("Stop", `,"prompt":"`+strings.Repeat("x", 17<<20)+`"`), "over 16 MiB"},
	} {
		m.sh(fmt.Sprint("echo ", i, " >f"))
		message := m.runHook("cairn hook", c.input)
		wantContains(t, message, c.want)
		wantEqual(t, "silence, not "+message, message == "", c.want == "")
		wantEqual(t, "checkpoints", len(m.log()), i+1)
	}
}

func TestHookSaysWhenASaveFailsOrFallsShort(t *testing.T) {
	t.Parallel()
	m := newUnprivilegedWorld(t).machine("echo 1 >f; echo 1 >g; cairn checkpoint")
	event := m.hookEvent("Stop", "")
	wantContains(t, m.runHook("CAIRN_MODE=gitonly cairn hook", event), "did not save", "gitonly")
	wantContains(t, m.runHook("CAIRN_LFS_THRESHOLD=big cairn hook", event), "did not save", "CAIRN_LFS_THRESHOLD")
	wantContains(t, m.runHook("cairn hook --store ''", event), "did not save", "--store is empty")
	wantContains(t, m.runHook("chmod 0 g; cairn hook", event), "saved, but for g")
	wantContains(t, m.machine("echo 2 >f").runHook("cairn hook", "{}"), "saved on rescued/")

	wantEqual(t, "the message", m.runHook("rm -f g; cairn hook --workspace other", event), "")
	m.wantOutput("cairn cat -w other 1:f", "1")
}

func TestHookNeverExitsTwo(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo 1 >f; cairn hook install gemini")
	for _, args := range []string{"hook --bogus", "--bogus hook", "hook extra", "hook --agent", "-C . word hook"} {
		wantContains(t, m.runHook("cairn "+args+"; test $? = 1", "{}"), "did not save")
	}
	for _, args := range []string{"install", "install vim", "install codex --store x", "uninstall --bogus"} {
		m.wantOutput("cairn hook "+args+" 2>/dev/null || echo $?", "1")
	}
	// The runtime gives up before any of Cairn's code runs.
	installed := m.hookHandlers("gemini")["AfterAgent"].Command
	wantContains(t, m.runHook("GOMEMLIMIT=junk "+installed, "{}"), "did not save")

	// To the runtime, this signal is a fatal error.
	cmd := m.command(t.Context(), binary, "-C", m.dir, "hook")
	input, err := cmd.StdinPipe()
	must(t, err)
	must(t, cmd.Start())
	_, err = input.Write([]byte(`{"prompt":"` + strings.Repeat("x", 1<<20))) // more than a pipe holds, so the hook is reading
	must(t, err)
	must(t, cmd.Process.Signal(syscall.SIGSEGV))
	_ = cmd.Wait() // the state tells
	wantEqual(t, "the signal", cmd.ProcessState.Sys().(syscall.WaitStatus).Signal(), syscall.SIGABRT)
}

func TestHookFindsCairnWhereverItIs(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine(`echo 1 >f; mkdir "$HOME/it's bin"; ln -s ` + binary + ` "$HOME/it's bin"; PATH="$HOME/it's bin" cairn hook install codex`)
	installed := m.hookHandlers("codex")["Stop"].Command
	wantEqual(t, "the command names this home", strings.Contains(installed, m.home), false)
	wantEqual(t, "off PATH", m.runHook("PATH=/nowhere; "+installed, "{}"), "")

	other := m.cold()
	wantContains(t, other.runHook("PATH=/nowhere; "+installed, "{}"), "did not save", "not on PATH")
	other.fire("codex", "echo 2 >f", "Stop", "")
	wantEqual(t, "checkpoints", len(other.log()), 2)
	other.sh("cairn hook install codex")
	wantContains(t, other.hookHandlers("codex")["Stop"].Command, filepath.Dir(binary))
	other.wantOutput("grep -c 'cairn hook' .codex/hooks.json; cairn hook uninstall codex >/dev/null; ls -A", "2\nf")
}

// opencodeSession plays opencode's part. It awaits no event, and exits at once.
const opencodeSession = `
import { writeFileSync } from "node:fs"
import { Cairn } from "./plugin.mjs"
const client = { tui: { showToast: async ({ body }) => console.log(body.message) }, app: { log: () => Promise.reject() } }
const hooks = await Cairn({ client, directory: process.cwd() })
const emit = (type, properties) => void hooks.event({ event: { type, properties } })
const say = (sessionID, messageID, text) => emit("message.part.updated", { part: { type: "text", sessionID, messageID, text } })

await hooks["chat.message"]({ sessionID: "s1" }, { message: { id: "m1" }, parts: [] })
emit("session.created", { info: { id: "s2", parentID: "s1" } })
writeFileSync("f", "1")
await hooks["chat.message"]({ sessionID: "s2" }, { message: { id: "m2" }, parts: [] })
emit("session.idle", { sessionID: "s2" })
say("s1", "m3", "Did it")
say("s1", "m1", "the prompt")
say("s2", "m4", "a subagent's reply")
emit("session.idle", { sessionID: "s1" })
writeFileSync("f", "2")
emit("session.idle", { sessionID: "s1" })
process.env.CAIRN_MODE = "gitonly"
emit("session.idle", { sessionID: "s1" })
process.exit()
`

func TestOpencodePlugin(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("cairn hook install opencode; cp " + hookFiles["opencode"] + " ../plugin.mjs")
	must(t, os.WriteFile(filepath.Join(m.home, "session.mjs"), []byte(opencodeSession), 0o644))
	wantContains(t, m.sh(`node=$(node -p process.execPath); PATH=/nowhere "$node" ../session.mjs`), "did not save", "gitonly")
	m.wantMessages(betweenTurns, "Did it")
	wantContains(t, m.sh("cairn show --json 2"), `"agent":"opencode"`, `"turn_id":"m1"`)
	m.cold().wantOutput("cat f", "2")
}

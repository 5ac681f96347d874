package e2e

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"slices"
)

// The documented exit codes.
const (
	exitDone       = 0
	exitFailed     = 1
	exitUsage      = 2
	exitIncomplete = 3
	exitRescued    = 4
	exitNotDurable = 5
)

// The documented JSON, spelled out here so that a change to the product's types shows.
type (
	checkpoint struct {
		Number    int      `json:"number"`
		Branch    string   `json:"branch"`
		Message   string   `json:"message"`
		Durable   bool     `json:"durable"`
		Created   bool     `json:"created"`
		Skipped   []string `json:"skipped"`
		Unsettled []string `json:"unsettled"`
		FilesRead int      `json:"files_read"`
	}
	restored struct {
		Checkpoint  *checkpoint `json:"checkpoint"`
		Rescued     []string    `json:"rescued"`
		SavedTo     string      `json:"saved_to"`
		KeptChanges bool        `json:"kept_changes"`
	}
	status struct {
		Degraded  bool         `json:"degraded"`
		Restoring bool         `json:"restoring"`
		Rescued   []string     `json:"rescued"`
		Pending   []checkpoint `json:"pending"`
	}
	pathNote struct {
		Path string `json:"path"`
	}
	changed struct {
		checkpoint
		Safety    int        `json:"safety"`
		Changes   []pathNote `json:"changes"`
		Conflicts []pathNote `json:"conflicts"`
		Kept      []pathNote `json:"kept"`
	}
	failure struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	}
)

// process is one run of cairn with --json.
type process struct {
	*machine
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer
}

func (m *machine) start(args ...string) *process {
	m.t.Helper()
	p := &process{machine: m, cmd: m.command(m.t.Context(), binary, append([]string{"--json", "-C", m.dir}, args...)...)}
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	must(m.t, p.cmd.Start())
	return p
}

// wait returns the exit code, which is -1 after a signal.
func (p *process) wait() int {
	if p.cmd.ProcessState == nil {
		_ = p.cmd.Wait() // the state tells
	}
	return p.cmd.ProcessState.ExitCode()
}

// kill sends SIGKILL, and reports whether the process had not ended by itself.
func (p *process) kill() bool {
	_ = p.cmd.Process.Kill()
	return p.wait() == -1
}

// answer waits for one of the exit codes, and decodes the one JSON value.
func answer[T any](p *process, exits ...int) (value T) {
	p.t.Helper()
	if exit := p.wait(); !slices.Contains(exits, exit) {
		p.t.Fatalf("%q: exit %d, want %v\n%s%s", p.cmd.Args[1:], exit, exits, &p.stdout, &p.stderr)
	}
	if err := json.Unmarshal(p.stdout.Bytes(), &value); err != nil {
		p.t.Fatalf("%q: %v\n%s", p.cmd.Args[1:], err, &p.stdout)
	}
	return value
}

func (m *machine) checkpoint(args ...string) checkpoint {
	m.t.Helper()
	return m.checkpointExits(exitDone, args...)
}

func (m *machine) checkpointExits(exit int, args ...string) checkpoint {
	m.t.Helper()
	return answer[checkpoint](m.start(append([]string{"checkpoint"}, args...)...), exit)
}

func (m *machine) restore(args ...string) restored {
	m.t.Helper()
	return answer[restored](m.start(append([]string{"restore"}, args...)...), exitDone)
}

// change runs a rollback, revert, undo or merge.
func (m *machine) change(args ...string) changed {
	m.t.Helper()
	return answer[changed](m.start(args...), exitDone)
}

// turns runs each script, and makes a checkpoint after it.
func (m *machine) turns(scripts ...string) {
	m.t.Helper()
	for _, script := range scripts {
		m.sh(script)
		m.checkpoint()
	}
}

func pathsOf(notes []pathNote) (paths []string) {
	for _, note := range notes {
		paths = append(paths, note.Path)
	}
	return paths
}

// wantSaved checks that the head of main is just what the directory holds.
func (m *machine) wantSaved() {
	m.t.Helper()
	m.cold().wantTree(m.tree())
	wantEqual(m.t, "created", m.checkpoint().Created, false)
	m.sh("cairn verify")
}

func (m *machine) status() status {
	m.t.Helper()
	return answer[status](m.start("status"), exitDone)
}

func (m *machine) log() []checkpoint {
	m.t.Helper()
	return answer[[]checkpoint](m.start("log"), exitDone)
}

// fails runs a command that must fail with a code, and returns its message.
func (m *machine) fails(code string, args ...string) string {
	m.t.Helper()
	got := answer[failure](m.start(args...), exitFailed, exitUsage)
	wantEqual(m.t, "the code of "+got.Message, got.Code, code)
	return got.Message
}

// wantRoundTrip checks that a checkpoint, and then a new machine, give the same tree.
func (m *machine) wantRoundTrip() (other *machine) {
	m.t.Helper()
	m.checkpoint()
	other = m.cold()
	other.wantTree(m.tree())
	return other
}

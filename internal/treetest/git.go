package treetest

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// Isolate clears the process's environment but for what finds programs and
// temporary space, so that no setting of the user's reaches a test. Call it
// from TestMain.
func Isolate() {
	path, temp := os.Getenv("PATH"), os.TempDir()
	os.Clearenv()
	for name, value := range map[string]string{
		"PATH": path, "TMPDIR": temp, "HOME": "/nonexistent", "LC_ALL": "C", "GIT_CONFIG_NOSYSTEM": "1", "AWS_EC2_METADATA_DISABLED": "true",
	} {
		_ = os.Setenv(name, value) // fails only for a malformed name
	}
}

// Git runs stock git in a directory.
type Git struct {
	T   testing.TB
	Dir string
	Env []string // added to the process's own
}

// Try returns git's output, and then its complaints.
func (g Git) Try(input string, args ...string) (output, complaints string, err error) {
	command := exec.Command("git", args...)
	var stdout, stderr bytes.Buffer
	command.Dir, command.Env = g.Dir, append(os.Environ(), g.Env...)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(input), &stdout, &stderr
	err = command.Run()
	return strings.TrimSuffix(stdout.String(), "\n"), stderr.String(), err
}

// Feed runs git with an input, and ends the test if it fails.
func (g Git) Feed(input string, args ...string) string {
	g.T.Helper()
	output, complaints, err := g.Try(input, args...)
	if err != nil {
		g.T.Fatalf("git %q: %v\n%s", args, err, complaints)
	}
	return output
}

// Run is Feed with no input.
func (g Git) Run(args ...string) string {
	g.T.Helper()
	return g.Feed("", args...)
}

// Fields runs a command that was given -z, and splits its output.
func (g Git) Fields(args ...string) []string {
	g.T.Helper()
	return strings.FieldsFunc(g.Run(args...), func(r rune) bool { return r == 0 })
}

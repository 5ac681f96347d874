// Package e2e drives the cairn binary as a user would. It knows the commands, their
// exit codes and their JSON, and nothing of the code behind them.
package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

// builtBinaryVariable hands the binary to a test that runs in a process of its own.
const builtBinaryVariable = "E2E_BUILT_BINARY"

var (
	binary   string
	s3Server *s3test.Server
)

func TestMain(m *testing.M) {
	if binary = os.Getenv(builtBinaryVariable); binary != "" {
		m.Run()
	} else if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "cairn-e2e-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := os.Chmod(dir, 0o755); err != nil { // some tests run the binary as another user
		return err
	}
	binary = filepath.Join(dir, "bin", "cairn")
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, "../cmd/cairn").CombinedOutput(); err != nil {
		return fmt.Errorf("build cairn: %w\n%s", err, output)
	}
	buckets := filepath.Join(dir, "buckets")
	if err := os.Mkdir(buckets, 0o700); err != nil {
		return err
	}
	if s3Server, err = s3test.Start(buckets); err != nil {
		return err
	}
	defer s3Server.Close()
	m.Run()
	if postgres != nil {
		postgres.Close()
	}
	return nil
}

package main

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"syscall"
)

// execute runs a command in dir and returns its standard output.
func execute(ctx context.Context, dir string, env []string, argv ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, env
	// The whole pipeline must end on an interrupt, or its volume stays busy.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s%.2000s", argv[0], err, stderr.Bytes(), stdout)
	}
	return stdout, nil
}

func bash(script string) []string { return []string{"bash", "-euo", "pipefail", "-c", script} }

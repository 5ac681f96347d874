package testserver

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"syscall"
)

// startDir is read early, because tests change directory.
var startDir, _ = os.Getwd()

// RepoRoot returns the checkout in which this process was started.
func RepoRoot() (string, error) {
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "tools", "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("cannot find tools/go.mod; run this inside a checkout of Cairn")
}

// GoTool returns the program of a package that the tools module pins.
func GoTool(pkg string) (string, error) {
	binary := "../.tools/" + path.Base(pkg)
	return install("tools", "go.mod", binary, "/bin/sh", "-c", `go build -o "$0.new" "$1" && mv "$0.new" "$0"`, binary, pkg)
}

// NodeTool returns the node_modules of a directory in tools.
func NodeTool(name string) (string, error) {
	// npm writes this file last.
	made, err := install("tools/"+name, "package-lock.json", "node_modules/.package-lock.json", "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
	return filepath.Dir(made), err
}

// install returns the path of what a command makes in a directory of the checkout. It runs
// the command if that is missing, or older than the file that pins its version.
func install(dir, pin, made string, command ...string) (string, error) {
	root, err := RepoRoot()
	if err != nil {
		return "", err
	}
	dir = filepath.Join(root, dir)
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	// go test runs packages side by side, and one build is enough. The lock is on the
	// directory, since the go command takes one on go.mod itself.
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("lock %s: %w", dir, err)
	}
	pinned, err := os.Stat(filepath.Join(dir, pin))
	if err != nil {
		return "", err
	}
	made = filepath.Join(dir, made)
	if built, err := os.Stat(made); err == nil && !built.ModTime().Before(pinned.ModTime()) {
		return made, nil
	}
	build := exec.Command(command[0], command[1:]...)
	build.Dir = dir
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("make %s: %w\n%s", made, err, output)
	}
	return made, nil
}

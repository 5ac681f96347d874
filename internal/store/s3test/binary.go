package s3test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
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

// gatewayBinary returns the path of versitygw, after building it if it is
// missing or older than the file that pins its version.
func gatewayBinary() (string, error) {
	root, err := RepoRoot()
	if err != nil {
		return "", err
	}
	module, err := os.Open(filepath.Join(root, "tools"))
	if err != nil {
		return "", err
	}
	defer module.Close()
	// go test runs packages side by side, and one build is enough. The lock is on the
	// directory, since the go command takes one on go.mod itself.
	if err := syscall.Flock(int(module.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("lock %s: %w", module.Name(), err)
	}
	pinned, err := os.Stat(filepath.Join(module.Name(), "go.mod"))
	if err != nil {
		return "", err
	}
	binary := filepath.Join(root, ".tools", "versitygw")
	if built, err := os.Stat(binary); err == nil && !built.ModTime().Before(pinned.ModTime()) {
		return binary, nil
	}
	build := exec.Command("go", "build", "-o", binary+".new", "github.com/versity/versitygw/cmd/versitygw")
	build.Dir = module.Name()
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build versitygw: %w\n%s", err, output)
	}
	return binary, os.Rename(binary+".new", binary)
}

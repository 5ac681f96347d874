package agents

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// MaxFile is the size of the largest file that can hold hooks.
const MaxFile = 4 << 20

// file is a file as it was read.
type file struct {
	path    string      // with symlinks resolved, so that a write leaves them in place
	info    fs.FileInfo // nil if there is no file
	content []byte
}

func readFile(path string) (f file, err error) {
	f.info, err = os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return file{path: path}, checkNoDeadLink(path)
	case err != nil:
		return f, err
	case !f.info.Mode().IsRegular():
		return f, errors.New("it is not a regular file")
	case f.info.Size() > MaxFile:
		return f, fmt.Errorf("it is over %d MiB", MaxFile>>20)
	}
	if f.path, err = filepath.EvalSymlinks(path); err == nil {
		f.content, err = os.ReadFile(f.path)
	}
	return f, err
}

func checkNoDeadLink(path string) error {
	for ; isMissing(path); path = filepath.Dir(path) {
		if target, err := os.Readlink(path); err == nil {
			return fmt.Errorf("%s links to %s, which does not exist", path, target)
		}
	}
	return nil
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// write replaces the file whole or not at all, and keeps its mode and owner.
func (f file) write(content []byte) error {
	dir := filepath.Dir(f.path)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	// No save captures a file of this name.
	staged, err := os.OpenFile(filepath.Join(dir, classify.StagingPrefix+wire.NewID().String()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if f.info != nil {
		if owner, ok := f.info.Sys().(*syscall.Stat_t); ok {
			_ = staged.Chown(int(owner.Uid), int(owner.Gid)) // only root may give a file away
		}
		err = staged.Chmod(f.info.Mode().Perm())
	}
	if err == nil {
		_, err = staged.Write(content)
	}
	if err = errors.Join(err, staged.Sync(), staged.Close()); err == nil {
		err = os.Rename(staged.Name(), f.path)
	}
	if err != nil {
		_ = os.Remove(staged.Name())
	}
	return err
}

// note is the path of a small record in Cairn's local state. One that is lost or damaged
// costs only precision, so nothing fails for it.
type note string

func noteAt(home, kind string, key ...string) note {
	return note(filepath.Join(home, "hooks", kind, digest(strings.Join(key, "\x00"))))
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

func (n note) load(value any) (found bool) {
	data, err := os.ReadFile(string(n))
	return err == nil && json.Unmarshal(data, value) == nil
}

func (n note) store(value any) {
	data, _ := json.Marshal(value)
	_ = os.MkdirAll(filepath.Dir(string(n)), 0o700)
	_ = os.WriteFile(string(n), data, 0o600)
}

func (n note) drop() { _ = os.Remove(string(n)) }

// Package local is what Cairn keeps on a machine, outside the workspace: which
// workspace a directory belongs to, its lineage, its stat cache and its outbox.
//
// None of it is needed to restore. Losing it costs a slower save, which goes to
// a rescued branch if the directory differs from the head. Only captures that
// were reported as not yet durable exist nowhere else.
//
//	dirs/<directory>/binding               the store and workspace last used
//	dirs/<directory>/lock                  writers queue on it
//	dirs/<directory>/pod, pod.lock         the socket of `cairn run`, and the lock that it holds
//	dirs/<directory>/<workspace>/state     see State
//	dirs/<directory>/<workspace>/keys      the newest key object, as it is in the store
//	dirs/<directory>/<workspace>/outbox/   packs and inline blocks not yet stored
//	dirs/<directory>/<workspace>/spare/    stored pieces that no listing here names
//	dirs/<directory>/<workspace>/cache/    blocks of source text
//	stores/<store>                         the store honours create-only writes
package local

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Home is the directory that holds all local state.
type Home string

// Binding is the workspace that a directory remembers.
type Binding struct {
	Root      wire.Path `json:"root"`
	Store     wire.Path `json:"store"`
	Workspace string    `json:"workspace"`
	// Fallback is the store for archives, if that is another.
	Fallback wire.Path `json:"fallback,omitempty"`
	// KeyFile is the path of its key, and AllowPlain lets it be unencrypted all the same.
	KeyFile    wire.Path `json:"key_file,omitempty"`
	AllowPlain bool      `json:"allow_plain,omitempty"`
}

func key(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:12])
}

func (h Home) dir(root string) string { return filepath.Join(string(h), "dirs", key(root)) }

// Binding returns what a directory remembers, if it has been used before.
func (h Home) Binding(root string) (binding Binding, known bool, err error) {
	return readBinding(h.dir(root))
}

func readBinding(dir string) (binding Binding, known bool, err error) {
	file := filepath.Join(dir, "binding")
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return binding, false, nil
	}
	if err != nil {
		return binding, false, err
	}
	if err := json.Unmarshal(data, &binding); err != nil {
		return binding, false, fmt.Errorf("%s is damaged; delete it, and name the store and workspace again: %w", file, err)
	}
	return binding, true, nil
}

// Bind makes a directory remember a workspace. The caller holds its lock.
func (h Home) Bind(binding Binding) error {
	data, err := json.Marshal(binding)
	if err != nil {
		return err
	}
	return replace(filepath.Join(h.dir(string(binding.Root)), "binding"), true, data)
}

// Lock waits until no other process is writing for the directory.
func (h Home) Lock(ctx context.Context, root string) (unlock func(), err error) {
	if err := os.MkdirAll(h.dir(root), 0o700); err != nil {
		return nil, err
	}
	return fsys.Lock(ctx, filepath.Join(h.dir(root), "lock"), fsys.Wait)
}

// Socket returns where a directory's pod listens.
func (h Home) Socket(root string) string { return filepath.Join(h.dir(root), "pod") }

// LockPod takes the lock that a directory's one pod holds, or fails with fsys.ErrLocked.
func (h Home) LockPod(ctx context.Context, root string) (unlock func(), err error) {
	if err := os.MkdirAll(h.dir(root), 0o700); err != nil {
		return nil, err
	}
	return fsys.Lock(ctx, h.Socket(root)+".lock", fsys.Try)
}

// Check tries out the writing and locking that a save needs.
func (h Home) Check(ctx context.Context) error {
	trial := wire.NewID().String()
	unlock, err := h.Lock(ctx, trial)
	if err != nil {
		return err
	}
	defer unlock()
	return errors.Join(h.Bind(Binding{Root: wire.Path(trial)}), os.RemoveAll(h.dir(trial)))
}

func (h Home) storeMark(address string) string {
	return filepath.Join(string(h), "stores", key(address))
}

// Trusts reports whether a store was found to honour create-only writes.
func (h Home) Trusts(address string) bool {
	_, err := os.Stat(h.storeMark(address))
	return err == nil
}

// Trust records that it was.
func (h Home) Trust(address string) error {
	if err := os.MkdirAll(filepath.Dir(h.storeMark(address)), 0o700); err != nil {
		return err
	}
	return os.WriteFile(h.storeMark(address), nil, 0o600)
}

// partial ends the name of a file that is still being written.
const partial = ".partial"

// replace writes a file whole or not at all. With sync, it survives a power cut.
func replace(path string, sync bool, parts ...[]byte) error {
	file, err := os.OpenFile(path+partial, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	for i := 0; i < len(parts) && err == nil; i++ {
		_, err = file.Write(parts[i])
	}
	if sync && err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(path+partial, path)
	}
	if err != nil {
		_ = os.Remove(path + partial)
	} else if sync {
		err = syncPath(filepath.Dir(path))
	}
	return err
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

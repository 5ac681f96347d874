//go:build !linux

package watch

import (
	"errors"

	"github.com/cairn-workspaces/cairn/internal/fsys"
)

// notifier never exists here, so a watcher polls.
type notifier struct{ round int }

func newNotifier(*Watcher) (*notifier, error) { return nil, errors.New("this system has no inotify") }

func (*notifier) close()                          {}
func (*notifier) drain()                          {}
func (*notifier) directory(fsys.Dir, string) bool { return false }
func (*notifier) file(string) (bool, bool)        { return false, false }
func (*notifier) dropUnvisited()                  {}

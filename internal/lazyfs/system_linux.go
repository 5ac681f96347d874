package lazyfs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// ownName tells this process's mounts from those of others.
var ownName = subtype + "-" + wire.NewID().String()[:12]

// unescape undoes what the kernel does to a path in its table of mounts.
var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// Survey clears the mounts below a root whose process has died, and returns the paths
// of those that stay.
func Survey(root string) (mounted []string) {
	table, _ := os.ReadFile("/proc/self/mountinfo")
	for line := range strings.Lines(string(table)) {
		place, rest, ours := strings.Cut(line, " - fuse."+subtype+" ")
		if !ours {
			continue
		}
		point := unescape.Replace(strings.Split(place, " ")[4])
		path, below := strings.CutPrefix(point, root+"/")
		if below && (strings.HasPrefix(rest, ownName+" ") || !isDead(point) || unmount(point) != nil) {
			mounted = append(mounted, path)
		}
	}
	return mounted
}

func isDead(point string) bool {
	err := unix.Statfs(point, new(unix.Statfs_t))
	return errors.Is(err, unix.ENOTCONN) || errors.Is(err, unix.ECONNABORTED)
}

// unmount takes a mount out of the tree at once, whoever uses it.
func unmount(point string) error {
	err := unix.Unmount(point, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	if errors.Is(err, unix.EPERM) {
		for _, program := range []string{"fusermount3", "fusermount"} {
			if output, failure := exec.Command(program, "-u", "-z", point).CombinedOutput(); !errors.Is(failure, exec.ErrNotFound) {
				if err = failure; err != nil {
					err = fmt.Errorf("%w: %s", err, bytes.TrimSpace(output))
				}
				break
			}
		}
	}
	if err != nil {
		return &os.PathError{Op: "unmount", Path: point, Err: err}
	}
	return nil
}

// processes returns the directory of each that this one may see.
func processes() []string {
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	return dirs
}

func isWorkedIn(dir string) bool {
	for _, process := range processes() {
		if cwd, err := os.Readlink(process + "/cwd"); err == nil && listing.Within(cwd, dir) {
			return true
		}
	}
	return false
}

// watchedIn returns the inodes of a filesystem that have an inotify watch.
func watchedIn(major, minor uint32) map[uint64]bool {
	watched := map[uint64]bool{}
	for _, process := range processes() {
		handles, _ := os.ReadDir(process + "/fd")
		for _, handle := range handles {
			if target, _ := os.Readlink(process + "/fd/" + handle.Name()); target != "anon_inode:inotify" {
				continue
			}
			marks, _ := os.ReadFile(process + "/fdinfo/" + handle.Name())
			for line := range strings.Lines(string(marks)) {
				if before, _, found := strings.Cut(line, fmt.Sprintf(" sdev:%x ", major<<20|minor)); found {
					_, number, _ := strings.Cut(before, " ino:")
					inode, _ := strconv.ParseUint(number, 16, 64)
					watched[inode] = true
				}
			}
		}
	}
	return watched
}

// whileCallerLives returns the context for a call that may wait. The kernel asks to end
// such a call at any signal, but programs expect no file to fail for that.
func whileCallerLives(call context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	caller, _ := fuse.FromContext(call)
	thread, interrupted := caller.Pid, call.Done()
	go func() {
		select {
		case <-interrupted:
		case <-ctx.Done():
		}
		for ctx.Err() == nil && !isDying(thread) {
			time.Sleep(20 * time.Millisecond)
		}
		cancel()
	}()
	return ctx, cancel
}

// isDying reports whether a thread has a SIGKILL pending, which any fatal signal turns into.
func isDying(thread uint32) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", thread))
	_, rest, _ := strings.Cut(string(status), "\nSigPnd:\t")
	mask, _, _ := strings.Cut(rest, "\n")
	pending, _ := strconv.ParseUint(mask, 16, 64)
	return pending&(1<<(unix.SIGKILL-1)) != 0
}

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// inMountNamespace runs a top-level test in a process that may mount filesystems,
// which nothing else sees and which end with it.
func inMountNamespace(t *testing.T, test func(w *world)) {
	t.Helper()
	if os.Getenv(builtBinaryVariable) != "" {
		test(newWorld(t))
		return
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=5m", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), builtBinaryVariable+"="+binary)
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	asRootOfItsOwn(cmd.SysProcAttr)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("in a mount namespace, which needs root or user namespaces: %v\n%s", err, output)
	}
	wantContains(t, string(output), "--- PASS: "+t.Name())
}

// asRootOfItsOwn lets a process make namespaces, whoever starts it.
func asRootOfItsOwn(attr *syscall.SysProcAttr) {
	if os.Getuid() != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
}

// volume mounts a tmpfs with such options as size=1m, and returns a function that changes them.
func (w *world) volume(dir, options string) (remount func(options string)) {
	w.t.Helper()
	must(w.t, os.MkdirAll(dir, 0o755))
	must(w.t, unix.Mount("tmpfs", dir, "tmpfs", 0, options))
	w.t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) }) // the test may have done it
	return func(options string) { must(w.t, unix.Mount("tmpfs", dir, "tmpfs", unix.MS_REMOUNT, options)) }
}

func TestColdStartOntoASmallVolume(t *testing.T) {
	t.Parallel()
	inMountNamespace(t, func(w *world) {
		owner := w.machine("")
		owner.writeGeneration(1)
		owner.checkpoint()
		for _, tooSmall := range []string{"size=256k", "size=2m", "nr_inodes=100"} {
			m := w.machine("")
			remount := w.volume(m.dir, tooSmall)
			wantContains(t, m.fails("DISK_FULL", "restore"), m.dir, "no space left", "free some space")
			m.fails("UNFINISHED_RESTORE", "checkpoint")
			remount("size=20m,nr_inodes=1000")
			wantList(t, "rescued", m.restore().Rescued)
			m.wantTree(owner.tree())
		}
	})
}

func TestCatchUpOnASmallVolumeChangesNothing(t *testing.T) {
	t.Parallel()
	inMountNamespace(t, func(w *world) {
		owner, m := w.machine("echo 1 >f"), w.machine("")
		owner.checkpoint()
		w.volume(m.dir, "size=1m")
		m.restore()
		before := m.tree()
		owner.sh("echo 2 >f")
		owner.write("large.bin", noise(1, 2<<20))
		owner.checkpoint()
		wantContains(t, m.fails("DISK_FULL", "restore"), "large.bin")
		m.wantTree(before)
	})
}

func TestStoreFillsDuringACheckpoint(t *testing.T) {
	t.Parallel()
	inMountNamespace(t, func(w *world) {
		remount := w.volume(w.store, "size=1m")
		m := w.machine("echo 1 >f")
		m.checkpoint()
		first := m.tree()
		m.write("large.bin", noise(1, 3<<20))
		p := m.start("checkpoint")
		wantEqual(t, "durable", answer[checkpoint](p, exitNotDurable).Durable, false)
		wantContains(t, p.stderr.String(), w.store, "no space left")
		w.cold().wantTree(first)
		remount("size=10m")
		m.wantRoundTrip().sh("cairn verify")
	})
}

func TestLocalStateFillsDuringACheckpoint(t *testing.T) {
	t.Parallel()
	inMountNamespace(t, func(w *world) {
		m := w.machine("echo 1 >f")
		w.volume(m.stateDir(), "size=1m")
		m.checkpoint()
		filler := filepath.Join(m.stateDir(), "filler")
		// A page more each time, so that each write of a save gets to be the one that fails.
		for pages := range int64(6) {
			m.write("f", noise(int(pages), 6000))
			_ = os.WriteFile(filler, make([]byte, 1<<20), 0o600) // it stops when the volume is full
			info, err := os.Stat(filler)
			must(t, err)
			must(t, os.Truncate(filler, info.Size()-pages*int64(os.Getpagesize())))
			p := m.start("checkpoint")
			if got := answer[failure](p, exitDone, exitFailed); pages == 0 || p.wait() == exitFailed {
				wantEqual(t, "code", got.Code, "DISK_FULL")
				wantContains(t, got.Message, m.stateDir(), "free some space")
			}
			must(t, os.Remove(filler))
			m.wantRoundTrip()
			wantEqual(t, "checkpoints", len(m.log()), int(pages)+2)
		}
	})
}

func TestVolumeThatFailedToMount(t *testing.T) {
	t.Parallel()
	inMountNamespace(t, func(w *world) {
		m := w.machine("echo image >placeholder")
		w.volume(m.dir, "size=1m")
		m.sh("echo work >f")
		m.checkpoint()
		must(t, unix.Unmount(m.dir, unix.MNT_DETACH))
		m.checkpointExits(exitRescued)
		w.cold().wantOutput("ls", "f")
	})
}

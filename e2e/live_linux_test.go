package e2e

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// keepDoing calls step over and over, from 1, until the function that it returns
// is called. The first step is over when it returns.
func keepDoing(t *testing.T, step func(n int) error) (stop func()) {
	t.Helper()
	must(t, step(1))
	done := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for n := 2; ; n++ {
			select {
			case <-done:
				return
			default:
			}
			if err := step(n); err != nil {
				t.Error(err)
				return
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(done)
		running.Wait()
	})
	t.Cleanup(stop)
	return stop
}

const rewrittenSize, rewrittenParts = 1 << 20, 4

// rewriteInParts fills a file with one record, and dawdles while it is a mix.
func rewriteInParts(n int, dawdle time.Duration, write func(part []byte, offset int64) error) error {
	part := bytes.Repeat(fmt.Appendf(nil, "%07d\n", n), rewrittenSize/rewrittenParts/8)
	for i := range rewrittenParts {
		if i > 0 {
			time.Sleep(dawdle)
		}
		if err := write(part, int64(i*len(part))); err != nil {
			return err
		}
	}
	return nil
}

func writeTo(file *os.File) func([]byte, int64) error {
	return func(part []byte, offset int64) error {
		_, err := file.WriteAt(part, offset)
		return err
	}
}

// mapped returns a function that writes to a file through a mapping alone.
func (m *machine) mapped(name string) func([]byte, int64) error {
	m.t.Helper()
	file, err := os.OpenFile(m.path(name), os.O_RDWR, 0)
	must(m.t, err)
	defer file.Close()
	memory, err := unix.Mmap(int(file.Fd()), 0, rewrittenSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	must(m.t, err)
	m.t.Cleanup(func() { must(m.t, unix.Munmap(memory)) })
	return func(part []byte, offset int64) error {
		copy(memory[offset:], part)
		return nil
	}
}

func (m *machine) openForWriting(name string, flags int) *os.File {
	m.t.Helper()
	file, err := os.OpenFile(m.path(name), os.O_WRONLY|os.O_CREATE|flags, 0o644)
	must(m.t, err)
	m.t.Cleanup(func() { _ = file.Close() })
	return file
}

func TestFileThatNeverRestsIsUnsettled(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(m *machine) func([]byte, int64) error{
		"write": func(m *machine) func([]byte, int64) error { return writeTo(m.openForWriting("data", 0)) },
		"mmap":  func(m *machine) func([]byte, int64) error { return m.mapped("data") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newWorld(t).machine("")
			m.write("data", noise(1, rewrittenSize))
			m.checkpoint()
			write := open(m)
			stop := keepDoing(t, func(n int) error { return rewriteInParts(n, 30*time.Millisecond, write) })
			m.sh("echo 1 >quiet")
			wantList(t, "unsettled", m.checkpointExits(exitIncomplete).Unsettled, "data")
			stop()
			other := m.cold()
			other.wantOutput("cat quiet", "1")
			wantEqual(t, "the last good version is kept", bytes.Equal(other.read("data"), noise(1, rewrittenSize)), true)
			m.wantRoundTrip()
		})
	}
}

func TestRewriterWithPausesIsNeverAMix(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("")
	rewrite := func(n int) error {
		time.Sleep(time.Duration(n%4) * 25 * time.Millisecond)
		file, err := os.OpenFile(m.path("data"), os.O_WRONLY|os.O_CREATE, 0o644)
		if err != nil {
			return err
		}
		defer file.Close()
		return rewriteInParts(n, 5*time.Millisecond, writeTo(file))
	}
	must(t, rewrite(0))
	m.checkpoint()
	keepDoing(t, rewrite)
	for range 8 {
		answer[checkpoint](m.start("checkpoint"), exitDone, exitIncomplete)
		m.wantOutput("cairn cat HEAD:data | uniq -c | awk '{print $1}'", fmt.Sprint(rewrittenSize/8))
	}
}

func TestWritesThroughAMappingAreSeen(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("")
	m.write("data", noise(1, rewrittenSize))
	write := m.mapped("data")
	for n := range 3 { // only the first write to a page moves the file's times
		must(t, write(noise(n, 100), 0))
		m.checkpoint()
		wantEqual(t, "the same bytes", bytes.Equal(m.cold().read("data"), m.read("data")), true)
	}
}

func TestGrowingLogIsTakenAtItsLength(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("")
	log := m.openForWriting("server.log", os.O_APPEND)
	keepDoing(t, func(n int) error {
		time.Sleep(time.Millisecond)
		_, err := fmt.Fprintln(log, "request", n)
		return err
	})
	for range 3 {
		before := m.read("server.log")
		m.checkpoint()
		saved := m.cold().read("server.log")
		wantEqual(t, "it has all that came before", bytes.HasPrefix(saved, before), true)
		wantEqual(t, "it is the start of the log", bytes.HasPrefix(m.read("server.log"), saved), true)
	}
}

func TestRepositoryUnderACommitLoopIsSound(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("git init -q; git config gc.auto 0; git config maintenance.auto false")
	m.sh("mkdir node_modules; cd node_modules; seq 5000 | xargs touch") // so that a walk outlasts a commit
	keepDoing(t, func(n int) error {
		script := fmt.Sprintf("for i in 1 2 3 4 5; do echo %d $i >f$i; git add f$i; git commit -qm $i; done", n)
		if n%4 == 0 {
			script += "; git repack -dq; git pack-refs --all"
		}
		if output, err := m.shell(context.Background(), script).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	})
	for range 4 {
		answer[checkpoint](m.start("checkpoint"), exitDone, exitIncomplete)
		m.cold().sh("git fsck --full; git log -1; git status")
	}
}

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// enoughForASpare makes a tree that is kept when it is released.
const enoughForASpare = `mkdir many d gone; (cd many; seq 1000 | xargs touch); echo 1 | tee d/a d/b d/c d/e d/f d/g gone/f; ln -s a d/link; ln d/g d/h`

func (m *machine) sweep(args ...string) []string {
	m.t.Helper()
	return answer[struct{ Removed []string }](m.startSnapshot(append([]string{"sweep"}, args...)...), exitDone).Removed
}

// await waits until a running process has made a path.
func (p *process) await(path string) {
	p.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if _, err := os.Lstat(path); err == nil {
			return
		}
	}
	p.kill()
	p.t.Fatalf("%s never came\n%s%s", path, &p.stdout, &p.stderr)
}

// stuckSnapshot returns a create that is stopped halfway, and its directory.
func (m *machine) stuckSnapshot(id string) (p *process, tmp string) {
	m.t.Helper()
	stop := m.keepAppending("busy")
	p, tmp = m.startSnapshot("create", slug, id), filepath.Join(m.home, ".snapshots", slug, id+".tmp")
	p.await(tmp)
	must(m.t, p.cmd.Process.Signal(syscall.SIGSTOP))
	var state syscall.WaitStatus
	_, err := syscall.Wait4(p.cmd.Process.Pid, &state, syscall.WUNTRACED, nil) // its threads do not stop at once
	must(m.t, err)
	wantEqual(m.t, "stopped", state.Stopped(), true)
	stop()
	return p, tmp
}

func TestSweepRemovesOnlyOrphans(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo 1 >f")
	p, _ := m.stuckSnapshot("live")
	wantList(t, "swept while it is made", m.sweep("--older-than", "0s"))
	must(t, p.cmd.Process.Signal(syscall.SIGCONT))
	m.in(answer[snapshot](p, exitDone).Path).wantTree(m.tree())
	m.releaseSnapshot("live")

	p, tmp := m.stuckSnapshot("killed")
	p.kill()
	m.wantOutput("ls ../.snapshots/app", "killed.tmp")
	wantList(t, "swept", m.sweep(), tmp)
	m.wantNoSnapshots()

	p, _ = m.stuckSnapshot("killed")
	p.kill()
	m.snapshot("next")
	m.wantOutput("ls ../.snapshots/app", "next")
}

func TestListAndSweepByAge(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo 1234 >f")
	young, old := m.snapshot("young"), m.snapshot("old")
	m.sh("touch -d '25 hours ago' " + old.Path)
	listed := answer[[]snapshot](m.startSnapshot("list"), exitDone)
	wantEqual(t, "listed", len(listed), 2)
	wantEqual(t, "the oldest", fmt.Sprint(listed[0].Path, listed[0].Files, listed[0].Bytes), fmt.Sprint(old.Path, 1, 5))
	wantContains(t, m.sh("cairn snapshot list app --root .."), young.Path, "5 B")
	wantList(t, "swept", m.sweep(), old.Path)
	wantList(t, "swept", m.sweep("--older-than", "0s"), young.Path)
	m.wantNoSnapshots()
}

func TestReleaseSaysWhenItCannotDelete(t *testing.T) {
	t.Parallel()
	m := newUnprivilegedWorld(t).machine("touch f")
	wantEqual(t, "released before there was any", m.releaseSnapshot("1"), false)
	made := m.snapshot("1")
	m.sh("chmod 555 ../.snapshots/app")
	wantContains(t, m.snapshotFails(exitFailed, "release", slug, "1"), made.Path, "permission denied")
	m.in(made.Path).wantTree(m.tree())
	m.sh("chmod 755 ../.snapshots/app; chmod 0 " + made.Path)
	wantEqual(t, "released", m.releaseSnapshot("1"), true)
	wantEqual(t, "released again", m.releaseSnapshot("1"), false)
	m.wantNoSnapshots()
}

func TestExecReleasesHoweverTheBuildEnds(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo 1 >f")
	build := func(script string) *process { return m.startSnapshot("exec", slug, "1", "--", "sh", "-ec", script) }
	for script, exit := range map[string]int{`test f -ef "$CAIRN_SNAPSHOT/f"; rm f`: 0, "exit 7": 7, "kill -9 $$": 137} {
		wantEqual(t, script, build(script).wait(), exit)
		m.wantNoSnapshots()
	}
	wantContains(t, m.snapshotFails(exitFailed, "exec", slug, "1", "--", "./missing"), "missing")
	m.wantNoSnapshots()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGQUIT} {
		p := build("ulimit -c 0; touch started; exec sleep 600")
		p.await(filepath.Join(m.home, ".snapshots", slug, "1", "started"))
		wantList(t, "swept while it is used", m.sweep("--older-than", "0s"))
		must(t, p.cmd.Process.Signal(signal))
		wantEqual(t, signal.String(), p.wait(), 128+int(signal))
		m.wantNoSnapshots()
	}
}

func TestSpareKeepsNothingOfTheLastBuild(t *testing.T) {
	t.Parallel()
	m := newUnprivilegedWorld(t).machine(enoughForASpare + "; mkdir locked; touch locked/f; chmod 555 locked")
	made := m.in(m.snapshot("first").Path)
	for i, build := range []string{
		"echo 2 >d/a; cp -p d/b x; echo 2 >d/b; touch -r x d/b; rm d/c; chmod 700 d/e d; mkdir -p out/deep; touch out/deep/f",
		`ln -f d/f "$HOME/cache"; ln -f d/a d/b; ln -sf b d/link; rm -r gone; ln -s "$HOME/app/d" gone; rm d/h; cp -p d/g d/h`,
		"rm d/a; mkdir d/a; touch d/a/f; chmod 555 d/a; chmod 755 locked; touch locked/new; chmod 555 locked .; chmod 0 d/b",
	} {
		untouched := made.sh("stat -c '%i %z' many/1")
		made.sh(build)
		m.releaseSnapshot(filepath.Base(made.dir))
		m.sh(fmt.Sprintf("echo %d | tee d/e new%d", i, i))
		made = m.in(m.snapshot(fmt.Sprint(i)).Path)
		m.sh("echo builder >>../cache")
		made.wantTree(m.tree())
		made.wantOutput("stat -c '%i %z' many/1; stat -c %h d/a d/f d/g", untouched+"\n1\n1\n2")
	}
	m.releaseSnapshot("2")
	m.sweep("--older-than", "0s")
	m.wantNoSnapshots()
}

func TestSpareThatABuildStillHoldsIsNotUsed(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine(enoughForASpare + "; mkdir ../volume; ln -s volume ../.snapshots")
	held := m.in(m.snapshot("1").Path).openForWriting("d/a", 0)
	m.releaseSnapshot("1")
	made := m.in(m.snapshot("2").Path)
	must(t, writeTo(held)([]byte("late"), 0))
	made.wantTree(m.tree())
}

func TestSnapshotsOnASmallVolume(t *testing.T) {
	t.Parallel()
	inMountNamespace(t, func(w *world) {
		m := w.machine("seq 50 | xargs touch")
		m.write("large", noise(1, 2<<20))
		shelf := filepath.Join(w.base, "shelf")
		m.extraEnv = []string{"CAIRN_SNAPSHOTS_DIR=" + shelf}
		remount := w.volume(shelf, "size=1m,nr_inodes=1000")
		for _, next := range []string{"size=10m,nr_inodes=30", "nr_inodes=1000"} {
			wantContains(t, m.snapshotFails(exitFailed, "create", slug, "1"), "space")
			m.in(shelf).wantOutput("find . -mindepth 2", "./.cairn/app")
			remount(next)
		}
		made := m.snapshot("1", "--snapshots-dir", shelf)
		wantEqual(t, "path", made.Path, filepath.Join(shelf, slug, "1"))
		m.in(made.Path).wantTree(m.tree())
		m.wantOutput("ls -A ..", slug)
	})
}

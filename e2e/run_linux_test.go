package e2e

import (
	"bufio"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func TestPodAsPIDOne(t *testing.T) {
	t.Parallel()
	// A zombie still takes a signal, so the loop ends only once the orphan is reaped.
	p := newWorld(t).machine("").podCommand("--", "sh", "-c", `orphan=$(sh -c 'sleep 0.05 >/dev/null & echo $!')
		while kill -0 $orphan 2>/dev/null; do sleep 0.02; done; test $$ -lt 1000 || exit; `+trapsSignals)
	p.cmd.SysProcAttr.Cloneflags = unix.CLONE_NEWPID
	asRootOfItsOwn(p.cmd.SysProcAttr)
	p.launch().wantSignalsForwarded()
}

func TestPodOfAnotherUserOnAMountPoint(t *testing.T) {
	t.Parallel()
	inMountNamespace(t, func(w *world) {
		if os.Chown(w.base, nobody, nobody) == nil { // a user namespace has only the one user
			w.user = &syscall.Credential{Uid: nobody, Gid: nobody}
		}
		owner := w.machine(smallProject)
		owner.checkpoint()
		m := w.machine("")
		// As in a container, neither the volume nor its parent is the user's own.
		m.dir = filepath.Join(w.base, "mnt", "app")
		w.volume(m.dir, "size=8m,mode=1777")
		must(t, os.Mkdir(m.path("lost+found"), 0o700))
		p := m.pod()
		m.sh("echo 1 >f")
		p.flush(http.StatusOK, "")
		m.change("rollback", "1")
		m.sh("echo 2 >g")
		p.stop(exitDone)
		w.cold().wantOutput("cat f g", "0\n2")
		wantList(t, "rescued", m.status().Rescued)
	})
}

func TestInterruptOnATerminalReachesTheCommandOnce(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("mkdir $CAIRN_STORE")
	m.write("agent", []byte(`trap 'echo interrupted' INT; echo running; read -r line; read -r line; echo "$line" >typed; exit 6`))
	terminal := m.onTerminal(`exec setsid -cw sh -c 'trap : INT; cairn run -- sh agent; echo "exit $?"' <&1`).(*os.File)
	screen := bufio.NewReader(terminal)
	for _, step := range [][2]string{{"running", "\x03"}, {"interrupted", "hello\nhello\n"}} {
		line, _ := screen.ReadString('\n')
		wantContains(t, line, step[0])
		_, err := terminal.WriteString(step[1])
		must(t, err)
	}
	wantEqual(t, "the rest of the screen", strings.ReplaceAll(shown(screen), "hello\n", ""), "exit 6\n")
	m.cold().wantOutput("cat typed", "hello")
}

func TestInotifyOverflowLosesNothing(t *testing.T) {
	t.Parallel()
	limit, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	must(t, err)
	events, err := strconv.Atoi(strings.TrimSpace(string(limit)))
	must(t, err)
	m := newWorld(t).machine(smallProject + "; touch g")
	p := m.pod()
	p.flush(http.StatusOK, "")
	wantEqual(t, "polling", p.metric("polling"), 0)
	p.pause()
	for i := range events + 2 { // the kernel merges an event only with the one before it
		must(t, os.Chmod(m.path([]string{"f", "g"}[i%2]), 0o644))
	}
	m.sh("echo unseen >src/a; mkdir -p new/deep; rm node_modules/x/i.js")
	p.signal(syscall.SIGCONT)
	for _, script := range []string{"", "echo watched >new/deep/f"} {
		m.sh(script)
		p.flush(http.StatusOK, "")
		m.cold().wantTree(m.tree())
	}
}

func TestCommandsFindAPodUnderALongHome(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo 1 >f")
	m.extraEnv = []string{"CAIRN_HOME=" + filepath.Join(m.home, strings.Repeat("long", 40))}
	m.pod()
	wantContains(t, m.sh("cairn status"), "`cairn run` is live")
}

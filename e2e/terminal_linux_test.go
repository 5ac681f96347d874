package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rivo/uniseg"
	"golang.org/x/sys/unix"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

const terminalWidth = 80

var colourCode = regexp.MustCompile("\x1b\\[[0-9;]*m")

// onTerminal starts a script on a pseudo-terminal, and returns what it shows.
func (m *machine) onTerminal(script string) io.Reader {
	m.t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(m.t, err)
	must(m.t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	must(m.t, unix.IoctlSetWinsize(int(screen.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: terminalWidth}))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	must(m.t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(m.t, err)
	defer terminal.Close()
	cmd := m.shell(m.t.Context(), script)
	cmd.Stdout, cmd.Stderr = terminal, terminal
	must(m.t, cmd.Start())
	m.t.Cleanup(func() {
		_ = cmd.Wait() // what it showed is what counts
		_ = screen.Close()
	})
	return screen
}

func shown(screen io.Reader) string {
	text, _ := io.ReadAll(screen) // a terminal ends with EIO
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func TestTerminalGetsColourAndTables(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo old >f")
	m.checkpoint("--name", "起点")
	m.sh("echo new >f")
	m.checkpoint("-m", strings.Repeat("a long message, 很长 ", 10))
	wantContains(t, shown(m.onTerminal("cairn show")), "\x1b[31m-old\x1b[0m", "\x1b[32m+new\x1b[0m")

	lines := strings.Split(colourCode.ReplaceAllString(shown(m.onTerminal("cairn log")), ""), "\n")
	wantList(t, "heading", strings.Fields(lines[0]), "#", "COMMIT", "WHEN", "NAME", "FILES", "MESSAGE")
	wantEqual(t, "the message's column", uniseg.StringWidth(strings.Split(lines[2], "First")[0]), strings.Index(lines[0], "MESSAGE"))
	wantAtMost(t, "the longest line", int64(uniseg.StringWidth(lines[1])), terminalWidth)

	complaint := colourCode.ReplaceAllString(shown(m.onTerminal("cairn cat 1:a/path/that/is/long/enough/to/need/wrapping")), "")
	wantEqual(t, "a long error", complaint, "cairn: there is no a/path/that/is/long/enough/to/need/wrapping in checkpoint\n"+
		"  \"1\"; `cairn ls --all` lists its paths\n")

	for _, plain := range []string{"NO_COLOR=1 cairn show", "TERM=dumb cairn show", "cairn show | cat", "cairn show --json"} {
		text := shown(m.onTerminal(plain))
		wantContains(t, text, "a long message")
		wantEqual(t, plain+" has escapes", strings.Contains(text, "\x1b"), false)
	}
}

func TestStoredTextCannotSteerTheTerminal(t *testing.T) {
	t.Parallel()
	const clearScreen = "\x1b[2J"
	m := newWorld(t).machine("")
	m.write("name"+clearScreen, []byte("content"+clearScreen))
	m.checkpoint("-m", "message"+clearScreen, "--turn", clearScreen, "--meta", "key="+clearScreen)
	m.write("new"+clearScreen, nil)
	text := shown(m.onTerminal("cairn show; cairn show --stat; cairn log; cairn ls -l; cairn status; cairn status n*"))
	wantContains(t, text, "content", "message", "CLASS")
	wantEqual(t, "it was passed on", strings.Contains(text, clearScreen), false)
}

func TestLongWorkShowsProgressOnATerminalOnly(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	owner := w.machine("")
	owner.write("large.bin", noise(1, 3<<20))
	owner.checkpoint()

	// The content is held back until progress has been seen.
	seen := make(chan struct{})
	proxy.Reset(func(r s3test.Request) s3test.Fault {
		if strings.Contains(r.Path, "/packs/") {
			select {
			case <-seen:
			case <-time.After(time.Minute):
			}
		}
		return s3test.Fault{}
	})
	piped := w.machine("")
	pipedScreen := piped.onTerminal("cairn restore 2>&1 | cat")
	screen := bufio.NewReader(w.machine("").onTerminal("cairn restore"))
	first, _ := screen.ReadString('K') // the end of "erase to the end of the line"
	close(seen)
	wantContains(t, first, "\rrestoring", "0/1 files", "/3.1 MB")
	wantContains(t, shown(screen), "\r\x1b[KRestored")
	wantEqual(t, "piped", shown(pipedScreen), "Restored checkpoint 1 of shop: wrote 1 file (3.1 MB)\n")
}

package dirstore

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// writerRootVar makes the test binary act as a writer to the store that it names.
const writerRootVar = "DIRSTORE_TEST_WRITER_ROOT"

func TestMain(m *testing.M) {
	if root := os.Getenv(writerRootVar); root != "" {
		serveWrites(root)
		return
	}
	m.Run()
}

// serveWrites creates each name on standard input, with its process id as the
// content, and prints the outcome. It stops halfway through the name "hang".
func serveWrites(root string) {
	for names := bufio.NewScanner(os.Stdin); names.Scan(); {
		s := New(root) // anew, so that sweeps race with writes
		if names.Text() == "hang" {
			s.write = func(*os.File, []byte) (int, error) {
				fmt.Println("hanging")
				return os.Stdin.Read(make([]byte, 1))
			}
		}
		switch err := s.Create(context.Background(), names.Text(), []byte(strconv.Itoa(os.Getpid()))); {
		case err == nil:
			fmt.Println("won")
		case errors.Is(err, store.ErrExists):
			fmt.Println("lost")
		default:
			fmt.Println(err)
		}
	}
}

type writer struct {
	*exec.Cmd
	names    io.Writer
	outcomes *bufio.Scanner
}

func startWriter(t *testing.T, root string) writer {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), writerRootVar+"="+root)
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	return writer{cmd, stdin, bufio.NewScanner(stdout)}
}

func (w writer) outcome() string {
	w.outcomes.Scan()
	return w.outcomes.Text()
}

func TestProcessesRace(t *testing.T) {
	s := New(t.TempDir())
	var writers []writer
	for range 6 {
		writers = append(writers, startWriter(t, s.root))
	}
	for round := range 40 {
		name := fmt.Sprintf("ws%d/log/1", round)
		for _, w := range writers {
			fmt.Fprintln(w.names, name)
		}
		var winners []string
		for _, w := range writers {
			if outcome := w.outcome(); outcome == "won" {
				winners = append(winners, strconv.Itoa(w.Process.Pid))
			} else if outcome != "lost" {
				t.Fatalf("%s: %q", name, outcome)
			}
		}
		if stored, err := store.Get(t.Context(), s, name, store.Range{}); err != nil || len(winners) != 1 || winners[0] != string(stored) {
			t.Fatalf("%s: winners %q, stored %q, %v", name, winners, stored, err)
		}
	}
}

func TestOnlyDeadWritersAreSwept(t *testing.T) {
	root := t.TempDir()
	w := startWriter(t, root)
	fmt.Fprintln(w.names, "hang")
	if outcome := w.outcome(); outcome != "hanging" {
		t.Fatalf("got %q", outcome)
	}
	tempsAfterCreating := func(name string) int {
		s := New(root)
		createErr := s.Create(t.Context(), name, nil)
		temps, readErr := os.ReadDir(s.path(tempDir))
		if err := errors.Join(createErr, readErr); err != nil {
			t.Fatal(err)
		}
		return len(temps)
	}
	if n := tempsAfterCreating("a"); n != 1 {
		t.Errorf("%d temporary files beside a live writer, want 1", n)
	}
	if roots, err := New(root).Roots(t.Context()); err != nil || len(roots) > 0 {
		t.Errorf("Roots = %q, %v", roots, err)
	}
	if objects, err := New(root).List(t.Context(), tempDir, "", 0); !errors.Is(err, store.ErrInvalid) {
		t.Errorf("List = %v, %v", objects, err)
	}
	_ = w.Process.Kill()
	_ = w.Wait()
	if n := tempsAfterCreating("hang"); n != 0 {
		t.Errorf("%d temporary files after the writer was killed", n)
	}
}

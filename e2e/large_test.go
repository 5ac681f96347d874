package e2e

import (
	"bytes"
	"os"
	"testing"
)

func (m *machine) overwrite(name string, offset int64, content []byte) {
	m.t.Helper()
	file, err := os.OpenFile(m.path(name), os.O_WRONLY|os.O_CREATE, 0o644)
	must(m.t, err)
	_, err = file.WriteAt(content, offset)
	must(m.t, err)
	must(m.t, file.Close())
}

func TestSmallEditsOfALargeFileCostLittle(t *testing.T) {
	t.Parallel()
	const size, turns, perTurn = 50 << 20, 20, 400 << 10
	m := newWorld(t).machine("")
	m.write("data.bin", noise(0, size))
	m.checkpoint()
	before := m.bytesIn(m.store, m.stateDir())
	for turn := 1; turn <= turns; turn++ {
		m.overwrite("data.bin", int64(turn)*size/(turns+1), noise(turn, 1<<10))
		m.checkpoint()
	}
	wantAtMost(t, "growth", m.bytesIn(m.store, m.stateDir())-before, turns*perTurn)
	m.cold().wantTree(m.tree())
}

func TestDiffOfAHugeLineIsCut(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("")
	megabyte := bytes.Repeat([]byte("a"), 1<<20)
	for i := range int64(200) {
		m.overwrite("line.txt", i<<20, megabyte)
	}
	m.checkpoint()
	m.overwrite("line.txt", 100<<20, []byte("b"))
	// A limit on the data segment makes the kernel enforce the bound. It also counts the
	// 256 MiB of addresses that the command reserves and never touches.
	const bounded = "ulimit -d $((190000 + 262144)); GOMAXPROCS=2 cairn "
	unsaved := m.sh(bounded + "diff")
	m.checkpoint()
	for _, patch := range []string{unsaved, m.sh(bounded + "diff 1 2"), m.sh(bounded + "diff 1 2 --json")} {
		wantAtMost(t, "the patch's length", int64(len(patch)), 2000)
		wantContains(t, patch, "line.txt", "was cut")
	}
}

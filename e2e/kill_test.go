package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

// killer sends SIGKILL at seeded points of a command's run. Each test must hold
// wherever the signal lands, so time decides only what gets covered.
type killer struct {
	random *rand.Rand
	span   time.Duration
}

// newKiller takes the length of a run from one that is left alone.
func newKiller(seed uint64, undisturbed func()) *killer {
	started := time.Now()
	undisturbed()
	return &killer{rand.New(rand.NewPCG(seed, seed)), time.Since(started)}
}

// strike reports whether the signal came before the process had ended.
func (k *killer) strike(p *process) bool {
	time.Sleep(time.Duration(k.random.Float64() * float64(k.span)))
	killed := p.kill()
	if !killed {
		k.span = k.span * 3 / 4
		wantEqual(p.t, "exit of a run that ended first: "+p.stderr.String(), p.wait(), exitDone)
	}
	return killed
}

// writeGeneration replaces, adds and removes paths of every kind.
func (m *machine) writeGeneration(generation int) {
	m.t.Helper()
	for i := range 150 {
		m.write(fmt.Sprintf("src/%d/%d.txt", i%10, i), fmt.Appendln(nil, generation, i))
		m.write(fmt.Sprintf("node_modules/%d/%d.js", i%10, i), noise(generation*1000+i, 2000))
	}
	m.write("large.bin", noise(generation, 2<<20))
	m.sh(fmt.Sprintf(`rm -rf only-* link twin; mkdir -p only-%[1]d/empty; echo %[1]d >only-%[1]d/f
		ln -s only-%[1]d link; ln only-%[1]d/f twin; echo %[1]d >.env; chmod 600 .env`, generation))
}

func (m *machine) wantNoLocalLeftovers() {
	m.t.Helper()
	m.walk(m.stateDir(), func(path string, _ fs.FileInfo) {
		if strings.Contains(path, "/outbox/") || strings.HasSuffix(path, ".partial") {
			m.t.Errorf("%s was left behind", path)
		}
	})
}

func TestKilledCheckpoints(t *testing.T) {
	t.Parallel()
	const rounds = 10
	m := newWorld(t).machine("")
	m.writeGeneration(1)
	k := newKiller(1, func() { m.checkpoint() })
	first := m.tree()
	for generation := 2; generation <= 1+rounds; generation++ {
		m.writeGeneration(generation)
		if !k.strike(m.start("checkpoint")) {
			m.cold().wantTree(m.tree())
		}
		wantEqual(t, "number", m.checkpoint().Number, generation)
		m.wantNoLocalLeftovers()
	}
	m.sh("cairn verify")
	m.cold().wantTree(m.tree())
	m.cold("1").wantTree(first)
	// Each generation is about 2.4 MB, and at worst is stored once more for its kill.
	wantAtMost(t, "bytes stored", m.bytesIn(m.store), (1+2*rounds)*2_500_000)
	wantAtMost(t, "bytes of local state", m.bytesIn(m.stateDir()), 2<<20)
}

func TestKilledFirstCheckpointsAddUpToOne(t *testing.T) {
	t.Parallel()
	const size = 24 << 20
	trial, m := newWorld(t).machine(""), newWorld(t).machine("")
	trial.write("large.bin", noise(1, size))
	m.write("large.bin", noise(1, size))
	k := newKiller(2, func() { trial.checkpoint() })
	for range 10 {
		k.strike(m.start("checkpoint"))
	}
	m.wantRoundTrip()
	wantEqual(t, "checkpoints", len(m.log()), 1)
	m.wantNoLocalLeftovers()
	wantAtMost(t, "bytes in packs", m.bytesIn(m.store+"/shop"), size*3/2)
	wantAtMost(t, "bytes of local state", m.bytesIn(m.stateDir()), 1<<20)
}

func TestKilledColdStarts(t *testing.T) {
	t.Parallel()
	owner := newWorld(t).machine("")
	owner.writeGeneration(1)
	owner.checkpoint()
	want := owner.tree()
	k := newKiller(3, func() { owner.cold() })
	for range 10 {
		m := owner.machine("")
		k.strike(m.start("restore"))
		// It is refused, unless the restore had done all its work.
		wantEqual(t, "created", answer[checkpoint](m.start("checkpoint"), exitDone, exitFailed).Created, false)
		k.strike(m.start("restore"))
		wantList(t, "rescued", m.restore().Rescued)
		m.wantTree(want)
		m.sh("test twin -ef only-1/f")
		wantEqual(t, "created", m.checkpoint().Created, false)
	}
}

func TestKilledCatchUps(t *testing.T) {
	t.Parallel()
	owner := newWorld(t).machine("")
	owner.writeGeneration(1)
	m := owner.wantRoundTrip()
	owner.writeGeneration(2)
	owner.checkpoint()
	k := newKiller(4, func() { m.restore() })
	for generation := 3; generation < 15; generation++ {
		owner.writeGeneration(generation)
		owner.checkpoint()
		k.strike(m.start("restore"))
		if generation%4 < 2 { // main moves on before the next attempt
			continue
		}
		wantList(t, "rescued", m.restore().Rescued)
		m.wantTree(owner.tree())
		wantEqual(t, "created", m.checkpoint().Created, false)
	}
}

// killOnceChanged kills a process as soon as it has replaced a file.
func (p *process) killOnceChanged(name string, before []byte) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		if now, err := os.ReadFile(p.path(name)); err != nil || !bytes.Equal(now, before) {
			break
		}
	}
	p.kill()
}

func TestCatchUpKilledWhileItReplacesFiles(t *testing.T) {
	t.Parallel()
	owner := newWorld(t).machine("echo 0 | tee edited deleted")
	owner.writeGeneration(1)
	m := owner.wantRoundTrip()
	for i, name := range []string{"node_modules/2/12.js", "src/0/0.txt", "only-3/f", ".env", "node_modules/1/1.js", "src/0/0.txt"} {
		if i == 2 { // from here on it has unsaved work to keep
			m.sh("echo mine | tee edited added; rm deleted")
		}
		owner.writeGeneration(i + 2)
		owner.checkpoint()
		before, want := m.read(name), owner.tree()
		if own := m.tree(); i >= 2 {
			want["edited"], want["added"] = own["edited"], own["added"]
			delete(want, "deleted")
		}
		m.start("restore").killOnceChanged(name, before)
		wantList(t, "rescued", m.restore().Rescued)
		m.wantTree(want)
	}
	m.wantRoundTrip()
}

func TestColdStartKilledHalfWay(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	owner := w.machine("")
	owner.writeGeneration(1)
	owner.checkpoint()
	m := w.machine("")
	var restoring *process
	holdAt(proxy, "/packs/", s3test.Fault{Stall: true}, func() { restoring = m.start("restore") })
	m.awaitFile("src") // the first request goes out before the first change
	restoring.kill()
	wantEqual(t, "restoring", m.status().Restoring, true)
	wantContains(t, m.fails("UNFINISHED_RESTORE", "checkpoint"), m.dir, "cairn restore")

	m.sh("echo early >edit")
	branch := m.restore().SavedTo
	m.wantTree(owner.tree())
	m.wantOutput("cairn cat "+branch+":edit", "early")
}

func TestCheckpointsQueueBehindOneThatIsKilled(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	m := w.machine("echo 1 >f")
	m.checkpoint()
	m.sh("echo 2 >f")
	var holder *process
	holdAt(proxy, "/log/", s3test.Fault{DropReply: true, Stall: true}, func() { holder = m.start("checkpoint") })
	var queue []*process
	for range 7 {
		queue = append(queue, m.start("checkpoint"))
	}
	holder.kill()
	for _, p := range queue {
		wantEqual(t, "number", answer[checkpoint](p, exitDone).Number, 2)
	}
	m.wantRoundTrip()
	wantEqual(t, "checkpoints", len(m.log()), 2)
}

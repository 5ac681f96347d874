package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

var modes = []string{"git_only", "dual_shadow", "s3"}

func (w *world) stored(pattern string) []string {
	w.t.Helper()
	names, err := filepath.Glob(filepath.Join(w.store, workspaceName, pattern))
	must(w.t, err)
	return names
}

func TestEverySwitchOfModeLosesNothing(t *testing.T) {
	t.Parallel()
	// The walk takes each of the six switches once.
	walk := []int{0, 1, 2, 0, 2, 1, 0}
	for name, sameMachine := range map[string]bool{"on new machines": false, "on one": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			m := w.machine(smallProject)
			want := m.tree()
			for step, index := range walk {
				p := m.pod()
				m.wantTree(want)
				next := modes[walk[(step+1)%len(walk)]]
				m.sh("cairn mode " + next)
				wantContains(t, m.sh("cairn mode --json"), `"`+next+`"`)
				m.turns(fmt.Sprintf("echo %d | tee f src/%[1]d node_modules/%[1]d >>.env", step))
				wantEqual(t, "the pod keeps its mode", p.metric(`mode{mode="`+modes[index]+`"}`), 1)
				if want = m.tree(); step%2 == 0 {
					p.kill()
				} else {
					p.stop(exitDone)
				}
				if !sameMachine {
					m = w.machine("")
				}
			}
			m.restore()
			m.wantTree(want)
			m.wantSaved()
			wantList(t, "rescued", m.status().Rescued)
			m.sh("rm -r " + filepath.Join(w.store, workspaceName, "archives"))
			w.cold().wantTree(want)
		})
	}
}

func TestWhatEachModeWrites(t *testing.T) {
	t.Parallel()
	for mode, want := range map[string]string{"git_only": "log", "dual_shadow": "log archive", "s3": " archive"} {
		w := newWorld(t)
		w.env = append(w.env, "CAIRN_MODE="+mode)
		m := w.machine(smallProject)
		p := m.pod()
		m.write("large.bin", noise(1, 3<<20))
		m.checkpoint()
		p.kill()
		got := ""
		if len(w.stored("packs/*")) > 0 {
			got = "log"
		}
		if len(w.stored("archives/*.gz")) > 0 {
			got += " archive"
		}
		wantEqual(t, mode, got, want)
		m.parity(exitDone)
		for _, pack := range w.stored("packs/*") {
			if mode == "dual_shadow" {
				must(t, os.Remove(pack))
			}
		}
		w.cold().wantTree(m.tree())
	}
}

func TestParity(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.machine(smallProject)
	m.checkpoint("--turn", "a")
	m.fails("INVALID", "mode", "dual")
	m.sh("cairn mode dual_shadow")
	wantContains(t, m.parity(exitFailed).Problem, "no archive")
	m.sh("echo 1 >f")
	m.checkpoint("--turn", "b")
	sound := m.parity(exitDone)
	wantEqual(t, "equal, checkpoints and turns", fmt.Sprint(sound.Equal, sound.Checkpoints, sound.Turns), "true 2 2")

	tarball := sound.Archive.Tarballs[0]
	m.sh("cp " + tarball + " ../sound; chmod u+w " + tarball)
	const repack = "mkdir ../x; tar xpzf $T -C ../x; echo 2 >../x/f; tar czf $T -C ../x $(ls -A ../x)"
	for _, damage := range []string{repack, "truncate -s 100 $T", "printf XXXX | dd of=$T bs=1 seek=150 conv=notrunc", ": >$T", "rm $T"} {
		m.sh("T=" + tarball + "; cp ../sound $T; " + damage)
		wantEqual(t, "equal after "+damage, m.parity(exitFailed).Equal, false)
		w.cold().wantTree(m.tree())
	}
}

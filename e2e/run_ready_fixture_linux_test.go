package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

// installed is deps of every shape: a monorepo's, and a virtualenv.
const installed = `
mkdir -p node_modules/.bin node_modules/left/lib node_modules/@scope/right node_modules/empty node_modules/fixed apps/a/node_modules/own apps/b/node_modules .venv/lib/pkg
echo '{"version":"1"}' >node_modules/left/package.json; echo left >node_modules/left/index.js; echo old >node_modules/left/lib/old.js
echo right >node_modules/@scope/right/index.js; ln node_modules/@scope/right/index.js node_modules/@scope/right/same.js; : >node_modules/left/blank
printf '#!/bin/sh\necho tool "$@"\n' >node_modules/left/tool; chmod 755 node_modules/left/tool; ln -s ../left/tool node_modules/.bin/tool
cp /bin/sleep node_modules/left/sleep; truncate -s 3M node_modules/left/sparse; echo end >>node_modules/left/sparse
echo fixed >node_modules/fixed/f; chmod 555 node_modules/fixed
for i in $(seq 120); do echo own $i >apps/a/node_modules/own/$i; echo "x = $i" >.venv/lib/pkg/m$i.py; done
ln -s ../../../node_modules/left apps/b/node_modules/left; echo home = /usr >.venv/pyvenv.cfg
`

// arriving is a workspace whose deps a test can hold back. Checkpoint 1 has no deps, 2
// has most, and 3 adds node_modules/slow, which lies in packs of its own.
type arriving struct {
	*world
	origin     *machine
	proxy      *s3test.Proxy
	most, slow []string // the packs
}

func newArriving(t *testing.T, setUp ...func(*world)) *arriving {
	t.Helper()
	w, proxy := newS3World(t)
	for _, change := range setUp {
		change(w)
	}
	a := &arriving{world: w, proxy: proxy}
	a.origin = w.machine(`mkdir -p apps/a apps/b; echo a >apps/a/main.js; echo b >apps/b/main.js; echo one >f; echo node_modules >.gitignore; echo KEY=1 >.env`)
	a.origin.checkpoint()
	a.origin.sh(installed)
	a.origin.write("node_modules/left/large", noise(1, 3<<20))
	a.most = a.packsOfCheckpoint()
	a.origin.sh("mkdir node_modules/slow")
	a.origin.write("node_modules/slow/large", noise(2, 2<<20))
	a.slow = a.packsOfCheckpoint()
	return a
}

func (a *arriving) packsOfCheckpoint() (packs []string) {
	var mu sync.Mutex
	a.proxy.Reset(func(r s3test.Request) s3test.Fault {
		mu.Lock()
		defer mu.Unlock()
		if strings.Contains(r.Path, "/packs/") {
			packs = append(packs, r.Path)
		}
		return s3test.Fault{}
	})
	a.origin.checkpoint()
	a.proxy.Reset(nil)
	wantEqual(a.t, "the checkpoint made a pack", len(packs) > 0, true)
	return packs
}

func forPacks(packs ...[]string) requests {
	return func(r s3test.Request) bool { return slices.Contains(slices.Concat(packs...), r.Path) }
}

// hold keeps back reads of some packs.
func (a *arriving) hold(packs ...[]string) (release func()) {
	return forPacks(packs...).hold(a.t, a.proxy)
}

func (a *arriving) fail(fault s3test.Fault, packs ...[]string) {
	a.proxy.Reset(forPacks(packs...).fail(fault))
}

var (
	outage  = s3test.Fault{Status: http.StatusServiceUnavailable}
	missing = s3test.Fault{Status: http.StatusNotFound, Code: "NoSuchKey"}
)

type arrival struct {
	Awaited []string `json:"awaited"`
	Mounted bool     `json:"mounted"`
	Cause   string   `json:"cause"`
	Failed  bool     `json:"failed"`
}

func (m *machine) arrival() arrival {
	m.t.Helper()
	deps := answer[struct{ Deps arrival }](m.start("status"), exitDone).Deps
	slices.Sort(deps.Awaited)
	return deps
}

func (m *machine) awaitDeps() {
	m.t.Helper()
	answer[struct{}](m.start("wait"), exitDone)
}

// early returns an empty machine that leaves no mount behind, however its pod ends.
func (w *world) early() *machine {
	m := w.machine("")
	w.t.Cleanup(func() {
		for _, mount := range m.mounts() {
			must(w.t, syscall.Unmount(filepath.Join(m.dir, mount), syscall.MNT_DETACH))
		}
	})
	return m
}

func (m *machine) mounts() (paths []string) {
	table, _ := os.ReadFile("/proc/self/mountinfo")
	for line := range strings.Lines(string(table)) {
		if path, below := strings.CutPrefix(strings.Fields(line)[4], m.dir+"/"); below {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

var earlyStarts = []string{"--ready=source", "--lazy"}

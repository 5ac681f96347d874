package e2e

import (
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// foldingDisk keeps the case of names and ignores it, as a Mac's disk does. Few
// kernels are built with a filesystem that can.
type foldingDisk struct {
	fuse.RawFileSystem
	mu        sync.Mutex
	spellings map[string][]string // by lower case
}

// Lookup finds a name under any spelling. The kernel looks up every name before
// it creates it, so all spellings come by here.
func (d *foldingDisk) Lookup(cancel <-chan struct{}, header *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	d.mu.Lock()
	defer d.mu.Unlock()
	folded := strings.ToLower(name)
	if !slices.Contains(d.spellings[folded], name) {
		d.spellings[folded] = append(d.spellings[folded], name)
	}
	for _, spelling := range d.spellings[folded] {
		if result := d.RawFileSystem.Lookup(cancel, header, spelling, out); result != fuse.ENOENT {
			return result
		}
	}
	return fuse.ENOENT
}

func (w *world) machineThatFoldsCase() *machine {
	w.t.Helper()
	m := w.machine("")
	backing := m.dir + "-backing"
	must(w.t, os.Mkdir(backing, 0o755))
	root, err := fs.NewLoopbackRoot(backing)
	must(w.t, err)
	disk := &foldingDisk{RawFileSystem: fs.NewNodeFS(root, &fs.Options{}), spellings: map[string][]string{}}
	server, err := fuse.NewServer(disk, m.dir, &fuse.MountOptions{DirectMountStrict: true})
	must(w.t, err)
	go server.Serve()
	must(w.t, server.WaitMount())
	w.t.Cleanup(func() { must(w.t, server.Unmount()) })
	m.sh("touch Probe; test -e pROBE; rm Probe")
	return m
}

func TestNamesThatDifferOnlyInCase(t *testing.T) {
	t.Parallel()
	inMountNamespace(t, func(*world) {
		for _, addTwin := range []string{
			"echo lower >d/foo", "mkdir d/foo; echo lower >d/foo/f", "ln -s Foo d/foo", "ln d/Foo d/foo", "seq 200000 >d/foo",
		} {
			w := newWorld(t)
			owner := w.machine("mkdir d; echo upper >d/Foo")
			owner.checkpoint()
			warm := w.machineThatFoldsCase()
			warm.restore()
			owner.sh(addTwin)
			owner.checkpoint()
			for _, m := range []*machine{warm, w.machineThatFoldsCase()} {
				for range 2 {
					wantContains(t, m.fails("CONFLICT", "restore"), "d/Foo", "d/foo", "case-sensitive")
				}
				m.fails("UNFINISHED_RESTORE", "checkpoint")
				wantList(t, "rescued", m.restore("1").Rescued)
				m.wantOutput("ls -A d; cat d/Foo", "Foo\nupper")
			}
			w.cold().wantTree(owner.tree())
		}
	})
}

func TestRenameThatOnlyChangesCase(t *testing.T) {
	t.Parallel()
	inMountNamespace(t, func(w *world) {
		owner := w.machine("mkdir Dir; echo 1 | tee Foo Dir/f")
		owner.checkpoint()
		m := w.machineThatFoldsCase()
		m.restore()
		owner.sh("mv Foo foo; mv Dir dir")
		owner.checkpoint()
		m.restore()
		m.wantTree(owner.tree())
	})
}

package cairn

import (
	"crypto/sha256"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/treetest"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// forge appends a checkpoint whose listing no scan would make. The writer checks
// nothing, so all checksums are right.
func forge(t *testing.T, bucket *memStore, build func(file func(name string) *listing.Node) []*listing.Node) {
	const content = "forged\n"
	log, state := logOf(bucket), stateOf(t, bucket)
	writer := pack.NewWriter(t.Context(), log.Upload, nil)
	piece, err := writer.Lane().Put(pack.Source, false, sha256.Sum256([]byte(content)), []byte(content))
	must(t, err)
	inline, err := writer.Close(state.Last+1, wslog.HeaderSize)
	must(t, err)
	tree := &listing.Node{Kind: listing.Dir, Children: build(func(name string) *listing.Node {
		return &listing.Node{Name: name, Kind: listing.File, Mode: 0o644, Size: int64(len(content)), Hash: piece.Hash, Pieces: []pack.Piece{piece}}
	})}
	parent, from := wslog.Version{}, listing.Empty()
	if state.Last != 0 {
		parent, from, err = log.Tree(t.Context(), state.Last, wslog.Held{})
		must(t, err)
	}
	parent.Chain = make([]uint64, 100) // forces a base, as the encoder of deltas would tidy the listing up
	_, err = log.Append(t.Context(), state, parent, from, &wslog.Proposal{
		ID: wire.NewID(), Intent: wslog.AsCheckpoint, Checkpoint: wslog.Checkpoint{Time: time.Now()}, Tree: tree, Inline: inline,
	})
	must(t, err)
}

func TestHostileListingsAreRefused(t *testing.T) {
	t.Parallel()
	type nodes = []*listing.Node
	type file = func(string) *listing.Node
	outside := treetest.Dir(t)
	link := &listing.Node{Name: "link", Kind: listing.Symlink, Target: outside}
	named := func(name string) func(file) nodes { return func(f file) nodes { return nodes{f(name)} } }
	lying := func(lie func(*listing.Node)) func(file) nodes {
		return func(f file) nodes {
			node := f("f")
			lie(node)
			return nodes{node}
		}
	}
	for name, build := range map[string]func(file) nodes{
		"parent":          named("../escaped"),
		"absolute":        named(outside + "/escaped"),
		"empty name":      named(""),
		"dot":             named("."),
		"NUL":             named("f\x00g"),
		"long name":       named(strings.Repeat("n", listing.MaxName+1)),
		"deep":            named(strings.Repeat("d/", listing.MaxDepth) + "f"),
		"no directory":    named("missing/f"),
		"below a symlink": func(f file) nodes { return nodes{link, f("link/escaped")} },
		"below a file":    func(f file) nodes { return nodes{f("f"), f("f/g")} },
		"twice":           func(f file) nodes { return nodes{f("f"), f("f")} },
		"out of order":    func(f file) nodes { return nodes{f("g"), f("f")} },
		"parent directory": func(f file) nodes {
			return nodes{{Name: "..", Kind: listing.Dir, Mode: 0o755, Children: nodes{f("escaped")}}}
		},
		"symlink, then directory": func(f file) nodes {
			return nodes{link, {Name: "link", Kind: listing.Dir, Mode: 0o755, Children: nodes{f("escaped")}}}
		},
		"too short":    lying(func(n *listing.Node) { n.Size-- }),
		"too long":     lying(func(n *listing.Node) { n.Size++ }),
		"huge":         lying(func(n *listing.Node) { n.Size = 1 << 62 }),
		"another hash": lying(func(n *listing.Node) { n.Hash[0]++ }),
		"two pieces, another hash": lying(func(n *listing.Node) {
			n.Size, n.Pieces, n.Hash = 2*n.Size, append(n.Pieces, n.Pieces...), wire.Hash{1}
		}),
		"empty, with a hash":     lying(func(n *listing.Node) { n.Size, n.Pieces = 0, nil }),
		"piece beyond its block": lying(func(n *listing.Node) { n.Pieces[0].Offset = pack.MaxBlock }),
		"block beyond its entry": lying(func(n *listing.Node) { n.Pieces[0].Block.Length = pack.MaxBlock }),
	} {
		for form, start := range map[string]func(*testing.T) *pod{
			"an empty directory": func(t *testing.T) *pod { return newPod(t, newMemStore()) }, "a full one": savedPod,
		} {
			t.Run(name+" into "+form, func(t *testing.T) {
				p := start(t)
				disk := p.tree()
				forge(t, p.bucket, build)
				_, err := p.Restore(t.Context(), RestoreOptions{})
				wantCode(t, "restore", err, ErrCorrupt)
				_, err = p.Verify(t.Context(), VerifyOptions{})
				wantCode(t, "verify", err, ErrCorrupt)
				_, err = p.Cat(t.Context(), "main", "f", io.Discard)
				wantCode(t, "cat", err, ErrCorrupt)
				treetest.Equal(t, "the disk", p.tree(), disk)
				treetest.Equal(t, "the directory outside", treetest.Snapshot(t, outside), nil)
				if _, err := os.Lstat(filepath.Join(p.root, "../escaped")); err == nil {
					t.Fatal("the restore wrote beside its root")
				}
			})
		}
	}
}

func TestRestoreFollowsNoSymlinkThatItMade(t *testing.T) {
	p, outside := newPod(t, newMemStore()), treetest.Dir(t)
	forge(t, p.bucket, func(func(string) *listing.Node) []*listing.Node {
		return []*listing.Node{{Name: "d", Kind: listing.Symlink, Target: outside}}
	})
	p.restore("")
	forge(t, p.bucket, func(file func(string) *listing.Node) []*listing.Node {
		return []*listing.Node{{Name: "d", Kind: listing.Dir, Mode: 0o755, Children: []*listing.Node{file("f")}}}
	})
	if p.restore(""); !p.tree()["d/f"].Mode.IsRegular() || !p.tree()["d"].Mode.IsDir() {
		t.Fatalf("the disk holds\n%s", p.tree())
	}
	treetest.Equal(t, "the directory outside", treetest.Snapshot(t, outside), nil)
}

func TestVerifyCatchesABaseThatLies(t *testing.T) {
	for name, lie := range map[string]func(*wslog.State){
		"a row rewritten":   func(s *wslog.State) { s.Recent[0].Message = "never said" },
		"a name made up":    func(s *wslog.State) { s.Names = map[string]uint64{"v1": 1} },
		"a secret released": func(s *wslog.State) { s.Settings.Released = []wire.Path{".env"} },
	} {
		t.Run(name, func(t *testing.T) {
			p := savedPod(t)
			log, state := logOf(p.bucket), stateOf(t, p.bucket)
			parent, tree, err := log.Tree(t.Context(), 1, wslog.Held{})
			must(t, err)
			state.Recent, state.Weight = slices.Clone(state.Recent), math.MaxInt32 // so that a base is due
			lie(&state)
			_, err = log.Append(t.Context(), state, parent, tree, &wslog.Proposal{ID: wire.NewID(), Intent: wslog.AsAutosave, Tree: tree})
			must(t, err)
			report, err := p.Verify(t.Context(), VerifyOptions{})
			if wantCode(t, "verify", err, ErrCorrupt); !strings.Contains(report.Damage[0].Message, "base 2 does not sum up") {
				t.Fatalf("verify reports %+v", report.Damage)
			}
		})
	}
}

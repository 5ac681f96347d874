package cairn

import (
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/treetest"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

var regenerate = flag.Bool("regenerate", false, "write the frozen store again, which is right only before its format is released")

const (
	frozenDir = "testdata/format1"
	// notUTF8 is in one checkpoint only, as some disks refuse such a name.
	notUTF8 = "caf\xe9.txt"
)

func frozenStore(t *testing.T) *memStore {
	t.Helper()
	bucket, dir := newMemStore(), os.DirFS(filepath.Join(frozenDir, "store"))
	must(t, fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			bucket.objects[name], err = fs.ReadFile(dir, name)
		}
		return err
	}))
	return bucket
}

// frozenManifest returns what each ref of a frozen store held, as Tree.String gave it.
func frozenManifest(t *testing.T, dir string) map[string]string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, "manifest"))
	must(t, err)
	trees := map[string]string{}
	for _, section := range strings.Split(string(text), "# ")[1:] {
		ref, tree, _ := strings.Cut(section, "\n")
		trees[ref] = tree
	}
	return trees
}

func manifestText(trees map[string]string) (text string) {
	for _, ref := range slices.Sorted(maps.Keys(trees)) {
		text += "# " + ref + "\n" + trees[ref]
	}
	return text
}

// thaw restores a ref whatever platform it was saved on.
func thaw(t *testing.T, bucket *memStore, ref string) (*pod, error) {
	p := newPod(t, bucket)
	_, err := p.Restore(t.Context(), RestoreOptions{Ref: ref, ForeignDeps: true})
	return p, err
}

func TestFrozenStore(t *testing.T) {
	if *regenerate {
		freeze(t)
	}
	bucket, manifest := frozenStore(t), frozenManifest(t, frozenDir)
	state := stateOf(t, bucket)
	if state.Base == 1 || state.Last == state.Base || len(state.Pages) == 0 || len(state.Rescued()) != 1 || len(state.Names) != 2 ||
		len(state.Tags) != 2 || !slices.ContainsFunc(state.Recent, func(row wslog.Checkpoint) bool { return row.Merged != 0 }) ||
		len(bucket.names(testWorkspace+"/packs/")) != 1 || uint64(len(manifest)) != state.Checkpoints+6 {
		t.Fatalf("the frozen store lacks a part of the format: it has %d refs and the objects %q", len(manifest), bucket.names(""))
	}
	wantSound(t, bucket, state.Checkpoints)

	takesAnyName := os.WriteFile(filepath.Join(t.TempDir(), notUTF8), nil, 0o600) == nil
	for ref, want := range manifest {
		if strings.Contains(want, fmt.Sprintf("%q", notUTF8)) && !takesAnyName {
			continue // read with Cat below
		}
		p, err := thaw(t, bucket, ref)
		if must(t, err); p.tree().String() != want {
			t.Fatalf("%s comes back as\n%swant\n%s", ref, p.tree(), want)
		}
	}
	var content strings.Builder
	_, err := newPod(t, bucket).Cat(t.Context(), "latin-1", notUTF8, &content)
	if err != nil || content.String() != "latin\n" {
		t.Fatalf("%q holds %q, %v", notUTF8, &content, err)
	}

	p, err := thaw(t, bucket, "")
	must(t, err)
	parent := p.history()[0]
	// Far enough for a new base, which takes over the old one's shards and pages.
	for stateOf(t, bucket).Base == state.Base {
		if next := p.save(treetest.Files{"turn": refOf(parent.Number)}); next.Number != parent.Number+1 || next.FilesChanged != 1 {
			t.Fatalf("after checkpoint %d came %+v", parent.Number, next)
		}
		parent.Number++
	}
	wantStored(t, bucket, "", p.tree())
	wantSound(t, bucket, parent.Number)
}

// neutralDir returns a directory whose name says nothing of this machine, as each save records its root.
func neutralDir(t *testing.T) string {
	const dir = "/tmp/cairn-format1"
	must(t, os.Mkdir(dir, 0o755))
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return dir
}

// freeze writes the frozen store and its manifest.
func freeze(t *testing.T) {
	neutral := neutralDir(t)
	bucket, manifest := newMemStore(), map[string]string{}
	podIn := func(name string) *pod {
		must(t, os.Mkdir(filepath.Join(neutral, name), 0o755))
		return newPodIn(t, bucket, filepath.Join(neutral, name))
	}
	save := func(p *pod, options CheckpointOptions, files treetest.Files) {
		p.write(files)
		result, err := p.Checkpoint(t.Context(), options)
		if result == nil {
			t.Fatal(err)
		}
		if manifest[result.Branch] = p.tree().String(); result.Created {
			manifest[refOf(result.Number)] = p.tree().String()
		}
		if options.Name != "" {
			manifest[options.Name] = p.tree().String()
		}
	}

	p := podIn("first")
	save(p, CheckpointOptions{Name: "start"}, treetest.Files{".gitignore": "*.log\n", "run.log": "state\n", "src/main.go": "package main\n"})
	must(t, os.Link(p.path("src/main.go"), p.path("linked.go")))
	must(t, os.Symlink("src/main.go", p.path("symlink")))
	must(t, os.Mkdir(p.path("empty"), 0o700))
	save(p, CheckpointOptions{Meta: map[string]string{"agent": "test"}}, treetest.Files{"logo.png": "\x89PNG\x00", notUTF8: "latin\n"})
	save(p, CheckpointOptions{Name: "latin-1"}, nil)
	must(t, os.Remove(p.path(notUTF8)))

	// A small pack takes some doing. Here the deps do not fit in the entry beside
	// the ballast, the save is refused, and the next one finds their pack.
	chunked := strings.Repeat(treetest.Noise(1, 20_000), 40)
	p.write(treetest.Files{"ballast": treetest.Noise(2, 1<<20-10_000), "node_modules/x/x.node": chunked})
	_, err := p.Checkpoint(t.Context(), CheckpointOptions{Name: "start"})
	wantCode(t, "a name that is taken", err, ErrNameTaken)
	must(t, os.Remove(p.path("ballast")))
	p.write(treetest.Files{"sparse.log": "data before a hole\n"})
	must(t, os.Truncate(p.path("sparse.log"), 300_000))
	save(p, CheckpointOptions{}, nil)
	save(p, CheckpointOptions{}, treetest.Files{"node_modules/x/x.node": chunked + "patched"})

	_, err = p.Tag(t.Context(), "v1", TagOptions{Message: "A tag that a base sums up"})
	must(t, err)
	manifest["v1"] = p.tree().String()

	stale, merged, dropped := podIn("second"), podIn("third"), podIn("fourth")
	for _, other := range []*pod{stale, merged, dropped} {
		other.restore("")
	}
	for turn := 0; stateOf(t, bucket).Base == 1; turn++ {
		message := fmt.Sprintf("Turn %d\n\n%s", turn, strings.Repeat("Long enough to fill a page. ", 230))
		save(p, CheckpointOptions{Message: message}, treetest.Files{"turn": fmt.Sprintln(turn)})
	}
	save(stale, CheckpointOptions{}, treetest.Files{"turn": "stale\n"})
	save(merged, CheckpointOptions{}, treetest.Files{"merged": "taken in\n"})
	save(dropped, CheckpointOptions{}, treetest.Files{"dropped": "left out\n"})
	ended := stateOf(t, bucket).Rescued()[1:]
	merge, err := p.Merge(t.Context(), ended[0], ChangeOptions{})
	must(t, err)
	_, err = p.DropBranch(t.Context(), ended[1])
	must(t, err)
	published, err := p.Publish(t.Context(), "shop", TagOptions{})
	must(t, err)
	manifest[refOf(merge.Number)], manifest[published.Name] = p.tree().String(), p.tree().String()
	maps.DeleteFunc(manifest, func(ref, _ string) bool { return slices.Contains(ended, ref) })
	save(p, CheckpointOptions{Turn: "last"}, treetest.Files{"turn": "last\n"})
	save(p, CheckpointOptions{Turn: "last"}, treetest.Files{"turn": "autosaved\n"})

	files := treetest.Files{"manifest": manifestText(manifest)}
	for name, data := range bucket.objects {
		files["store/"+name] = string(data)
	}
	delete(files, "store/"+testWorkspace+"/probe")
	must(t, os.RemoveAll(frozenDir))
	treetest.Write(t, frozenDir, files)
}

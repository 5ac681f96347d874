package cairn

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

func TestHistoryAcrossModeSwitches(t *testing.T) {
	t.Parallel()
	ctx, p := t.Context(), newPod(t, newMemStore())
	p.save(layered)
	trees := []treetest.Tree{p.tree()}
	// From git_only, this is each switch once.
	for i, mode := range []Mode{DualShadow, S3, GitOnly, S3, DualShadow, GitOnly} {
		_, err := p.SetMode(ctx, mode)
		must(t, err)
		if i%2 == 0 {
			p = restoredPod(t, p.bucket, "")
		}
		p.save(treetest.Files{"src/a.go": fmt.Sprintln("package", mode, i), fmt.Sprint("app/node_modules/", i): string(mode)})
		trees = append(trees, p.tree())
		_, err = p.Parity(ctx, 0)
		must(t, err)
		if mode != S3 { // the log alone has the head again
			bare := p.bucket.clone()
			for _, name := range bare.names(testWorkspace + "/archives/") {
				delete(bare.objects, name)
			}
			wantStored(t, bare, "", p.tree())
		}
	}
	wantSound(t, p.bucket, uint64(len(trees)))

	elsewhere := filepath.Join(treetest.Dir(t), "store")
	_, err := newPod(t, p.bucket).Move(ctx, elsewhere)
	must(t, err)
	for i, want := range trees {
		ref, all := fmt.Sprint(i+1), []Class{Deps, State}
		wantStored(t, p.bucket, ref, want)

		moved, err := Open(ctx, treetest.Dir(t), Options{Store: elsewhere, Workspace: testWorkspace, Home: treetest.Dir(t)})
		must(t, err)
		_, err = moved.Restore(ctx, RestoreOptions{Ref: ref})
		must(t, err)
		treetest.Equal(t, "the moved checkpoint "+ref, treetest.Snapshot(t, moved.root), want)

		var exported bytes.Buffer
		_, err = p.Export(ctx, &exported, ExportOptions{Ref: ref, Format: TarGz, With: all})
		must(t, err)
		treetest.Equal(t, "the export of "+ref, untar(t, exported.Bytes()), want.Contents())

		source := p.bucket.clone()
		_, err = newPod(t, source).Fork(ctx, "fork", ForkOptions{Ref: ref})
		must(t, err)
		for _, name := range source.names(testWorkspace + "/") {
			delete(source.objects, name)
		}
		fork, public := newPod(t, source), maps.Clone(want)
		fork.name = "fork"
		fork.restore("")
		delete(public, ".env")
		treetest.Equal(t, "the fork of "+ref, fork.tree(), public)
	}
	for _, mode := range modes {
		for i, want := range trees[1:4] { // one of each mode
			back := newPodInMode(t, p.bucket.clone(), mode)
			back.restore("")
			_, err := back.Rollback(ctx, fmt.Sprint(i+2), ChangeOptions{})
			must(t, err)
			treetest.Equal(t, fmt.Sprint("a rollback in ", mode), back.tree().Contents(), want.Contents())
			wantStored(t, back.bucket, "", back.tree())
			wantSound(t, back.bucket, uint64(len(trees)+1))
			must(t, os.RemoveAll(back.root))
		}
	}
}

package cairn

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store/storetest"
	"github.com/cairn-workspaces/cairn/internal/treetest"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

func TestMain(m *testing.M) {
	treetest.Isolate()
	m.Run()
}

const testWorkspace = "test"

var must = treetest.Must

// pod is a directory with a home of its own, and its own line to a bucket.
type pod struct {
	*Workspace
	t      *testing.T
	bucket *memStore
	line   *storetest.Faulty
}

func newPod(t *testing.T, bucket *memStore) *pod {
	t.Helper()
	return newPodIn(t, bucket, treetest.Dir(t))
}

func newPodIn(t *testing.T, bucket *memStore, dir string) *pod {
	t.Helper()
	root := filepath.Join(dir, "work")
	must(t, os.Mkdir(root, 0o755))
	w, err := Open(t.Context(), root, Options{
		Store: filepath.Join(dir, "unused"), Workspace: testWorkspace, Home: filepath.Join(dir, "home"), Author: "Ada <ada@example.com>",
	})
	must(t, err)
	p := &pod{Workspace: w, t: t, bucket: bucket, line: storetest.NewFaulty(bucket, nil)}
	w.remote = workdir.Remote{Store: p.line, Endpoint: "memory"}
	return p
}

// restoredPod is a cold start of a ref, or of main.
func restoredPod(t *testing.T, bucket *memStore, ref string) *pod {
	t.Helper()
	p := newPod(t, bucket)
	p.restore(ref)
	return p
}

func (p *pod) write(files treetest.Files) { treetest.Write(p.t, p.root, files) }

func (p *pod) path(name string) string { return filepath.Join(p.root, name) }

func (p *pod) tree() treetest.Tree { return treetest.Snapshot(p.t, p.root) }

// save writes files, and makes a checkpoint that must go on main.
func (p *pod) save(files treetest.Files) *CheckpointResult {
	p.t.Helper()
	p.write(files)
	result, err := p.Checkpoint(p.t.Context(), CheckpointOptions{})
	must(p.t, err)
	return result
}

func (p *pod) restore(ref string) *RestoreResult {
	p.t.Helper()
	result, err := p.Restore(p.t.Context(), RestoreOptions{Ref: ref})
	must(p.t, err)
	return result
}

func (p *pod) history() []Checkpoint {
	p.t.Helper()
	checkpoints, err := p.Log(p.t.Context(), LogOptions{})
	must(p.t, err)
	return checkpoints
}

// classes returns the class of each file in a checkpoint.
func (p *pod) classes(ref string) map[string]Class {
	p.t.Helper()
	files, err := p.List(p.t.Context(), ListOptions{Ref: ref, With: []Class{Deps, State}})
	must(p.t, err)
	classes := map[string]Class{}
	for _, file := range files {
		if file.Type != "directory" {
			classes[string(file.Path)] = file.Class
		}
	}
	return classes
}

func (p *pod) git() treetest.Git { return treetest.Git{T: p.t, Dir: p.root} }

// outage fails every request.
func outage(storetest.Op) storetest.Fault { return storetest.Fault{When: storetest.Before} }

func logOf(bucket *memStore) *wslog.Log {
	return wslog.New(&pack.Reader{Store: bucket, Workspace: testWorkspace})
}

func stateOf(t *testing.T, bucket *memStore) wslog.State {
	t.Helper()
	state, err := logOf(bucket).Load(t.Context(), wslog.State{})
	must(t, err)
	return state
}

func entryName(number uint64) string { return pack.Object{Entry: number}.Name(testWorkspace) }

func refOf(number uint64) string { return strconv.FormatUint(number, 10) }

// wantStored checks that a machine with nothing but the bucket gets a tree back.
func wantStored(t *testing.T, bucket *memStore, ref string, want treetest.Tree) {
	t.Helper()
	p := restoredPod(t, bucket, ref)
	treetest.Equal(t, "a cold start of "+strconv.Quote(ref), p.tree(), want)
	must(t, os.RemoveAll(filepath.Dir(p.root)))
}

// wantSound checks that verify finds no damage, and that many checkpoints.
func wantSound(t *testing.T, bucket *memStore, checkpoints uint64) {
	t.Helper()
	report, err := newPod(t, bucket).Verify(t.Context(), VerifyOptions{})
	if err != nil || report.Checkpoints != checkpoints {
		t.Fatalf("verify gave %+v, %v; want %d sound checkpoints", report, err, checkpoints)
	}
}

func wantCode(t *testing.T, what string, err error, code Code) {
	t.Helper()
	if !errors.Is(err, code) {
		t.Fatalf("%s gave %v, want %s", what, err, code)
	}
}

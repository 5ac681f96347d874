package cairn

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn/internal/collect"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// leak is the path that a simulation purges. Its ledger knows nothing else of it.
const leak = "src/leak"

func (s *sim) log() *wslog.Log {
	return wslog.New(&pack.Reader{Store: s.bucket, Archives: s.fallback, Workspace: testWorkspace})
}

// collect mostly gives readers no grace, so that they meet its deletions.
func (s *sim) collect(m *machine) {
	var options GCOptions
	if s.chance(75) {
		options.Grace = new(time.Duration)
	}
	_ = s.call(m, fmt.Sprint("gc, with no grace ", options.Grace != nil), func(ctx context.Context) error {
		_, err := m.GC(ctx, options)
		return err
	})
	s.checkKept()
}

func (s *sim) keepNothing(m *machine) {
	_ = s.call(m, "policy", func(ctx context.Context) error {
		_, err := m.detached(testWorkspace).Policy(ctx, PolicyChange{KeepAll: new(int64), KeepDaily: new(int64)})
		return err
	})
}

// purge is the two steps of Workspace.Purge, so that the ledger sees each entry before it becomes a stub.
func (s *sim) purge(m *machine) {
	w := m.detached(testWorkspace)
	_ = s.call(m, "recover", func(ctx context.Context) error { return w.changeStored(ctx, func() error { return nil }) })
	_ = s.call(m, "purge", func(ctx context.Context) error {
		_, err := w.collect(ctx, collect.Options{Purge: &collect.Purge{Paths: []Path{leak}}})
		return err
	})
	s.checkKept()
}

// fork may fail, but a fork that is made must be whole.
func (s *sim) fork(m *machine) {
	s.edits++
	name := fmt.Sprint("fork-", s.edits)
	var result *ForkResult
	if s.call(m, "fork", func(ctx context.Context) (err error) {
		result, err = m.detached(testWorkspace).Fork(ctx, name, ForkOptions{})
		return err
	}) != nil || result == nil {
		return
	}
	fork := newPod(s.t, s.bucket).detached(name)
	if report, err := fork.Verify(s.t.Context(), VerifyOptions{}); err != nil {
		s.t.Fatalf("a fork is damaged: %+v, %v", report, err)
	}
}

// checkKept reads again all that retention must leave: the heads, and each checkpoint's source and commit.
func (s *sim) checkKept() {
	log := s.log()
	state, err := log.Load(s.t.Context(), wslog.State{})
	must(s.t, err)
	clear(s.read)
	read := func(entry uint64) (wslog.Version, versions) {
		version, tree, err := log.Tree(s.t.Context(), entry, wslog.Held{})
		must(s.t, err)
		return version, s.readFiles(log, tree)
	}
	for branch, entry := range state.Branches {
		if _, files := read(entry); !maps.Equal(files, s.saves[entry]) {
			s.t.Fatalf("a collection changed %s: it has %v, and had %v", branch, files, s.saves[entry])
		}
	}
	rows, err := log.History(s.t.Context(), state, 1, state.Checkpoints)
	must(s.t, err)
	for _, row := range rows {
		save, files := read(row.Entry)
		want := maps.Clone(s.checkpoints[row.Number])
		maps.DeleteFunc(want, func(file version, _ bool) bool { return save.Thinned && file.private() })
		if !maps.Equal(files, want) {
			s.t.Fatalf("a collection changed checkpoint %d: it has %v, and had %v", row.Number, files, want)
		}
		entry, err := log.Entry(s.t.Context(), row.Entry)
		must(s.t, err)
		for line := range strings.Lines(entry.Save.Commit) {
			if parent, is := strings.CutPrefix(line, "parent "); is && !slices.ContainsFunc(rows, func(r wslog.Checkpoint) bool { return r.Commit.String()+"\n" == parent }) {
				s.t.Fatalf("the commit of checkpoint %d has a parent that is gone", row.Number)
			}
		}
	}
}

// checkNotRetired checks that a new listing relies on nothing that a collection may yet remove.
func (s *sim) checkNotRetired(log *wslog.Log, tree *listing.Node) {
	index, err := log.Index(s.t.Context())
	must(s.t, err)
	retired := index.Retires()
	for path, node := range tree.All() {
		for _, piece := range node.Pieces {
			if object := piece.Block.Object; retired[object.Below()] || object.Entry != 0 && object.Entry < log.Collected() {
				s.t.Fatalf("an entry names a retired place: %s is in %s", path, object.Below())
			}
		}
		if s.state.Settings.Bars(path) {
			s.t.Fatalf("a purged path came back: %s", path)
		}
	}
}

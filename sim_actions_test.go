package cairn

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/treetest"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// action is something that a machine does, with its odds for a machine that runs a pod
// and for one that does not. Whatever else writes to a workspace is one more row.
type action struct {
	asPod, alone int
	take         func(*sim, *machine)
}

var actions, collections []action

func init() { // an action may be paused for others, so the table refers to itself
	tried := func(take func(*sim, *machine) error) func(*sim, *machine) {
		return func(s *sim, m *machine) { _ = take(s, m) } // call has judged the error
	}
	actions = []action{
		{30, 22, tried((*sim).turn)},
		{4, 3, func(s *sim, m *machine) { s.edit(m) }},
		{0, 10, tried((*sim).restore)},
		{0, 14, (*sim).push},
		{0, 25, tried((*sim).start)},
		{4, 0, tried((*sim).stop)},
		{3, 4, (*sim).kill},
		{4, 4, (*sim).rollback},
		{3, 6, (*sim).merge},
		{2, 3, (*sim).setMode},
		{10, 0, (*sim).autosave},
		{16, 0, (*sim).housekeep},
		{7, 0, (*sim).sync},
	}
	collections = []action{
		{10, 12, (*sim).collect},
		{2, 2, (*sim).keepNothing},
		{1, 2, (*sim).purge},
		{1, 2, (*sim).fork},
	}
}

var modes = []Mode{GitOnly, DualShadow, S3}

// machine is a disk, its local state, and perhaps a running pod.
type machine struct {
	*pod
	link
	name    string
	running *Pod
	busy    bool // it is in a call
	working bool // its agent may write during that
	// halfRestored is set while its disk holds what a restore that failed has written.
	halfRestored bool
	// caughtUp is the last entry that it can know to have come before its disk's lineage.
	caughtUp uint64
}

// stranger is the caughtUp of a disk with no lineage, which adopts a head that it equals.
const stranger = math.MaxUint64

func (s *sim) newMachine(name string) *machine {
	m := &machine{pod: newPod(s.t, s.bucket), name: name, caughtUp: stranger}
	m.network = &s.network
	if m.remote.Store = m.to(s.bucket); s.fallback != s.bucket {
		m.fallback, m.archives = "fallback", workdir.Remote{Store: m.to(s.fallback)}
		m.encryption.raw = m.remote
	}
	s.overrideMode(m)
	return m
}

func (s *sim) overrideMode(m *machine) {
	if m.options.Mode = ""; s.chance(25) {
		m.options.Mode = pick(s, modes)
		s.logf("%s overrides the mode with %s", m.name, m.options.Mode)
	}
}

// door is the workspace that the machine's commands reach.
func (m *machine) door() *Workspace {
	if m.running != nil {
		return m.running.Workspace()
	}
	return m.Workspace
}

func (m *machine) die() {
	if m.running != nil {
		m.running.end()
		m.running = nil
	}
}

func (m *machine) disk() versions {
	disk, root := versions{}, os.DirFS(m.root)
	must(m.t, fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && path != leak {
			var content []byte
			content, err = fs.ReadFile(root, path)
			disk[version{path, treetest.Digest(content)}] = true
		}
		return err
	}))
	return disk
}

// kill ends a machine's process. Its disk and its local state may each go with it.
func (s *sim) kill(m *machine) {
	m.die()
	m.working = false
	losesDisk, losesState := s.chance(45), s.chance(45)
	s.logf("%s dies; loses its disk %v, its state %v", m.name, losesDisk, losesState)
	if losesDisk {
		must(s.t, os.Rename(m.root, filepath.Join(treetest.Dir(s.t), "gone"))) // so its inode is not used again
		must(s.t, os.Mkdir(m.root, 0o755))
	}
	if losesState {
		must(s.t, os.RemoveAll(m.options.Home))
	}
	if losesDisk || losesState {
		m.caughtUp, m.halfRestored = stranger, false
	}
	s.overrideMode(m)
	if losesDisk && !s.calm && s.chance(80) { // a new sandbox seldom works before it restores
		pick(s, []func(*machine){func(m *machine) { _ = s.start(m) }, s.push})(m)
	}
}

// edit adds a file that no other edit has, and may replace some that others replace too.
func (s *sim) edit(m *machine) (name string) {
	s.edits++
	name = fmt.Sprint(m.name, s.edits)
	files := treetest.Files{"src/" + name: name}
	for _, path := range []string{"shared", ".env", depsDir + "left-pad/index.js"} {
		if s.chance(12) {
			files[path] = name
		}
	}
	if s.collects && s.chance(12) {
		files[leak] = name
	}
	if s.large && s.chance(4) {
		files["large"] = treetest.Noise(uint64(s.edits), 3<<20)
	}
	before := m.disk()
	m.write(files)
	s.giveUp(before.without(m.disk()))
	s.logf("%s edits %v", m.name, slices.Sorted(maps.Keys(files)))
	return name
}

func (s *sim) turn(m *machine) error {
	turn := s.edit(m)
	s.turns[turn] = &turnRecord{caughtUp: m.caughtUp}
	before := m.disk()
	var result *CheckpointResult
	err := s.call(m, "checkpoint", func(ctx context.Context) (err error) {
		result, err = m.door().Checkpoint(ctx, CheckpointOptions{Turn: turn})
		return err
	})
	switch {
	case m.halfRestored && result != nil && !errors.Is(err, errKilled):
		s.t.Fatalf("an unfinished restore was saved: %v", err)
	case err == nil, errors.Is(err, ErrRescued):
		s.checkAcknowledged(turn, before, m.disk(), err == nil)
		m.caughtUp = min(m.caughtUp, s.state.Last)
	case errors.Is(err, ErrNotDurable) && result != nil && result.Archived:
		s.noteArchived(before)
	case errors.Is(err, ErrNotDurable):
		s.shelter(m, before)
	}
	return err
}

// push is a turn that tries to get onto main, under whichever pod owns that.
func (s *sim) push(m *machine) {
	if m.running == nil {
		_ = s.restore(m)
	}
	_ = s.turn(m)
}

// shelter does what a pod's own loop would after a capture of the disk.
func (s *sim) shelter(m *machine, captured versions) {
	if p := m.running; p != nil && p.state().wantsShelter() && s.chance(85) {
		if err := s.call(m, "shelter", p.shelter); !errors.Is(err, errKilled) && p.Health().Archived {
			s.noteArchived(captured)
		}
	}
}

func (s *sim) autosave(m *machine) {
	s.edit(m)
	before := m.disk()
	if s.call(m, "autosave", func(ctx context.Context) error { return m.running.autosave(ctx, workdir.SaveOptions{}) }) == nil {
		s.shelter(m, before)
	}
}

// background runs what a pod does while its agent may be writing.
func (s *sim) background(m *machine, what string, do func(context.Context) error) {
	m.working = true
	_ = s.call(m, what, do)
	m.working = false
}

func (s *sim) housekeep(m *machine) {
	if p := m.running; p.Health().Pending == 0 {
		s.background(m, "chores", p.doChores)
	} else {
		s.background(m, "redeliver", func(ctx context.Context) error {
			p.redeliver(ctx)
			return nil
		})
	}
}

func (s *sim) sync(m *machine) { s.background(m, "sync", m.running.Sync) }

// catchUp runs a call that takes the disk to main.
func (s *sim) catchUp(m *machine, what string, do func(context.Context) error) error {
	cold, began := len(m.disk()) == 0, s.now()
	err := s.call(m, what, do)
	if m.caughtUp != stranger || err == nil && s.state.Last != 0 {
		m.caughtUp = s.state.Last
	}
	if err == nil && cold && (m.running == nil || !m.running.Health().Fenced) {
		if m.running != nil {
			began.entry = m.running.dir.State.Holds
		}
		s.checkColdStart(began, m.disk())
	}
	return err
}

func (s *sim) restore(m *machine) error {
	return s.catchUp(m, "restore", func(ctx context.Context) error {
		before, _ := os.ReadDir(m.root)
		_, err := m.Restore(ctx, RestoreOptions{})
		after, _ := os.ReadDir(m.root)
		m.halfRestored = err != nil && (m.halfRestored || len(before) == 0 && len(after) > 0)
		return err
	})
}

func (s *sim) start(m *machine) error {
	if s.onePod && !s.calm && m != s.machines[0] {
		return s.restore(m)
	}
	m.halfRestored = false // it may finish that, and fail later
	// Nothing writes an archive while a turn waits for one, so it need not wait. No budget may run out.
	options := PodOptions{Patience: time.Microsecond, DegradeAfter: 1, SaveBudget: time.Hour, ArchiveBudget: time.Hour}
	return s.catchUp(m, "start", func(ctx context.Context) (err error) {
		m.running, err = m.start(ctx, options)
		return err
	})
}

func (s *sim) stop(m *machine) error {
	s.edit(m)
	before, p := m.disk(), m.running
	var result *CheckpointResult
	m.running = nil
	err := s.call(m, "stop", func(ctx context.Context) (err error) {
		result, err = p.Stop(ctx)
		return err
	})
	switch {
	case err == nil, errors.Is(err, ErrRescued):
		s.checkAcknowledged("", before, m.disk(), err == nil)
	case errors.Is(err, ErrNotDurable) && result != nil && result.Archived:
		s.noteArchived(before)
	}
	return err
}

func (s *sim) rollback(m *machine) {
	if s.state.Checkpoints == 0 {
		return
	}
	target := s.state.Checkpoints - s.random.Uint64N(min(s.state.Checkpoints, 6))
	s.giveUp(m.disk().without(s.checkpoints[target]))
	if m.running != nil { // it takes in main first, whatever that is by then
		s.rollingBackTo = append(s.rollingBackTo, s.checkpoints[target])
		defer func() { s.rollingBackTo = s.rollingBackTo[:len(s.rollingBackTo)-1] }()
		s.giveUp(s.head(wslog.Main).without(s.checkpoints[target]))
	}
	s.change(m, fmt.Sprint("rollback ", target), func(ctx context.Context) (*ChangeResult, error) {
		return m.door().Rollback(ctx, refOf(target), ChangeOptions{})
	})
}

func (s *sim) merge(m *machine) {
	if len(s.state.Rescued()) == 0 {
		return
	}
	branch := pick(s, s.state.Rescued())
	s.merging[branch] = true
	s.change(m, "merge "+branch, func(ctx context.Context) (*ChangeResult, error) { return m.door().Merge(ctx, branch, ChangeOptions{}) })
	if m.running == nil && m.caughtUp != stranger {
		m.caughtUp = s.state.Last
	}
}

func (s *sim) change(m *machine, what string, move func(context.Context) (*ChangeResult, error)) {
	err := s.call(m, what, func(ctx context.Context) error {
		_, err := move(ctx)
		return err
	})
	if err == nil || errors.Is(err, ErrRescued) {
		s.checkAcknowledged("", m.disk(), m.disk(), err == nil)
	}
}

func (s *sim) setMode(m *machine) {
	mode := pick(s, modes)
	_ = s.call(m, "mode "+string(mode), func(ctx context.Context) error {
		_, err := m.door().SetMode(ctx, mode)
		return err
	})
}

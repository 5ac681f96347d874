package wslog

import (
	"errors"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/dirstore"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

func TestSandboxMayOnlyAdd(t *testing.T) {
	// Checkpoints 1 and 2 are on main, and 3 is rescued. The second has a name and a tag.
	log := New(&pack.Reader{Store: dirstore.New(t.TempDir()), Workspace: "ws"})
	var state State
	var head Version
	for _, p := range []*Proposal{
		{Intent: AsCheckpoint},
		{Intent: AsCheckpoint, Checkpoint: Checkpoint{Name: "good"}, Tag: &Tag{Name: "v1", Checkpoint: 2}},
		{Intent: AsRescue},
	} {
		p.ID, p.Tree = wire.NewID(), listing.Empty()
		entry, err := log.Append(t.Context(), state, head, p.Tree, p)
		if err == nil {
			state, err = state.After(entry)
		}
		if err != nil {
			t.Fatal(err)
		}
		if p.Intent != AsRescue {
			head = head.After(entry)
		}
	}
	rescued := state.Rescued()[0]
	base := func(change func(*State)) func(*Entry) {
		return func(e *Entry) {
			after, _ := state.After(e)
			after.Base, after.Weight = e.Number, 0
			change(&after)
			e.State = &after
		}
	}
	for want, crafts := range map[error]map[string]func(*Entry){
		nil: {
			"a turn":  func(*Entry) {},
			"a merge": func(e *Entry) { e.Drop, e.Save.Checkpoint.Merged = rescued, 3 },
			"a base":  base(func(*State) {}),
		},
		store.ErrAddOnly: {
			"a drop":                       func(e *Entry) { e.Drop, e.Save, e.Checkpoints = rescued, nil, 3 },
			"a drop beside a turn":         func(e *Entry) { e.Drop = rescued },
			"main from an older parent":    func(e *Entry) { e.Save.Checkpoint.Parent = 1 },
			"an autosave of an older turn": func(e *Entry) { e.Save.Checkpoint, e.Save.Follows, e.Checkpoints = nil, 1, 3 },
			"a rescued branch replaced":    func(e *Entry) { e.Save.Branch, e.Save.Checkpoint.Branch = rescued, rescued },
			"a rescued branch displaced":   func(e *Entry) { e.Displaced = &BranchHead{Branch: rescued, Entry: 2} },
			"a name moved":                 func(e *Entry) { e.Name = &Naming{Name: "good", Checkpoint: 1} },
			"a name that hides a number":   func(e *Entry) { e.Name = &Naming{Name: "2", Checkpoint: 1} },
			"a tag that hides a name":      func(e *Entry) { e.Tag = &Tag{Name: "good", Checkpoint: 1} },
			"a tag that hides a number":    func(e *Entry) { e.Tag = &Tag{Name: "2", Checkpoint: 1} },
			"a tag that git would refuse":  func(e *Entry) { e.Tag = &Tag{Name: "v1/x", Checkpoint: 1} },
			"a mode":                       func(e *Entry) { e.Settings.Mode = S3 },
		},
		wire.ErrCorrupt: {
			"a tag moved":             func(e *Entry) { e.Tag = &Tag{Name: "v1", Checkpoint: 1} },
			"main dropped":            func(e *Entry) { e.Drop = Main },
			"another past":            func(e *Entry) { e.Previous = wire.NewID() },
			"a base without a branch": base(func(s *State) { delete(s.Branches, rescued) }),
			"a base without tags":     base(func(s *State) { s.Tags = nil }),
			"a base with other rows":  base(func(s *State) { s.Recent[0].Message = "forged" }),
			"a base with no rows":     base(func(s *State) { s.Recent, s.Checkpoints = nil, 0 }),
			"a base with a mode":      base(func(s *State) { s.Settings.Mode = S3 }),
		},
	} {
		for name, craft := range crafts {
			entry := decide(state, head, &Proposal{ID: wire.NewID(), Intent: AsCheckpoint})
			craft(entry)
			data, err := entry.encode()
			if err == nil {
				_, err = log.Admit(t.Context(), state, data, false)
			}
			if !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", name, err, want)
			}
		}
	}
}

package local

import (
	"errors"
	"os"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/treetest"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// sampleState returns a state file after three saves. After save n, the log is at
// entry n and the listing holds n directories.
func sampleState(t testing.TB) (*Folder, []byte) {
	folder, state := Home(t.TempDir()).Folder(Binding{}), Empty()
	treetest.Must(t, folder.Prepare())
	for _, name := range []string{"a", "b", "c"} {
		tree, err := listing.Apply(state.Saved, []listing.Change{{Path: name, New: &listing.Node{Name: name, Kind: listing.Dir, Stamp: listing.Stamp{Inode: 7}}}})
		treetest.Must(t, err)
		state.Marked, state.Saved = state.Saved, tree
		state.Log.Last++
		treetest.Must(t, folder.Save(state))
	}
	data, err := os.ReadFile(folder.path("state"))
	treetest.Must(t, err)
	return folder, data
}

func TestDamagedStateIsAnEarlierOne(t *testing.T) {
	folder, data := sampleState(t)
	load := func(data []byte) uint64 {
		treetest.Must(t, os.WriteFile(folder.path("state"), data, 0o600))
		state, err := folder.Load()
		treetest.Must(t, err)
		if saves := int(state.Log.Last); len(state.Saved.Children) != saves || len(state.Marked.Children) != max(saves-1, 0) {
			t.Fatalf("the state mixes its saves: %+v", state)
		}
		return state.Log.Last
	}
	if saves := load(data); saves != 3 {
		t.Fatalf("the whole file has %d saves", saves)
	}
	for i := range data {
		data[i] ^= 1
		if load(data) == 3 || load(data[:i]) == 3 {
			t.Fatalf("damage at byte %d went unseen", i)
		}
		data[i] ^= 1
	}
}

func TestNewerStateIsRefused(t *testing.T) {
	folder, _ := sampleState(t)
	treetest.Must(t, os.WriteFile(folder.path("state"), appendRecord(nil, wire.Version+1, nil), 0o600))
	if _, err := folder.Load(); !errors.Is(err, wire.ErrNewer) {
		t.Fatalf("got %v", err)
	}
}

func FuzzState(f *testing.F) {
	_, data := sampleState(f)
	waiting := Empty()
	waiting.Outbox = []*wslog.Proposal{{Intent: wslog.AsCheckpoint, Tree: listing.Empty()}}
	update, err := encodeUpdate(waiting, nil)
	treetest.Must(f, err)
	f.Add(data, []byte{})
	f.Add(appendRecord(nil, wire.Version, nil), update[recordHeader+1:])
	f.Fuzz(func(t *testing.T, data, update []byte) {
		for _, file := range [][]byte{data, appendRecord(data[:len(data):len(data)], updateRecord, update)} {
			state, _, err := decodeState(file)
			if errors.Is(err, wire.ErrCorrupt) || errors.Is(err, wire.ErrNewer) {
				continue
			}
			treetest.Must(t, err)
			for _, tree := range state.trees() {
				if !(*tree).IsDir() {
					t.Fatalf("a listing is missing from %+v", state)
				}
			}
		}
	})
}

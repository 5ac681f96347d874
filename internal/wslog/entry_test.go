package wslog

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// sampleBase returns a valid entry 5 with every part that an entry can have.
func sampleBase() *Entry {
	piece := pack.Piece{Block: &pack.Block{Object: pack.Object{Entry: 1}, Offset: 32, Length: 100}, Size: 80}
	row := Checkpoint{Number: 3, Parent: 2, Entry: 5, Branch: Main, Skipped: []wire.Path{"caf\xe9"}}
	return &Entry{
		Number: 5, ID: wire.ID{5}, Checkpoints: 3, Name: &Naming{Name: "v1", Checkpoint: 3},
		Save: &Save{Branch: Main, Shards: []pack.Piece{piece}, Checkpoint: &row},
		State: &State{
			Last: 5, LastID: wire.ID{5}, Base: 5, Branches: map[string]uint64{Main: 5}, Names: map[string]uint64{"v1": 3},
			Checkpoints: 3, Pages: []Page{{First: 1, Count: 2, Piece: piece}}, Recent: []Checkpoint{row},
		},
	}
}

func encoded(t testing.TB, e *Entry) []byte {
	data, err := e.encode(pack.AppendFrame(nil, []byte("content")))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// sealed wraps any body as entry 5, with checksums that match.
func sealed(description string, records []byte, base bool) []byte {
	data := pack.AppendFrame(sampleBase().header(), append(wire.AppendBytes(nil, description), records...))
	if IsBase(int64(len(data)+trailerSize)) != base {
		data = append(data, 0)
	}
	data = binary.LittleEndian.AppendUint32(data, uint32(HeaderSize))
	sum := sha256.Sum256(data)
	return append(data, sum[:]...)
}

func TestEveryByteOfAnEntryIsChecked(t *testing.T) {
	data := encoded(t, sampleBase())
	if entry, err := Decode(data, 5); err != nil || !bytes.Equal(encoded(t, entry), data) {
		t.Fatalf("the entry came back as %+v, %v", entry, err)
	}
	damaged := [][]byte{append(bytes.Clone(data), 0)}
	for i := range 8 * len(data) {
		flipped := bytes.Clone(data)
		flipped[i/8] ^= 1 << (i % 8)
		damaged = append(damaged, flipped, data[:i/8])
	}
	for _, bad := range damaged {
		if _, err := Decode(bad, 5); !errors.Is(err, wire.ErrCorrupt) {
			t.Fatalf("%x gave %v", bad, err)
		}
	}
	if _, err := Decode(data, 6); !errors.Is(err, wire.ErrCorrupt) {
		t.Fatalf("an entry under another's number gave %v", err)
	}
}

func TestImpossibleEntriesAreRefused(t *testing.T) {
	for name, change := range map[string]func(*Entry){
		"a branch that is a path":    func(e *Entry) { e.Save.Branch, e.Save.Checkpoint.Branch = "rescued/../x", "rescued/../x" },
		"a chain through itself":     func(e *Entry) { e.Save.Chain = []uint64{1, 5} },
		"an endless chain":           func(e *Entry) { e.Save.Chain = slices.Repeat([]uint64{1}, 1000) },
		"its own parent":             func(e *Entry) { e.Save.Checkpoint.Parent = 3 },
		"an autosave after itself":   func(e *Entry) { e.Save.Checkpoint, e.Save.Follows = nil, 5 },
		"a shard with no block":      func(e *Entry) { e.Save.Shards[0].Block = nil },
		"a huge shard":               func(e *Entry) { e.Save.Shards[0].Size = 1 << 31 },
		"a shard twice":              func(e *Entry) { e.Save.Shards = slices.Repeat(e.Save.Shards, 2) },
		"a huge delta":               func(e *Entry) { e.Records = make([]byte, maxDelta+1) },
		"a huge count":               func(e *Entry) { e.State.Checkpoints = 1 << 60 },
		"a huge page":                func(e *Entry) { e.State.Pages[0].Count = 1 << 60 },
		"no main":                    func(e *Entry) { e.State.Branches = nil },
		"a head in the future":       func(e *Entry) { e.State.Branches[Main] = 6 },
		"a name for nothing":         func(e *Entry) { e.State.Names["v1"] = 4 },
		"a negative threshold":       func(e *Entry) { e.State.Settings.LFSThreshold = -1 },
		"a first entry with no base": func(e *Entry) { *e = Entry{Number: 1} },
	} {
		entry := sampleBase()
		change(entry)
		if _, err := Decode(encoded(t, entry), entry.Number); !errors.Is(err, wire.ErrCorrupt) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestBombsAreRefusedInLittleMemory(t *testing.T) {
	rows := "[" + strings.Repeat("{},", 1<<20) + "{}]"
	for name, decode := range map[string]func() error{
		"rows":    decoding(sealed(`{"state":{"recent":`+rows+`}}`, nil, true)),
		"records": decoding(sealed("{}", make([]byte, 40<<20), false)),
		"page": func() error {
			_, err := DecodePage([]byte(rows), Page{First: 1, Count: 1})
			return err
		},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := decode()
		runtime.ReadMemStats(&after)
		if taken := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, wire.ErrCorrupt) || taken > 16<<20 {
			t.Errorf("%s took %d bytes, and gave %v", name, taken, err)
		}
	}
}

func decoding(data []byte) func() error {
	return func() error {
		_, err := Decode(data, 5)
		return err
	}
}

func TestTheWriterKeepsToTheReadersLimits(t *testing.T) {
	entry := sampleBase()
	entry.Save.Checkpoint.Message = `\"[` + strings.Repeat(",", 3*maxItems) // text is no list
	for i := range maxItems + 1 {
		entry.State.Names[fmt.Sprint("name", i)] = 1
	}
	if _, err := Decode(encoded(t, entry), 5); err != nil {
		t.Fatal(err)
	}
	entry.Settings.Released = make([]wire.Path, maxItems+1)
	if _, err := entry.encode(); !errors.Is(err, ErrTooLarge) {
		t.Fatalf("got %v", err)
	}
}

// checkUsable decodes data, and uses what it gets as a reader of the log would.
func checkUsable(t *testing.T, data []byte) {
	entry, err := Decode(data, 5)
	if errors.Is(err, wire.ErrCorrupt) || errors.Is(err, wire.ErrNewer) {
		return
	}
	if err != nil {
		t.Fatal(err)
	}
	if version := (Version{}).After(entry); entry.Save != nil && (version.Entry != 5 || !slices.IsSorted(version.Chain)) {
		t.Fatalf("the entry makes the version %+v", version)
	}
	if state, err := (State{Last: 4, LastID: entry.Previous, Checkpoints: 2}).After(entry); err == nil && state.Last != 5 {
		t.Fatalf("the entry makes the state %+v", state)
	}
}

func FuzzEntry(f *testing.F) {
	f.Add(encoded(f, sampleBase()))
	f.Fuzz(func(t *testing.T, data []byte) {
		checkUsable(t, data)
		if end := len(data) - sha256.Size; end >= 0 {
			sum := sha256.Sum256(data[:end])
			checkUsable(t, slices.Concat(data[:end], sum[:]))
		}
	})
}

func FuzzEntryBody(f *testing.F) {
	base, _ := json.Marshal(sampleBase())
	f.Add(string(base), []byte{}, true)
	f.Add(`{"checkpoints":2,"save":{"branch":"main","chain":[1,3],"follows":3}}`, []byte{0, 1, 'a', 0}, false)
	f.Add("null", []byte{}, false)
	f.Fuzz(func(t *testing.T, description string, records []byte, base bool) {
		checkUsable(t, sealed(description, records, base))
	})
}

package wslog

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

func sampleMarker() *Pending {
	return &Pending{
		Version: wire.Version, Captures: []wire.ID{{1}, {2}}, Last: 3, Parent: 2, Branch: Main, Row: &Checkpoint{Turn: "t"}, RowOf: wire.ID{1},
		Archive: Archive{Rest: Tarball{Object: pack.Object{Pack: wire.ID{3}, Layer: pack.RestLayer}}},
	}
}

func TestMarkerIsChecked(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*Pending)
		want   error
	}{
		"sound":            {func(*Pending) {}, nil},
		"no capture":       {func(p *Pending) { p.Captures = nil }, wire.ErrCorrupt},
		"an unseen parent": {func(p *Pending) { p.Parent = 4 }, wire.ErrCorrupt},
		"no such branch":   {func(p *Pending) { p.Branch = "../x" }, wire.ErrCorrupt},
		"no tarball":       {func(p *Pending) { p.Archive = Archive{} }, wire.ErrCorrupt},
		"a hole for index": {func(p *Pending) { p.Archive.Rest.Index = []pack.Piece{{Size: 1}} }, wire.ErrCorrupt},
		"no such mode":     {func(p *Pending) { p.Settings.Mode = "tape" }, wire.ErrCorrupt},
		"a newer format":   {func(p *Pending) { p.Version++ }, wire.ErrNewer},
	} {
		marker := sampleMarker()
		test.change(marker)
		text, _ := json.Marshal(marker)
		if err := decodePending(pack.AppendFrame(nil, text), new(Pending)); !errors.Is(err, test.want) {
			t.Errorf("%s gave %v, want %v", name, err, test.want)
		}
	}
}

// FuzzMarker also frames its input, to get past the checksum.
func FuzzMarker(f *testing.F) {
	text, _ := json.Marshal(sampleMarker())
	f.Add(text)
	f.Add(pack.AppendFrame(nil, text))
	f.Add([]byte("null"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, data := range [][]byte{data, pack.AppendFrame(nil, data)} {
			p := new(Pending)
			if err := decodePending(data, p); err != nil {
				if !errors.Is(err, wire.ErrCorrupt) && !errors.Is(err, wire.ErrNewer) {
					t.Fatalf("the error is of no known kind: %v", err)
				}
				continue
			}
			if p.Replaces(p) || len(p.Covers()) >= len(p.Captures) || len(p.Archive.Tarballs()) == 0 {
				t.Fatalf("%+v was accepted", p)
			}
		}
	})
}

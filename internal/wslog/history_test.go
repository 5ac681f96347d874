package wslog

import (
	"errors"
	"slices"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

func FuzzPage(f *testing.F) {
	f.Add([]byte(`[{"number":1,"entry":1},{"number":2,"parent":1,"entry":4,"skipped":["\"\\377\""]}]`), uint64(1), uint64(2))
	f.Add([]byte(`[{"number":2,"parent":2,"entry":2}]`), uint64(2), uint64(1))
	f.Add([]byte(`[null]`), uint64(0), uint64(1))
	f.Fuzz(func(t *testing.T, content []byte, first, count uint64) {
		rows, err := DecodePage(content, Page{First: first, Count: count})
		if errors.Is(err, wire.ErrCorrupt) {
			return
		}
		if err != nil || uint64(len(rows)) != count {
			t.Fatalf("got %d rows of %d, %v", len(rows), count, err)
		}
		for i, row := range rows {
			if row.Number != first+uint64(i) || row.Parent >= row.Number {
				t.Fatalf("row %d is %+v", i, row)
			}
		}
	})
}

func TestRescuedBranchesComeOldestFirst(t *testing.T) {
	want := []string{"rescued/20270101-9", "rescued/20270101-10", "rescued/20261231-11"} // the last by a slow clock
	state := State{Branches: map[string]uint64{Main: 1, want[0]: 20, want[1]: 10, want[2]: 11}}
	if got := state.Rescued(); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

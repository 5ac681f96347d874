package web

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/catalog"
)

func TestLanesFollowParents(t *testing.T) {
	var g graph
	for _, test := range []struct {
		cairn.Checkpoint
		want string // its lane, and those that go on below it
	}{
		{cairn.Checkpoint{Number: 7, Branch: "rescued/b", Parent: 2}, "1: 1"},
		{cairn.Checkpoint{Number: 6, Branch: "main", Parent: 4, Merged: 5}, "0: 0 1 2"},
		{cairn.Checkpoint{Number: 5, Branch: "rescued/a", Parent: 3}, "2: 0 1 2"},
		{cairn.Checkpoint{Number: 4, Branch: "main", Parent: 2}, "0: 0 1 2"},
		{cairn.Checkpoint{Number: 3, Branch: "rescued/a", Parent: 1}, "2: 0 1 2"},
		{cairn.Checkpoint{Number: 2, Branch: "main", Parent: 1}, "0: 0 2"},
		{cairn.Checkpoint{Number: 1, Branch: "main"}, "0:"},
	} {
		row := g.place(test.Checkpoint)
		got := fmt.Sprint(row.X/laneWidth, ":")
		for _, tail := range row.Tails {
			got += fmt.Sprint(" ", tail.X/laneWidth)
		}
		if got != test.want {
			t.Errorf("checkpoint %d: got %q, want %q", test.Number, got, test.want)
		}
	}
}

func TestStorageKeepsItsSizeThroughQuietPeriods(t *testing.T) {
	periods := []catalog.Period{{}, {Checkpoints: 2, Additions: 5, Size: cairn.Size{Source: 20, State: 10, Deps: 30}}, {}}
	p := drawPlot(spans[0], periods, cairn.Size{Source: 10})
	var got []string
	for _, area := range p.Areas {
		got = append(got, fmt.Sprint(area.Class, " ", strings.NewReplacer(".0", "", " h10", "").Replace(area.Path)))
	}
	want := "deps M0 60V50V0V0V60Z, state M0 60V50V30V30V60Z, source M0 60V50V40V40V60Z"
	if strings.Join(got, ", ") != want || p.Peak != 60 || p.Checkpoints != 2 || p.Additions != 5 || p.Bars[1].Height != plotHeight {
		t.Errorf("got %q of %+v", got, p)
	}
}

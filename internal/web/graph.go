package web

import (
	"fmt"
	"slices"

	"github.com/cairn-workspaces/cairn"
)

const mainBranch = "main"

// A row's drawing, in pixels. Lines run straight below bendsEnd, so a row may be of any height.
const (
	laneWidth = 18
	nodeY     = 22
	bendsEnd  = 2 * nodeY
	// widestGraph is the lanes that are told apart. Any more share the last.
	widestGraph = 8
)

// graph is the lanes between two rows. Each waits for a checkpoint, or is zero. The first is main's.
type graph struct{ lanes []uint64 }

// graphRow is the drawing beside one checkpoint.
type graphRow struct {
	X, Y, Hue, Width int
	// Bends are paths in the upper part of the row, and Tails run from there to its bottom.
	Bends []stroke
	Tails []stroke
}

type stroke struct {
	Path      string
	X, Y, Hue int
}

func laneX(lane int) int { return laneWidth*min(lane, widestGraph-1) + laneWidth/2 }

func (r *graphRow) bend(from, fromY, to, toY, lane int) {
	middle := (fromY + toY) / 2
	path := fmt.Sprintf("M%[1]d %[2]dC%[1]d %[5]d %[3]d %[5]d %[3]d %[4]d", laneX(from), fromY, laneX(to), toY, middle)
	r.Bends, r.Width = append(r.Bends, stroke{Path: path, Hue: laneHue(lane)}), max(r.Width, laneX(lane)+laneWidth/2)
}

// laneHue keeps the first colour for main.
func laneHue(lane int) int {
	if lane == 0 {
		return 0
	}
	return 1 + (lane-1)%(hues-1)
}

// sideLane returns a lane but main's that waits for a checkpoint, or else a free one.
func (g *graph) sideLane(number uint64) int {
	for _, wanted := range []uint64{number, 0} {
		if i := slices.Index(g.lanes[1:], wanted); i >= 0 {
			return i + 1
		}
	}
	g.lanes = append(g.lanes, 0)
	return len(g.lanes) - 1
}

// place draws the next checkpoint. They must come newest first.
func (g *graph) place(c cairn.Checkpoint) graphRow {
	if g.lanes == nil {
		g.lanes = []uint64{0}
	}
	own := 0
	if c.Branch != mainBranch {
		own = g.sideLane(c.Number)
	}
	row := graphRow{X: laneX(own), Y: nodeY, Hue: laneHue(own), Width: laneX(own) + laneWidth/2}
	for lane, waits := range g.lanes {
		if waits == c.Number {
			row.bend(lane, 0, own, nodeY, lane)
			g.lanes[lane] = 0
		} else if waits != 0 {
			row.bend(lane, 0, lane, bendsEnd, lane)
		}
	}
	if g.lanes[own] = c.Parent; c.Parent != 0 {
		row.bend(own, nodeY, own, bendsEnd, own)
	}
	if c.Merged != 0 {
		other := g.sideLane(c.Merged)
		g.lanes[other] = c.Merged
		row.bend(own, nodeY, other, bendsEnd, other)
	}
	for lane, waits := range g.lanes {
		if waits != 0 {
			row.Tails = append(row.Tails, stroke{X: laneX(lane), Y: bendsEnd, Hue: laneHue(lane)})
		}
	}
	return row
}

package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn"
)

// printGraph draws checkpoints, newest first, on lanes that follow their parents.
func (a *app) printGraph(checkpoints []cairn.Checkpoint, branches []cairn.Branch) {
	heads := map[uint64][]string{}
	var g graph
	for _, branch := range branches {
		heads[branch.Checkpoint.Number] = append(heads[branch.Checkpoint.Number], branch.Name)
	}
	// Main keeps to the left, even under newer checkpoints of other branches.
	if i := slices.IndexFunc(checkpoints, func(c cairn.Checkpoint) bool { return c.Branch == "main" }); i >= 0 {
		g.reserved = checkpoints[i].Number
	}
	for _, c := range checkpoints {
		before, line, after := g.draw(c)
		if before != "" {
			a.printf("%s\n", before)
		}
		a.printf("%s %s %s %s%s %s\n", line, a.paint.bold(fmt.Sprint(c.Number)), a.paint.yellow(shortCommit(c.Commit)),
			a.decorations(c, heads[c.Number]), shorten(oneLine(c.Message), 72), a.paint.faint("("+a.paint.when(c.CreatedAt)+")"))
		if after != "" {
			a.printf("%s\n", after)
		}
	}
}

func (a *app) decorations(c cairn.Checkpoint, branches []string) string {
	var labels []string
	for _, branch := range branches {
		labels = append(labels, a.paint.red(branch))
	}
	if c.Name != "" {
		labels = append(labels, a.paint.cyan(oneLine(c.Name)))
	}
	for _, tag := range c.Tags {
		labels = append(labels, a.paint.cyan("tag: "+oneLine(tag)))
	}
	for _, subdomain := range c.Published {
		labels = append(labels, a.paint.green("published: "+oneLine(subdomain)))
	}
	if len(labels) == 0 {
		return ""
	}
	return "[" + strings.Join(labels, ", ") + "] "
}

// graph is the lanes between two rows. Each waits for a checkpoint, or is free.
type graph struct {
	lanes    []uint64
	reserved uint64 // the checkpoint that the first lane is kept for
}

func (g *graph) free() int {
	for i := 0; ; i++ {
		if i == len(g.lanes) {
			g.lanes = append(g.lanes, 0)
		}
		if g.lanes[i] == 0 && (i > 0 || g.reserved == 0) {
			return i
		}
	}
}

// draw returns a checkpoint's row, with the row above in which other lanes join its
// own, and the row below in which a merge parts.
func (g *graph) draw(c cairn.Checkpoint) (before, line, after string) {
	if c.Number == g.reserved {
		g.reserved = 0
		if len(g.lanes) > 0 {
			g.lanes[0] = c.Number
		}
	}
	own := slices.Index(g.lanes, c.Number)
	if own < 0 {
		own = g.free()
	}
	var joining []int
	for i, waits := range g.lanes {
		if waits == c.Number && i != own {
			joining, g.lanes[i] = append(joining, i), 0
		}
	}
	if len(joining) > 0 {
		before = g.connect(own, joining, '┴', '╯', '╰')
	}
	g.lanes[own] = c.Parent
	cells := g.cells()
	cells[2*own] = '●'
	if line = strings.TrimRight(string(cells), " "); c.Merged != 0 {
		other := g.free()
		after = g.connect(own, []int{other}, '┬', '╮', '╭')
		g.lanes[other] = c.Merged
	}
	return before, line, after
}

func (g *graph) cells() []rune {
	cells := []rune(strings.Repeat(" ", 2*len(g.lanes)))
	for i, waits := range g.lanes {
		if waits != 0 {
			cells[2*i] = '│'
		}
	}
	return cells
}

// connect draws a line from one lane to others, which are all on one side of it.
func (g *graph) connect(own int, others []int, passing, rightEnd, leftEnd rune) string {
	cells := g.cells()
	first, last := min(own, slices.Min(others)), max(own, slices.Max(others))
	for i := 2 * first; i < 2*last; i++ {
		if cells[i] == ' ' {
			cells[i] = '─'
		}
	}
	for _, other := range others {
		cells[2*other] = passing
	}
	if own == first {
		cells[2*own], cells[2*last] = '├', rightEnd
	} else {
		cells[2*own], cells[2*first] = '┤', leftEnd
	}
	return strings.TrimRight(string(cells), " ")
}

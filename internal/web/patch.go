package web

import (
	"html/template"

	"github.com/cairn-workspaces/cairn/internal/patch"
)

const (
	contextLines = 3
	// mostRows is what a browser still lays out in a moment.
	mostRows = 20_000
)

// patchView is the rows that show the change to one text.
type patchView struct {
	Rows  []row
	Split bool
	// Cut is set if rows are left out at the end.
	Cut bool
}

// row is a gap of unchanged lines, or else a line on one side or on both.
type row struct {
	Gap      int
	Function string
	Old, New line
}

// line is absent if its number is zero.
type line struct {
	Number  int
	Changed bool
	HTML    template.HTML
}

// viewPatch compares two texts. One that is all new, or all gone, has no second side to show.
func viewPatch(name string, before, after []byte, split, whole bool) *patchView {
	view, context := &patchView{Split: split && len(before) > 0 && len(after) > 0}, contextLines
	if whole {
		context = len(before)
	}
	was, is := newText(name, before), newText(name, after)
	oldAt := 1
	for _, hunk := range patch.Hunks(before, after, context) {
		if hunk.OldStart > oldAt {
			view.Rows = append(view.Rows, row{Gap: hunk.OldStart - oldAt, Function: hunk.Function})
		}
		oldAt = hunk.OldStart
		newAt := hunk.NewStart
		for i := 0; i < len(hunk.Spans); i++ {
			span := hunk.Spans[i]
			removed, added := span.Lines, span.Lines
			switch {
			case span.Op == patch.Insert:
				removed = 0
			case span.Op == patch.Delete && i+1 < len(hunk.Spans) && hunk.Spans[i+1].Op == patch.Insert:
				i++
				added = hunk.Spans[i].Lines
				markWords(was.block(oldAt, removed), is.block(newAt, added))
			case span.Op == patch.Delete:
				added = 0
			}
			changed := span.Op != patch.Keep
			view.add(was.lines(oldAt, min(removed, mostRows), changed), is.lines(newAt, min(added, mostRows), changed))
			oldAt, newAt = oldAt+removed, newAt+added
			if len(view.Rows) >= mostRows {
				view.Rows, view.Cut = view.Rows[:mostRows], true
				return view
			}
		}
	}
	if rest := was.count() + 1 - oldAt; rest > 0 && len(view.Rows) > 0 {
		view.Rows = append(view.Rows, row{Gap: rest})
	}
	return view
}

// add pairs lines off, unless they differ and there is only one column.
func (p *patchView) add(old, fresh []line) {
	if !p.Split && len(old) > 0 && len(fresh) > 0 && old[0].Changed {
		p.add(old, nil)
		old = nil
	}
	rows := make([]row, max(len(old), len(fresh)))
	for i := range old {
		rows[i].Old = old[i]
	}
	for i := range fresh {
		rows[i].New = fresh[i]
	}
	p.Rows = append(p.Rows, rows...)
}

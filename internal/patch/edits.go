package patch

// edit replaces a range of old lines with a range of new ones, counted from 0.
type edit struct {
	oldStart, oldEnd, newStart, newEnd int
}

func (e edit) oneSided() bool { return e.oldStart == e.oldEnd || e.newStart == e.newEnd }

func (e edit) lines() int { return e.oldEnd - e.oldStart + e.newEnd - e.newStart }

func (e edit) shifted(by int) edit {
	return edit{e.oldStart + by, e.oldEnd + by, e.newStart + by, e.newEnd + by}
}

// Count returns the numbers of added and deleted lines, as git diff --numstat
// gives them.
func Count(before, after []byte) (added, deleted int) {
	_, before, after = trimCommonLines(before, after)
	if len(before) == 0 || len(after) == 0 {
		return countLines(after), countLines(before)
	}
	a, b, inBoth := numberLines(before, after)
	changed, _ := align(keepShared(a[:0], a, inBoth), keepShared(b[:0], b, inBoth))
	common := 0
	for _, c := range changed {
		if !c {
			common++
		}
	}
	return len(b) - common, len(a) - common
}

// findEdits returns the differences in order, with equal lines between any two.
func findEdits(before, after []byte) []edit {
	head, before, after := trimCommonLines(before, after)
	a, b, inBoth := numberLines(before, after)
	sharedA, sharedB := align(keepShared(nil, a, inBoth), keepShared(nil, b, inBoth))
	changedA, changedB := spread(sharedA, a, inBoth), spread(sharedB, b, inBoth)

	var edits []edit
	for x, y := 0, 0; x < len(a) || y < len(b); x, y = x+1, y+1 {
		e := edit{oldStart: x, newStart: y}
		for x < len(a) && changedA[x] {
			x++
		}
		for y < len(b) && changedB[y] {
			y++
		}
		if e.oldEnd, e.newEnd = x, y; e.lines() > 0 {
			edits = append(edits, e)
		}
	}
	edits = consolidate(edits, a, b)
	skipped := countLines(head)
	for i, e := range edits {
		edits[i] = e.shifted(skipped)
	}
	return edits
}

// keepShared leaves out the lines that only one text has. No alignment can use
// them, and without them a rewrite leaves little to search.
func keepShared(dst, ids []lineID, inBoth []bool) []lineID {
	for _, id := range ids {
		if inBoth[id] {
			dst = append(dst, id)
		}
	}
	return dst
}

// spread turns marks on the shared lines into marks on all lines.
func spread(shared []bool, ids []lineID, inBoth []bool) []bool {
	changed := make([]bool, len(ids))
	for i, id := range ids {
		changed[i] = true
		if inBoth[id] {
			changed[i], shared = shared[0], shared[1:]
		}
	}
	return changed
}

// consolidate settles where a pure insertion or deletion goes when repeated
// lines leave a choice: next to another edit if it can, or else as late as it
// can, which keeps a block with its own closing lines.
func consolidate(edits []edit, a, b []lineID) []edit {
	// Without a limit, each of many edits could cross the same long run of lines.
	const maxRise = 100
	// slides reports whether e, one line further down, gives the same text.
	slides := func(e edit) bool {
		switch {
		case e.oldEnd == len(a) || e.newEnd == len(b):
			return false
		case e.oldStart == e.oldEnd:
			return b[e.newStart] == b[e.newEnd]
		}
		return e.newStart == e.newEnd && a[e.oldStart] == a[e.oldEnd]
	}
	result := edits[:0]
	for i, e := range edits {
		if len(result) > 0 && e.oldStart-result[len(result)-1].oldEnd <= maxRise {
			last := &result[len(result)-1]
			up := e
			for up.oldStart > last.oldEnd && slides(up.shifted(-1)) {
				up = up.shifted(-1)
			}
			if up.oldStart == last.oldEnd {
				last.oldEnd, last.newEnd = up.oldEnd, up.newEnd
				continue
			}
		}
		for (i+1 == len(edits) || e.oldEnd < edits[i+1].oldStart) && slides(e) {
			e = e.shifted(1)
		}
		result = append(result, e)
	}
	return result
}

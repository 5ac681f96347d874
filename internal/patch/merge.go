package patch

import (
	"bytes"
	"slices"
)

// replacement is new text for the lines of a text from start up to end.
type replacement struct {
	start, end int
	text       []byte
}

func replacementsOf(before, after []byte) (edits []replacement) {
	for _, hunk := range Hunks(before, after, 0) {
		next := replacement{start: hunk.OldStart - 1, end: hunk.OldStart - 1 + hunk.OldLines}
		for _, span := range hunk.Spans {
			if span.Op != Delete {
				next.text = append(next.text, span.Text...)
			}
		}
		edits = append(edits, next)
	}
	return edits
}

// Merge makes both sides' changes to a text. As in git, it fails where they change
// the same or neighbouring lines, unless to the same effect.
func Merge(base, ours, theirs []byte) (merged []byte, ok bool) {
	lines := slices.Collect(bytes.Lines(base))
	sides := [2][]replacement{replacementsOf(base, ours), replacementsOf(base, theirs)}
	done := 0
	for len(sides[0])+len(sides[1]) > 0 {
		start, end, taken := nextRegion(&sides)
		var versions [][]byte
		for _, edits := range taken {
			if len(edits) > 0 {
				versions = append(versions, spliced(lines, start, end, edits))
			}
		}
		if !bytes.Equal(versions[0], versions[len(versions)-1]) {
			return nil, false
		}
		merged, done = append(append(merged, spliced(lines, done, start, nil)...), versions[0]...), end
	}
	return append(merged, spliced(lines, done, len(lines), nil)...), true
}

// nextRegion takes the first replacement of either side, and all that touch it.
func nextRegion(sides *[2][]replacement) (start, end int, taken [2][]replacement) {
	if len(sides[1]) == 0 || len(sides[0]) > 0 && sides[0][0].start < sides[1][0].start {
		start = sides[0][0].start
	} else {
		start = sides[1][0].start
	}
	end = start
	for grew := true; grew; {
		grew = false
		for i, edits := range sides {
			if len(edits) > 0 && edits[0].start <= end {
				taken[i], sides[i], end, grew = append(taken[i], edits[0]), edits[1:], max(end, edits[0].end), true
			}
		}
	}
	return start, end, taken
}

// spliced returns the lines from start up to end, with the edits made.
func spliced(lines [][]byte, start, end int, edits []replacement) (text []byte) {
	for _, e := range edits {
		text, start = append(append(text, bytes.Join(lines[start:e.start], nil)...), e.text...), e.end
	}
	return append(text, bytes.Join(lines[start:end], nil)...)
}

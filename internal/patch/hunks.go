package patch

import (
	"bytes"
	"unicode/utf8"
)

// Hunk is a group of nearby changes with the unchanged lines around them.
type Hunk struct {
	// The starts count from 1. For a side with no lines, that is the line before
	// which the hunk lies, which is one more than a patch would print.
	OldStart, OldLines int
	NewStart, NewLines int
	// Function is the start of the last earlier line that looks like a definition.
	Function string
	// Spans are in order, and within one change the deletion comes first.
	Spans []Span
}

// Span is a run of whole lines that share one fate.
type Span struct {
	Op    Op
	Lines int
	Text  []byte // part of the compared text, newlines included
}

// Op is the fate of a line, as the character that marks it in a patch.
type Op byte

// The fates of a line.
const (
	Keep   Op = ' '
	Delete Op = '-'
	Insert Op = '+'
)

// Hunks compares two texts, and gives each change up to context unchanged lines
// on either side. Changes whose contexts touch share a hunk.
func Hunks(before, after []byte, context int) []Hunk {
	edits := findEdits(before, after)
	context = min(max(context, 0), len(before))
	oldText, newText := cursor{rest: before}, cursor{rest: after}
	var hunks []Hunk
	for len(edits) > 0 {
		first := edits[0]
		lead := min(context, first.oldStart)
		oldText.advanceTo(first.oldStart - lead)
		h := Hunk{OldStart: oldText.line + 1, NewStart: first.newStart - lead + 1, Function: functionLabel(oldText.definition)}
		for len(edits) > 0 && edits[0].oldStart-oldText.line <= 2*context {
			e := edits[0]
			edits = edits[1:]
			h.take(Keep, &oldText, e.oldStart)
			h.take(Delete, &oldText, e.oldEnd)
			newText.advanceTo(e.newStart)
			h.take(Insert, &newText, e.newEnd)
		}
		h.take(Keep, &oldText, oldText.line+context)
		hunks = append(hunks, h)
	}
	return hunks
}

// take adds the lines from the cursor up to the given one, if there are any.
func (h *Hunk) take(op Op, c *cursor, end int) {
	start := c.line
	text := c.advanceTo(end)
	lines := c.line - start
	if lines == 0 {
		return
	}
	h.Spans = append(h.Spans, Span{op, lines, text})
	if op != Insert {
		h.OldLines += lines
	}
	if op != Delete {
		h.NewLines += lines
	}
}

// cursor walks forward through a text, so that no table of lines is needed.
type cursor struct {
	rest       []byte
	line       int
	definition []byte // the last line passed that starts like an identifier
}

// advanceTo returns the text that it passes. It stops early at the end.
func (c *cursor) advanceTo(line int) []byte {
	start := c.rest
	for ; c.line < line && len(c.rest) > 0; c.line++ {
		text := firstLine(c.rest)
		if first := text[0]; 'a' <= first && first <= 'z' || 'A' <= first && first <= 'Z' || first == '_' || first == '$' {
			c.definition = text
		}
		c.rest = c.rest[len(text):]
	}
	passed := len(start) - len(c.rest)
	return start[:passed:passed]
}

// functionLabel shortens a line as git does for a hunk header.
func functionLabel(line []byte) string {
	const maxLabel = 80
	line = bytes.TrimRight(line[:min(len(line), maxLabel)], " \t\r\n")
	valid := 0
	for valid < len(line) {
		r, size := utf8.DecodeRune(line[valid:])
		if r == utf8.RuneError && size == 1 {
			break
		}
		valid += size
	}
	return string(line[:valid])
}

package patch

import (
	"bytes"
	"hash/maphash"
)

// lineID is equal for equal lines.
type lineID = int32

func countLines(text []byte) int {
	n := bytes.Count(text, []byte{'\n'})
	if len(text) > 0 && text[len(text)-1] != '\n' {
		n++
	}
	return n
}

func firstLine(text []byte) []byte {
	if i := bytes.IndexByte(text, '\n'); i >= 0 {
		return text[:i+1]
	}
	return text
}

// commonEnds measures the longest common prefix, and then the longest common
// suffix of what is left.
func commonEnds(a, b []byte) (prefix, suffix int) {
	const stride = 256 // whole blocks compare many times faster than bytes
	n := min(len(a), len(b))
	for prefix+stride <= n && bytes.Equal(a[prefix:prefix+stride], b[prefix:prefix+stride]) {
		prefix += stride
	}
	for prefix < n && a[prefix] == b[prefix] {
		prefix++
	}
	n -= prefix
	a, b = a[len(a)-n:], b[len(b)-n:]
	end := n
	for end >= stride && bytes.Equal(a[end-stride:end], b[end-stride:end]) {
		end -= stride
	}
	for end > 0 && a[end-1] == b[end-1] {
		end--
	}
	return prefix, n - end
}

// trimCommonLines removes the lines that both texts start and end with, which
// after a typical edit is nearly all of them.
func trimCommonLines(a, b []byte) (head, restA, restB []byte) {
	prefix, suffix := commonEnds(a, b)
	prefix = bytes.LastIndexByte(a[:prefix], '\n') + 1
	head, a, b = a[:prefix], a[prefix:], b[prefix:]
	startsLine := func(text []byte) bool { return suffix == len(text) || text[len(text)-suffix-1] == '\n' }
	if !startsLine(a) || !startsLine(b) {
		suffix -= len(firstLine(a[len(a)-suffix:]))
	}
	return head, a[:len(a)-suffix], b[:len(b)-suffix]
}

// noMatch is the id of every line of the second text that the first one lacks.
const noMatch lineID = 0

// numberLines gives each line an id, and says which ids occur in both texts.
func numberLines(a, b []byte) (idsA, idsB []lineID, inBoth []bool) {
	idsA, idsB = make([]lineID, 0, countLines(a)), make([]lineID, 0, countLines(b))
	table := newLineTable(a, cap(idsA))
	for at := 0; at < len(a); {
		line := firstLine(a[at:])
		idsA = append(idsA, table.add(line, at))
		at += len(line)
	}
	inBoth = make([]bool, len(table.starts))
	for line := range bytes.Lines(b) {
		slot, _ := table.find(line)
		idsB = append(idsB, slot.id)
		inBoth[slot.id] = slot.id != noMatch
	}
	return idsA, idsB, inBoth
}

// lineTable is a hash set of the lines of one text. Unlike a map it copies no
// line and holds no pointers. Its seed is random, so no text can be built to
// collide.
type lineTable struct {
	text   []byte
	starts []int      // where each id's line first occurs
	slots  []lineSlot // a power of two of them, at most half in use
	seed   maphash.Seed
}

type lineSlot struct {
	hash uint32
	id   lineID // noMatch if the slot is free
}

func newLineTable(text []byte, lines int) *lineTable {
	// A long text may have few distinct lines, so it has to earn a large table.
	expected := min(lines, 1<<15)
	size := 4
	for size <= 2*(expected+1) {
		size *= 2
	}
	return &lineTable{text: text, starts: make([]int, 1, expected+1), slots: make([]lineSlot, size), seed: maphash.MakeSeed()}
}

// find returns the line's slot, or the free one where it belongs.
func (t *lineTable) find(line []byte) (slot *lineSlot, hash uint32) {
	hash = uint32(maphash.Bytes(t.seed, line))
	for i := hash; ; i++ {
		slot = &t.slots[i&uint32(len(t.slots)-1)]
		if slot.id == noMatch || slot.hash == hash && bytes.Equal(firstLine(t.text[t.starts[slot.id]:]), line) {
			return slot, hash
		}
	}
}

func (t *lineTable) add(line []byte, start int) lineID {
	if 2*len(t.starts) > len(t.slots) {
		t.grow()
	}
	slot, hash := t.find(line)
	if slot.id == noMatch {
		*slot = lineSlot{hash, lineID(len(t.starts))}
		t.starts = append(t.starts, start)
	}
	return slot.id
}

func (t *lineTable) grow() {
	slots := make([]lineSlot, 2*len(t.slots))
	mask := uint32(len(slots) - 1)
	for _, slot := range t.slots {
		if slot.id == noMatch {
			continue
		}
		i := slot.hash & mask
		for slots[i].id != noMatch {
			i = (i + 1) & mask
		}
		slots[i] = slot
	}
	t.slots = slots
}

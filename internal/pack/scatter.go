package pack

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
)

const (
	// gatherFloor is an amount that is always cheap enough to send again.
	gatherFloor = 64 << 10
	// gatherBelow is the live content from which an object is worth a request.
	gatherBelow = 4 << 20
	// MaxRegrouped bounds what one regrouping sends.
	MaxRegrouped = 32 << 20
)

// Spread is how many bytes of wanted content each object holds.
type Spread map[Object]int64

// Add counts pieces.
func (s Spread) Add(pieces []Piece) {
	for _, piece := range pieces {
		if !piece.IsHole() {
			s[piece.Block.Object] += int64(piece.Size)
		}
	}
}

// Scattered picks the objects whose content should be stored again, together.
//
// It takes the smallest objects, up to the last one that is no larger than all
// before it put together. So the objects that stay at least double in size:
// their number grows with the logarithm of the content, and so does the number
// of times that any byte is sent again.
func (s Spread) Scattered() map[Object]bool {
	objects := slices.SortedFunc(maps.Keys(s), func(a, b Object) int {
		return cmp.Or(cmp.Compare(s[a], s[b]), cmp.Compare(a.Entry, b.Entry), bytes.Compare(a.Pack[:], b.Pack[:]))
	})
	count, total := 0, int64(0)
	for i, object := range objects {
		if s[object] >= gatherBelow || total+s[object] > MaxRegrouped {
			break
		}
		if s[object] <= max(total, gatherFloor) {
			count = i + 1
		}
		total += s[object]
	}
	if count < 2 {
		return nil
	}
	picked := make(map[Object]bool, count)
	for _, object := range objects[:count] {
		picked[object] = true
	}
	return picked
}

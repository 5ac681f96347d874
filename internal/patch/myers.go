package patch

// aligner marks the lines that lie outside a longest common subsequence, by the
// linear-space method of Myers' "An O(ND) Difference Algorithm and Its
// Variations": search from both corners until the paths meet, then solve the
// two halves.
//
// That is quadratic for texts that share many lines in another order. So a
// search that has not met within some reach splits at the furthest point that
// it has found, and the reach shrinks as the work done grows. The result is
// always a valid alignment, and depends on nothing but the input.
type aligner struct {
	a, b               []lineID
	changedA, changedB []bool
	forward, backward  frontier
	work               int // diagonals and lines looked at
}

// maxReach makes alignments of up to twice as many edits minimal.
const maxReach = 2048

// reach is how many edits a search may spend from each corner; 0 means give up.
func (al *aligner) reach() int {
	switch {
	case al.work < 24<<20:
		return maxReach
	case al.work < 48<<20:
		return 256
	case al.work < 128<<20:
		return 16
	}
	return 0
}

// frontier holds, for each diagonal k = x - y, the furthest x that a search has
// reached, counted from its own corner; or -1. Diagonal 0 is in the middle.
type frontier []int

func (f frontier) at(k int) *int { return &f[len(f)/2+k] }

func align(a, b []lineID) (changedA, changedB []bool) {
	size := 2*min(maxReach, len(a)+len(b)) + 3
	al := aligner{
		a: a, b: b,
		changedA: make([]bool, len(a)), changedB: make([]bool, len(b)),
		forward: make(frontier, size), backward: make(frontier, size),
	}
	al.solve(edit{0, len(a), 0, len(b)})
	return al.changedA, al.changedB
}

func (al *aligner) solve(box edit) {
	for {
		for !box.oneSided() && al.a[box.oldStart] == al.b[box.newStart] {
			box.oldStart++
			box.newStart++
		}
		for !box.oneSided() && al.a[box.oldEnd-1] == al.b[box.newEnd-1] {
			box.oldEnd--
			box.newEnd--
		}
		if box.oneSided() || al.reach() == 0 {
			markAll(al.changedA[box.oldStart:box.oldEnd])
			markAll(al.changedB[box.newStart:box.newEnd])
			return
		}
		x, y := al.split(al.a[box.oldStart:box.oldEnd], al.b[box.newStart:box.newEnd])
		small := edit{box.oldStart, box.oldStart + x, box.newStart, box.newStart + y}
		large := edit{small.oldEnd, box.oldEnd, small.newEnd, box.newEnd}
		if small.lines() > large.lines() {
			small, large = large, small
		}
		// Recursing only into the smaller part keeps the stack shallow.
		al.solve(small)
		box = large
	}
}

// split picks a point other than the corners. The sequences must differ at both
// ends.
func (al *aligner) split(a, b []lineID) (x, y int) {
	n, m := len(a), len(b)
	delta := n - m // diagonal k from one corner is diagonal delta-k from the other
	*al.forward.at(0), *al.backward.at(0) = 0, 0
	for d := 1; ; d++ {
		al.advance(al.forward, a, b, d, false)
		if delta%2 != 0 {
			if k, met := meeting(al.forward, al.backward, d, d-1, n, delta); met {
				return *al.forward.at(k), *al.forward.at(k) - k
			}
		}
		al.advance(al.backward, a, b, d, true)
		if delta%2 == 0 {
			if k, met := meeting(al.backward, al.forward, d, d, n, delta); met {
				return n - *al.backward.at(k), m - (*al.backward.at(k) - k)
			}
		}
		if d >= al.reach() {
			x, y = al.forward.furthest(d, delta)
			if backX, backY := al.backward.furthest(d, delta); backX+backY > x+y {
				return n - backX, m - backY
			}
			return x, y
		}
	}
}

// advance extends a frontier from d-1 edits to d.
func (al *aligner) advance(f frontier, a, b []lineID, d int, fromEnd bool) {
	n, m := len(a), len(b)
	*f.at(-d - 1), *f.at(d + 1) = -1, -1
	work := d
	for k := -d; k <= d; k += 2 {
		x := -1
		if inserted := *f.at(k + 1); inserted-k <= m {
			x = inserted
		}
		if deleted := *f.at(k - 1) + 1; deleted > 0 && deleted <= n {
			x = max(x, deleted)
		}
		if start := x; x >= 0 {
			end := min(n, m+k)
			if fromEnd {
				for x < end && a[n-1-x] == b[m-1-x+k] {
					x++
				}
			} else {
				for x < end && a[x] == b[x-k] {
					x++
				}
			}
			work += x - start
		}
		*f.at(k) = x
	}
	al.work += work
}

// meeting finds a diagonal of f, after d edits, on which it overlaps the other
// frontier.
func meeting(f, other frontier, d, otherD, n, delta int) (k int, met bool) {
	for k = max(-d, delta-otherD); k <= min(d, delta+otherD); k += 2 {
		if *f.at(k)+*other.at(delta - k) >= n {
			return k, true
		}
	}
	return 0, false
}

// furthest returns the point that is most lines away from the corner. Of equals
// it takes the one nearest to the diagonal on which the path has to end.
func (f frontier) furthest(d, delta int) (x, y int) {
	for k := -d; k <= d; k += 2 {
		reached := *f.at(k)
		if lines := 2*reached - k; reached >= 0 && (lines > x+y || lines == x+y && k <= delta) {
			x, y = reached, reached-k
		}
	}
	return x, y
}

func markAll(changed []bool) {
	for i := range changed {
		changed[i] = true
	}
}

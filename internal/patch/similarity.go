package patch

import (
	"cmp"
	"slices"
)

// fingerprint sums up content as git does to compare it with other content: cut
// into lines, and long lines into pieces, without regard to order. It is sorted
// by hash.
type fingerprint []pieceCount

type pieceCount struct {
	hash  uint32
	bytes uint32 // in all pieces with this hash
}

func newFingerprint(content []byte, isText bool) fingerprint {
	const (
		maxPiece            = 64
		fnvOffset, fnvPrime = 2166136261, 16777619
	)
	counts := map[uint32]uint32{}
	hash, size := uint32(fnvOffset), uint32(0)
	for i, c := range content {
		if c == '\r' && isText && i+1 < len(content) && content[i+1] == '\n' {
			continue // a change of line endings still leaves a rename
		}
		hash, size = (hash^uint32(c))*fnvPrime, size+1
		if c == '\n' || size == maxPiece || i+1 == len(content) {
			counts[hash] += size
			hash, size = fnvOffset, 0
		}
	}
	f := make(fingerprint, 0, len(counts))
	for hash, size := range counts {
		f = append(f, pieceCount{hash, size})
	}
	slices.SortFunc(f, func(a, b pieceCount) int { return cmp.Compare(a.hash, b.hash) })
	return f
}

func (f fingerprint) commonBytes(other fingerprint) (common int64) {
	for i, j := 0, 0; i < len(f) && j < len(other); {
		a, b := f[i], other[j]
		if a.hash == b.hash {
			common += int64(min(a.bytes, b.bytes))
		}
		if a.hash <= b.hash {
			i++
		}
		if a.hash >= b.hash {
			j++
		}
	}
	return common
}

// The budget of one search for similar files. What it does not cover stays a
// deletion and an addition, which is longer but just as correct.
const (
	maxPairs       = 1000 * 1000 // git's default limit
	maxLoadedBytes = 64 << 20
	maxSteps       = 64 << 20 // pieces compared
)

// scorer measures similarity within the budget, and loads each side once.
type scorer struct {
	fingerprints map[*Side]fingerprint
	loadedBytes  int64
	steps        int
}

// score gives the share of the larger side that both have, from 0 to 1. It is 0
// for a pair that can't reach the minimum, or that the budget does not cover.
func (s *scorer) score(from, to *Side, minimum float64) (float64, error) {
	larger := max(from.Size, to.Size)
	if float64(min(from.Size, to.Size)) < minimum*float64(larger) || s.steps > maxSteps ||
		s.loadedBytes+s.cost(from)+s.cost(to) > maxLoadedBytes {
		return 0, nil
	}
	a, err := s.fingerprint(from)
	if err != nil {
		return 0, err
	}
	b, err := s.fingerprint(to)
	if err != nil {
		return 0, err
	}
	s.steps += len(a) + len(b)
	return float64(a.commonBytes(b)) / float64(larger), nil
}

// cost charges even a tiny file something, as each load may be a request.
func (s *scorer) cost(side *Side) int64 {
	const minCost = 8 << 10
	if s.fingerprints[side] != nil {
		return 0
	}
	return max(side.Size, minCost)
}

func (s *scorer) fingerprint(side *Side) (fingerprint, error) {
	if f := s.fingerprints[side]; f != nil {
		return f, nil
	}
	content, err := side.load()
	if err != nil {
		return nil, err
	}
	s.loadedBytes += s.cost(side)
	s.fingerprints[side] = newFingerprint(content, !side.Binary)
	return s.fingerprints[side], nil
}

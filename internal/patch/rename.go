package patch

import (
	"cmp"
	"path"
	"slices"
)

const (
	minSimilarity = 0.5
	// A pair that shares a base name is taken without looking at the others if
	// it is this similar, as in git. That covers a moved directory in linear time.
	minNamesakeSimilarity = 0.75
)

// FindRenames joins deleted and added files into renames, and returns all
// changes sorted by path (the new one, for a rename).
//
// Equal content is paired first, without loading anything; empty files only if
// they keep their base name. Then, unless exactOnly is set, regular files that
// are at least half the same are paired, as far as a fixed budget goes.
func FindRenames(files []File, exactOnly bool) ([]File, error) {
	r := renamer{paired: map[*Side]bool{}, result: make([]File, 0, len(files))}
	for _, f := range sortedByPath(slices.Clone(files)) {
		switch {
		case f.Old != nil && f.New == nil:
			r.deleted = append(r.deleted, f.Old)
		case f.Old == nil && f.New != nil:
			r.added = append(r.added, f.New)
		default:
			r.result = append(r.result, f)
		}
	}
	if len(r.deleted) > 0 && len(r.added) > 0 {
		r.pairEqual(true)
		r.pairEqual(false)
		if !exactOnly {
			s := &scorer{fingerprints: map[*Side]fingerprint{}}
			if err := r.pairNamesakes(s); err != nil {
				return nil, err
			}
			if err := r.pairSimilar(s); err != nil {
				return nil, err
			}
		}
	}
	for _, side := range r.deleted {
		if !r.paired[side] {
			r.result = append(r.result, File{Old: side})
		}
	}
	for _, side := range r.added {
		if !r.paired[side] {
			r.result = append(r.result, File{New: side})
		}
	}
	return sortedByPath(r.result), nil
}

func sortedByPath(files []File) []File {
	slices.SortStableFunc(files, func(a, b File) int { return cmp.Compare(a.path(), b.path()) })
	return files
}

type renamer struct {
	deleted, added []*Side
	paired         map[*Side]bool
	result         []File
}

func (r *renamer) pair(from, to *Side, similarity float64) {
	const rounding = 1e-9 // or 0.57 would come out as 56%
	r.paired[from], r.paired[to] = true, true
	r.result = append(r.result, File{Old: from, New: to, Similarity: int(100*similarity + rounding)})
}

func (r *renamer) pairEqual(sameName bool) {
	type identity struct {
		hash    [32]byte
		symlink bool
		name    string
	}
	identify := func(s *Side) identity {
		id := identity{hash: s.Hash, symlink: s.isSymlink()}
		if sameName {
			id.name = path.Base(s.Path)
		}
		return id
	}
	sources := map[identity][]*Side{}
	for _, from := range r.deleted {
		if !r.paired[from] && (sameName || from.Size > 0) {
			id := identify(from)
			sources[id] = append(sources[id], from)
		}
	}
	for _, to := range r.added {
		if id := identify(to); !r.paired[to] && len(sources[id]) > 0 {
			r.pair(sources[id][0], to, 1)
			sources[id] = sources[id][1:]
		}
	}
}

// candidates returns the unpaired sides whose content is worth comparing.
func (r *renamer) candidates(sides []*Side) []*Side {
	return slices.DeleteFunc(slices.Clone(sides), func(s *Side) bool {
		return r.paired[s] || s.isSymlink() || s.Size == 0 || s.Size > MaxSize
	})
}

// pairNamesakes tries the base names that occur once on each side.
func (r *renamer) pairNamesakes(s *scorer) error {
	added := r.candidates(r.added)
	sources, targets := byUniqueName(r.candidates(r.deleted)), byUniqueName(added)
	for _, to := range added {
		name := path.Base(to.Path)
		if sources[name] == nil || targets[name] == nil {
			continue
		}
		score, err := s.score(sources[name], to, minNamesakeSimilarity)
		if err != nil {
			return err
		}
		if score >= minNamesakeSimilarity {
			r.pair(sources[name], to, score)
		}
	}
	return nil
}

// byUniqueName maps a base name that occurs twice to nil.
func byUniqueName(sides []*Side) map[string]*Side {
	named := make(map[string]*Side, len(sides))
	for _, side := range sides {
		name := path.Base(side.Path)
		if _, taken := named[name]; taken {
			side = nil
		}
		named[name] = side
	}
	return named
}

// pairSimilar scores every remaining pair, and takes the best ones first.
func (r *renamer) pairSimilar(s *scorer) error {
	type match struct {
		from, to *Side
		score    float64
	}
	deleted, added := r.candidates(r.deleted), r.candidates(r.added)
	if len(deleted)*len(added) > maxPairs {
		return nil
	}
	var namesakes, others []match
	for _, to := range added {
		for _, from := range deleted {
			score, err := s.score(from, to, minSimilarity)
			switch {
			case err != nil:
				return err
			case score < minSimilarity:
			case path.Base(from.Path) == path.Base(to.Path):
				namesakes = append(namesakes, match{from, to, score})
			default:
				others = append(others, match{from, to, score})
			}
		}
	}
	matches := slices.Concat(namesakes, others) // in this order, so that names break ties
	slices.SortStableFunc(matches, func(a, b match) int { return cmp.Compare(b.score, a.score) })
	for _, m := range matches {
		if !r.paired[m.from] && !r.paired[m.to] {
			r.pair(m.from, m.to, m.score)
		}
	}
	return nil
}

package gitrepo

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"path/filepath"
	"slices"
)

var errBadBitmap = errors.New("its list of deleted entries is corrupt")

// joinSplitIndex applies a split index to the shared one that it names.
//
// The link is the shared file's hash, a bitmap of its deleted entries and a
// bitmap of its replaced ones. A replacement keeps its path and is stored
// without one, so only deletions and entries that have a path matter here.
func (r *Repo) joinSplitIndex(split indexFile) ([]string, error) {
	if len(split.link) < r.format.size() {
		return nil, errTruncated
	}
	id, bitmaps := split.link[:r.format.size()], split.link[r.format.size():]
	var shared indexFile
	if !allZero(id) {
		var err error
		if shared, err = readIndexFile(filepath.Join(r.gitDir, "sharedindex."+hex.EncodeToString(id)), r.format); err != nil {
			return nil, err
		}
	}
	if len(bitmaps) > 0 {
		if err := blankDeleted(shared.paths, bitmaps); err != nil {
			return nil, err
		}
	}
	paths := slices.DeleteFunc(append(shared.paths, split.paths...), func(path string) bool { return path == "" })
	slices.Sort(paths)
	return paths, nil
}

// blankDeleted empties the paths whose bits are set in an EWAH bitmap.
//
// After its length in bits and in words, that is a series of 64-bit markers,
// each followed by literal words. From its low end a marker holds one bit, the
// number of whole words of that bit (32 bits), and the number of literals (31).
func blankDeleted(paths []string, bitmap []byte) error {
	if len(bitmap) < 8 {
		return errBadBitmap
	}
	size := 8 * uint64(binary.BigEndian.Uint32(bitmap[4:]))
	if size > uint64(len(bitmap)-8) {
		return errBadBitmap
	}
	total := uint64(len(paths))
	var position, literals uint64
	for encoded := range slices.Chunk(bitmap[8:8+size], 8) {
		word := binary.BigEndian.Uint64(encoded)
		if literals == 0 {
			end := position + 64*(word>>1&0xffffffff)
			if end > total+64 || word&1 == 1 && end > total {
				return errBadBitmap
			}
			if word&1 == 1 {
				clear(paths[position:end])
			}
			position, literals = end, word>>33
			continue
		}
		for i := position; word != 0; i, word = i+1, word>>1 {
			if i >= total {
				return errBadBitmap
			}
			if word&1 == 1 {
				paths[i] = ""
			}
		}
		position, literals = position+64, literals-1
	}
	if literals > 0 {
		return errBadBitmap
	}
	return nil
}

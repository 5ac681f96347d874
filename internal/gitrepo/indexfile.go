package gitrepo

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// An index file, as gitformat-index(5) has it, with big-endian numbers:
//
//	"DIRC", version, number of entries      4 bytes each
//	entries, sorted by path:
//	    stat data and mode                  40 bytes
//	    object id                           20 or 32 bytes
//	    flags, and more if those say so     2 or 4 bytes
//	    versions 2, 3: the path, and 1 to 8 NULs up to a multiple of 8 bytes
//	    version 4: how much to cut from the previous path, what to add, a NUL
//	extensions: name, size, data
//	hash of all the above, or zeros under index.skipHash
const (
	indexHeaderSize = 12
	entryStatSize   = 40
	flagExtended    = 0x4000
	flagPathLength  = 0x0fff // all ones for a path that is longer still

	// maxIndexSize allows for about two million paths. It limits both the file
	// and its paths when spelled out, which version 4 could inflate hugely.
	maxIndexSize = 256 << 20
)

var errTruncated = errors.New("it ends too early")

// objectFormat is the hash function of a repository.
type objectFormat uint8

const (
	formatSHA1 objectFormat = iota
	formatSHA256
)

func (f objectFormat) size() int {
	if f == formatSHA256 {
		return sha256.Size
	}
	return sha1.Size
}

func (f objectFormat) hashes(data, want []byte) bool {
	if f == formatSHA256 {
		return sha256.Sum256(data) == [sha256.Size]byte(want)
	}
	return sha1.Sum(data) == [sha1.Size]byte(want)
}

// indexFile is one decoded file, which may be half of a split index.
type indexFile struct {
	paths []string // one for each entry, so a conflicted path repeats
	link  []byte   // the extension that names the other half
}

func readIndexFile(path string, format objectFormat) (indexFile, error) {
	data, err := readRegular(path, maxIndexSize)
	if err != nil {
		return indexFile{}, err
	}
	file, err := decodeIndex(data, format)
	if err != nil {
		return indexFile{}, fmt.Errorf("git index %s is corrupt: %w", path, err)
	}
	return file, nil
}

func decodeIndex(data []byte, format objectFormat) (file indexFile, err error) {
	if len(data) < indexHeaderSize+format.size() {
		return file, errTruncated
	}
	body, sum := data[:len(data)-format.size()], data[len(data)-format.size():]
	if string(body[:4]) != "DIRC" {
		return file, errors.New("it has no index signature")
	}
	version, count := binary.BigEndian.Uint32(body[4:]), binary.BigEndian.Uint32(body[8:])
	if version < 2 || version > 4 {
		return file, fmt.Errorf("version %d is unknown", version)
	}
	if !allZero(sum) && !format.hashes(body, sum) {
		return file, errors.New("its checksum does not match")
	}
	var extensions []byte
	if file.paths, extensions, err = decodeEntries(body[indexHeaderSize:], version, count, format); err != nil {
		return file, err
	}
	if file.link, err = findLink(extensions); err != nil {
		return file, err
	}
	if file.link == nil && !slices.IsSorted(file.paths) {
		return file, errors.New("its paths are out of order")
	}
	return file, nil
}

func decodeEntries(data []byte, version, count uint32, format objectFormat) (paths []string, rest []byte, err error) {
	fixedSize := entryStatSize + format.size() + 2
	if uint64(count) > uint64(len(data)/fixedSize) {
		return nil, nil, errTruncated
	}
	paths = make([]string, count)
	// All paths share one buffer, which is enough unless version 4 compressed them.
	var arena strings.Builder
	arena.Grow(len(data) - len(paths)*fixedSize)
	previous := ""
	for i := range paths {
		if len(data) < fixedSize+2 {
			return nil, nil, errTruncated
		}
		flags := binary.BigEndian.Uint16(data[fixedSize-2:])
		at := fixedSize
		if flags&flagExtended != 0 {
			at += 2
		}
		shared := ""
		if version == 4 {
			cut, size := decodeOffset(data[at:], len(previous))
			if size == 0 {
				return nil, nil, fmt.Errorf("entry %d has a bad path prefix", i)
			}
			shared, at = previous[:len(previous)-cut], at+size
		}
		length := bytes.IndexByte(data[at:], 0)
		end := at + length + 1
		if version < 4 {
			end = (end + 7) &^ 7
		}
		if length < 0 || end > len(data) {
			return nil, nil, errTruncated
		}
		if min(len(shared)+length, flagPathLength) != int(flags&flagPathLength) {
			return nil, nil, fmt.Errorf("entry %d has a path of the wrong length", i)
		}
		start := arena.Len()
		if start+len(shared)+length > maxIndexSize {
			return nil, nil, ErrTooLarge
		}
		if arena.Cap()-start < len(shared)+length {
			arena.Grow(len(shared) + length) // doubles, where a write would grow by a quarter
		}
		arena.WriteString(shared)
		arena.Write(data[at : at+length])
		previous = arena.String()[start:]
		paths[i], data = previous, data[end:]
	}
	return paths, data, nil
}

// decodeOffset reads git's variable-length number, in which each further byte
// also adds one. The size is 0 if the number is cut off or over the limit.
func decodeOffset(data []byte, limit int) (n, size int) {
	for i, c := range data {
		if n = n<<7 | int(c&0x7f); n > limit {
			break
		}
		if c < 0x80 {
			return n, i + 1
		}
		n++
	}
	return 0, 0
}

// findLink walks the extensions and returns that of a split index, if any.
func findLink(data []byte) (link []byte, err error) {
	for len(data) > 0 {
		if len(data) < 8 || uint64(binary.BigEndian.Uint32(data[4:])) > uint64(len(data)-8) {
			return nil, errTruncated
		}
		end := 8 + int(binary.BigEndian.Uint32(data[4:]))
		switch name := data[:4]; {
		case string(name) == "link":
			link = data[8:end]
		case string(name) == "sdir": // only announces sparse directory entries
		case name[0] < 'A' || name[0] > 'Z': // a capital marks an optional one
			return nil, fmt.Errorf("it needs the unknown extension %q", name)
		}
		data = data[end:]
	}
	return link, nil
}

func allZero(data []byte) bool { return bytes.Count(data, []byte{0}) == len(data) }

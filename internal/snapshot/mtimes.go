package snapshot

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cairn-workspaces/cairn/internal/listing"
)

const mtimesEnding = ".mtimes"

// mtimes decides the mtime of each copy. BuildKit sends a file again only if its size or
// mtime differs from last time, so one whose bytes alone have changed gets a new mtime.
// It keeps that in later snapshots, as the builder may never have seen this one.
type mtimes struct {
	path         string
	earlier, now map[string]int64 // by version of a file
	present      int64
}

// recallShapes reads what the last snapshot of each shape held, since a builder's cache
// goes by path alone.
func (m *maker) recallShapes() {
	own := seenPrefix + m.shape()
	m.mtimes = &mtimes{path: m.books(own + mtimesEnding), earlier: map[string]int64{}, now: map[string]int64{}, present: time.Now().UnixNano()}
	kept, _ := names(m.books("")) // with none, each file keeps its own mtime
	var listings []fs.FileInfo
	for _, name := range kept {
		if strings.HasPrefix(name, seenPrefix) && !strings.Contains(name, ".") {
			if info, err := os.Stat(m.books(name)); err == nil {
				listings = append(listings, info)
			}
		}
	}
	slices.SortFunc(listings, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, info := range listings {
		if data, err := os.ReadFile(m.books(info.Name() + mtimesEnding)); err == nil {
			var given map[string]int64
			_ = json.Unmarshal(data, &given) // a damaged one is as none
			maps.Copy(m.mtimes.earlier, given)
		}
	}
	m.sent = sync.OnceValue(func() (sent *listing.Node) {
		for _, info := range listings {
			if info.Name() == own {
				sent = overlay(sent, m.previous())
			} else {
				sent = overlay(sent, load(m.books(info.Name())))
			}
		}
		return sent
	})
	go m.sent()
}

// overlay returns newer, with the paths that only older has.
func overlay(older, newer *listing.Node) *listing.Node {
	if !older.IsDir() || !newer.IsDir() {
		return cmp.Or(newer, older)
	}
	both := &listing.Node{Name: newer.Name, Kind: listing.Dir}
	for before, after := range listing.Pairs(older, newer) {
		both.Children = append(both.Children, overlay(before, after))
	}
	return both
}

// of returns the mtime for a node, given the one at its path in the last snapshot's source.
func (m *mtimes) of(node, last *listing.Node) int64 {
	disguised := last.IsFile() && last.Size == node.Size && last.MTime == node.MTime && last.Hash != node.Hash
	if !disguised && len(m.earlier) == 0 {
		return node.MTime
	}
	version := fmt.Sprintf("%q %d %x", node.Name, node.MTime, node.Hash[:])
	given, known := m.earlier[version]
	switch {
	case disguised:
		given = m.present
	case !known:
		return node.MTime
	}
	m.now[version] = given
	return given
}

func (m *mtimes) save() {
	if len(m.now)+len(m.earlier) > 0 {
		data, _ := json.Marshal(m.now)        // such a map always encodes
		_ = os.WriteFile(m.path, data, 0o600) // this snapshot is right without it
	}
}

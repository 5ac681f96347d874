package snapshot

import (
	"encoding/json"
	"fmt"
	"os"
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

func loadMTimes(path string) *mtimes {
	m := &mtimes{path: path, now: map[string]int64{}, present: time.Now().UnixNano()}
	if data, err := os.ReadFile(path); err == nil {
		_ = json.Unmarshal(data, &m.earlier) // a damaged one is as none
	}
	return m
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

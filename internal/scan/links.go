package scan

import (
	"slices"

	"github.com/cairn-workspaces/cairn/internal/listing"
)

// numberLinks turns the inode that readers left in Link into the number that the
// file's names share. A file keeps its number where it can, since a new one would be
// a change to save, and could put another writer behind.
func (s *Scanner) numberLinks(jobs []*job, known *listing.Node) {
	isLinked := func(j *job) bool { return j.node != nil && (j.node.Link != 0 || j.old.IsFile() && j.old.Link != 0) }
	if !slices.ContainsFunc(jobs, isLinked) {
		return
	}
	numbers := map[uint64]uint64{} // by inode
	names, claimed := map[uint64]int{}, map[uint64]bool{}
	for node := range known.Nodes() {
		if node.Link == 0 {
			continue
		}
		if names[node.Link]++; node.Stamp.Inode != 0 {
			numbers[node.Stamp.Inode], claimed[node.Link] = node.Link, true
		}
	}
	// The salt keeps this disk's inodes apart from those of the disks before.
	salt := s.info.Inode<<32 ^ uint64(s.root.Born()) | 1<<63
	for _, j := range jobs {
		if !isLinked(j) {
			continue
		}
		var had uint64
		if listing.SameContent(j.old, j.node) {
			had = j.old.Link
		}
		switch inode := j.node.Link; {
		case inode == 0 && names[had] == 1: // its other names were outside the tree
			j.node.Link = had
		case inode == 0:
		case numbers[inode] != 0:
			j.node.Link = numbers[inode]
		case had != 0 && !claimed[had]:
			j.node.Link, numbers[inode], claimed[had] = had, had, true
		default:
			j.node.Link, numbers[inode] = inode^salt, inode^salt
		}
	}
}

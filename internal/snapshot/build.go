package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cairn-workspaces/cairn/internal/apply"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// wanted returns the listing to build, in nodes that are not the source's, since a
// node holds the stamp of one disk. With settled, what is not source stays as built.
func (m *maker) wanted(seen, built, previous *listing.Node, settled bool) *listing.Node {
	dir := *seen
	dir.Stamp, dir.Children = listing.Stamp{}, make([]*listing.Node, 0, len(seen.Children))
	for node, copied := range listing.Pairs(seen, built) {
		if node == nil {
			continue
		}
		var earlier *listing.Node
		if previous != seen {
			earlier = previous.Child(node.Name)
		}
		mtime := m.mtimes.of(node, earlier)
		switch {
		case settled && copied != nil && copied.Kind == node.Kind && classIn(seen, node) != pack.Source && !m.again[node]:
		case node.IsDir():
			if previous == seen {
				earlier = node
			}
			copied = m.wanted(node, copied, earlier, settled)
		case !listing.SameContent(node, copied) || node.IsFile() && node.Hash == (wire.Hash{}) || node.Mode != copied.Mode || mtime != copied.MTime || node.Link != copied.Link:
			copied = new(*node)
			copied.MTime, copied.Stamp = mtime, listing.Stamp{}
			if node.IsFile() && node.Hash == (wire.Hash{}) {
				copied.Hash = unknownHash
			}
		}
		dir.Children = append(dir.Children, copied)
	}
	return &dir
}

// copyChanges makes the copy equal what a scan found. It returns the source, and
// the databases, of which that did not get one whole version.
func (f *freezer) copyChanges(ctx context.Context, found *scan.Result, first bool) (unsure []string, err error) {
	for _, note := range found.Skipped {
		if note.Class == pack.Source {
			return nil, fmt.Errorf("read %s: %s", wire.Path(filepath.Join(f.options.Root, note.Path)), note.Reason)
		} else if first {
			f.leftOut(note.Path, "unreadable: "+note.Reason)
		}
	}
	if len(found.Unsettled) > 0 && !first && len(f.torn.paths) == 0 { // there is no point in copying yet
		if unsure = f.mustRetry(found.Unsettled); len(unsure) > 0 {
			return unsure, nil
		}
	}
	left := func(string, string) {}
	if first {
		left = f.leftOut
	}
	f.again = map[*listing.Node]bool{}
	for path := range f.torn.paths {
		f.again[f.seen.Find(path)] = true
	}
	to := f.wanted(f.selector.prune("", f.seen, left), f.built, f.sent(), !first)
	c := newCopier(f.source, f.seen, apply.Workers(f.dir))
	defer c.close()
	options := apply.Options{Root: f.dir, RootPath: f.tmp, From: f.built, To: to, InPlace: true, Copy: c.copy}
	if first {
		options.Progress = f.Progress
	}
	if _, err := apply.Run(ctx, options); err != nil {
		return nil, err
	}
	f.torn.reset()
	if f.before, f.built = f.built, to; first {
		takeHashes(f.seen, to)
	}
	for _, note := range c.unreadable {
		f.leftOut(note.Path, "unreadable: "+note.Reason)
	}
	if len(c.gone) > 0 { // they were copied as empty files
		f.seen = without(f.seen, func(node *listing.Node) bool { return c.gone[node] })
		options.From, options.To = to, without(to, func(node *listing.Node) bool { return node.Hash == goneHash })
		if _, err := apply.Run(ctx, options); err != nil {
			return nil, err
		}
		f.built = options.To
	}
	return f.mustRetry(append(c.differing, found.Unsettled...)), nil
}

// takeHashes gives the files that a scan did not hash the hashes of their copies.
func takeHashes(seen, built *listing.Node) {
	for node, copied := range listing.Pairs(seen, built) {
		switch {
		case node.IsDir():
			takeHashes(node, copied)
		case !node.IsFile() || node.Hash != (wire.Hash{}):
		case copied.IsFile() && copied.Hash != goneHash:
			node.Hash = copied.Hash
		default:
			node.Stamp = listing.Stamp{}
		}
	}
}

// Hashes that no content has: of a file that is yet to be hashed, and of one that
// went before it could be copied. A changed file of the spare has none at all.
var unknownHash, goneHash = wire.Hash{1}, wire.Hash{2}

func without(tree *listing.Node, unwanted func(*listing.Node) bool) *listing.Node {
	return listing.Rewrite(tree, func(node *listing.Node) *listing.Node {
		if unwanted(node) {
			return nil
		}
		if slices.ContainsFunc(node.Children, unwanted) { // its stamp would vouch for the names that are left
			node = new(*node)
			node.Stamp = listing.Stamp{}
		}
		return node
	})
}

// mustRetry picks, of the paths that were busy, those that have to be whole. The
// others are listed.
func (f *freezer) mustRetry(busy []scan.Note) (paths []string) {
	for _, note := range busy {
		dir, name := listing.Split(note.Path)
		database := listing.Join(dir, listing.DatabaseOf(name))
		owner := f.seen.Find(dir).DatabaseFor(name)
		switch isDatabase := note.Database || owner != nil; {
		case note.Class == pack.Source, owner != nil && owner.Class == pack.Source:
			paths = append(paths, note.Path)
		case !f.selector.admits(note.Class):
		case isDatabase && f.torn.add(database):
			paths = append(paths, note.Path)
		default:
			f.description.Busy = append(f.description.Busy, wire.Path(note.Path))
		}
	}
	return paths
}

// addSpecial makes the FIFOs, sockets and devices of a whole tree, as cp -a would.
// Any other selection only notes them.
func (f *freezer) addSpecial(paths []string) error {
	for _, path := range paths {
		var st unix.Stat_t
		from, to := filepath.Join(f.options.Root, path), filepath.Join(f.tmp, path)
		dir, _ := listing.Split(path)
		parent := f.built.Find(dir)
		if !f.All || !parent.IsDir() || unix.Lstat(from, &st) != nil || unix.Mknod(to, uint32(st.Mode), int(st.Rdev)) != nil { //nolint:unconvert // the widths differ between systems
			f.leftOut(path, "a socket, FIFO or device")
			continue
		}
		err := unix.Chmod(to, uint32(st.Mode)&0o777) //nolint:unconvert // as above
		if dir != "" {
			err = cmp.Or(err, f.dir.SetTime(dir, parent.MTime))
		}
		if err != nil {
			return &fs.PathError{Op: "create", Path: to, Err: err}
		}
	}
	return nil
}

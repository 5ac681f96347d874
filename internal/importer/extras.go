package importer

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/gitrepo"
	"github.com/cairn-workspaces/cairn/internal/gitrules"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/mirror"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// This is what the layout keeps beside the repository and the tree.

const modulesDir = "node_modules"

// pointer reads a path of the stage, if it is an LFS pointer.
func (s *stage) pointer(path string) (id wire.Hash, size int64, is bool) {
	if info := s.lstat(path); info == nil || !info.Mode().IsRegular() || info.Size() >= gitview.MaxPointer {
		return id, 0, false
	}
	text, _ := s.root.ReadFile(path) // the scan lists what cannot be read
	return gitview.ParsePointer(text)
}

// resolvePointers gives each LFS pointer in the stage its content, or notes that there is none.
func (r *run) resolvePointers() error {
	stage := r.disk.stage
	r.disk.pointers = nil
	defer func() { slices.Sort(r.disk.pointers) }()
	return stage.walk("", func(path string, entry fs.DirEntry) (bool, error) {
		id, size, isPointer := stage.pointer(path)
		if !isPointer {
			return entry.Name() != ".git" && entry.Name() != modulesDir, r.ctx.Err()
		}
		open, err := r.findLFS(id, size)
		if errors.Is(err, mirror.ErrNoObject) {
			r.disk.pointers = append(r.disk.pointers, path)
			return false, nil
		} else if err != nil {
			return false, err
		}
		content, err := open()
		if err != nil {
			return false, err
		}
		defer content.Close()
		info := stage.lstat(path)
		return false, stage.write(path, info.Mode(), info.ModTime(), content)
	})
}

// addAssets writes the files that were kept out of git. One that a commit or a current tree has stays as it is.
func (r *run) addAssets(tip *listing.Node, treeIsCurrent bool) error {
	l, stage := r.disk.layout, r.disk.stage
	var passed []string
	for _, asset := range l.assets {
		path, err := cleanPath(asset.Name)
		if err == nil && (store.CheckName(l.assetKey(asset.Name)) != nil || slices.Contains(strings.Split(path, "/"), ".git")) {
			err = unsafePath("no file of a project has such a name")
		}
		_, _, isPointer := stage.pointer(path)
		if there := stage.lstat(path); err == nil && there != nil && (treeIsCurrent || tip.Find(path) != nil) && !isPointer {
			if there.Size() != asset.Size {
				passed = append(passed, path)
			}
			continue
		}
		if err == nil {
			err = r.addAsset(path, asset)
		}
		if why, unsafe := errors.AsType[unsafePath](err); unsafe {
			r.lack(l.assetKey(asset.Name), string(why))
		} else if err != nil {
			return err
		}
	}
	r.warnOf("the tree has other versions of these assets, and those were taken", passed)
	return nil
}

func (r *run) addAsset(path string, asset store.Object) error {
	body, err := r.disk.layout.store.Open(r.ctx, r.disk.layout.assetKey(asset.Name), store.Range{})
	if err != nil {
		return err
	}
	defer body.Close()
	return r.disk.stage.write(path, 0o644, asset.Modified, body)
}

// includeAssets takes out of .git/info/exclude the lines that name one asset each, which is how they were kept out of git.
func (r *run) includeAssets() error {
	const exclude = ".git/info/exclude"
	stage := r.disk.stage
	if r.disk.layout == nil || !stage.isFile(exclude) {
		return nil
	}
	assets := map[string]bool{}
	for _, asset := range r.disk.layout.assets {
		assets[asset.Name] = true
	}
	text, _ := gitrepo.ReadSmall(filepath.Join(stage.path, exclude))
	kept := slices.DeleteFunc(slices.Collect(bytes.Lines(text)), func(line []byte) bool {
		return assets[strings.ReplaceAll(strings.TrimPrefix(strings.TrimSpace(string(line)), "/"), `\`, "")]
	})
	if info, rest := stage.lstat(exclude), slices.Concat(kept...); len(rest) < len(text) {
		return stage.write(exclude, info.Mode(), info.ModTime(), bytes.NewReader(rest))
	}
	return nil
}

// addDeps unpacks the dependencies, unless the tree has its own. The tarball is shared
// among projects, so nothing is taken of it but a node_modules that the project lacks.
func (r *run) addDeps() error {
	l, stage := r.disk.layout, r.disk.stage
	if stage.lstat(modulesDir) != nil {
		return nil
	}
	if l.deps == nil {
		if l.depsProblem != "" {
			r.warnf("%s, so the dependencies must be installed again", l.depsProblem)
		}
		return nil
	}
	added := map[string]bool{}
	_, failure := r.unpack(l.store, l.deps, stage, unpacking{wanted: func(path string) bool {
		start := strings.Index("/"+path+"/", "/"+modulesDir+"/")
		if start < 0 || strings.Contains("/"+path[:start], "/.git/") {
			return false
		}
		top := path[:start+len(modulesDir)]
		if _, seen := added[top]; !seen {
			added[top] = stage.lstat(top) == nil
		}
		return added[top]
	}})
	if errors.Is(failure, errDamaged) {
		r.warnf("%s is damaged, so the dependencies must be installed again", l.deps.Name)
	} else if failure != nil {
		return fmt.Errorf("%s: %w", l.deps.Name, failure)
	}
	defer stage.changed()
	for top, written := range added {
		var err error
		if written && failure != nil && stage.lstat(top) != nil {
			err = stage.root.RemoveAll(top)
		} else if written && stage.isDir(top) {
			err = stage.disarmBelow(top)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// unexported returns the part of the tip that `git archive` leaves out, by the attributes in the stage.
func (r *run) unexported(tip, onDisk *listing.Node) *listing.Node {
	// The matcher knows one attribute, so export-ignore goes by that name.
	const mark = "unexported"
	asFilter := strings.NewReplacer("-export-ignore", "-filter", "export-ignore", "filter="+mark, "filter", "other")
	var pick func(dir string, tree *listing.Node, rules *gitrules.Attributes) *listing.Node
	pick = func(dir string, tree *listing.Node, rules *gitrules.Attributes) *listing.Node {
		var text []byte
		if path := listing.Join(dir, ".gitattributes"); onDisk.Find(path).IsFile() {
			text, _ = gitrepo.ReadSmall(filepath.Join(r.disk.stage.path, path))
		} else if file := tip.Find(path); file != nil && gitview.AddsTo(file) { // it may be left out itself
			text, _ = r.dir.Log.Reader.Load(r.ctx, file.Pieces)
		}
		rules = rules.Push(dir, []byte(asFilter.Replace(string(text))))
		picked := *tree
		picked.Children = nil
		for _, node := range tree.Children {
			path := listing.Join(dir, node.Name)
			if filter, _ := rules.Filter(path); filter == mark {
				picked.Children = append(picked.Children, node)
			} else if node.IsDir() {
				if below := pick(path, node, rules); len(below.Children) > 0 {
					picked.Children = append(picked.Children, below)
				}
			}
		}
		return &picked
	}
	return pick("", tip, nil)
}

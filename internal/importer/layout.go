package importer

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// The keys of the layout.
const (
	repoKey     = "repo.git.tar.gz"
	treeKey     = "project-src.tar.gz"
	depsHashKey = "deps-hash.txt"
	assetsKey   = "assets"
	depsCache   = "_deps-cache"
)

// Bucket opens the part of a bucket or a directory that lies below a prefix, which may be empty.
type Bucket func(prefix string) (store.Store, error)

// Projects returns the names that may be projects, in order.
func (open Bucket) Projects(ctx context.Context) ([]string, error) {
	top, err := open("")
	if err != nil {
		return nil, err
	}
	names, err := top.Roots(ctx)
	return slices.DeleteFunc(names, func(name string) bool { return name == depsCache }), err
}

// IsProject reports whether the bucket's top is itself a project's prefix.
func (open Bucket) IsProject(ctx context.Context) (bool, error) {
	top, err := open("")
	if err != nil {
		return false, err
	}
	for _, key := range []string{treeKey, repoKey} {
		if object, err := stat(ctx, top, key); object != nil || err != nil {
			return err == nil, err
		}
	}
	return false, nil
}

// stat returns an object under its full name, or nil if the store says that there is none.
func stat(ctx context.Context, from store.Store, name string) (*store.Object, error) {
	const near = 16
	dir, base := path.Split(name)
	objects, err := from.List(ctx, strings.TrimSuffix(dir, "/"), base[:len(base)-1], near)
	for _, object := range objects {
		if object.Name == base {
			object.Name = name
			return &object, nil
		}
	}
	return nil, err
}

// Layout is a project in the tarball layout.
type Layout struct {
	Bucket          Bucket
	Project, Branch string

	store            store.Store
	repo, tree, deps *store.Object // under their full names, and nil if they are missing
	depsProblem      string
	assets           []store.Object // under their paths
}

func (l *Layout) survey(ctx context.Context) (digest wire.Hash, err error) {
	if l.store, err = l.Bucket(""); err != nil {
		return digest, err
	}
	objects, err := l.store.List(ctx, l.Project, "", 0)
	if err != nil {
		return digest, err
	}
	named := map[string]*store.Object{}
	for _, object := range objects {
		named[object.Name] = &store.Object{Name: l.Project + "/" + object.Name, Size: object.Size, Modified: object.Modified}
	}
	l.repo, l.tree, l.assets = named[repoKey], named[treeKey], nil
	if err := l.listAssets(ctx, ""); err != nil {
		return digest, err
	}
	if l.repo == nil && l.tree == nil && len(l.assets) == 0 {
		return digest, fmt.Errorf("%w: %s/ has no %s, %s or %s/", ErrNoProject, l.Project, repoKey, treeKey, assetsKey)
	}
	if err := l.findDeps(ctx, named); err != nil {
		return digest, err
	}
	sum := sha256.New()
	fmt.Fprintln(sum, l.Branch)
	add := func(object store.Object) {
		fmt.Fprintf(sum, "%q %d %d\n", object.Name, object.Size, object.Modified.UnixNano())
	}
	for _, object := range []*store.Object{l.repo, l.tree, l.deps} {
		if object != nil {
			add(*object)
		}
	}
	for _, asset := range l.assets {
		add(asset)
	}
	return wire.Hash(sum.Sum(nil)), nil
}

func (l *Layout) assetKey(path string) string { return l.Project + "/" + assetsKey + "/" + path }

// listAssets adds the assets below a directory, which is empty or ends in a slash.
func (l *Layout) listAssets(ctx context.Context, dir string) error {
	prefix := strings.TrimSuffix(l.assetKey(dir), "/")
	if store.CheckName(prefix) != nil { // it will be listed as missing
		l.assets = append(l.assets, store.Object{Name: dir})
		return nil
	}
	objects, err := l.store.List(ctx, prefix, "", 0)
	if err != nil {
		return err
	}
	for _, object := range objects {
		object.Name = dir + object.Name
		l.assets = append(l.assets, object)
	}
	below, err := l.Bucket(prefix)
	if err != nil {
		return err
	}
	dirs, err := below.Roots(ctx)
	if errors.Is(err, store.ErrNoStore) { // a directory that is missing, in a source that has just answered
		return nil
	}
	for i := 0; i < len(dirs) && err == nil; i++ {
		err = l.listAssets(ctx, dir+dirs[i]+"/")
	}
	return err
}

func (l *Layout) findDeps(ctx context.Context, named map[string]*store.Object) error {
	const longest = 200
	if named[depsHashKey] == nil {
		return nil
	}
	text, err := store.ReadAll(ctx, l.store, named[depsHashKey].Name, longest)
	if err != nil && !errors.Is(err, store.ErrTooLarge) {
		return err
	}
	hash := strings.TrimSpace(strings.TrimPrefix(string(text), "\uFEFF"))
	if hash == "" || strings.Trim(strings.ToLower(hash), "abcdefghijklmnopqrstuvwxyz0123456789_-.") != "" {
		l.depsProblem = depsHashKey + " holds no hash"
		return nil
	}
	for _, ending := range []string{".tar.zst", ".tar.gz"} {
		if l.deps, err = stat(ctx, l.store, depsCache+"/"+hash+ending); l.deps != nil || err != nil {
			return err
		}
	}
	if l.deps = named["deps-"+hash+".tar.gz"]; l.deps == nil {
		l.depsProblem = fmt.Sprintf("%s names %s, which has no tarball", depsHashKey, hash)
	}
	return nil
}

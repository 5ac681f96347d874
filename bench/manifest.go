package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// walk visits the directories, files and symlinks below root, parents first,
// by their relative paths.
func walk(root string, visit func(path string, info fs.FileInfo) error) error {
	return filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == root || info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
			return err
		}
		return visit(path[len(root)+1:], info)
	})
}

// manifest describes each path of a tree: its type, mode, mtime and content.
type manifest map[string]string

func readManifest(ctx context.Context, root string) (manifest, error) {
	found := manifest{}
	var files []string
	err := walk(root, func(path string, info fs.FileInfo) (err error) {
		var target string
		if info.Mode().IsRegular() {
			files = append(files, path)
		} else if !info.IsDir() {
			target, err = os.Readlink(filepath.Join(root, path))
		}
		found[path] = fmt.Sprintf("%v, mtime %d, %s", info.Mode(), info.ModTime().UnixNano(), target)
		return cmp.Or(err, ctx.Err())
	})
	if err != nil {
		return nil, err
	}
	hashes, err := inParallel(files, func(path string) (string, error) { return hashFile(filepath.Join(root, path)) })
	for i, path := range files {
		found[path] += hashes[i]
	}
	return found, err
}

func hashFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, f)
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

// check fails, with a few examples, if the tree at root is not the one described.
func (want manifest) check(ctx context.Context, root string) error {
	got, err := readManifest(ctx, root)
	if err != nil {
		return err
	}
	return want.compare(got)
}

// checkPart is check for a tree that may lack any paths but the required ones.
func (want manifest) checkPart(ctx context.Context, root string, required []string) error {
	got, err := readManifest(ctx, root)
	if err != nil {
		return err
	}
	part := manifest{}
	for _, path := range slices.AppendSeq(slices.Clone(required), maps.Keys(got)) {
		part[path] = want[path]
	}
	return part.compare(got)
}

func (want manifest) compare(got manifest) error {
	var differences []string
	for path, description := range want {
		if got[path] != description {
			differences = append(differences, fmt.Sprintf("%s\n\twas %s\n\tis  %s", path, description, cmp.Or(got[path], "missing")))
		}
	}
	for path := range got {
		if _, ok := want[path]; !ok {
			differences = append(differences, path+" is extra")
		}
	}
	if len(differences) == 0 {
		return nil
	}
	slices.Sort(differences)
	return fmt.Errorf("the tree differs from the original in %d paths:\n%s",
		len(differences), strings.Join(differences[:min(5, len(differences))], "\n"))
}

package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
)

// assemblePart makes a repository, in the working directory, of the files that follow
// the workspace in its arguments.
const assemblePart = `
mkdir app
(cd "$0" && cp -a --parents -t "$OLDPWD/app" -- "$@")
cd app
git init --quiet --template=
git add --all --force
git commit --quiet --message 'Start the app'
git gc --quiet
`

// measureSlowSnapshot uses a part of the source, as cp -a of all would take many minutes.
func measureSlowSnapshot(ctx context.Context, l *lab, out *table) (err error) {
	backing, err := l.newDir()
	if err != nil {
		return err
	}
	files := l.sources[:min(l.nfsFiles, len(l.sources))]
	if _, err := execute(ctx, backing, l.env, append(append(bash(assemblePart), l.workspace), files...)...); err != nil {
		return err
	}
	want, err := readManifest(ctx, filepath.Join(backing, "app"))
	if err != nil {
		return err
	}
	slow, err := l.newDir()
	if err != nil {
		return err
	}
	unmount, err := mountSlowDisk(backing, slow)
	if err != nil {
		return fmt.Errorf("mount a FUSE filesystem: %w", err)
	}
	defer func() { err = errors.Join(err, unmount()) }()
	c, err := newCopier(ctx, l, filepath.Join(slow, "app"))
	if err != nil {
		return err
	}
	results, err := c.compareFirst(ctx, c.source, func(snapshot string) error {
		return want.check(ctx, backing+strings.TrimPrefix(snapshot, slow))
	}, "--all")
	if err != nil {
		return err
	}
	out.compareWithCp(fmt.Sprintf("only %d source files and their .git", len(files)), results, 4)
	return nil
}

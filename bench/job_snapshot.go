package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"
)

var cp = &contender{name: "cp", label: "cp -a"}

// copier makes copies of one directory, with Cairn and with cp. It deletes none, so
// that no copy pays for the inodes that another freed.
type copier struct {
	*machine
	source string
	root   string // holds the copies
	copies int
	shelf  string // of the last snapshot
}

func newCopier(ctx context.Context, l *lab, source string) (*copier, error) {
	m, err := l.newMachine(ctx, cairn, l.volume.dir, l.endpoint(loopback))
	return &copier{machine: m, source: source, root: filepath.Dir(source)}, err
}

func (c *copier) newPlace() string {
	c.copies++
	return filepath.Join(c.root, fmt.Sprint("copy", c.copies))
}

func (c *copier) command(verb string, flags ...string) step {
	return cairnCommand(append([]string{"snapshot", verb, filepath.Base(c.source), "build", "--root", c.root, "--snapshots-dir", c.shelf}, flags...)...)
}

func (c *copier) lastSnapshot() string {
	return filepath.Join(c.shelf, filepath.Base(c.source), "build")
}

// compareFirst times snapshots that have no earlier one to start from, beside cp -a of
// the same files. It calls check with each snapshot.
func (c *copier) compareFirst(ctx context.Context, sameFiles string, check func(snapshot string) error, flags ...string) ([]timings, error) {
	return interleave(c.setup.repeats, 2, func(i int) (time.Duration, error) {
		if i == 1 {
			return c.timed(ctx, func(ctx context.Context, m *machine) ([]byte, error) {
				return m.run(ctx, "cp", "-a", sameFiles, c.newPlace())
			})
		}
		c.shelf = c.newPlace()
		took, err := c.timed(ctx, c.command("create", flags...))
		if err != nil {
			return 0, err
		}
		return took, check(c.lastSnapshot())
	})
}

// timedAgain releases the last snapshot of the whole tree, and times the next after an edit.
func (c *copier) timedAgain(ctx context.Context) (time.Duration, error) {
	if _, err := c.command("release")(ctx, c.machine); err != nil {
		return 0, err
	}
	if _, err := c.editor.edit(c.source); err != nil {
		return 0, err
	}
	took, err := c.timed(ctx, c.command("create", "--all"))
	if err != nil {
		return 0, err
	}
	want, err := readManifest(ctx, c.source)
	if err != nil {
		return 0, err
	}
	return took, want.check(ctx, c.lastSnapshot())
}

func (t *table) compareWithCp(what string, results []timings, goal float64) {
	t.compare(what, []*contender{cairn, cp}, results, goals{{cp.name, what}: goal})
}

func measureSnapshot(ctx context.Context, l *lab, out *table) error {
	source, err := l.copyWorkspace(ctx)
	if err != nil {
		return err
	}
	c, err := newCopier(ctx, l, source)
	if err != nil {
		return err
	}
	want, err := readManifest(ctx, source)
	if err != nil {
		return err
	}
	c.shelf = c.newPlace() // for a snapshot that gives cp the same files to copy
	if _, err := c.command("create")(ctx, c.machine); err != nil {
		return err
	}
	part, err := c.compareFirst(ctx, c.lastSnapshot(), func(snapshot string) error { return want.checkPart(ctx, snapshot, l.sources) })
	if err != nil {
		return err
	}
	whole, err := c.compareFirst(ctx, source, func(snapshot string) error { return want.check(ctx, snapshot) }, "--all")
	if err != nil {
		return err
	}
	again, err := interleave(l.repeats, 1, func(int) (time.Duration, error) { return c.timedAgain(ctx) })
	if err != nil {
		return err
	}
	out.compareWithCp("first --all", whole, 1.5)
	out.compareWithCp("default", part, 1)
	out.compareWithCp("--all again", append(again, whole[1]), 8)
	return nil
}

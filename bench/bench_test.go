package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// floorCopy returns a small tree's manifest, and the floor's copy of that tree.
func floorCopy(t *testing.T) (manifest, string) {
	t.Helper()
	from, to := t.TempDir(), t.TempDir()
	err := errors.Join(
		os.MkdirAll(filepath.Join(from, "a", "empty"), 0o750),
		os.WriteFile(filepath.Join(from, "a", "file"), []byte("one"), 0o600),
		os.Chtimes(filepath.Join(from, "a", "file"), time.Time{}, time.Unix(1e9, 0)),
		os.WriteFile(filepath.Join(from, "tool"), nil, 0o755),
		os.Symlink("nowhere", filepath.Join(from, "link")),
	)
	want, readErr := readManifest(t.Context(), from)
	tree, loadErr := loadTree(from)
	if err := errors.Join(err, readErr, loadErr, tree.writeTo(to)); err != nil {
		t.Fatal(err)
	}
	return want, to
}

func TestFloorWritesTheSameTree(t *testing.T) {
	want, dir := floorCopy(t)
	if err := want.check(t.Context(), dir); err != nil || len(want) != 5 {
		t.Errorf("%d paths: %v", len(want), err)
	}
}

func TestManifestSeesEveryDifference(t *testing.T) {
	for name, damage := range map[string]func(file string) error{
		"content": func(file string) error {
			return errors.Join(os.WriteFile(file, []byte("two"), 0), os.Chtimes(file, time.Time{}, time.Unix(1e9, 0)))
		},
		"mode":    func(file string) error { return os.Chmod(file, 0o644) },
		"mtime":   func(file string) error { return os.Chtimes(file, time.Time{}, time.Unix(2e9, 0)) },
		"missing": os.Remove,
		"extra":   func(file string) error { return os.WriteFile(file+"2", nil, 0o600) },
	} {
		want, dir := floorCopy(t)
		if err := damage(filepath.Join(dir, "a", "file")); err != nil {
			t.Fatal(err)
		}
		if err := want.check(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "a/file") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestVerdictsFollowMedians(t *testing.T) {
	contenders := []*contender{cairn, {name: "gzip"}, {name: "zstd"}, {name: "restic"}, floor}
	results := []timings{{100, 900, 90}, {260}, {130, 150}, {600}, {79}}
	var out table
	out.compare(proxied, contenders, results, coldGoals)
	for i, want := range []string{"", "met", "MISSED", "", "MISSED"} {
		if !strings.HasSuffix(out.rows[i], "\t"+want) {
			t.Errorf("row %q should end in %q", out.rows[i], want)
		}
	}
	if out.met != 1 || out.targets != 3 {
		t.Errorf("%d of %d met, want 1 of 3", out.met, out.targets)
	}
}

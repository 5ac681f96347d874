package scan

import (
	"fmt"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Explain returns the verdict for one path, which need not exist. A trailing
// slash makes such a path a directory.
func Explain(root fsys.Dir, options Options, path string) (classify.Verdict, error) {
	s, err := newScanner(root, options)
	if err != nil {
		return classify.Verdict{}, err
	}
	cursor := fsys.NewCursor(root)
	defer cursor.Close()
	stat := func(path string) (fsys.Info, error) {
		dir, name, err := cursor.Parent(path)
		if err != nil {
			return fsys.Info{}, err
		}
		return dir.Stat(name)
	}
	at, old := "", options.Known
	has := func(name string) bool { _, err := stat(listing.Join(at, name)); return err == nil }
	scope := classify.Root(options.Root, s.rules(), has)
	var verdict classify.Verdict
	for path != "" && verdict.Class != pack.Scratch {
		name, rest, isDir := strings.Cut(path, "/")
		path, at, old = rest, listing.Join(at, name), old.Child(name)
		info, err := stat(at)
		if err != nil && !fsys.IsGone(err) {
			return verdict, fmt.Errorf("read %s: %w", wire.Path(at), err)
		}
		isDir = isDir || info.IsDir()
		switch verdict = scope.Classify(name, isDir, old); {
		case err == nil && s.leavesOut(info, &verdict):
		case isDir && verdict.Class != pack.Scratch:
			scope, verdict = scope.Enter(name, verdict, old, has)
		case info.IsFile():
			verdict = explainFile(cursor, at, verdict)
		}
	}
	return verdict, nil
}

// explainFile adds what only a file's content, or its neighbour's, can tell.
func explainFile(cursor *fsys.Cursor, path string, verdict classify.Verdict) classify.Verdict {
	dir, name, err := cursor.Parent(path)
	if err != nil {
		return verdict
	}
	switch database := databaseBeside(dir, name); {
	case database != "" && name == database+listing.SharedMemory:
		return classify.Verdict{Class: pack.Scratch, Reason: classify.DatabaseIndex}
	case database != "":
		return sidecarVerdict(verdict)
	case isDatabase(dir, name):
		return databaseVerdict(verdict)
	}
	return verdict
}

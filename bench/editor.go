package main

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const filesPerTurn = 3

// editableFiles returns the tracked text files of a workspace.
func editableFiles(ctx context.Context, dir string, env []string) ([]string, error) {
	listed, err := execute(ctx, dir, env, "git", "grep", "-I", "--files-with-matches", "--null", "")
	if err != nil {
		return nil, err
	}
	files := slices.DeleteFunc(strings.Split(string(listed), "\x00"), func(name string) bool {
		// A stray line in a file of rules could change what is saved.
		return name == "" || strings.HasPrefix(filepath.Base(name), ".")
	})
	if len(files) < filesPerTurn {
		return nil, fmt.Errorf("%s needs at least %d tracked text files to edit", dir, filesPerTurn)
	}
	return files, nil
}

// editor stands in for the agent. Editors with one seed make the same edits.
type editor struct {
	files  []string
	random *rand.Rand
	// keepIn, if set, is a directory that gets each version that an edit replaces.
	keepIn string
}

func newEditor(files []string, seed uint64) *editor {
	return &editor{files: files, random: rand.New(rand.NewPCG(seed, 0))}
}

// edit inserts a line somewhere in each of a few files under dir, and returns
// their total size.
func (e *editor) edit(dir string) (size int64, err error) {
	for _, pick := range e.random.Perm(len(e.files))[:filesPerTurn] {
		path := filepath.Join(dir, e.files[pick])
		text, err := os.ReadFile(path)
		if err == nil && e.keepIn != "" {
			err = os.WriteFile(filepath.Join(e.keepIn, fmt.Sprintf("%06d-%09d", pick, len(text))), text, 0o644)
		}
		if err != nil {
			return 0, err
		}
		lineStart := bytes.LastIndexByte(text[:e.random.IntN(len(text)+1)], '\n') + 1
		text = slices.Insert(text, lineStart, fmt.Appendf(nil, "// edited, %016x\n", e.random.Uint64())...)
		if err := os.WriteFile(path, text, 0o644); err != nil {
			return 0, err
		}
		size += int64(len(text))
	}
	return size, nil
}

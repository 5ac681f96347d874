package treetest

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

// Files is content by path.
type Files map[string]string

// Write writes files below root, with the directories that they need.
func Write(t testing.TB, root string, files Files) {
	t.Helper()
	for path, content := range files {
		WriteFile(t, filepath.Join(root, path), content)
	}
}

// WriteFile writes one file, with the directories that it needs.
func WriteFile(t testing.TB, path, content string) {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(t, os.WriteFile(path, []byte(content), 0o644))
}

// Noise returns bytes that do not compress, and are the same for the same seed.
func Noise(seed uint64, size int) string {
	source, noise := rand.NewPCG(seed, 0), make([]byte, size)
	for i := range noise {
		noise[i] = byte(source.Uint64())
	}
	return string(noise)
}

// Dir returns a new directory that goes with the test. Its path has no symlink.
func Dir(t testing.TB) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	Must(t, err)
	return dir
}

// Pick returns one of the choices.
func Pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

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
		file := filepath.Join(root, path)
		Must(t, os.MkdirAll(filepath.Dir(file), 0o755))
		Must(t, os.WriteFile(file, []byte(content), 0o644))
	}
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

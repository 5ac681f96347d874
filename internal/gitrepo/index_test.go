package gitrepo

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

// track puts paths in the index without files, so any name will do on any disk.
func track(t testing.TB, dir, mode string, stage int, paths ...string) {
	t.Helper()
	id := git(t, dir).Feed(mode, "hash-object", "-w", "--stdin")
	var input strings.Builder
	for _, path := range paths {
		fmt.Fprintf(&input, "%s %s %d\t%s\x00", mode, id, stage, path)
	}
	git(t, dir).Feed(input.String(), "update-index", "-z", "--index-info")
}

func manyPaths(n int) (paths []string) {
	for i := range n {
		paths = append(paths, fmt.Sprintf("src/feature%02d/component%04d.tsx", i%40, i))
	}
	return paths
}

func lookUp(ix Index, path string) bool {
	names := strings.Split(path, "/")
	for _, name := range names[:len(names)-1] {
		ix = ix.Sub(name)
	}
	return ix.Has(names[len(names)-1])
}

func checkIndex(t *testing.T, dir string) Index {
	t.Helper()
	ix, err := Open(dir).Index()
	must(t, err)
	want := strings.Split(strings.TrimSuffix(git(t, dir).Run("ls-files", "-z", "--sparse"), "\x00"), "\x00")
	if !slices.Equal(ix.paths, want) {
		t.Fatalf("read %d paths, which are not the %d that git lists", len(ix.paths), len(want))
	}
	for _, path := range want {
		if !strings.HasSuffix(path, "/") && !lookUp(ix, path) || lookUp(ix, path+"~") {
			t.Fatalf("wrong answer at or next to %q", path)
		}
	}
	return ix
}

func TestIndexAgreesWithGit(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		for _, version := range []string{"2", "4"} {
			t.Run(format+"/v"+version, func(t *testing.T) {
				dir := initRepo(t, isolate(t)+"/r", "--object-format="+format)
				git(t, dir).Run("config", "index.version", version)
				git(t, dir).Run("config", "index.threads", "3") // adds extensions, and restarts version 4's prefixes
				git(t, dir).Run("config", "splitIndex.maxPercentChange", "100")
				paths := manyPaths(600)
				track(t, dir, "100644", 0, paths...)
				track(t, dir, "100644", 0, "a.b", "a/b", "a0", "a-/c", "new\nline", "\xff/\xfe", strings.Repeat("long/", 900)+"x")
				track(t, dir, "160000", 0, "module")
				git(t, dir).Run("write-tree")
				checkIndex(t, dir)

				treetest.WriteFile(t, dir+"/intended", "x")
				git(t, dir).Run("add", "-N", "intended") // needs version 3
				track(t, dir, "100644", 2, "conflict")
				track(t, dir, "100644", 3, "conflict")
				checkIndex(t, dir)

				git(t, dir).Run("update-index", "--split-index")
				checkIndex(t, dir)
				slices.Sort(paths)
				track(t, dir, "0", 0, append(paths[200:450:450], paths[3], paths[599])...) // mode 0 removes
				track(t, dir, "100755", 0, paths[7], paths[300], "added", "src/added")
				if file, err := readIndexFile(dir+"/.git/index", Open(dir).format); err != nil || file.link == nil {
					t.Fatalf("the index is not split: %v", err)
				}
				checkIndex(t, dir)

				shared, err := filepath.Glob(dir + "/.git/sharedindex.*")
				must(t, err)
				for _, path := range shared {
					must(t, os.Remove(path))
				}
				if _, err := Open(dir).Index(); err == nil {
					t.Error("half of a split index passed for the whole")
				}
			})
		}
	}
}

func TestSparseIndex(t *testing.T) {
	dir := initRepo(t, isolate(t)+"/r")
	treetest.WriteFile(t, dir+"/in/a", "a")
	treetest.WriteFile(t, dir+"/out/b", "b")
	git(t, dir).Run("add", ".")
	git(t, dir).Run("commit", "-qm", "x")
	git(t, dir).Run("sparse-checkout", "set", "--cone", "--sparse-index", "in")
	out := checkIndex(t, dir).Sub("out")
	if out.Empty() || out.Has("b") || out.Has("") || !out.Sub("b").Empty() {
		t.Errorf("the sparse directory reads as %q", out.paths)
	}
}

func TestSub(t *testing.T) {
	ix := Index{paths: []string{"a", "a-b/c", "a.b", "a/b", "a/c/d", "a0", "ab/c"}}
	a := ix.Sub("a")
	if !slices.Equal(a.paths, []string{"a/b", "a/c/d"}) || !a.Has("b") || a.Has("c") || !a.Sub("c").Has("d") {
		t.Errorf("a holds %q", a.paths)
	}
	if !ix.Sub("a0").Empty() || !ix.Sub("z").Empty() || !(Index{}).Sub("a").Empty() || (Index{}).Has("a") {
		t.Error("found something that is not tracked")
	}
	if n := testing.AllocsPerRun(10, func() { ix.Sub("a").Sub("c").Has("d") }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// sampleIndex returns a repository and the bytes of its index.
func sampleIndex(t testing.TB, entries int, option string) (dir string, data []byte) {
	dir = initRepo(t, isolate(t)+"/r")
	track(t, dir, "100644", 0, manyPaths(entries)...)
	git(t, dir).Run("update-index", option)
	data, err := os.ReadFile(dir + "/.git/index")
	must(t, err)
	return dir, data
}

// withoutChecksum gives what git writes under index.skipHash.
func withoutChecksum(data []byte) []byte {
	data = bytes.Clone(data)
	clear(data[len(data)-sha1.Size:])
	return data
}

func TestMissingUnhashedAndDamagedIndex(t *testing.T) {
	dir, data := sampleIndex(t, 3, "--index-version=2")
	for i := range data {
		flipped := bytes.Clone(data)
		flipped[i] ^= 1
		if _, err := decodeIndex(flipped, formatSHA1); err == nil {
			t.Errorf("a flip in byte %d went unnoticed", i)
		}
		if _, err := decodeIndex(data[:i], formatSHA1); err == nil {
			t.Errorf("a cut at byte %d went unnoticed", i)
		}
	}

	path := dir + "/.git/index"
	treetest.WriteFile(t, path, string(withoutChecksum(data)))
	checkIndex(t, dir)
	git(t, dir).Run("config", "index.skipHash", "true") // unknown before git 2.40
	track(t, dir, "100644", 0, "another")
	checkIndex(t, dir)
	treetest.WriteFile(t, path, "junk")
	if _, err := Open(dir).Index(); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("junk gave %v", err)
	}
	must(t, os.Remove(path))
	if ix, err := Open(dir).Index(); err != nil || !ix.Empty() {
		t.Errorf("no index gave %q, %v", ix.paths, err)
	}
}

func TestIndexThatInflatesIsRefused(t *testing.T) {
	const entries, pathSize = 300, 1 << 20
	data := binary.BigEndian.AppendUint32([]byte("DIRC\x00\x00\x00\x04"), entries)
	suffix := strings.Repeat("a", pathSize)
	for range entries {
		data = append(data, make([]byte, entryStatSize+sha1.Size)...)
		data, suffix = append(data, "\x0f\xff\x00"+suffix+"\x00"...), "a"
	}
	if _, err := decodeIndex(append(data, make([]byte, sha1.Size)...), formatSHA1); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestDecodingAllocatesLittle(t *testing.T) {
	for _, version := range []string{"2", "4"} {
		_, data := sampleIndex(t, 1000, "--index-version="+version)
		n := testing.AllocsPerRun(3, func() {
			_, err := decodeIndex(data, formatSHA1)
			must(t, err)
		})
		if n > 8 {
			t.Errorf("version %s: %v allocations", version, n)
		}
	}
}

func FuzzIndex(f *testing.F) {
	for _, option := range []string{"--index-version=2", "--index-version=4", "--split-index"} {
		_, data := sampleIndex(f, 3, option)
		f.Add(withoutChecksum(data), uint8(formatSHA1))
	}
	f.Fuzz(func(t *testing.T, data []byte, format uint8) {
		file, err := decodeIndex(data, objectFormat(format%2))
		if err != nil || file.link != nil {
			return
		}
		for _, path := range file.paths {
			if path != "" && !strings.HasSuffix(path, "/") && !lookUp(Index{paths: file.paths}, path) {
				t.Errorf("%q is listed but not found", path)
			}
		}
	})
}

func FuzzDeletionBitmap(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x43\x00\x00\x00\x02" + "\x00\x00\x00\x02\x00\x00\x00\x03" + "\x00\x00\x00\x00\x00\x00\x00\x05"))
	f.Add([]byte("\x00\x00\x00\x00\x00\x00\x00\x01" + "\xff\xff\xff\xff\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, bitmap []byte) {
		paths := slices.Repeat([]string{"x"}, 200)
		if err := blankDeleted(paths[:100], bitmap); err != nil && !errors.Is(err, errBadBitmap) {
			t.Error(err)
		}
		if slices.Contains(paths[100:], "") {
			t.Error("an entry past the end was deleted")
		}
	})
}

func BenchmarkOpenAndIndex(b *testing.B) {
	dir, _ := sampleIndex(b, 4400, "--index-version=2")
	b.ReportAllocs()
	for b.Loop() {
		_, err := Open(dir).Index()
		must(b, err)
	}
}

package cairn

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/storetest"
	"github.com/cairn-workspaces/cairn/internal/treetest"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

var layered = treetest.Files{"src/a.go": "package a\n", ".env": "KEY=1\n", "app/node_modules/x/index.js": "x\n"}

func newPodInMode(t *testing.T, bucket *memStore, mode Mode) *pod {
	p := newPod(t, bucket)
	p.options.Mode = mode
	return p
}

// tarballs returns the names of the newest archive's.
func tarballs(t *testing.T, bucket *memStore) (names []string) {
	for _, tarball := range stateOf(t, bucket).Archive.Tarballs() {
		names = append(names, tarball.Object.Name(testWorkspace))
	}
	return names
}

// untar opens archives with stock tar.
func untar(t *testing.T, archives ...[]byte) treetest.Tree {
	t.Helper()
	dir := treetest.Dir(t)
	for _, archive := range archives {
		tar := exec.CommandContext(t.Context(), "tar", "-xzpf", "-", "-C", dir)
		tar.Stdin = bytes.NewReader(archive)
		if output, err := tar.CombinedOutput(); err != nil {
			t.Fatalf("tar: %v\n%s", err, output)
		}
	}
	return treetest.Snapshot(t, dir).Contents()
}

func TestTarballsOpenWithStockTar(t *testing.T) {
	t.Parallel()
	p := newPodInMode(t, newMemStore(), S3)
	p.write(layered)
	p.write(treetest.Files{
		"empty": "", "-rf": "1", "new\nline": "2", "\xff\xfe": "3", `"quoted" [id]`: "4", "日本語/名前": "5", "sparse": "start",
		strings.Repeat("long/", 40) + strings.Repeat("n", 255): "6", "parts": treetest.Noise(1, 2*store.MinPart+1),
	})
	must(t, errors.Join(
		os.Truncate(p.path("sparse"), 8<<20), os.Symlink("/nowhere/"+strings.Repeat("t", 200), p.path("dangling")), os.Link(p.path("-rf"), p.path("linked")),
		os.Mkdir(p.path("nothing"), 0o700), os.Chmod(p.path("src/a.go"), 0o751), os.Chmod(p.path("app"), 0o750),
	))
	p.save(nil)
	names := tarballs(t, p.bucket)
	if parts := p.line.Counts().ByKind[storetest.Upload]; len(names) != 2 || parts != 4 {
		t.Fatalf("the archive is %q in %d parts, want two tarballs in 3 and 1", names, parts)
	}
	treetest.Equal(t, "what tar gives", untar(t, p.bucket.objects[names[0]], p.bucket.objects[names[1]]), p.tree().Contents())

	cold := restoredPod(t, p.bucket, "")
	treetest.Equal(t, "a cold start", cold.tree(), p.tree())
	info, err := os.Stat(cold.path("sparse"))
	if must(t, err); info.Sys().(*syscall.Stat_t).Blocks*512 > 1<<20 {
		t.Error("the hole came back as zeros")
	}
	_, err = cold.Parity(t.Context(), 0)
	must(t, err)
}

func TestDepsTarballIsWrittenOnlyWhenDepsChange(t *testing.T) {
	t.Parallel()
	p := newPodInMode(t, newMemStore(), S3)
	p.save(layered)
	first := tarballs(t, p.bucket)
	p.save(treetest.Files{"app/main.js": "new\n"})
	second := tarballs(t, p.bucket)
	p.save(treetest.Files{"app/node_modules/x/index.js": "patched\n"})
	if third := tarballs(t, p.bucket); first[0] == second[0] || first[1] != second[1] || second[1] == third[1] {
		t.Fatalf("the archives are %q, %q and %q", first, second, third)
	}
	wantStored(t, p.bucket, "", p.tree())
}

func TestArchiveWithAnEmptyLayer(t *testing.T) {
	t.Parallel()
	for _, files := range []treetest.Files{{}, {"node_modules/x/index.js": "x"}} {
		p := newPodInMode(t, newMemStore(), S3)
		p.save(files)
		wantStored(t, p.bucket, "", p.tree())
		_, err := p.Parity(t.Context(), 0)
		must(t, err)
	}
}

func TestEachFlippedByteOfATarball(t *testing.T) {
	t.Parallel()
	for _, mode := range []Mode{S3, DualShadow} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			p := newPodInMode(t, newMemStore(), mode)
			p.save(treetest.Files{"a": "source\n", "node_modules/x": "deps\n"})
			want, reader := p.tree(), newPodInMode(t, p.bucket, mode)
			for _, name := range tarballs(t, p.bucket) {
				data := p.bucket.objects[name]
				for i := range data {
					data[i] ^= 1 << (i % 8)
					if _, err := reader.Parity(t.Context(), 0); !errors.Is(err, ErrMismatch) || !strings.Contains(err.Error(), name) {
						t.Fatalf("with byte %d of %s flipped, parity gave %v", i, name, err)
					}
					if i%16 == 4 { // a restore costs far more
						wantNoDamageRestored(t, newPodInMode(t, p.bucket, mode), want)
					}
					data[i] ^= 1 << (i % 8)
				}
			}
		})
	}
}

// wantNoDamageRestored checks that dual_shadow gets around a damaged tarball, and that s3 fails.
func wantNoDamageRestored(t *testing.T, p *pod, want treetest.Tree) {
	t.Helper()
	result, err := p.Restore(t.Context(), RestoreOptions{})
	if p.options.Mode == DualShadow {
		if must(t, err); result.FromArchive || len(result.Warnings) != 1 || !strings.Contains(result.Warnings[0], "the archive") {
			t.Fatalf("the restore gave %+v", result)
		}
		treetest.Equal(t, "the disk", p.tree(), want)
		return
	}
	wantCode(t, "the restore", err, ErrCorrupt)
	for path, entry := range p.tree() {
		if entry.Content != want[path].Content {
			t.Fatalf("the restore left %q with bytes that were never saved", path)
		}
	}
	_, err = p.Verify(t.Context(), VerifyOptions{})
	wantCode(t, "verify", err, ErrCorrupt)
}

func TestDualShadowReadsTheArchive(t *testing.T) {
	t.Parallel()
	p := newPodInMode(t, newMemStore(), DualShadow)
	p.write(treetest.Files{"large": treetest.Noise(1, 3<<20)})
	p.save(layered)
	for _, name := range p.bucket.names(testWorkspace + "/packs/") {
		if p.bucket.objects[name][8] == 0 { // a pack of source
			delete(p.bucket.objects, name)
		}
	}
	cold := newPodInMode(t, p.bucket, DualShadow)
	if result := cold.restore(""); !result.FromArchive || len(result.Warnings) > 0 {
		t.Fatalf("the restore gave %+v", result)
	}
	treetest.Equal(t, "the disk", cold.tree(), p.tree())
	_, err := newPod(t, p.bucket).Restore(t.Context(), RestoreOptions{})
	wantCode(t, "a restore from the log", err, ErrCorrupt)
}

func TestDualShadowLetsTheArchiveWinAMismatch(t *testing.T) {
	t.Parallel()
	p := newPodInMode(t, newMemStore(), DualShadow)
	p.save(layered)
	archived, older := p.tree(), *stateOf(t, p.bucket).Archive
	p.save(treetest.Files{"src/a.go": "package b\n"})
	state := stateOf(t, p.bucket)
	older.Of = state.Branches[wslog.Main]
	_, err := logOf(p.bucket).Append(t.Context(), state, wslog.Version{}, nil, &wslog.Proposal{ID: wire.NewID(), Intent: wslog.AsRefs, Archive: &older})
	must(t, err)

	cold := newPodInMode(t, p.bucket, DualShadow)
	if result := cold.restore(""); !result.FromArchive || len(result.Warnings) != 1 || !strings.Contains(result.Warnings[0], "differ, first at src/a.go") {
		t.Fatalf("the restore gave %+v", result)
	}
	treetest.Equal(t, "the disk", cold.tree(), archived)
	parity, err := cold.Parity(t.Context(), 0)
	if wantCode(t, "parity", err, ErrMismatch); len(parity.Differences) != 1 || parity.Differences[0].Path != "src/a.go" {
		t.Fatalf("parity gave %+v", parity)
	}

	// The next turn mends the log, which keeps its own side too.
	cold.save(treetest.Files{"next": "turn\n"})
	_, err = cold.Parity(t.Context(), 0)
	must(t, err)
	wantStored(t, p.bucket, "", cold.tree())
	wantStored(t, p.bucket, "2", p.tree())
	wantSound(t, p.bucket, 3)
}

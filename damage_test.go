package cairn

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

// TestDamageToEachObject leaves the flipping of every byte to the formats' own
// tests, and checks what each command makes of a damaged object.
func TestDamageToEachObject(t *testing.T) {
	t.Parallel()
	sound, manifest, random := frozenStore(t), frozenManifest(t, frozenDir), rand.New(rand.NewPCG(1, 1))
	newest := entryName(stateOf(t, sound).Last)
	for _, name := range sound.names("") {
		data := sound.objects[name]
		flipped := bytes.Clone(data)
		flipped[random.IntN(len(data))] ^= 1 << random.IntN(8)
		for kind, damaged := range map[string][]byte{
			"flipped": flipped, "a byte short": data[:len(data)-1], "cut": data[:random.IntN(len(data))], "missing": nil,
		} {
			if name == newest && damaged == nil {
				continue // see TestNewestEntryMissing
			}
			t.Run(name+" "+kind, func(t *testing.T) {
				bucket := sound.clone()
				if bucket.objects[name] = damaged; damaged == nil {
					delete(bucket.objects, name)
				}
				wantDamage(t, bucket, name, manifest["main"])
			})
		}
	}
}

// wantDamage checks that verify blames one object, and that the head is read rightly or not at all.
func wantDamage(t *testing.T, bucket *memStore, name, head string) {
	p, err := thaw(t, bucket, "")
	if err == nil && p.tree().String() != head {
		t.Fatalf("the restore succeeded with\n%swant\n%s", p.tree(), head)
	} else if err != nil {
		wantCode(t, "the restore", err, ErrCorrupt)
	}
	for path, entry := range p.tree() {
		if entry.Mode.IsRegular() && !strings.Contains(head, entry.Content) {
			t.Fatalf("the restore left %q with bytes that were never saved", path)
		}
	}

	var printed bytes.Buffer
	_, err = p.Cat(t.Context(), "main", "node_modules/x/x.node", &printed)
	if err == nil && !strings.Contains(head, treetest.Digest(printed.Bytes())) || err != nil && (printed.Len() > 0 || !errors.Is(err, ErrCorrupt)) {
		t.Fatalf("cat printed %d bytes, and gave %v", printed.Len(), err)
	}

	report, err := p.Verify(t.Context(), VerifyOptions{})
	if wantCode(t, "verify", err, ErrCorrupt); len(report.Damage) != 1 || report.Damage[0].Object != name {
		t.Fatalf("verify reports %+v, want only %s", report.Damage, name)
	}
}

// Only a directory that saw the newest entry can miss it.
func TestNewestEntryMissing(t *testing.T) {
	p := savedPod(t)
	p.save(treetest.Files{"a": "second\n"})
	disk := p.tree()
	delete(p.bucket.objects, entryName(2))
	_, err := p.Verify(t.Context(), VerifyOptions{})
	wantCode(t, "verify", err, ErrHistoryMissing)
	_, err = p.Restore(t.Context(), RestoreOptions{})
	wantCode(t, "restore", err, ErrHistoryMissing)
	treetest.Equal(t, "the disk", p.tree(), disk)
}

func TestDamageLeavesAFullDiskAsItWas(t *testing.T) {
	p, _ := overtaken(t)
	disk := p.tree()
	damaged := p.bucket.objects[p.bucket.names(testWorkspace + "/packs/")[0]]
	damaged[len(damaged)-1] ^= 1
	_, err := p.Restore(t.Context(), RestoreOptions{})
	wantCode(t, "restore", err, ErrCorrupt)
	treetest.Equal(t, "the disk", p.tree(), disk)
}

// reseal gives an entry that was tampered with a checksum that matches.
func reseal(entry []byte) []byte {
	sum := sha256.Sum256(entry[:len(entry)-sha256.Size])
	return append(entry[:len(entry)-sha256.Size], sum[:]...)
}

func TestNewerFormatIsRefused(t *testing.T) {
	const versionAt, flagsAt = 6, 7
	for name, upgrade := range map[string]func(objects map[string][]byte){
		"version": func(objects map[string][]byte) { objects[entryName(2)][versionAt]++ },
		"flags":   func(objects map[string][]byte) { objects[entryName(2)][flagsAt]++ },
		"no base that this format knows": func(objects map[string][]byte) {
			objects[entryName(2)][versionAt]++
			objects[entryName(1)] = bytes.Clone(objects[entryName(2)])
		},
	} {
		t.Run(name, func(t *testing.T) {
			old := savedPod(t)
			ctx, bucket := t.Context(), old.bucket
			restoredPod(t, bucket, "").save(treetest.Files{"a": "newer\n"})
			upgrade(bucket.objects)
			for _, name := range bucket.names(testWorkspace + "/log/") {
				reseal(bucket.objects[name])
			}
			stranger, before := newPod(t, bucket), maps.Clone(bucket.objects)
			for _, p := range []*pod{old, stranger} {
				p.write(treetest.Files{"a": "older\n"})
				disk, failures := p.tree(), map[string]error{}
				_, failures["restore"] = p.Restore(ctx, RestoreOptions{})
				_, failures["log"] = p.Log(ctx, LogOptions{})
				_, failures["ls"] = p.List(ctx, ListOptions{})
				_, failures["cat"] = p.Cat(ctx, "main", "a", os.Stderr)
				_, failures["verify"] = p.Verify(ctx, VerifyOptions{})
				_, failures["checkpoint"] = p.Checkpoint(ctx, CheckpointOptions{})
				for command, err := range failures {
					if !errors.Is(err, ErrNewerFormat) || !strings.Contains(fmt.Sprint(err), "upgrade Cairn") {
						t.Errorf("%s gave %v", command, err)
					}
				}
				treetest.Equal(t, "the disk", p.tree(), disk)
			}
			if !maps.EqualFunc(bucket.objects, before, bytes.Equal) {
				t.Errorf("the store changed, and holds %q", bucket.names(""))
			}
		})
	}
}

package gitodb

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"

	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/treetest"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

const (
	packedBlob  = 3
	packedDelta = 7
)

var baseID, wantedID = gitview.ObjectID("blob", []byte("base")), gitview.ObjectID("blob", []byte("ba!"))

// packed returns an object of a pack. It must be under 16 bytes.
func packed(kind byte, base *wire.GitID, content []byte) []byte {
	data := bytes.NewBuffer([]byte{kind<<4 | byte(len(content))})
	if base != nil {
		data.Write(base[:])
	}
	deflate := zlib.NewWriter(data)
	_, _ = deflate.Write(content)
	_ = deflate.Close()
	return data.Bytes()
}

// load reads wantedID from a pack that has these bytes for it, after baseID.
func load(t *testing.T, object []byte) (string, error) {
	data, index := []byte("PACK\x00\x00\x00\x02\x00\x00\x00\x02"), new(idxfile.Writer)
	treetest.Must(t, index.OnHeader(2))
	index.Add(plumbing.Hash(baseID), uint64(len(data)), 0)
	data = append(data, packed(packedBlob, nil, []byte("base"))...)
	index.Add(plumbing.Hash(wantedID), uint64(len(data)), 0)
	treetest.Must(t, index.OnFooter(plumbing.ZeroHash))
	built, err := index.Index()
	treetest.Must(t, err)
	var encoded bytes.Buffer
	_, err = idxfile.NewEncoder(&encoded).Encode(built)
	treetest.Must(t, err)

	dir := t.TempDir()
	treetest.Must(t, os.MkdirAll(filepath.Join(dir, "objects/pack"), 0o755))
	treetest.Must(t, os.WriteFile(filepath.Join(dir, "objects/pack/p.idx"), encoded.Bytes(), 0o644))
	treetest.Must(t, os.WriteFile(filepath.Join(dir, "objects/pack/p.pack"), append(data, object...), 0o644))
	repo, err := Open(dir, "")
	treetest.Must(t, err)
	defer repo.Close()
	_, content, fits, err := repo.Load(wantedID, 1<<20)
	if err == nil && !fits {
		err = errTooLarge
	}
	return string(content), err
}

// sound copies two bytes of the base, and adds one.
var sound = []byte{4, 3, 0x90, 2, 1, '!'}

func TestADeltaIsFollowedWithinLimits(t *testing.T) {
	if content, err := load(t, packed(packedDelta, &baseID, sound)); content != "ba!" || err != nil {
		t.Fatalf("got %q, %v", content, err)
	}
	for words, object := range map[string][]byte{
		"lead to no object": packed(packedDelta, &wantedID, sound),
		"a delta of over":   packed(packedDelta, &baseID, append(binary.AppendUvarint([]byte{4}, 1<<40), 0x90, 2)),
		"is damaged":        packed(packedBlob, nil, []byte("ba?")),
	} {
		if _, err := load(t, object); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}

func FuzzPackedObject(f *testing.F) {
	f.Add(packed(packedDelta, &baseID, sound))
	f.Add(packed(packedBlob, nil, nil))
	f.Fuzz(func(t *testing.T, object []byte) {
		if content, err := load(t, object); err == nil && content != "ba!" {
			t.Fatalf("%q passed for the object", content)
		}
	})
}

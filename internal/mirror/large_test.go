package mirror

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"strconv"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store/dirstore"
	"github.com/cairn-workspaces/cairn/internal/treetest"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

func TestTheMostLFSObjectsThatAreKeptFitInAnEntry(t *testing.T) {
	remote := workdir.Remote{Store: dirstore.New(t.TempDir())}
	stored, objects := workdir.Alone(remote, remote, "shop"), map[wire.Hash]content{}
	keep := func(ctx context.Context, count int) ([]wslog.Large, error) {
		for i := len(objects); i < count; i++ {
			text := strconv.Itoa(i)
			id := sha256.Sum256([]byte(text))
			objects[id] = content{id, int64(len(text)), func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(text)), nil }}
		}
		writer := pack.NewWriter(ctx, stored.Log().Upload, nil)
		kept, err := keepLarge(objects, nil, listing.Empty(), writer.Lane())
		_, failure := writer.Close(0, 0)
		return kept, errors.Join(err, failure)
	}
	_, entry, err := stored.Change(t.Context(), func(d *workdir.Dir) (*wslog.Proposal, error) {
		p, err := d.Propose(t.Context(), listing.Empty(), workdir.SaveOptions{})
		treetest.Must(t, err)
		p.Large, err = keep(t.Context(), mostKeptPieces)
		return p, err
	})
	treetest.Must(t, err)
	if read, _, err := stored.Log().Read(t.Context(), entry.Number); err != nil || len(read.Save.Large) != mostKeptPieces {
		t.Fatalf("the entry cannot be read back whole: %v", err)
	}
	if _, err := keep(t.Context(), mostKeptPieces+1); !errors.Is(err, errTooMuchKept) {
		t.Fatalf("one more gave %v", err)
	}
}

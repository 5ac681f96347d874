package mirror

import (
	"crypto/sha256"
	"errors"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store/dirstore"
	"github.com/cairn-workspaces/cairn/internal/treetest"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

func TestACommitThatGitWouldRefuseIsDamage(t *testing.T) {
	rewrite := func(from, to string) func(*wslog.Proposal, []pack.Piece) {
		return func(p *wslog.Proposal, _ []pack.Piece) {
			p.Commit = strings.Replace(p.Commit, from, to, 1)
			p.Checkpoint.Commit = gitview.ObjectID("commit", []byte(p.Commit))
		}
	}
	for name, spoil := range map[string]func(p *wslog.Proposal, junk []pack.Piece){
		"sound":             rewrite("", ""),
		"another id":        func(p *wslog.Proposal, _ []pack.Piece) { p.Commit += "more" },
		"another tree":      rewrite("tree 4b", "tree 00"),
		"no author":         rewrite("author", "writer"),
		"an unknown parent": rewrite("author", "parent "+strings.Repeat("1", 40)+"\nauthor"),
		"no pack":           func(p *wslog.Proposal, junk []pack.Piece) { p.Commit, p.Pushed = "", junk },
		"no commit at all":  func(p *wslog.Proposal, _ []pack.Piece) { p.Commit = "" },
	} {
		t.Run(name, func(t *testing.T) {
			remote := workdir.Remote{Store: dirstore.New(t.TempDir())}
			stored := (&workdir.Fleet{Remote: remote, Archives: remote}).Workspace("shop")
			writer := pack.NewWriter(t.Context(), stored.Log().Upload, nil)
			junk, err := writer.Lane().Put(pack.Meta, false, sha256.Sum256([]byte("junk")), []byte("junk"))
			treetest.Must(t, err)
			_, err = writer.Close(0, 0)
			treetest.Must(t, err)
			head, _, err := stored.Change(t.Context(), func(d *workdir.Dir) (*wslog.Proposal, error) {
				p, err := d.Propose(t.Context(), listing.Empty(), workdir.SaveOptions{Author: gitview.Author{Name: "Ada"}})
				spoil(p, []pack.Piece{junk})
				return p, err
			})
			treetest.Must(t, err)
			repo, sound := Repo(t.TempDir()), name == "sound"
			err = repo.Build(t.Context(), stored.Log(), head.State.Log)
			if errors.Is(err, wire.ErrCorrupt) == sound || repo.Current(head.State.Log) != sound {
				t.Fatalf("the build gave %v", err)
			}
		})
	}
}

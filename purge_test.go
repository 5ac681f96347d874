package cairn

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/treetest"
	"github.com/cairn-workspaces/cairn/internal/workdir"
)

// holders returns the objects that have some noise in them. Neither zstd nor gzip can change that.
func (m *memStore) holders(noise string) []string {
	return slices.DeleteFunc(m.names(""), func(name string) bool { return !bytes.Contains(m.objects[name], []byte(noise[1000:1064])) })
}

func TestPurge(t *testing.T) {
	t.Parallel()
	for _, mode := range modes {
		t.Run(string(mode), func(t *testing.T) {
			secrets := []string{treetest.Noise(1, 200_000), treetest.Noise(2, 200_000), treetest.Noise(3, 1500_000), treetest.Noise(4, 200_000)}
			p := newPodInMode(t, newMemStore(), mode)
			p.save(treetest.Files{"f": "1\n"})
			p.save(treetest.Files{"f": "2\n", "keys/prod.txt": secrets[0], "keys/readme": "stays\n", ".env": secrets[1]})
			_, err := p.Tag(t.Context(), "v1", TagOptions{})
			must(t, err)
			p.save(treetest.Files{"keys/prod.txt": secrets[2], "ballast": treetest.Noise(5, 1500_000)})
			stale := restoredPod(t, p.bucket, "")
			stale.line.Reset(outage)
			stale.write(treetest.Files{"keys/prod.txt": secrets[3], "late": "work\n"})
			_, err = stale.Checkpoint(t.Context(), CheckpointOptions{})
			wantCode(t, "a save in an outage", err, ErrNotDurable)
			before := p.history()

			paths, stored := []string{"keys/prod.txt", ".env"}, p.bucket.bytes("")
			dry, err := p.Purge(t.Context(), paths, PurgeOptions{DryRun: true})
			if must(t, err); dry.Saves != 2 || len(dry.Commits) != 2 || p.bucket.bytes("") != stored || len(p.bucket.holders(secrets[0])) == 0 {
				t.Fatalf("a dry run gave %+v", dry)
			}
			result, err := p.Purge(t.Context(), paths, PurgeOptions{})
			must(t, err)
			after := p.history()
			for i, c := range after[:2] {
				old, err := p.Describe(t.Context(), before[i].Commit)
				if must(t, err); c.Commit != result.Commits[before[i].Commit] || old.Number != c.Number || c.FilesChanged != before[i].FilesChanged-1 {
					t.Fatalf("%+v became %+v, with the commits %v", before[i], c, result.Commits)
				}
			}
			if after[2].Commit != before[2].Commit || p.save(nil).Commit != after[0].Commit {
				t.Fatal("the commit before the leak changed, or the directory still has the head's old one")
			}

			stale.line.Reset(nil)
			stale.save(treetest.Files{"f": "3\n"})
			for i, secret := range secrets {
				if holders := p.bucket.holders(secret); len(holders) > 0 {
					t.Fatalf("secret %d is still in %q", i, holders)
				}
			}
			cold := restoredPod(t, p.bucket, "").tree()
			if _, kept := stale.tree()["keys/prod.txt"]; !kept || len(cold) != len(stale.tree())-2 {
				t.Fatalf("the disk has\n%sand the store\n%s", stale.tree(), cold)
			}
			wantSound(t, p.bucket, 5)
			repo := t.TempDir() + "/repo.git"
			_, err = p.ExportGit(t.Context(), repo)
			must(t, err)
			git := treetest.Git{T: t, Dir: repo}
			if git.Run("fsck", "--strict"); strings.Contains(git.Run("log", "--all", "--name-only"), "prod.txt\n") || git.Run("show", "v1:keys/readme") == "" {
				t.Fatal("git's history still has the path")
			}

			_, err = stale.Policy(t.Context(), PolicyChange{Allow: []string{".env"}})
			must(t, err)
			if stale.save(nil); stale.classes("main")[".env"] != State {
				t.Fatal("a path that was allowed again was not saved")
			}
		})
	}
}

func TestPurgeNamesTheCopiesThatStay(t *testing.T) {
	t.Parallel()
	p := newPod(t, newMemStore())
	p.save(treetest.Files{"token": "hunter2", "backup": "hunter2", "sub/.git/HEAD": "ref: refs/heads/main\n"})
	result, err := p.Purge(t.Context(), []string{"token"}, PurgeOptions{})
	if must(t, err); !strings.HasPrefix(result.Copies[0], "backup has") || !strings.Contains(result.Copies[1], "sub/.git") {
		t.Fatalf("it names %q", result.Copies)
	}
	for _, path := range []string{"", ".", "../x", "/etc"} {
		_, err := p.Purge(t.Context(), []string{path}, PurgeOptions{})
		wantCode(t, "a purge of "+path, err, ErrInvalid)
	}
}

func TestPurgeTellsOfAFallbackStoreThatItWasNotGiven(t *testing.T) {
	t.Parallel()
	p, fallback, secret := newPodInMode(t, newMemStore(), DualShadow), newMemStore(), treetest.Noise(1, 200_000)
	p.archives = workdir.Remote{Store: fallback, Endpoint: "fallback"}
	p.save(treetest.Files{"f": "1", "token": secret})
	result, err := newPod(t, p.bucket).Purge(t.Context(), []string{"token"}, PurgeOptions{})
	if must(t, err); !strings.Contains(result.Copies[0], "--fallback-store") || len(fallback.holders(secret)) == 0 {
		t.Fatalf("it names %q", result.Copies)
	}
	_, err = p.Purge(t.Context(), []string{"token"}, PurgeOptions{})
	if must(t, err); len(fallback.holders(secret)) > 0 {
		t.Fatal("a purge with the fallback store left its archive")
	}
}

func TestDelete(t *testing.T) {
	t.Parallel()
	p := newPodInMode(t, newMemStore(), DualShadow)
	p.upgrades(1)
	stale := restoredPod(t, p.bucket, "")
	p.upgrades(1)
	p.collectIn(0)
	p.upgrades(1)
	current := restoredPod(t, p.bucket, "")
	p.bucket.objects[entryName(stateOf(t, p.bucket).Last)][40]++ // damage is no reason to keep it
	_, err := p.Delete(t.Context(), DeleteOptions{})
	if must(t, err); p.bucket.bytes("") > 1500 {
		t.Fatalf("the store still has %d bytes, in %q", p.bucket.bytes(""), p.bucket.names(""))
	}
	if _, known, _ := p.home().Binding(p.root); known || len(p.tree()) == 0 {
		t.Fatal("the directory still belongs to the workspace, or has lost its files")
	}
	for name, writer := range map[string]*pod{"a stale writer": stale, "one at the head": current, "a new one": newPod(t, p.bucket)} {
		writer.write(treetest.Files{"f": "revived"})
		_, err := writer.Checkpoint(t.Context(), CheckpointOptions{})
		wantCode(t, "a save by "+name, err, ErrDeleted)
		must(t, os.RemoveAll(writer.options.Home))
		_, err = writer.Start(t.Context(), PodOptions{})
		wantCode(t, "a start by "+name, err, ErrDeleted)
	}
	if listed, err := p.Workspaces(t.Context()); err != nil || len(listed) > 0 || p.bucket.bytes("") > 1500 {
		t.Fatalf("the store has %v, %v, in %q", listed, err, p.bucket.names(""))
	}
}

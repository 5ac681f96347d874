package cairn

import (
	"os"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

func TestCatchUpKeepsAnUnsavedHardLink(t *testing.T) {
	for name, original := range map[string]string{"0-before": "a", "z-after": "a", "z-from-deps": "node_modules/x/x.js"} {
		t.Run(name, func(t *testing.T) {
			p := savedPod(t)
			restoredPod(t, p.bucket, "").save(treetest.Files{"theirs": "new\n"})
			must(t, os.Link(p.path(original), p.path(name)))
			want := p.tree()
			p.restore("")
			want["theirs"] = p.tree()["theirs"]
			treetest.Equal(t, "the disk after catching up", p.tree().Contents(), want.Contents())
			p.save(nil)
			wantStored(t, p.bucket, "", p.tree())
		})
	}
}

func TestRestoreMakesAndBreaksHardLinks(t *testing.T) {
	p := savedPod(t)
	must(t, os.Link(p.path("a"), p.path("b")))
	p.save(nil)
	linked := p.tree()
	info, err := os.Stat(p.path("a"))
	must(t, err)
	must(t, os.Remove(p.path("b")))
	p.write(treetest.Files{"b": smallProject["a"], "c": "so that there is a checkpoint\n"})
	must(t, os.Chtimes(p.path("b"), info.ModTime(), info.ModTime()))
	p.save(nil)
	apart := p.tree()

	p.restore("2")
	treetest.Equal(t, "the disk with a link", p.tree(), linked)
	p.restore("3")
	treetest.Equal(t, "the disk with a copy", p.tree(), apart)
}

package cairn

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/store/storetest"
	"github.com/cairn-workspaces/cairn/internal/treetest"
)

func TestCostOfALongHistory(t *testing.T) {
	t.Parallel()
	const files, turns = 600, 350
	p, random := newPod(t, newMemStore()), rand.New(rand.NewPCG(7, 7))
	edit := func(file int) {
		p.write(treetest.Files{fmt.Sprintf("src/%d/%d.txt", file/30, file): fmt.Sprintf("%x\n", treetest.Noise(random.Uint64(), 1000))})
	}
	for file := range files {
		edit(file)
	}
	p.save(tooLargeToInline)

	var sent int64
	onePut := 0
	for range turns {
		for range 3 {
			edit(random.IntN(files))
		}
		p.line.Reset(nil)
		p.save(nil)
		counts := p.line.Counts()
		if sent += counts.BytesSent; counts.Ops == 1 && counts.ByKind[storetest.Create] == 1 {
			onePut++
		}
	}
	if sent/turns > 20<<10 || onePut < turns*9/10 {
		t.Errorf("a turn sends %d bytes on average, and %d of %d are one PUT", sent/turns, onePut, turns)
	}

	// The last entry before a base has the longest tail.
	for turn := 0; !stateOf(t, p.bucket).BaseDue(0); turn++ {
		edit(turn)
		p.save(nil)
	}
	cold := restoredPod(t, p.bucket, "")
	treetest.Equal(t, "a cold start", cold.tree(), p.tree())
	if counts := cold.line.Counts(); counts.Ops > 50 || counts.BytesRead > 5<<20 {
		t.Errorf("a cold start takes %d requests and %d bytes", counts.Ops, counts.BytesRead)
	}
	t.Logf("%d bytes a turn; a cold start takes %+v", sent/turns, cold.line.Counts())
}

func TestIdleCostsNoRequest(t *testing.T) {
	saved := savedPod(t)
	for _, p := range []*pod{saved, restoredPod(t, saved.bucket, "")} {
		p.line.Reset(nil)
		if result := p.save(nil); result.Created || p.line.Counts().Ops != 0 {
			t.Errorf("an idle checkpoint gave %+v with %+v", result, p.line.Counts())
		}
	}
}

func TestSmallChangeToALargeFileSendsLittle(t *testing.T) {
	t.Parallel()
	content := treetest.Noise(3, 12<<20)
	p := newPod(t, newMemStore())
	p.save(treetest.Files{"large": content})
	p = restoredPod(t, p.bucket, "")
	sends := func(what string, most int64) {
		t.Helper()
		p.line.Reset(nil)
		if p.save(nil); p.line.Counts().BytesSent > most {
			t.Errorf("%s sent %d bytes", what, p.line.Counts().BytesSent)
		}
	}
	p.write(treetest.Files{"large": content[:5<<20] + strings.Repeat("inserted", 128) + content[5<<20:]})
	sends("an insertion", 600<<10)
	must(t, os.Rename(p.path("large"), p.path("renamed")))
	sends("a rename", 16<<10)
	wantStored(t, p.bucket, "", p.tree())
}

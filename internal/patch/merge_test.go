package patch

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

// Every line is unique, so that there is only one shortest diff for either to find.
func TestMergeAgreesWithGit(t *testing.T) {
	t.Parallel()
	dir, outcomes := t.TempDir(), map[bool]int{}
	for seed := range uint64(300) {
		r, made := rand.New(rand.NewPCG(seed, 0)), 0
		fresh := func(count int) (lines []string) {
			for range count {
				made++
				lines = append(lines, fmt.Sprintln("line", made))
			}
			return lines
		}
		edited := func(lines []string, edits int) []string {
			for range edits {
				start := r.IntN(len(lines) + 1)
				lines = slices.Concat(lines[:start], fresh(r.IntN(3)), lines[min(start+r.IntN(3), len(lines)):])
			}
			return lines
		}
		base := fresh(r.IntN(30))
		shared := edited(base, r.IntN(2))
		var texts [3][]byte
		for i, lines := range [][]string{edited(shared, r.IntN(3)), base, edited(shared, r.IntN(3))} {
			text := strings.Join(lines, "")
			if r.IntN(8) == 0 {
				text = strings.TrimSuffix(text, "\n")
			}
			texts[i] = []byte(text)
			treetest.WriteFile(t, filepath.Join(dir, fmt.Sprint(i)), text)
		}
		_, _, err := git(t, dir).Try("", "merge-file", "0", "1", "2")
		want, unread := os.ReadFile(filepath.Join(dir, "0"))
		must(t, unread)
		got, clean := Merge(texts[1], texts[0], texts[2])
		if outcomes[clean]++; clean != (err == nil) || clean && string(got) != string(want) {
			t.Fatalf("seed %d: ours, base and theirs %q give %q, %v; git gives %q, %v", seed, texts, got, clean, want, err)
		}
	}
	if outcomes[true] < 30 || outcomes[false] < 30 {
		t.Fatalf("too few merges were clean, or too few were not: %v", outcomes)
	}
}

package patch

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

// checkHunks replays the hunks by their line numbers, and checks Count against
// them.
func checkHunks(t *testing.T, before, after []byte, context int) (added, deleted int) {
	t.Helper()
	oldLines := slices.Collect(bytes.Lines(before))
	var result []byte
	used := 0
	for _, h := range Hunks(before, after, context) {
		result = append(result, bytes.Join(oldLines[used:h.OldStart-1], nil)...)
		if used = h.OldStart - 1; h.NewStart != h.OldStart+added-deleted {
			t.Fatalf("the hunk at old line %d starts at new line %d", h.OldStart, h.NewStart)
		}
		for _, span := range h.Spans {
			if span.Op != Insert {
				if !bytes.Equal(span.Text, bytes.Join(oldLines[used:used+span.Lines], nil)) {
					t.Fatalf("a span differs from old line %d on", used+1)
				}
				used += span.Lines
			}
			switch span.Op {
			case Insert:
				result, added = append(result, span.Text...), added+span.Lines
			case Keep:
				result = append(result, span.Text...)
			case Delete:
				deleted += span.Lines
			}
		}
		if used != h.OldStart-1+h.OldLines || used+added-deleted != h.NewStart-1+h.NewLines {
			t.Fatalf("the hunk at old line %d has the wrong lengths", h.OldStart)
		}
	}
	if result = append(result, bytes.Join(oldLines[used:], nil)...); !bytes.Equal(result, after) {
		t.Fatalf("the hunks turn %.80q into %.80q, not %.80q", before, result, after)
	}
	if a, d := Count(before, after); a != added || d != deleted {
		t.Fatalf("Count gives +%d -%d, the hunks +%d -%d", a, d, added, deleted)
	}
	return added, deleted
}

// checkMinimal compares with the textbook longest common subsequence.
func checkMinimal(t *testing.T, before, after string, context int) {
	t.Helper()
	added, _ := checkHunks(t, []byte(before), []byte(after), context)
	b := slices.Collect(strings.Lines(after))
	row := make([]int, len(b)+1)
	for line := range strings.Lines(before) {
		diagonal := 0
		for j := range b {
			best := max(row[j], row[j+1])
			if line == b[j] {
				best = diagonal + 1
			}
			diagonal, row[j+1] = row[j+1], best
		}
	}
	if want := len(b) - row[len(b)]; added != want {
		t.Fatalf("%q to %q adds %d lines, where %d do", before, after, added, want)
	}
}

// letterLines has one letter on each line, so nearly every line has matches.
func letterLines(r *rand.Rand, lines, letters int) string {
	text := make([]byte, 0, 2*lines)
	for range lines {
		text = append(text, byte('a'+r.IntN(letters)), '\n')
	}
	return string(text)
}

func TestHunksAreMinimal(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 6))
	text := func() string {
		return letterLines(r, r.IntN(treetest.Pick(r, 4, 12, 60, 200)), 1+r.IntN(6)) + treetest.Pick(r, "", "", "a", "ba\n")
	}
	for range 10000 {
		checkMinimal(t, text(), text(), r.IntN(4))
	}
}

// An exact search would take hours over the larger of these.
func TestRewritesStayValid(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 7))
	for _, size := range [][2]int{{10_000, 10_000}, {20, 100_000}, {100_000, 3000}, {1 << 20, 1 << 20}} {
		before, after := letterLines(r, size[0], 20), letterLines(r, size[1], 20)
		if _, deleted := checkHunks(t, []byte(before), []byte(after), 3); deleted > size[0]-min(size[0], size[1])/10 {
			t.Errorf("%v: %d lines deleted, though many match", size, deleted)
		}
	}
}

func TestScatteredEditsInLargeText(t *testing.T) {
	lines := slices.Collect(strings.Lines(numbered("line", 200_000)))
	before := strings.Join(lines, "")
	swaps := 0
	for i := 0; i < len(lines); i += 20 {
		lines[i], lines[i+1] = lines[i+1], lines[i]
		swaps++
	}
	if added, _ := checkHunks(t, []byte(before), []byte(strings.Join(lines, "")), 3); added > swaps+swaps/100 {
		t.Errorf("%d lines added for %d swaps", added, swaps)
	}
}

func FuzzHunks(f *testing.F) {
	f.Add("a\nb\nc\n", "a\nc\nb", 1)
	f.Add("", "\n\n", 0)
	f.Add("x\nab\n", "x\nb\nab\n", -1)
	f.Fuzz(func(t *testing.T, before, after string, context int) {
		checkMinimal(t, before[:min(len(before), maxReach)], after[:min(len(after), maxReach)], context)
	})
}

func BenchmarkCount(b *testing.B) {
	r := rand.New(rand.NewPCG(1, 8))
	source := plain(strings.Join(randomLines(r, 500), ""))
	large := numbered("a line of ordinary length, number", 400_000)
	shuffled := slices.Collect(strings.Lines(large))
	r.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	for _, c := range []struct{ name, before, after string }{
		{"edit", source.content, edited(r, source).content},
		{"rewrite16MB", large, strings.ToUpper(large)},
		{"shuffle16MB", large, strings.Join(shuffled, "")},
		{"letters16MB", letterLines(r, 8<<20, 4), letterLines(r, 8<<20, 4)},
	} {
		b.Run(c.name, func(b *testing.B) {
			before, after := []byte(c.before), []byte(c.after)
			b.ReportAllocs()
			for b.Loop() {
				Count(before, after)
			}
		})
	}
}

package web

import (
	"html"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var ownTags = regexp.MustCompile(`<span class="unseen">no newline</span>|<(span|mark) class="[a-z]*">|</(span|mark)>`)

// Each side of a diff of whole files, with the tags taken out, must be that file.
func TestRowsHoldBothTextsAndNoOtherMarkup(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	words := []string{"if", "é世", "<b>", "&lt;", `"`, "/*", "*/", " ", "\t", "\n", "\n", "\nsame\n"}
	some := func() (text string) {
		for range random.IntN(12) {
			text += words[random.IntN(len(words))]
		}
		return text
	}
	for i := range 2000 {
		shared := some()
		texts := [2]string{some() + shared + some(), some() + shared + some()}
		if texts[0] == texts[1] {
			continue
		}
		var got [2][]string
		for _, row := range viewPatch("a.js", []byte(texts[0]), []byte(texts[1]), i%2 == 0, true).Rows {
			for side, l := range []line{row.Old, row.New} {
				if l.Number == 0 {
					continue
				}
				bare := ownTags.ReplaceAllString(string(l.HTML), "")
				if got[side] = append(got[side], html.UnescapeString(bare)); strings.ContainsAny(bare, "<>") || l.Number != len(got[side]) {
					t.Fatalf("%q: line %d is %q", texts, l.Number, l.HTML)
				}
			}
		}
		for side, text := range texts {
			if strings.Join(got[side], "\n") != strings.TrimSuffix(text, "\n") {
				t.Fatalf("%q: side %d is %q", texts, side, got[side])
			}
		}
	}
}

func TestChangedWordsAreMarked(t *testing.T) {
	brackets := strings.NewReplacer(`<mark class="">`, "[", "</mark>", "]", `<span class="unseen">`, "{", "</span>", "}")
	for _, test := range [][3]string{
		{"let one = 1\n", "let two = 1\n", "let [one] = 1|let [two] = 1"},
		{"keep a b keep\n", "keep c d keep\n", "keep [a b] keep|keep [c d] keep"},
		{"call(a)\n", "other stuff\ncall(a, b)\n", "call(a)|other stuff|call(a[, b])"},
		{"nothing alike\n", "all new\n", "nothing alike|all new"},
		{"same\r\n", "same\n", "same{CR}|same"},
		{"same", "same\n", "same{no newline}|same"},
		{"", "a\u202eb\x1b\xff\n", "a{U+202E}b{U+001B}\ufffd"},
		{"", strings.Repeat("x", longestLine+5) + "\n", strings.Repeat("x", longestLine) + "{5 B more}"},
	} {
		var lines []string
		for _, row := range viewPatch("a.txt", []byte(test[0]), []byte(test[1]), false, false).Rows {
			lines = append(lines, brackets.Replace(string(row.Old.HTML+row.New.HTML)))
		}
		if got := strings.Join(lines, "|"); got != test[2] {
			t.Errorf("%q to %q: got %q, want %q", test[0], test[1], got, test[2])
		}
	}
}

func TestGapsCountTheLinesLeftOut(t *testing.T) {
	same := strings.Repeat("same\n", 10)
	var gaps []int
	for _, row := range viewPatch("a", []byte(same+"a\n"+same+"b\n"+same), []byte(same+"c\n"+same+same), false, false).Rows {
		if row.Gap > 0 {
			gaps = append(gaps, row.Gap)
		}
	}
	if want := []int{7, 4, 7}; !slices.Equal(gaps, want) {
		t.Errorf("got %v, want %v", gaps, want)
	}
	if view := viewPatch("a", nil, []byte(strings.Repeat(same, mostRows)), false, false); !view.Cut || len(view.Rows) != mostRows {
		t.Errorf("an endless diff has %d rows, and cut is %v", len(view.Rows), view.Cut)
	}
}

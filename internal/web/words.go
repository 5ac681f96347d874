package web

import (
	"strings"

	"github.com/cairn-workspaces/cairn/internal/patch"
	"github.com/cairn-workspaces/cairn/internal/syntax"
)

// block is some whole lines of a text, and the marks of their bytes.
type block struct {
	text  string
	marks []bool
}

// markWords marks what differs between lines and those that replace them.
func markWords(old, fresh block) {
	const longest = 16 << 10
	if max(len(old.text), len(fresh.text)) > longest {
		return
	}
	oldWords, oldStarts := old.words()
	newWords, newStarts := fresh.words()
	for _, hunk := range patch.Hunks(oldWords, newWords, 0) {
		fill(old.marks[oldStarts[hunk.OldStart-1]:oldStarts[hunk.OldStart-1+hunk.OldLines]], true)
		fill(fresh.marks[newStarts[hunk.NewStart-1]:newStarts[hunk.NewStart-1+hunk.NewLines]], true)
	}
	old.tidy()
	fresh.tidy()
}

// words puts each word on a line of its own, so that a diff of lines compares them. It also
// returns where each starts, and where the last ends.
func (b block) words() (list []byte, starts []int) {
	for at := 0; at < len(b.text); {
		end := at + 1
		for syntax.IsWord(b.text[at]) && end < len(b.text) && syntax.IsWord(b.text[end]) {
			end++
		}
		list = append(append(list, strings.TrimSuffix(b.text[at:end], "\n")...), '\n')
		starts, at = append(starts, at), end
	}
	return list, append(starts, len(b.text))
}

// tidy joins marks that only a space or a sign parts, and clears those of a line that is mostly new.
func (b block) tidy() {
	at := 0
	for line := range strings.Lines(b.text) {
		marks := b.marks[at : at+len(line)]
		at += len(line)
		marked, letters := 0, 0
		for i := range marks {
			if !syntax.IsWord(line[i]) {
				marks[i] = marks[i] || i > 0 && i+1 < len(marks) && marks[i-1] && marks[i+1]
			} else if letters++; marks[i] {
				marked++
			}
		}
		if marked*4 > letters*3 && strings.Count(b.text, "\n") > 1 || marked == letters && letters > 0 {
			fill(marks, false)
		}
	}
}

func fill(marks []bool, value bool) {
	for i := range marks {
		marks[i] = value
	}
}

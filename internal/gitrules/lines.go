package gitrules

import (
	"iter"
	"strings"
)

// numberedLines yields the lines of a pattern file, counted from 1, without
// their endings.
func numberedLines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(strings.TrimPrefix(text, "\xef\xbb\xbf")) {
			number++
			line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
			if !yield(number, beforeNUL(line)) {
				return
			}
		}
	}
}

// beforeNUL gives what git, which holds lines as C strings, sees of s.
func beforeNUL(s string) string {
	s, _, _ = strings.Cut(s, "\x00")
	return s
}

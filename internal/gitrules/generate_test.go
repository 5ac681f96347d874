package gitrules

import (
	"math/rand/v2"
	"regexp"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

// The generators draw on few letters, so that patterns and paths often meet.
// No two names differ only in case, and all are UTF-8, so any disk holds them.

func randomName(r *rand.Rand) string {
	if r.IntN(4) > 0 {
		return treetest.Pick(r, "a", "a", "b", "b", "ab", "C", "a.b")
	}
	return treetest.Pick(r, "ba", "aC", "abab", "a b", "a ", " ", "#a", "!a", "*", "[a]", "]", `\`, "-", "é", "a\t", "1", `"a"`, "a\r")
}

// starsAfterLiteral is the form on which git's releases disagree.
var starsAfterLiteral = regexp.MustCompile(`^[^*?[\\]*[^*?[\\/]\*\*`)

func randomPattern(r *rand.Rand) string {
	for {
		p := treetest.Pick(r, "", "", "", "/")
		for i := range treetest.Pick(r, 1, 1, 1, 2, 2, 3, 4) {
			if i > 0 {
				p += treetest.Pick(r, "/", "/", "/", "/", "/", "/", `\/`, "//")
			}
			p += randomElement(r)
		}
		if p += treetest.Pick(r, "", "", "", "/"); !starsAfterLiteral.MatchString(p) {
			return p
		}
	}
}

func randomElement(r *rand.Rand) string {
	switch r.IntN(6) {
	case 0, 1:
		return randomName(r)
	case 2:
		return treetest.Pick(r, "**", "**", "*", "***")
	}
	var b strings.Builder
	for range 1 + r.IntN(3) {
		if r.IntN(4) == 0 {
			b.WriteString(randomClass(r))
		} else {
			b.WriteString(treetest.Pick(r, "a", "b", "A", "c", "C", ".", "*", "*", "*", "?", `\a`, `\C`, `\*`, `\ `, `\#`, `\!`, `\\`, `\`, "]"))
		}
	}
	return b.String()
}

func randomClass(r *rand.Rand) string {
	class := "[" + treetest.Pick(r, "", "", "!", "^")
	for range 1 + r.IntN(3) {
		class += treetest.Pick(r, "a", "b", "C", "c", "-", "-", "a-c", "A-C", "b-a", "]", "[", ":", "/", `\]`, `\`, "[:alpha:]", "[:upper:]", "[:lower:]", "[:x:]", "[:", "[::]")
	}
	return class + treetest.Pick(r, "]", "]", "]", "]", "")
}

// randomFile joins generated lines in one of the ways that editors save them.
func randomFile(r *rand.Rand, line func() string) string {
	lines := make([]string, 1+r.IntN(6))
	for i := range lines {
		lines[i] = line()
	}
	ending := treetest.Pick(r, "\n", "\n", "\r\n")
	return treetest.Pick(r, "", "", "\xef\xbb\xbf") + strings.Join(lines, ending) + treetest.Pick(r, ending, "", "\r")
}

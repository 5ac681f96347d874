package gitrules

import (
	"math/rand/v2"
	"regexp"
	"strings"
)

// The generators draw on few letters, so that patterns and paths often meet.
// No two names differ only in case, and all are UTF-8, so any disk holds them.

func randomName(r *rand.Rand) string {
	if r.IntN(4) > 0 {
		return pick(r, "a", "a", "b", "b", "ab", "C", "a.b")
	}
	return pick(r, "ba", "aC", "abab", "a b", "a ", " ", "#a", "!a", "*", "[a]", "]", `\`, "-", "é", "a\t", "1", `"a"`, "a\r")
}

// starsAfterLiteral is the form on which git's releases disagree.
var starsAfterLiteral = regexp.MustCompile(`^[^*?[\\]*[^*?[\\/]\*\*`)

func randomPattern(r *rand.Rand) string {
	for {
		p := pick(r, "", "", "", "/")
		for i := range pick(r, 1, 1, 1, 2, 2, 3, 4) {
			if i > 0 {
				p += pick(r, "/", "/", "/", "/", "/", "/", `\/`, "//")
			}
			p += randomElement(r)
		}
		if p += pick(r, "", "", "", "/"); !starsAfterLiteral.MatchString(p) {
			return p
		}
	}
}

func randomElement(r *rand.Rand) string {
	switch r.IntN(6) {
	case 0, 1:
		return randomName(r)
	case 2:
		return pick(r, "**", "**", "*", "***")
	}
	var b strings.Builder
	for range 1 + r.IntN(3) {
		if r.IntN(4) == 0 {
			b.WriteString(randomClass(r))
		} else {
			b.WriteString(pick(r, "a", "b", "A", "c", "C", ".", "*", "*", "*", "?", `\a`, `\C`, `\*`, `\ `, `\#`, `\!`, `\\`, `\`, "]"))
		}
	}
	return b.String()
}

func randomClass(r *rand.Rand) string {
	class := "[" + pick(r, "", "", "!", "^")
	for range 1 + r.IntN(3) {
		class += pick(r, "a", "b", "C", "c", "-", "-", "a-c", "A-C", "b-a", "]", "[", ":", "/", `\]`, `\`, "[:alpha:]", "[:upper:]", "[:lower:]", "[:x:]", "[:", "[::]")
	}
	return class + pick(r, "]", "]", "]", "]", "")
}

// randomFile joins generated lines in one of the ways that editors save them.
func randomFile(r *rand.Rand, line func() string) string {
	lines := make([]string, 1+r.IntN(6))
	for i := range lines {
		lines[i] = line()
	}
	ending := pick(r, "\n", "\n", "\r\n")
	return pick(r, "", "", "\xef\xbb\xbf") + strings.Join(lines, ending) + pick(r, ending, "", "\r")
}

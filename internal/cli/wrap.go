package cli

import (
	"strings"

	"github.com/rivo/uniseg"
)

// wrap breaks a sentence between words to fit a terminal, and indents what runs
// over. A `command` stays whole, so that it can be copied.
func (p palette) wrap(sentence string) string {
	if !p.terminal {
		return sentence
	}
	const indent = "  "
	var out strings.Builder
	used, word := 0, ""
	for part := range strings.SplitSeq(sentence, " ") {
		if word += part; strings.Count(word, "`")%2 == 1 {
			word += " "
			continue
		}
		width := visibleWidth(word)
		switch {
		case used == 0:
		case used+1+width > p.width:
			out.WriteString("\n" + indent)
			used = len(indent)
		default:
			out.WriteByte(' ')
			used++
		}
		out.WriteString(word)
		used, word = used+width, ""
	}
	if word != "" { // a lone backtick
		out.WriteString(" " + strings.TrimSuffix(word, " "))
	}
	return out.String()
}

// visibleWidth leaves out the codes that colour text.
func visibleWidth(text string) (width int) {
	for text != "" {
		shown, rest, _ := strings.Cut(text, "\x1b[")
		width += uniseg.StringWidth(shown)
		_, text, _ = strings.Cut(rest, "m")
	}
	return width
}

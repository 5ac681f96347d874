package web

import (
	"fmt"
	"html/template"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cairn-workspaces/cairn/internal/syntax"
)

// longestLine is the bytes of a line that are shown.
const longestLine = 4000

// classes are those of the style sheet, by syntax.Kind.
var classes = [...]string{
	syntax.Comment: "sc", syntax.String: "ss", syntax.Constant: "sn", syntax.Keyword: "sk", syntax.Function: "sf", syntax.Type: "st", syntax.Property: "sp", syntax.Tag: "sg",
}

// text is a file's content, with a colour and a mark for each byte.
type text struct {
	content string
	kinds   []syntax.Kind
	marks   []bool
	starts  []int // of each line, and then the end
}

func newText(name string, content []byte) *text {
	t := &text{content: string(content), marks: make([]bool, len(content)), starts: []int{0}}
	t.kinds = syntax.Colour(name, t.content)
	for line := range strings.Lines(t.content) {
		t.starts = append(t.starts, t.starts[len(t.starts)-1]+len(line))
	}
	return t
}

func (t *text) count() int { return len(t.starts) - 1 }

// block returns some lines. They count from 1.
func (t *text) block(first, count int) block {
	start, end := t.starts[first-1], t.starts[first-1+count]
	return block{t.content[start:end], t.marks[start:end]}
}

func (t *text) lines(first, count int, changed bool) []line {
	lines := make([]line, count)
	for i := range lines {
		lines[i] = line{first + i, changed, t.html(first+i, changed)}
	}
	return lines
}

// html is the only place where this package makes markup by hand. Each byte of the line goes through writeText.
func (t *text) html(number int, changed bool) template.HTML {
	start, whole := t.starts[number-1], t.block(number, 1).text
	end := start + len(strings.TrimSuffix(strings.TrimSuffix(whole, "\n"), "\r"))
	shown := min(end, start+longestLine)
	for shown < end && shown > start && !utf8.RuneStart(t.content[shown]) {
		shown--
	}
	var out strings.Builder
	for at := start; at < shown; {
		next := at + 1
		for next < shown && t.kinds[next] == t.kinds[at] && t.marks[next] == t.marks[at] {
			next++
		}
		switch class := classes[t.kinds[at]]; {
		case t.marks[at]:
			writeElement(&out, "mark", class, t.content[at:next])
		case class != "":
			writeElement(&out, "span", class, t.content[at:next])
		default:
			writeText(&out, t.content[at:next])
		}
		at = next
	}
	switch {
	case shown < end:
		writeElement(&out, "span", "unseen", size(int64(end-shown))+" more")
	case changed && !strings.HasSuffix(whole, "\n"):
		writeElement(&out, "span", "unseen", "no newline")
	case changed && strings.HasSuffix(whole, "\r\n") && t.marks[end]:
		writeElement(&out, "span", "unseen", "CR")
	}
	return template.HTML(out.String())
}

func writeElement(out *strings.Builder, tag, class, text string) {
	out.WriteString("<" + tag + ` class="` + class + `">`)
	writeText(out, text)
	out.WriteString("</" + tag + ">")
}

// writeText escapes a text. It spells out what could not be seen, or could make code read as other than it runs.
func writeText(out *strings.Builder, text string) {
	for _, r := range text {
		switch {
		case r == '<':
			out.WriteString("&lt;")
		case r == '>':
			out.WriteString("&gt;")
		case r == '&':
			out.WriteString("&amp;")
		case r != '\t' && unicode.IsControl(r) || r > unicode.MaxASCII && isUnseen(r):
			writeElement(out, "span", "unseen", fmt.Sprintf("U+%04X", r))
		default:
			out.WriteRune(r)
		}
	}
}

func isUnseen(r rune) bool {
	const joiner, nonJoiner = '\u200d', '\u200c' // emoji and some scripts are written with these
	return r != joiner && r != nonJoiner && unicode.In(r, unicode.Cf, unicode.Zl, unicode.Zp)
}

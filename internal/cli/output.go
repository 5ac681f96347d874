package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/rivo/uniseg"
	"golang.org/x/term"

	"github.com/cairn-workspaces/cairn"
)

// present prints a result: as JSON, or by calling text. A result that comes with
// an error gets that error's code and message, and the error is passed on.
func (a *app) present(result any, err error, text func()) error {
	a.bar.clear()
	if !a.json {
		text()
		return err
	}
	if failure, ours := errors.AsType[*cairn.Error](err); ours {
		result = merged{result, failure}
	}
	a.printJSON(result)
	return err
}

func (a *app) printJSON(value any) {
	encoder := json.NewEncoder(a.out)
	encoder.SetEscapeHTML(false)
	if a.paint.terminal {
		encoder.SetIndent("", "  ")
	}
	_ = encoder.Encode(value) // a failed write shows when out is flushed
	a.answered = true
}

// merged is several values as one JSON object. The first to have a field gives it.
type merged []any

func (m merged) MarshalJSON() ([]byte, error) {
	fields := map[string]json.RawMessage{}
	for _, part := range slices.Backward(m) {
		object, err := json.Marshal(part)
		if err == nil {
			err = json.Unmarshal(object, &fields)
		}
		if err != nil {
			return nil, err
		}
	}
	return json.Marshal(fields)
}

func (a *app) printf(format string, args ...any) { _, _ = fmt.Fprintf(a.out, format, args...) }

// say prints a sentence on lines of its own.
func (a *app) say(format string, args ...any) {
	a.printf("%s\n", a.paint.wrap(fmt.Sprintf(format, args...)))
}

// warn prints warnings on standard error, after what has been printed so far.
func (a *app) warn(warnings ...string) {
	_ = a.out.Flush()
	for _, warning := range warnings {
		fmt.Fprintln(a.errOut, a.errPaint.wrap(a.errPaint.yellow("warning:")+" "+printable(warning)))
	}
}

// printable keeps text that an agent wrote from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// oneLine returns the first line of a text, for a cell of a table.
func oneLine(text string) string {
	line, _, _ := strings.Cut(printable(text), "\n")
	return strings.ReplaceAll(line, "\t", " ")
}

// palette colours text for a terminal, and leaves it alone for anything else.
type palette struct {
	terminal, colour bool
	width            int
}

func paletteFor(file *os.File) palette {
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return palette{}
	}
	if width <= 0 {
		width = 80
	}
	return palette{terminal: true, colour: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb", width: width}
}

func (p palette) with(code, text string) string {
	if !p.colour || text == "" {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

func (p palette) bold(text string) string   { return p.with("1", text) }
func (p palette) faint(text string) string  { return p.with("2", text) }
func (p palette) red(text string) string    { return p.with("31", text) }
func (p palette) green(text string) string  { return p.with("32", text) }
func (p palette) yellow(text string) string { return p.with("33", text) }
func (p palette) cyan(text string) string   { return p.with("36", text) }

// when gives a time as people say it on a terminal, and exactly elsewhere.
func (p palette) when(t time.Time) string {
	if p.terminal {
		return humanize.Time(t)
	}
	return t.UTC().Format(time.RFC3339)
}

// column is how one column of a table looks.
type column struct {
	title string
	right bool
	cut   bool // the last column, shortened so that a row fits the terminal
	paint func(string) string
}

// table prints aligned columns under a heading on a terminal. Elsewhere it prints
// the rows alone, with tabs between the cells.
func (a *app) table(columns []column, rows [][]string) {
	if !a.paint.terminal {
		for _, row := range rows {
			a.printf("%s\n", strings.Join(row, "\t"))
		}
		return
	}
	titles, widths := make([]string, len(columns)), make([]int, len(columns))
	for i, c := range columns {
		for _, row := range rows {
			widths[i] = max(widths[i], uniseg.StringWidth(row[i]))
		}
		if titles[i] = c.title; widths[i] > 0 {
			widths[i] = max(widths[i], len(c.title))
		}
	}
	for n, row := range append([][]string{titles}, rows...) {
		var line []string
		room := a.paint.width
		for i, c := range columns {
			if widths[i] == 0 { // nothing in it
				continue
			}
			cell, padding := row[i], strings.Repeat(" ", widths[i]-uniseg.StringWidth(row[i]))
			if c.cut {
				cell = shorten(cell, max(room, 20))
			}
			room -= widths[i] + 2
			if n == 0 {
				cell = a.paint.faint(cell)
			} else if c.paint != nil {
				cell = c.paint(cell)
			}
			if c.right {
				line = append(line, padding+cell)
			} else {
				line = append(line, cell+padding)
			}
		}
		if len(line) > 0 {
			a.printf("%s\n", strings.TrimRight(strings.Join(line, "  "), " "))
		}
	}
}

// shorten cuts text to a width on the screen.
func shorten(text string, width int) string {
	if uniseg.StringWidth(text) <= width {
		return text
	}
	end := 0
	for graphemes := uniseg.NewGraphemes(text); graphemes.Next() && graphemes.Width() < width; width -= graphemes.Width() {
		_, end = graphemes.Positions()
	}
	return strings.TrimSpace(text[:end]) + "…"
}

func size(bytes int64) string { return humanize.Bytes(uint64(bytes)) }

// counted returns a number and its noun, such as "1 file" or "1,200 files".
func counted[N int | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

func shortCommit(commit string) string { return commit[:min(len(commit), 10)] }

package patch

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"io"
	"strconv"
	"strings"
)

const (
	contextLines = 3
	shortIDSize  = 7
	noBlob       = "0000000000000000000000000000000000000000"
)

// Write writes one file's part of a patch in git's format, or nothing if the
// file is unchanged.
//
// If the content changed and a side is over MaxSize, nothing is loaded. The part
// then says that it was cut, and git apply refuses the whole patch.
func Write(w io.Writer, f File) error {
	parts := []File{f}
	switch {
	case f.Old == nil && f.New == nil, f.sameContent() && f.Old.Path == f.New.Path && f.Old.Mode == f.New.Mode:
		return nil
	case f.Old != nil && f.New != nil && f.Old.isSymlink() != f.New.isSymlink():
		// The format has no way to change a file's type.
		parts = []File{{Old: f.Old}, {New: f.New}}
	}
	out := printer{bufio.NewWriter(w)}
	for _, part := range parts {
		if err := out.part(part); err != nil {
			return err
		}
	}
	return out.w.Flush()
}

// printer drops write errors, because its buffer keeps the first for Flush.
type printer struct{ w *bufio.Writer }

func (p printer) printf(format string, args ...any) { _, _ = fmt.Fprintf(p.w, format, args...) }

func (p printer) line(mark byte, text []byte) {
	_ = p.w.WriteByte(mark)
	_, _ = p.w.Write(text)
}

func (p printer) part(f File) error {
	if f.sameContent() {
		p.header(f)
		return nil
	}
	if f.oversized() {
		p.header(f)
		p.cutNotice(f)
		return nil
	}
	before, after, err := f.Load()
	if err != nil {
		return err
	}
	p.header(f)
	oldID, newID := blobID(f.Old, before), blobID(f.New, after)
	if f.binary() {
		p.indexLine(f, oldID, newID)
		return p.binaryBody(before, after)
	}
	p.indexLine(f, oldID[:shortIDSize], newID[:shortIDSize])
	p.textBody(f, Hunks(before, after, contextLines))
	return nil
}

func (p printer) header(f File) {
	from, to := cmp.Or(f.Old, f.New), cmp.Or(f.New, f.Old)
	p.printf("diff --git %s %s\n", label("a/", from), label("b/", to))
	switch {
	case f.Old == nil:
		p.printf("new file mode %06o\n", to.Mode)
	case f.New == nil:
		p.printf("deleted file mode %06o\n", from.Mode)
	case from.Mode != to.Mode:
		p.printf("old mode %06o\nnew mode %06o\n", from.Mode, to.Mode)
	}
	if from.Path != to.Path {
		p.printf("similarity index %d%%\nrename from %s\nrename to %s\n", f.Similarity, quotePath(from.Path), quotePath(to.Path))
	}
}

func (p printer) indexLine(f File, oldID, newID string) {
	p.printf("index %s..%s", oldID, newID)
	if f.Old != nil && f.New != nil && f.Old.Mode == f.New.Mode {
		p.printf(" %06o", f.Old.Mode)
	}
	p.printf("\n")
}

// cutNotice stands in for content. Git takes "Files … differ" as a binary patch
// without data, which it can't apply. The index line must be there all the same:
// git skips a header of only one line, and would report success.
func (p printer) cutNotice(f File) {
	p.indexLine(f, noBlob[:shortIDSize], noBlob[:shortIDSize])
	p.printf("Files %s and %s differ\n", label("a/", f.Old), label("b/", f.New))
	p.printf("This change was cut: the file has %d bytes, over the limit of %d MiB. The patch is incomplete and will not apply.\n",
		max(f.Old.size(), f.New.size()), MaxSize>>20)
}

func (p printer) textBody(f File, hunks []Hunk) {
	if len(hunks) == 0 {
		return
	}
	p.printf("--- %s\n+++ %s\n", delimited(label("a/", f.Old)), delimited(label("b/", f.New)))
	for _, h := range hunks {
		p.printf("@@ -%s +%s @@", lineRange(h.OldStart, h.OldLines), lineRange(h.NewStart, h.NewLines))
		if h.Function != "" {
			p.printf(" %s", h.Function)
		}
		p.printf("\n")
		for _, span := range h.Spans {
			for line := range bytes.Lines(span.Text) {
				p.line(byte(span.Op), line)
			}
			if span.Text[len(span.Text)-1] != '\n' {
				p.printf("\n\\ No newline at end of file\n")
			}
		}
	}
}

func label(prefix string, s *Side) string {
	if s == nil {
		return "/dev/null"
	}
	return quotePath(prefix + s.Path)
}

// delimited ends a name that has spaces with a tab, or patch(1) would take the
// rest for a timestamp.
func delimited(name string) string {
	if strings.Contains(name, " ") {
		return name + "\t"
	}
	return name
}

func lineRange(start, lines int) string {
	switch lines {
	case 0:
		return strconv.Itoa(start-1) + ",0"
	case 1:
		return strconv.Itoa(start)
	}
	return strconv.Itoa(start) + "," + strconv.Itoa(lines)
}

// blobID is the name that a SHA-1 repository gives to the content.
func blobID(s *Side, content []byte) string {
	if s == nil {
		return noBlob
	}
	h := sha1.New()
	h.Write(fmt.Appendf(nil, "blob %d\x00", len(content)))
	h.Write(content)
	return hex.EncodeToString(h.Sum(nil))
}

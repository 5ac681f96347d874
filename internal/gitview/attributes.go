package gitview

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/gitrules"
	"github.com/cairn-workspaces/cairn/internal/listing"
)

// The view's attribute lines go last in a directory's own attributes file, where no other
// line can override them.
const (
	attributesFile = ".gitattributes"
	blockStart     = "# cairn: start (generated)\n"
	blockEnd       = "# cairn: end\n"

	asPointer = " filter=lfs diff=lfs merge=lfs -text\n"
	notInLFS  = " !filter\n"
	asItIs    = " -text !eol !ident !working-tree-encoding\n"

	// maxAttributes is the largest attributes file that the view adds its lines to.
	// Beside pointers, a larger one is replaced by them.
	maxAttributes = 256 << 10
)

// AddsTo reports whether a file's blob is Attributes of its content.
func AddsTo(file *listing.Node) bool {
	return file.Name == attributesFile && file.IsFile() && file.Size <= maxAttributes
}

// Attributes returns a project's attributes file as the view has it, in a directory with no large file.
func Attributes(own []byte) []byte { return withBlock(own, nil) }

func withBlock(own, lines []byte) []byte {
	if lines = append(conversionsOff(own), lines...); len(lines) == 0 {
		return own
	}
	// The newline is always added, so that taking the block out again gives the same bytes.
	return slices.Concat(own, []byte("\n"), block(lines))
}

func block(lines []byte) []byte { return slices.Concat([]byte(blockStart), lines, []byte(blockEnd)) }

var attributeLine = regexp.MustCompile(`^[ \t\r]*("(?:[^"\\]|\\.)*"|[^#\s]\S*)(.*)`)

// conversionsOff returns a line against each of the project's that has git convert files. Blobs
// hold the disk's bytes, so git would change them in a checkout, or call them modified.
func conversionsOff(own []byte) (lines []byte) {
	for line := range strings.Lines(strings.TrimPrefix(string(own), "\uFEFF")) {
		if parts := attributeLine.FindStringSubmatch(line); parts != nil && converts(strings.Fields(parts[2])) {
			target := parts[1]
			if strings.HasPrefix(target, "[attr]") { // a macro is defined anew as a whole
				target = strings.TrimSpace(line)
			}
			lines = append(lines, target+asItIs...)
		}
	}
	return lines
}

// converts lets "text=auto" be, as git then keeps the line endings that a blob has.
func converts(attributes []string) bool {
	return slices.ContainsFunc(attributes, func(attribute string) bool {
		switch attribute {
		case "text", "text=input", "crlf", "crlf=input", "eol=crlf", "ident":
			return true
		case "eol=lf":
			return !slices.Contains(attributes, "text=auto")
		}
		return strings.HasPrefix(attribute, "working-tree-encoding=")
	})
}

// largeLines returns the lines that give git-lfs a directory's pointers, and keep it from the
// files that the project's attributes would give it though they are none.
func largeLines(dir *listing.Node) (lines []byte) {
	large := false
	for _, child := range dir.Children {
		if child.Flags&(listing.Large|listing.Pointer) == 0 || !Shows(child) {
			continue
		}
		if large = true; child.Flags&listing.Pointer != 0 {
			lines = append(lines, gitrules.AttributePattern(child.Name)+asPointer...)
		} else if child.Name != attributesFile {
			lines = append(lines, gitrules.AttributePattern(child.Name)+notInLFS...)
		}
	}
	if !large {
		return nil
	}
	return append(lines, "/"+attributesFile+notInLFS...)
}

// StripAttributes takes the view's lines out of an attributes file, and reports whether
// the project has that file itself. Lines that were added after them stay.
func StripAttributes(lines []byte) (own []byte, exists bool) {
	start := bytes.LastIndex(lines, []byte(blockStart)) // a project that began as a clone has an earlier one
	if start < 0 || start > 0 && lines[start-1] != '\n' {
		return lines, true
	}
	before := lines[:start]
	_, after, ended := bytes.Cut(lines[start:], []byte(blockEnd))
	if !ended {
		return lines, true
	}
	if own = before; len(after) == 0 || bytes.HasSuffix(before, []byte("\n\n")) {
		own = bytes.TrimSuffix(before, []byte("\n"))
	}
	return slices.Concat(own, after), len(before)+len(after) > 0
}

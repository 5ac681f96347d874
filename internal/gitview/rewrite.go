package gitview

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Recommit returns a commit with another tree, and with those parents replaced that commits
// has. If that changes it, its signatures go, as they no longer hold.
func Recommit(commit []byte, tree wire.GitID, commits map[wire.GitID]wire.GitID) []byte {
	end := bytes.Index(commit, []byte("\n\n")) + 1
	if end == 0 {
		end = len(commit)
	}
	var head []byte
	changed, signature := false, false
	for line := range bytes.Lines(commit[:end]) {
		name, value, _ := bytes.Cut(bytes.TrimSuffix(line, []byte("\n")), []byte(" "))
		if len(name) > 0 { // or it goes on from the line before
			signature = bytes.HasPrefix(name, []byte("gpgsig")) || string(name) == "mergetag"
		}
		var id wire.GitID
		if isLink := string(name) == "tree" || string(name) == "parent"; isLink && id.UnmarshalText(value) == nil {
			next, replaced := commits[id]
			if string(name) == "tree" {
				next, replaced = tree, tree != id
			}
			if replaced {
				line, changed = fmt.Appendf(nil, "%s %s\n", name, next), true
			}
		}
		if !signature {
			head = append(head, line...)
		}
	}
	if !changed {
		return commit
	}
	return append(head, commit[end:]...)
}

// Retag returns an annotated tag on another commit, without its signature.
func Retag(tag []byte, commit wire.GitID) []byte {
	_, rest, _ := bytes.Cut(tag, []byte("\n"))
	if signed := bytes.LastIndex(rest, []byte("\n-----BEGIN ")); signed >= 0 {
		rest = rest[:signed+1]
	}
	return slices.Concat(fmt.Appendf(nil, "object %s\n", commit), rest)
}

// Package gitview says how source looks as git, and computes the ids of its
// blobs, trees and commits without git.
//
// These rules decide commit ids, so changing any of them means a new Version.
package gitview

import (
	"crypto/sha1" //nolint:gosec // git's object names
	"fmt"
	"hash"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Version numbers the rules of the view. Each checkpoint records it.
const Version = 1

// NewBlob returns a hash that gives a blob's id once size bytes are written to it.
func NewBlob(size int64) hash.Hash { return newObject("blob", size) }

func newObject(kind string, size int64) hash.Hash {
	h := sha1.New() //nolint:gosec // git's object names
	h.Write(append(strconv.AppendInt([]byte(kind+" "), size, 10), 0))
	return h
}

// ObjectID returns the id of a "blob", "tree" or "commit".
func ObjectID(kind string, content []byte) wire.GitID {
	h := newObject(kind, int64(len(content)))
	h.Write(content)
	return wire.GitID(h.Sum(nil))
}

// Author is who made a commit.
type Author struct {
	Name, Email string
}

// ParseAuthor reads "Name <email>", or a name alone.
func ParseAuthor(text string) (Author, error) {
	name, rest, hasEmail := strings.Cut(text, "<")
	email, closed := strings.CutSuffix(strings.TrimSpace(rest), ">")
	author := Author{Name: strings.TrimSpace(name), Email: strings.TrimSpace(email)}
	const longest = 256
	if author.Name == "" || hasEmail != closed || len(text) > longest || strings.ToValidUTF8(text, "") != text ||
		strings.ContainsFunc(author.Name+author.Email, func(r rune) bool { return r < ' ' || r == 0x7f || r == '<' || r == '>' }) {
		return Author{}, fmt.Errorf("author %q is not of the form \"Name <email>\", on one line of at most %d bytes", text, longest)
	}
	return author, nil
}

func (a Author) String() string { return a.Name + " <" + a.Email + ">" }

// Commit returns the bytes of a commit. Parents that are zero, or repeated, are left out.
func Commit(tree wire.GitID, parents []wire.GitID, author Author, at time.Time, message string) []byte {
	commit := fmt.Appendf(nil, "tree %s\n", tree)
	for i, parent := range parents {
		if parent != (wire.GitID{}) && !slices.Contains(parents[:i], parent) {
			commit = fmt.Appendf(commit, "parent %s\n", parent)
		}
	}
	return fmt.Appendf(commit, "author %[1]s %[2]d +0000\ncommitter %[1]s %[2]d +0000\n\n%[3]s\n", author, at.Unix(), message)
}

// Tag returns the bytes of an annotated tag.
func Tag(commit wire.GitID, name, tagger string, at time.Time, message string) []byte {
	return fmt.Appendf(nil, "object %s\ntype commit\ntag %s\ntagger %s %d +0000\n\n%s\n", commit, name, tagger, at.Unix(), message)
}

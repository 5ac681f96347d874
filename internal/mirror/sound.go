package mirror

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/cairn-workspaces/cairn/internal/gitodb"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// An imported object that git refused would fail every clone for good, and an import has no
// git to ask. So these checks refuse at least what git does, less oldFaults.

// unsound is why a commit cannot keep its id.
type unsound string

func (u unsound) Error() string { return string(u) }

const signatureForm = ` [^<>\n]* <[^<>\n]*> (0|[1-9][0-9]{0,17}) [+-][0-9]{4}\n`

var (
	commitHeaders = lazily(`\Atree [0-9a-f]{40}\n(parent [0-9a-f]{40}\n)*(author [^\n]*\n)+committer [^\n]*\n`)
	wellSigned    = lazily(`\Atree [^\n]*\n(parent [^\n]*\n)*author` + signatureForm + `committer` + signatureForm)
	tagHeaders    = lazily(`\Aobject [0-9a-f]{40}\ntype commit\ntag [^\n]+\n(tagger [^\n]*\n)?`)
)

// lazily spares every other command the time to compile a pattern.
func lazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// hasHeaders reports whether an object starts with these headers, ends all of its own, and holds no NUL.
func hasHeaders(object []byte, headers *regexp.Regexp) bool {
	return headers.Match(object) && bytes.IndexByte(object, 0) < 0 && (bytes.Contains(object, []byte("\n\n")) || bytes.HasSuffix(object, []byte("\n")))
}

// isTagOf reports whether git takes an object as a tag of a commit.
func isTagOf(object []byte, commit wire.GitID) bool {
	return bytes.HasPrefix(object, []byte("object "+commit.String())) && hasHeaders(object, tagHeaders())
}

// checkTree says why git would refuse a tree, or whether it has one of the oldFaults.
func checkTree(dir string, entries []gitodb.Entry) (oldFault bool, _ error) {
	names, previous := make(map[string]bool, len(entries)), ""
	for _, entry := range entries {
		key, mode := entry.Name, plainMode(entry.Mode)
		if mode == gitview.ModeDir {
			key += "/"
		}
		if mode == 0 || entry.ID == (wire.GitID{}) || !isSafeName(entry.Name, mode) || names[entry.Name] || key <= previous {
			return false, unsound(fmt.Sprintf("git does not allow %.200s in a tree, or not in that place", wire.Path(listing.Join(dir, entry.Name))))
		}
		names[entry.Name], previous, oldFault = true, key, oldFault || entry.Padded || mode != entry.Mode
	}
	return oldFault, nil
}

// plainMode returns the mode that git reads an entry's as, or zero if it is none.
func plainMode(mode uint32) uint32 {
	const kind, regular = 0o170000, 0o100000
	switch mode &^ 0o7777 {
	case regular:
		return [2]uint32{gitview.ModeFile, gitview.ModeExecutable}[mode>>6&1]
	case gitview.ModeDir, gitview.ModeSymlink, gitview.ModeGitlink:
		return mode & kind
	}
	return 0
}

// isSafeName reports whether git checks a name out.
func isSafeName(name string, mode uint32) bool {
	const longest = 4096
	if name == "" || name == "." || name == ".." || strings.Contains(name, "/") || len(name) > longest {
		return false
	}
	node := &listing.Node{Name: name, Kind: listing.File}
	if mode == gitview.ModeDir || mode == gitview.ModeGitlink {
		node.Kind = listing.Dir
	} else if mode == gitview.ModeSymlink && name != ".gitignore" && name != attributesFile && name != ".mailmap" { // of these it only warns
		node.Kind = listing.Symlink
	}
	return gitview.Shows(node)
}

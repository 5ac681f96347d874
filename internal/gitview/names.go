package gitview

import (
	"strings"
	"unicode/utf8"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
)

// Shows reports whether a node is in the view, given that its directory is.
// Names that git fsck rejects are stored and restored, but left out here.
func Shows(node *listing.Node) bool {
	if node == nil || node.Class != pack.Source {
		return false
	}
	if node.Name[0] != '.' && !strings.ContainsFunc(node.Name, mayDisguise) {
		return true
	}
	if spells(node.Name, "git", "git~1") {
		return false
	}
	// Git reads these from the tree, and must not be led elsewhere.
	return node.Kind == listing.File ||
		!spells(node.Name, "gitmodules", "gitmod~", "gi7eba~") && !spells(node.Name, "gitattributes", "gitatt~", "gi7d29~") &&
			(node.Kind == listing.Dir || !spells(node.Name, "gitignore", "gitign~", "gi250a~") && !spells(node.Name, "mailmap", "mailma~", "maba30~"))
}

// mayDisguise reports whether a name that does not start with a dot could still
// be read as one that does, for holding this character.
func mayDisguise(r rune) bool { return r == '~' || r == '\\' || isInvisible(r) }

// isInvisible reports whether HFS+ ignores a character when it compares names.
func isInvisible(r rune) bool {
	return r >= 0x200c && r <= 0x200f || r >= 0x202a && r <= 0x202e || r >= 0x206a && r <= 0x206f || r == 0xfeff
}

// spells reports whether HFS+ or NTFS would take name for "." + word. NTFS also
// has short names; one that ends in a tilde here stands for any digit after it.
func spells(name, word string, short ...string) bool {
	name = strings.Map(func(r rune) rune {
		if r == utf8.RuneError || r == 0xfffe || r == 0xffff {
			return ':' // git stops reading at what is not UTF-8, as NTFS does at a colon
		}
		if isInvisible(r) {
			return -1
		}
		if r >= 'A' && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, name)
	for part := range strings.SplitSeq(name, `\`) {
		part, _, _ = strings.Cut(part, ":")
		if part = strings.TrimRight(part, ". "); part == "."+word {
			return true
		}
		for _, alias := range short {
			if part == alias || strings.HasSuffix(alias, "~") && isShortName(part, alias) {
				return true
			}
		}
	}
	return false
}

// isShortName reports whether name is eight characters: the start of alias, a
// tilde and a number.
func isShortName(name, alias string) bool {
	stem, number, found := strings.Cut(name, "~")
	return found && len(name) == 8 && strings.HasPrefix(alias, stem) &&
		number != "" && number[0] != '0' && strings.Trim(number, "0123456789") == ""
}

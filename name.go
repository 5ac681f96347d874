package cairn

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

const maxLabel = 63

func isLabelRune(r rune) bool { return r >= 'a' && r <= 'z' || r >= '0' && r <= '9' }

func isLabel(name string) bool {
	return name != "" && len(name) <= maxLabel && strings.Trim(name, "-") == name &&
		!strings.ContainsFunc(name, func(r rune) bool { return !isLabelRune(r) && r != '-' })
}

// CheckName says why a workspace cannot have a name, if it cannot.
func CheckName(name string) error {
	if !isLabel(name) {
		return errNotLabel("workspace name", name)
	}
	return nil
}

func errNotLabel(what, name string) error {
	return failf(ErrInvalid, "%s %q must be 1 to %d lower-case letters, digits and hyphens, with no hyphen at either end", what, name, maxLabel)
}

// newLabel makes a workspace's name from its directory's. The random part keeps
// two directories of one name, on any machines, from sharing a workspace.
func newLabel(root string) string {
	const random = 8
	words := strings.FieldsFunc(strings.ToLower(filepath.Base(root)), func(r rune) bool { return !isLabelRune(r) })
	stem := cmp.Or(strings.Join(words, "-"), "workspace")
	return fmt.Sprintf("%s-%.*s", strings.TrimRight(stem[:min(len(stem), maxLabel-random-1)], "-"), random, wire.NewID())
}

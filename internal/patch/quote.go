package patch

import (
	"fmt"
	"strings"
)

// quotePath writes a path as git does by default: as it is, or as a C string if
// it holds a quote, a backslash or anything but printable ASCII.
func quotePath(path string) string {
	const meanings, letters = "\a\b\t\n\v\f\r\"\\", `abtnvfr"\`
	var escaped []byte
	for _, c := range []byte(path) {
		switch i := strings.IndexByte(meanings, c); {
		case i >= 0:
			escaped = append(escaped, '\\', letters[i])
		case c < ' ' || c > '~':
			escaped = fmt.Appendf(escaped, `\%03o`, c)
		default:
			escaped = append(escaped, c)
		}
	}
	if len(escaped) == len(path) {
		return path
	}
	return `"` + string(escaped) + `"`
}

package gitrules

import (
	"fmt"
	"strconv"
	"strings"
)

// AttributePattern returns the pattern for a .gitattributes line that matches
// exactly the file of this base name in the same directory. The name may hold
// any byte but "/" and NUL.
func AttributePattern(name string) string {
	pattern := "/" + EscapeGlob(name)
	if !strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r == 0x7f }) {
		return pattern
	}
	quoted := []byte{'"'}
	for _, c := range []byte(pattern) {
		switch {
		case c == '"' || c == '\\':
			quoted = append(quoted, '\\', c)
		case c < ' ' || c == 0x7f:
			quoted = fmt.Appendf(quoted, `\%03o`, c)
		default:
			quoted = append(quoted, c)
		}
	}
	return string(append(quoted, '"'))
}

// EscapeGlob returns the wildcard pattern that matches only the given text.
func EscapeGlob(text string) string {
	var b strings.Builder
	for i := range len(text) {
		if strings.IndexByte(globSpecials, text[i]) >= 0 {
			b.WriteByte('\\')
		}
		b.WriteByte(text[i])
	}
	return b.String()
}

// unquote reads a C-style string from the start of s.
func unquote(s string) (text, rest string, ok bool) {
	const letters, meanings = `abtnvfr"\`, "\a\b\t\n\v\f\r\"\\"
	if s, ok = strings.CutPrefix(s, `"`); !ok {
		return "", "", false
	}
	var b strings.Builder
	for {
		special := strings.IndexAny(s, `"\`)
		if special < 0 {
			return "", "", false
		}
		b.WriteString(s[:special])
		if s[special] == '"' {
			return b.String(), s[special+1:], true
		}
		s = s[special+1:]
		if s == "" {
			return "", "", false
		}
		if i := strings.IndexByte(letters, s[0]); i >= 0 {
			b.WriteByte(meanings[i])
			s = s[1:]
			continue
		}
		if len(s) < 3 {
			return "", "", false
		}
		c, err := strconv.ParseUint(s[:3], 8, 8)
		if err != nil {
			return "", "", false
		}
		b.WriteByte(byte(c))
		s = s[3:]
	}
}

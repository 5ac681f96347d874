package wire

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Path is a slash-separated path, which is bytes and need not be UTF-8.
//
// In JSON it is the path itself, unless that is not UTF-8 or starts with a
// double quote. Then it is quoted as git quotes names: in double quotes, with
// backslash escapes and octal bytes. So a leading quote always means quoting.
type Path string

// MarshalText writes the JSON form.
func (p Path) MarshalText() ([]byte, error) {
	if utf8.ValidString(string(p)) && !strings.HasPrefix(string(p), `"`) {
		return []byte(p), nil
	}
	return []byte(p.quote()), nil
}

// UnmarshalText reads the JSON form.
func (p *Path) UnmarshalText(text []byte) error {
	path := string(text)
	if strings.HasPrefix(path, `"`) {
		var err error
		if path, err = strconv.Unquote(path); err != nil {
			return fmt.Errorf("bad quoting in path %q", text)
		}
	}
	*p = Path(path)
	return nil
}

// String returns the path as it is safe to show on a terminal: quoted if any
// of it is unprintable.
func (p Path) String() string {
	if strings.HasPrefix(string(p), `"`) || strings.ContainsFunc(string(p), unprintable) {
		return p.quote()
	}
	return string(p)
}

func unprintable(r rune) bool { return r == utf8.RuneError || !unicode.IsGraphic(r) }

func (p Path) quote() string {
	out := []byte{'"'}
	for rest := string(p); rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		switch short := strings.IndexRune("\"\\\n\t\r", r); {
		case short >= 0:
			out = append(out, '\\', `"\ntr`[short])
		case unprintable(r):
			for _, b := range []byte(rest[:size]) {
				out = fmt.Appendf(out, `\%03o`, b)
			}
		default:
			out = append(out, rest[:size]...)
		}
		rest = rest[size:]
	}
	return string(append(out, '"'))
}

// IsPlain reports whether a text is printable UTF-8 on one line.
func IsPlain(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) })
}

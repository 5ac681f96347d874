package gitrepo

import (
	"strconv"
	"strings"
)

// configBlanks is white space within a line.
const configBlanks = " \t\r"

// setting is one variable in a config file.
type setting struct {
	section string // in lower case, then "." and any subsection as written
	key     string // in lower case
	value   string
	bare    bool // written without "=", which means true
}

func (s setting) is(section, key string) bool { return s.section == section && s.key == key }

func (s setting) isTrue() bool { return s.bare || parseBool(s.value) }

func parseBool(value string) bool {
	switch value = strings.ToLower(value); value {
	case "true", "yes", "on":
		return true
	}
	n, err := strconv.ParseInt(strings.TrimRight(value, "kmg"), 0, 64)
	return err == nil && n != 0
}

// parseConfig reads the syntax of git-config(1). It reports false for a file
// that git would refuse.
func parseConfig(text string) (settings []setting, ok bool) {
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\xef\xbb\xbf"), "\r\n", "\n")
	section := ""
	for {
		text = strings.TrimLeft(text, configBlanks+"\n")
		switch {
		case text == "":
			return settings, true
		case text[0] == '#' || text[0] == ';':
			_, text, _ = strings.Cut(text, "\n")
		case text[0] == '[':
			if section, text, ok = parseSection(text[1:]); !ok {
				return nil, false
			}
		case isLetter(text[0]):
			s := setting{section: section}
			s.key, text = cutName(text, "-")
			text = strings.TrimLeft(text, " \t")
			if s.bare = text == "" || text[0] == '\n'; !s.bare {
				if text[0] != '=' {
					return nil, false
				}
				if s.value, text, ok = parseValue(text[1:]); !ok {
					return nil, false
				}
			}
			settings = append(settings, s)
		default:
			return nil, false
		}
	}
}

// parseSection reads a header from just after its "[".
func parseSection(text string) (section, rest string, ok bool) {
	section, text = cutName(text, "-.")
	if rest, ok = strings.CutPrefix(text, "]"); ok {
		return section, rest, section != ""
	}
	quoted := strings.TrimLeft(text, configBlanks)
	if len(quoted) == len(text) || !strings.HasPrefix(quoted, `"`) {
		return "", "", false
	}
	name := []byte(section + ".")
	escaped := false
	for i := 1; i < len(quoted) && quoted[i] != '\n'; i++ {
		switch c := quoted[i]; {
		case !escaped && c == '"':
			rest, ok = strings.CutPrefix(quoted[i+1:], "]")
			return string(name), rest, ok
		case !escaped && c == '\\':
			escaped = true
		default:
			name, escaped = append(name, c), false
		}
	}
	return "", "", false
}

// parseValue reads from just after "=" to the end of the logical line.
func parseValue(text string) (value, rest string, ok bool) {
	const letters, meanings = `ntb"\`, "\n\t\b\"\\"
	var b []byte
	kept := 0 // the length without blanks that may turn out to be trailing
	quoted := false
	for ; text != "" && text[0] != '\n'; text = text[1:] {
		c := text[0]
		if !quoted && (c == '#' || c == ';') {
			break
		}
		switch {
		case !quoted && strings.IndexByte(configBlanks, c) >= 0:
			if len(b) > 0 {
				b = append(b, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c != '\\':
			b = append(b, c)
		case len(text) > 1:
			text = text[1:]
			if i := strings.IndexByte(letters, text[0]); i >= 0 {
				b = append(b, meanings[i])
			} else if text[0] != '\n' {
				return "", "", false
			}
		}
		kept = len(b)
	}
	value, _, _ = strings.Cut(string(b[:kept]), "\x00")
	return value, text, !quoted
}

// cutName splits off letters, digits and the given punctuation, in lower case.
func cutName(text, punctuation string) (name, rest string) {
	end := 0
	for ; end < len(text); end++ {
		if c := text[end]; !isLetter(c) && (c < '0' || c > '9') && strings.IndexByte(punctuation, c) < 0 {
			break
		}
	}
	return strings.ToLower(text[:end]), text[end:]
}

func isLetter(c byte) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }

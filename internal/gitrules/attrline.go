package gitrules

import "strings"

const (
	attrBlanks = " \t\r\n"
	// Git skips a line of this length or more.
	attrLineLimit = 2048
)

// attrLine is one line of an attribute file: a pattern, or the name of a macro
// that it defines, and then assignments.
type attrLine struct {
	target      string
	isMacro     bool
	assignments []assignment
}

// assignment is one of "name", "-name", "!name" and "name=value".
type assignment struct {
	name, value string
	set         bool // the bare name, which is the only form that expands a macro
}

// parseAttrLine reports false for comments and for lines that git rejects.
func parseAttrLine(text string) (line attrLine, ok bool) {
	if len(text) >= attrLineLimit {
		return line, false
	}
	text = strings.TrimLeft(text, attrBlanks)
	if text == "" || text[0] == '#' {
		return line, false
	}
	target, rest, quoted := unquote(text)
	if !quoted {
		target, rest = cutField(text)
	}
	if name, found := strings.CutPrefix(target, "[attr]"); found && name != "" {
		line.isMacro = true
		if target, _ = cutField(beforeNUL(name)); !validAttrName(target) {
			return line, false
		}
	} else if strings.HasPrefix(target, "!") {
		return line, false
	}
	line.target = beforeNUL(target)

	for field, rest := cutField(rest); field != ""; field, rest = cutField(rest) {
		name, value, hasValue := strings.Cut(field, "=")
		a := assignment{name: name, value: value, set: !hasValue}
		if field[0] == '-' || field[0] == '!' {
			a = assignment{name: name[1:]}
		}
		if !validAttrName(a.name) {
			return line, false
		}
		line.assignments = append(line.assignments, a)
	}
	return line, true
}

func cutField(s string) (field, rest string) {
	s = strings.TrimLeft(s, attrBlanks)
	if end := strings.IndexAny(s, attrBlanks); end >= 0 {
		return s[:end], s[end:]
	}
	return s, ""
}

func validAttrName(name string) bool {
	for i := range len(name) {
		switch c := lower(name[i]); {
		case 'a' <= c && c <= 'z', '0' <= c && c <= '9', c == '.', c == '_', c == '-' && i > 0:
		default:
			return false
		}
	}
	return name != ""
}

package gitrules

import "strings"

// byteSet has one bit for each byte value.
type byteSet [4]uint64

func (s *byteSet) add(c byte)      { s[c>>6] |= 1 << (c & 63) }
func (s *byteSet) has(c byte) bool { return s[c>>6]&(1<<(c&63)) != 0 }

// class is a bracket expression. Under case folding git lowers the byte from
// the path but not the members, so "[A]" matches nothing while "[A-Z]" matches
// both cases. That is why the folded set is kept apart.
type class struct {
	exact, folded byteSet
	negated       bool
}

func (cl *class) matches(c byte, fold bool) bool {
	if fold {
		return cl.folded.has(lower(c)) != cl.negated
	}
	return cl.exact.has(c) != cl.negated
}

func (cl *class) addByte(c byte) {
	cl.exact.add(c)
	cl.folded.add(c)
}

func (cl *class) addRange(first, last byte) {
	for c := int(first); c <= int(last); c++ {
		cl.exact.add(byte(c))
		cl.folded.add(lower(byte(c)))
	}
}

// addNamed adds a POSIX class such as "alpha", and reports whether it exists.
func (cl *class) addNamed(name string) bool {
	bounds := namedRanges(name)
	for i := 0; i < len(bounds); i += 2 {
		cl.addRange(bounds[i], bounds[i+1])
	}
	return bounds != ""
}

// namedRanges gives the first and last byte of each range in a POSIX class.
func namedRanges(name string) string {
	switch name {
	case "alnum":
		return "09AZaz"
	case "alpha":
		return "AZaz"
	case "blank":
		return "\t\t  "
	case "cntrl":
		return "\x00\x1f\x7f\x7f"
	case "digit":
		return "09"
	case "graph":
		return "!~"
	case "lower":
		return "az"
	case "print":
		return " ~"
	case "punct":
		return "!/:@[`{~"
	case "space":
		return "\t\n\r\r  " // git leaves out vertical tab and form feed
	case "upper":
		return "AZ"
	case "xdigit":
		return "09AFaf"
	}
	return ""
}

// parseClass reads a bracket expression from just after its "[", and returns
// the text after its "]". The class is nil if the expression is malformed.
func parseClass(s string) (cl *class, rest string) {
	cl = new(class)
	if s != "" && (s[0] == '!' || s[0] == '^') {
		cl.negated, s = true, s[1:]
	}
	rangeStart := -1 // the previous member, if a range may start from it
	bracket := -1    // the next "]", remembered so that "[:[:[:…" stays linear
	for i := 0; i < len(s); i++ {
		if s[i] == ']' && i > 0 {
			return cl, s[i+1:]
		}
		if strings.HasPrefix(s[i:], "[:") {
			if bracket < i {
				if bracket = i + strings.IndexByte(s[i:], ']'); bracket < i {
					break
				}
			}
			if name, ok := strings.CutSuffix(s[i+2:bracket], ":"); ok {
				if !cl.addNamed(name) {
					break
				}
				i, rangeStart = bracket, -1
				continue
			}
		}
		isRange := s[i] == '-' && rangeStart >= 0 && i+1 < len(s) && s[i+1] != ']'
		if isRange {
			i++
		}
		if s[i] == '\\' {
			if i++; i == len(s) {
				break
			}
		}
		if isRange {
			cl.addRange(byte(rangeStart), s[i])
			rangeStart = -1
		} else {
			cl.addByte(s[i])
			rangeStart = int(s[i])
		}
	}
	return nil, ""
}

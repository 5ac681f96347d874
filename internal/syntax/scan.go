package syntax

import (
	"cmp"
	"strings"
)

type scanner struct {
	*language
	text  string
	kinds []Kind
	at    int
}

func (s *scanner) run() {
	for s.at < len(s.text) {
		switch s.shape {
		case markup:
			s.markup()
		case prose:
			s.proseLine()
		default:
			s.token()
		}
	}
}

func (s *scanner) rest() string { return s.text[s.at:] }

// take gives the next bytes a kind, and moves past them.
func (s *scanner) take(length int, kind Kind) {
	for end := min(s.at+length, len(s.text)); s.at < end; s.at++ {
		s.kinds[s.at] = kind
	}
}

// embed colours the next bytes as another language, if that is known.
func (s *scanner) embed(length int, name string) {
	s.at += copy(s.kinds[s.at:], Colour(name, s.rest()[:length]))
}

// through returns the length of a text up to the end of a mark that lies after a place, or else all of it.
func through(text string, from int, mark string) int {
	if i := strings.Index(text[from:], mark); i >= 0 {
		return from + i + len(mark)
	}
	return len(text)
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }
func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\n' || c == '\r' }

// IsWord reports whether a byte may be part of a name.
func IsWord(c byte) bool {
	return isDigit(c) || isUpper(c) || 'a' <= c && c <= 'z' || c == '_' || c == '$' || c >= 0x80
}

func wordLength(text, also string) (n int) {
	for n < len(text) && (IsWord(text[n]) || strings.IndexByte(also, text[n]) >= 0) {
		n++
	}
	return n
}

func (s *scanner) before() byte {
	if s.at == 0 {
		return '\n'
	}
	return s.text[s.at-1]
}

// after returns the first byte but a space that follows the next bytes.
func (s *scanner) after(length int) byte {
	if rest := strings.TrimLeft(s.rest()[length:], " "); rest != "" {
		return rest[0]
	}
	return '\n'
}

func (s *scanner) token() {
	rest := s.rest()
	switch c := rest[0]; {
	case isSpace(c):
		s.at++
	case isDigit(c):
		s.take(wordLength(rest, "."), Constant)
	case IsWord(c):
		length := wordLength(rest, s.inWords)
		s.take(length, s.kindOfWord(rest[:length]))
	case s.block[0] != "" && strings.HasPrefix(rest, s.block[0]):
		s.take(through(rest, len(s.block[0]), s.block[1]), Comment)
	case s.line != "" && strings.HasPrefix(rest, s.line) && (c != '#' || isSpace(s.before())):
		s.take(through(rest, 0, "\n"), Comment)
	case strings.IndexByte(s.sigils, c) >= 0:
		s.take(1+wordLength(rest[1:], s.inWords), Function)
	case s.tags && c == '<' && (!IsWord(s.before()) || strings.HasPrefix(rest, "</")):
		if s.at++; strings.HasPrefix(rest, "</") {
			s.at++
		}
		s.take(wordLength(s.rest(), ".-"), Tag)
	default:
		s.quoted()
	}
}

func (s *scanner) isKey(length int) bool {
	return strings.IndexByte(s.assigns, s.after(length)) >= 0
}

func (s *scanner) kindOfWord(word string) Kind {
	length := len(word)
	if s.anyCase {
		word = strings.ToLower(word)
	}
	switch {
	case s.isKey(length):
		return Property
	case s.before() != '.' && has(s.keywords, word):
		return Keyword
	case has(constants, word):
		return Constant
	case s.shape != code:
		return Plain
	case strings.HasPrefix(s.rest()[length:], "("):
		return Function
	case has(s.types, word) || isUpper(word[0]) && s.before() != '.' && !s.plainCapitals:
		return Type
	}
	return Plain
}

// quoted takes a string, or else one byte.
func (s *scanner) quoted() {
	const longest = 4096 // of a one-line string, so that quotes which never close are not each read to the end
	rest := s.rest()
	for _, quote := range s.long {
		if strings.HasPrefix(rest, quote) {
			s.take(cmp.Or(closing(rest, quote, s.raw != quote, true), len(rest)), String)
			return
		}
	}
	length := 0
	if strings.IndexByte(s.quotes, rest[0]) >= 0 && (rest[0] != '\'' || s.prefixes || !IsWord(s.before())) && s.before() != '\\' {
		length = closing(rest[:min(len(rest), longest)], rest[:1], true, false)
	}
	switch {
	case length == 0:
		s.at++
	case s.isKey(length):
		s.take(length, Property)
	default:
		s.take(length, String)
	}
}

// closing returns the length of the string that a text starts with, or zero if it does not end.
func closing(text, quote string, escapes, lines bool) int {
	for i := len(quote); i < len(text) && (lines || text[i] != '\n'); i++ {
		if escapes && text[i] == '\\' {
			i++
		} else if strings.HasPrefix(text[i:], quote) {
			return i + len(quote)
		}
	}
	return 0
}

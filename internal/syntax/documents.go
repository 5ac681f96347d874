package syntax

import (
	"cmp"
	"strings"
)

// markup takes a comment or a tag of HTML or XML, or one byte of what lies between.
func (s *scanner) markup() {
	rest := s.rest()
	switch {
	case strings.HasPrefix(rest, "<!--"):
		s.take(through(rest, 0, "-->"), Comment)
	case len(rest) > 1 && rest[0] == '<' && (IsWord(rest[1]) || strings.IndexByte("/!?", rest[1]) >= 0):
		s.at++
		name := rest[1 : 1+wordLength(rest[1:], "/!?:.-")]
		s.take(len(name), Tag)
		s.attributes()
		if name == "script" || name == "style" {
			body, _, _ := strings.Cut(s.rest(), "</"+name)
			s.embed(len(body), map[string]string{"script": ".js", "style": ".css"}[name])
		}
	default:
		s.at++
	}
}

func (s *scanner) attributes() {
	for s.at < len(s.text) && s.before() != '>' {
		switch rest := s.rest(); {
		case rest[0] == '"' || rest[0] == '\'':
			s.take(through(rest, 1, rest[:1]), String)
		case IsWord(rest[0]):
			s.take(wordLength(rest, ":-"), Property)
		default:
			s.at++
		}
	}
}

// proseLine takes a line of Markdown, or a block of code.
func (s *scanner) proseLine() {
	const fence = "```"
	line := s.rest()[:through(s.rest(), 0, "\n")]
	switch {
	case strings.HasPrefix(line, fence):
		s.take(len(line), Comment)
		body, _, _ := strings.Cut(s.rest(), fence)
		s.embed(len(body), "."+strings.Trim(line, "` \r\n"))
		s.take(len(fence), Comment)
	case line[0] == '#':
		s.take(len(line), Keyword)
	case line[0] == '>':
		s.take(len(line), Comment)
	default:
		for end := s.at + len(line); s.at < end; {
			switch rest := s.text[s.at:end]; {
			case rest[0] == '`':
				s.take(cmp.Or(closing(rest, "`", false, false), 1), String)
			case rest[0] == '(' && s.before() == ']':
				s.take(through(rest, 0, ")"), Property)
			default:
				s.at++
			}
		}
	}
}

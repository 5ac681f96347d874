package gitrules

import "strings"

// pattern is the path part of a line, which both kinds of file share.
//
// Its literal ends are compared first. That settles "name", "*.ext" and
// "/dir/name" outright, and turns most paths away from the other patterns.
type pattern struct {
	head, tail string
	middle     glob // the whole pattern, if the ends don't settle it
	literal    bool // the head is all there is
	anchored   bool // matches the path below the file's directory, not the base name
	dirOnly    bool
}

// compilePattern reports false for a pattern that can match nothing.
func compilePattern(text string) (p pattern, ok bool) {
	text, p.dirOnly = strings.CutSuffix(text, "/")
	p.anchored = strings.Contains(text, "/")
	text = strings.TrimPrefix(text, "/")

	first := strings.IndexAny(text, globSpecials)
	if first < 0 {
		p.head, p.literal = text, true
		return p, text != ""
	}
	// The tail stops at a slash too, since "**/" may stand for nothing.
	last := strings.LastIndexAny(text, globSpecials+"]/")
	p.head, p.tail = text[:first], text[last+1:]
	if first == last && text[first] == '*' && !p.anchored {
		return p, true
	}
	p.middle, ok = compileGlob(text)
	return p, ok
}

// lastByte gives the byte in which every match ends, if there is one.
func (p *pattern) lastByte() (c byte, known bool) {
	end := p.tail
	if p.literal {
		end = p.head
	}
	if end == "" {
		return 0, false
	}
	return end[len(end)-1], true
}

func (p *pattern) matches(s *subject) bool {
	text := s.name
	if p.anchored {
		text = s.relative
	}
	spare := len(text) - len(p.head) - len(p.tail)
	if spare < 0 || p.literal && spare > 0 || p.dirOnly && !s.isDir {
		return false
	}
	return equal(text[:len(p.head)], p.head, s.fold) &&
		equal(text[len(text)-len(p.tail):], p.tail, s.fold) &&
		(p.middle == nil || p.middle.matches(text, s.fold))
}

// subject is a path that is being looked up.
type subject struct {
	path, name  string
	relative    string // the path below the directory last entered
	isDir, fold bool
}

func newSubject(path string, isDir, fold bool) subject {
	return subject{path: path, name: path[strings.LastIndexByte(path, '/')+1:], isDir: isDir, fold: fold}
}

// enter prepares for the patterns of dir, and reports whether the path is below it.
func (s *subject) enter(dir string) bool {
	if dir == "" {
		s.relative = s.path
		return s.name != ""
	}
	if len(s.path) <= len(dir) || s.path[len(dir)] != '/' || !equal(s.path[:len(dir)], dir, s.fold) {
		return false
	}
	s.relative = s.path[len(dir)+1:]
	return s.name != ""
}

// equal compares strings of one length.
func equal(a, b string, fold bool) bool {
	if !fold {
		return a == b
	}
	for i := range len(a) {
		if lower(a[i]) != lower(b[i]) {
			return false
		}
	}
	return true
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}

package gitrules

import "strings"

// globSpecials are the bytes that do not stand for themselves in a pattern.
const globSpecials = `*?[\`

// MatchGlob reports whether a whole path matches a pattern in git's wildcard
// syntax, where only "**" crosses a slash. A malformed pattern matches nothing.
func MatchGlob(pattern, path string, fold bool) bool {
	g, ok := compileGlob(pattern)
	return ok && g.matches(path, fold)
}

// glob is a compiled pattern: one element for each part between slashes.
type glob []element

// element matches one name or, as "**", any number of names, even none.
type element struct {
	tokens   []token
	anyDepth bool
}

type token struct {
	kind  tokenKind
	char  byte
	class *class
}

type tokenKind uint8

const (
	oneChar tokenKind = iota
	oneOfClass
	anyChar
	anyRun
)

func compileGlob(pattern string) (g glob, ok bool) {
	for {
		afterStars := strings.TrimLeft(pattern, "*")
		if len(pattern)-len(afterStars) >= 2 {
			if rest, found := strings.CutPrefix(afterStars, "/"); found {
				if len(g) == 0 || !g[len(g)-1].anyDepth {
					g = append(g, element{anyDepth: true})
				}
				pattern = rest
				continue
			}
			if afterStars == "" || strings.HasPrefix(afterStars, `\/`) {
				// Here the stars need at least one name, so they are "**/*".
				g = append(g, element{anyDepth: true})
			}
		}
		tokens, rest, ok := compileName(pattern)
		if !ok {
			return nil, false
		}
		g = append(g, element{tokens: tokens})
		if rest == "" {
			return g, true
		}
		pattern = rest[1:]
	}
}

// compileName reads up to the next slash that is outside brackets. The rest is
// empty or starts with that slash.
func compileName(s string) (tokens []token, rest string, ok bool) {
	for s != "" && s[0] != '/' {
		t := token{char: s[0]}
		s = s[1:]
		switch t.char {
		case '*':
			t.kind, s = anyRun, strings.TrimLeft(s, "*")
		case '?':
			t.kind = anyChar
		case '[':
			t.kind = oneOfClass
			if t.class, s = parseClass(s); t.class == nil {
				return nil, "", false
			}
		case '\\':
			if s == "" {
				return nil, "", false
			}
			if s[0] == '/' {
				continue
			}
			t.char, s = s[0], s[1:]
			if lower(t.char) != t.char {
				// Git folds an escaped capital no more than one in brackets.
				t.kind, t.class = oneOfClass, new(class)
				t.class.addByte(t.char)
			}
		}
		tokens = append(tokens, t)
	}
	return tokens, s, true
}

// matches backs up only to the latest "**": whatever an earlier one could gain
// by taking more names, the latest can take as well. So each element meets each
// name at most once.
func (g glob) matches(path string, fold bool) bool {
	next, at := 0, 0
	retryNext, retryAt := -1, 0
	for at <= len(path) {
		if next < len(g) && g[next].anyDepth {
			next++
			retryNext, retryAt = next, at
			continue
		}
		name := firstName(path[at:])
		switch {
		case next < len(g) && matchName(g[next].tokens, name, fold):
			next++
			at += len(name) + 1
		case retryNext >= 0:
			retryAt += len(firstName(path[retryAt:])) + 1
			next, at = retryNext, retryAt
		default:
			return false
		}
	}
	return next == len(g)
}

// matchName is the same search one level down, with "*" and bytes.
func matchName(tokens []token, name string, fold bool) bool {
	next, at := 0, 0
	retryNext, retryAt := -1, 0
	for at < len(name) {
		switch {
		case next < len(tokens) && tokens[next].kind == anyRun:
			next++
			retryNext, retryAt = next, at
		case next < len(tokens) && tokens[next].accepts(name[at], fold):
			next++
			at++
		case retryNext >= 0:
			retryAt++
			next, at = retryNext, retryAt
		default:
			return false
		}
	}
	return next == len(tokens) || next == len(tokens)-1 && tokens[next].kind == anyRun
}

func (t *token) accepts(c byte, fold bool) bool {
	if t.kind == oneOfClass {
		return t.class.matches(c, fold)
	}
	return t.kind == anyChar || t.char == c || fold && lower(t.char) == lower(c)
}

func firstName(path string) string {
	name, _, _ := strings.Cut(path, "/")
	return name
}

package gitrules

import "strings"

// Rule is one line of an exclude file.
type Rule struct {
	File    string // the label that the file was pushed with
	Line    int    // counted from 1
	Pattern string // as written, with any leading "!" and trailing "/"
	Negated bool   // the rule includes what it matches

	compiled pattern
	previous *Rule // the rule before this one in its chain
}

// Ignore is an immutable stack of exclude files. The nil *Ignore is empty.
// It is safe for concurrent use.
type Ignore struct {
	below *Ignore
	dir   string

	// Each rule is in one chain, last line first. Most patterns fix the last
	// byte of what they match, so a lookup skips all but a few of them.
	byLastByte [lastByteChains]*Rule
	openEnded  *Rule
}

// lastByteChains is such that the two cases of a letter share a chain.
const lastByteChains = 'a' - 'A'

// Push returns the stack with one more file, which overrides those before it.
// The file is a label for Rule.File. The patterns are relative to dir, which is
// "" for the top and otherwise has no trailing slash. The data is not retained.
func (ig *Ignore) Push(file, dir string, data []byte) *Ignore {
	top := ig
	for number, line := range numberedLines(string(data)) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		line = trimTrailingSpaces(line)
		text, negated := strings.CutPrefix(line, "!")
		compiled, ok := compilePattern(text)
		if !ok {
			continue
		}
		if top == ig {
			top = &Ignore{below: ig, dir: dir}
		}
		chain := &top.openEnded
		if c, known := compiled.lastByte(); known {
			chain = &top.byLastByte[c%lastByteChains]
		}
		*chain = &Rule{File: file, Line: number, Pattern: line, Negated: negated, compiled: compiled, previous: *chain}
	}
	return top
}

// Match returns the rule that decides this very path, which may be a negated
// one, or nil. It does not look at the path's parents: the caller walks down
// from the top, and nothing below an excluded directory can be included again.
func (ig *Ignore) Match(path string, isDir bool) *Rule {
	return ig.match(newSubject(path, isDir, false))
}

// MatchFold is Match under core.ignoreCase.
func (ig *Ignore) MatchFold(path string, isDir bool) *Rule {
	return ig.match(newSubject(path, isDir, true))
}

func (ig *Ignore) match(s subject) *Rule {
	for file := ig; file != nil; file = file.below {
		if !s.enter(file.dir) {
			continue
		}
		best := laterMatch(nil, file.byLastByte[s.name[len(s.name)-1]%lastByteChains], &s)
		if best = laterMatch(best, file.openEnded, &s); best != nil {
			return best
		}
	}
	return nil
}

// laterMatch returns the last matching rule of a chain, unless best comes later.
func laterMatch(best, chain *Rule, s *subject) *Rule {
	for r := chain; r != nil && (best == nil || r.Line > best.Line); r = r.previous {
		if r.compiled.matches(s) {
			return r
		}
	}
	return best
}

// trimTrailingSpaces keeps a space that a backslash escapes.
func trimTrailingSpaces(line string) string {
	trimmed := strings.TrimRight(line, " ")
	backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`))
	if backslashes%2 == 1 && len(trimmed) < len(line) {
		return line[:len(trimmed)+1]
	}
	return trimmed
}

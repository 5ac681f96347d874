package gitrules

import (
	"maps"
	"slices"
	"strings"
)

const filterAttribute = "filter"

// Attributes is an immutable stack of attribute files, of which it knows only
// the "filter" attribute. The nil *Attributes is empty. It is safe for
// concurrent use.
type Attributes struct {
	below  *Attributes
	dir    string
	text   string // kept because a macro defined later gives old lines a new meaning
	macros macros // of the whole stack
	rules  []attrRule
	silent bool // no rules here or below, which is the usual case
}

// attrRule is a line that bears on the filter, directly or through a macro.
type attrRule struct {
	pattern     pattern
	assignments []assignment
}

// Push returns the stack with one more file, which overrides those before it.
// The patterns are relative to dir, as for Ignore.Push. As in git, only a file
// at the top (dir is "") can define macros, and they hold for the whole stack.
func (a *Attributes) Push(dir string, data []byte) *Attributes {
	text := string(data)
	var known macros
	if a != nil {
		known = a.macros
	}
	if dir == "" && strings.Contains(text, "[attr]") {
		known = known.extended(text)
		a = a.recompiled(known)
	}
	return a.pushCompiled(dir, text, known)
}

func (a *Attributes) recompiled(known macros) *Attributes {
	if a == nil {
		return nil
	}
	return a.below.recompiled(known).pushCompiled(a.dir, a.text, known)
}

func (a *Attributes) pushCompiled(dir, text string, known macros) *Attributes {
	top := &Attributes{below: a, dir: dir, text: text, macros: known}
	if len(known.relevant) > 0 || strings.Contains(text, filterAttribute) {
		for _, text := range numberedLines(text) {
			line, ok := parseAttrLine(text)
			if !ok || line.isMacro {
				continue
			}
			assignments := slices.DeleteFunc(line.assignments, known.irrelevant)
			if len(assignments) == 0 {
				continue
			}
			if p, ok := compilePattern(line.target); ok {
				top.rules = append(top.rules, attrRule{p, assignments})
			}
		}
	}
	top.silent = len(top.rules) == 0 && (a == nil || a.silent)
	return top
}

// Filter returns the name of the filter driver for a file, or "" if the
// attribute is unset, unspecified or set without a name. It is undecided if no
// line speaks of the file's filter.
func (a *Attributes) Filter(path string) (value string, decided bool) {
	return a.filter(path, false)
}

// FilterFold is Filter under core.ignoreCase.
func (a *Attributes) FilterFold(path string) (value string, decided bool) {
	return a.filter(path, true)
}

func (a *Attributes) filter(path string, fold bool) (value string, decided bool) {
	if a == nil || a.silent {
		return "", false
	}
	s := newSubject(path, false, fold)
	lookup := filterLookup{definitions: a.macros.definitions}
	for file := a; file != nil && !file.silent; file = file.below {
		if !s.enter(file.dir) {
			continue
		}
		for i := len(file.rules) - 1; i >= 0; i-- {
			if rule := &file.rules[i]; rule.pattern.matches(&s) {
				if value, decided = lookup.apply(rule.assignments); decided {
					return value, true
				}
			}
		}
	}
	return "", false
}

// filterLookup goes through assignments from the strongest to the weakest. The
// first one to name an attribute settles it, which also ends cycles of macros.
type filterLookup struct {
	definitions map[string][]assignment
	settled     map[string]bool
}

func (l *filterLookup) apply(assignments []assignment) (value string, decided bool) {
	for _, a := range slices.Backward(assignments) {
		if a.name == filterAttribute {
			return a.value, true
		}
		if l.settled[a.name] {
			continue
		}
		if l.settled == nil {
			l.settled = map[string]bool{}
		}
		l.settled[a.name] = true
		if a.set {
			if value, decided = l.apply(l.definitions[a.name]); decided {
				return value, true
			}
		}
	}
	return "", false
}

// macros is an immutable set of macro definitions.
type macros struct {
	definitions map[string][]assignment
	relevant    map[string]bool // the macros whose expansion can reach the filter
}

// extended adds the definitions in a file, which replace those of the same name.
func (m macros) extended(text string) macros {
	next := macros{definitions: map[string][]assignment{}, relevant: map[string]bool{}}
	maps.Copy(next.definitions, m.definitions)
	for _, text := range numberedLines(text) {
		if line, ok := parseAttrLine(text); ok && line.isMacro {
			next.definitions[line.target] = line.assignments
		}
	}
	users := map[string][]string{}
	for name, assignments := range next.definitions {
		for _, a := range assignments {
			users[a.name] = append(users[a.name], name)
		}
	}
	for queue := []string{filterAttribute}; len(queue) > 0; queue = queue[1:] {
		for _, name := range users[queue[0]] {
			if !next.relevant[name] {
				next.relevant[name] = true
				queue = append(queue, name)
			}
		}
	}
	return next
}

func (m macros) irrelevant(a assignment) bool {
	return a.name != filterAttribute && !m.relevant[a.name]
}

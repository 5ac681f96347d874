// Package syntax colours source text. It knows comments, strings, numbers and words, and no
// grammar, so it takes one pass over any input and costs nothing until it is called.
package syntax

import (
	"path"
	"strings"
)

// Kind is what a byte of text is part of.
type Kind byte

// The kinds.
const (
	Plain Kind = iota
	Comment
	String
	Constant
	Keyword
	Function
	Type
	Property
	Tag
)

// Colour returns the kind of each byte of a file. All are Plain if its language is not known.
func Colour(name, text string) []Kind {
	kinds := make([]Kind, len(text))
	if l := languageOf(name, text); l != nil {
		(&scanner{language: l, text: text, kinds: kinds}).run()
	}
	return kinds
}

func languageOf(name, text string) *language {
	name = strings.ToLower(path.Base(name))
	stem, _, _ := strings.Cut(name, ".")
	for _, key := range []string{path.Ext(name), name, stem, interpreter(text)} {
		for i := range languages {
			if has(languages[i].files, key) {
				return &languages[i]
			}
		}
	}
	return nil
}

// interpreter returns the program that a script's first line names, as an extension.
func interpreter(text string) string {
	line, isScript := strings.CutPrefix(text[:through(text, 0, "\n")], "#!")
	if !isScript {
		return ""
	}
	for word := range strings.FieldsSeq(line) {
		if word = path.Base(word); word != "env" && word[0] != '-' {
			return "." + strings.TrimRight(word, "0123456789.")
		}
	}
	return ""
}

// has reports whether a word is among some that spaces part.
func has(words, word string) bool {
	for at := 0; word != ""; {
		found := strings.Index(words[at:], word)
		if found < 0 {
			break
		}
		start := at + found
		if at = start + len(word); (start == 0 || words[start-1] == ' ') && (at == len(words) || words[at] == ' ') {
			return true
		}
	}
	return false
}

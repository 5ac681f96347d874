package web

import (
	"fmt"
	"html/template"
	"path"
	"reflect"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/cairn-workspaces/cairn"
)

func templateFunctions() template.FuncMap {
	return template.FuncMap{
		"asset": assetAddress, "query": withQuery, "count": counted, "size": size, "ago": ago, "sentence": sentence,
		"subject": subject, "body": body, "person": person, "initial": initial, "hue": hue, "blocks": blocks,
		"subdomain": subdomain, "isPublication": func(tag string) bool { return subdomain(tag) != "" },
		"number": func(n any) string { return humanize.Comma(integer(n)) },
		"short":  func(commit string) string { return commit[:min(len(commit), 7)] },
		"stamp":  func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
		"base":   func(p cairn.Path) cairn.Path { return cairn.Path(path.Base(string(p))) },
		"place":  func(name string) place { return place(name) },
		"isCode": func(i int) bool { return i%2 == 1 },
		"ticked": func(text string) []string { return strings.Split(text, "`") },
	}
}

func integer(n any) int64 { return reflect.ValueOf(n).Convert(reflect.TypeFor[int64]()).Int() }

func counted(n any, noun string) string {
	switch {
	case integer(n) == 1:
	case strings.HasSuffix(noun, "ch"):
		noun += "es"
	default:
		noun += "s"
	}
	return humanize.Comma(integer(n)) + " " + noun
}

func size(bytes int64) string { return humanize.Bytes(uint64(max(bytes, 0))) }

// ago is worded as the script words it, when that keeps it up to date.
func ago(t time.Time) string {
	const day = 24 * time.Hour
	switch age := time.Since(t); {
	case age < time.Minute:
		return "just now"
	case age < time.Hour:
		return counted(age/time.Minute, "minute") + " ago"
	case age < day:
		return counted(age/time.Hour, "hour") + " ago"
	default:
		return counted(age/day, "day") + " ago"
	}
}

// sentence makes one of an error's message. A first word that is a path or a name stays as it is.
func sentence(text string) string {
	word, _, _ := strings.Cut(text, " ")
	if word != "" && strings.Trim(word, "abcdefghijklmnopqrstuvwxyz,:") == "" {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	return strings.TrimSuffix(text, ".") + "."
}

func subject(message string) string {
	const longest = 200
	line, _, _ := strings.Cut(strings.TrimSpace(message), "\n")
	if runes := []rune(line); len(runes) > longest {
		return string(runes[:longest]) + "…"
	}
	return line
}

// body returns what the subject leaves out.
func body(message string) string {
	return strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(message), subject(message)))
}

func person(author string) string {
	if i := strings.LastIndex(author, " <"); i > 0 {
		return author[:i]
	}
	return author
}

func initial(author string) string {
	first, _ := utf8.DecodeRuneInString(author)
	return string(unicode.ToUpper(first))
}

// hues is how many colours the style sheet has for lanes and people.
const hues = 6

func hue(name string) (sum int) {
	for _, r := range name {
		sum = (sum*5 + int(r)) % 1009
	}
	return sum % hues
}

// blocks names the look of a bar of five: how many stand for added lines, and how many for deleted ones.
func blocks(added, deleted int) string {
	const all = 5
	if total := added + deleted; total > all {
		added = (added*all + total/2) / total
		deleted = all - added
	}
	return fmt.Sprintf("a%d d%d", added, deleted)
}

// shellWord quotes a text for a command that is to be pasted, if it needs that.
func shellWord(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/:._-", r)
	}) {
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	return text
}

// subdomain returns the one that a tag publishes to, if any.
func subdomain(tag string) string {
	if rest, isPublication := strings.CutPrefix(tag, "publish/"); isPublication {
		return path.Dir(rest)
	}
	return ""
}

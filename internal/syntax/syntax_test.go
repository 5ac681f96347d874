package syntax

import (
	"strings"
	"testing"
)

// drawn gives each byte's kind as a letter, or as a space if it is plain.
func drawn(name, text string) string {
	var out []byte
	for _, kind := range Colour(name, text) {
		out = append(out, " csnkftpg"[kind])
	}
	return strings.TrimRight(string(out), " ")
}

var samples = [][3]string{
	{"a.ts",
		`const n: number = f("a\"b", 12) // if`,
		`kkkkk    tttttt   f ssssss  nn  ccccc`},
	{"src/App.TSX",
		`return <Nav>it's {a.default}</Nav>`,
		`kkkkkk  ggg                   ggg`},
	{"a.go",
		"s := `\\` /* a\nb */ + nil",
		"     sss ccccccccc   nnn"},
	{"a.py",
		`@route def f(): f'x' # """`,
		`ffffff kkk f     sss ccccc`},
	{"package.json",
		`{"a": "b", "c": true}`,
		` ppp  sss  ppp  nnnn`},
	{"ci.yml",
		`runs-on: a#b # c`,
		`ppppppp      ccc`},
	{"a.html",
		`<a b="x>"><script>if</script><!-- <b> -->`,
		` g p ssss  gggggg kk ggggggg cccccccccccc`},
	{"a.md",
		"# A\n`b` [c](d)\n```go\nif\n```",
		"kkkksss    ppp cccccckk ccc"},
	{"Dockerfile.dev", `FROM node`, `kkkk`},
	{"a.sql", `SELECT 1 -- a`, `kkkkkk n cccc`},
	{"run", "#!/bin/env bash\nif", "cccccccccccccccckk"},
	{"notes.txt", `if "a" // b`, ``},
}

func TestColours(t *testing.T) {
	for _, sample := range samples {
		if got := drawn(sample[0], sample[1]); got != sample[2] {
			t.Errorf("%s:\n     %q\ngot  %q\nwant %q", sample[0], sample[1], got, sample[2])
		}
	}
}

// Any text, cut off anywhere, must get a kind for each byte in every language.
func FuzzColour(f *testing.F) {
	for _, sample := range samples {
		f.Add(sample[1])
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, l := range languages {
			for end := max(len(text)-64, 0); end <= len(text); end++ {
				if kinds := Colour(strings.Fields(l.files)[0], text[:end]); len(kinds) != end {
					t.Fatalf("%s: %d kinds for %q", l.files, len(kinds), text[:end])
				}
			}
		}
	})
}

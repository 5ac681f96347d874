package gitrules

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

func TestIgnore(t *testing.T) {
	for _, c := range []struct {
		rules, path string // a path that ends in a slash is a directory
		line        int    // negative for a negated rule, 0 for none
	}{
		{"foo/**\n!foo/keep", "foo/", 0},
		{"foo/**\n!foo/keep", "foo/keep", -2},
		{"foo/**\n!foo/keep", "foo/x/y", 1},
		{"**/a/b", "a/x/a/b", 1},
		{"a/**/b", "a/b", 1},
		{"a**/b", "ax/b", 1},
		{"a**/b", "a/x/b", 0},
		{"\xef\xbb\xbf.env  \r\n", "x/.env", 1},
		{"a\\  ", "a ", 1},
		{"a\\\\ ", "a\\", 1},
		{"a\t", "a", 0},
		{"#a\n\n\\#a", "#a", 3},
		{"build/", "build", 0},
		{"build/", "x/build/", 1},
		{"/build", "x/build", 0},
		{"*.log\n!k*", "k.log", -2},
		{"!k*\n*.log", "k.log", 2},
		{"a*a", "a", 0},
		{"a\x00b", "a", 1},
		{"\xff?", "\xff\xfe", 1},
		{"?", "é", 0},
		{"[a", "[a", 0},
		{"*", "", 0},
	} {
		path, isDir := strings.CutSuffix(c.path, "/")
		line := 0
		if rule := new(Ignore).Push("f", "", []byte(c.rules)).Match(path, isDir); rule != nil {
			if line = rule.Line; rule.Negated {
				line = -line
			}
		}
		if line != c.line {
			t.Errorf("%q on %q: line %d, want %d", c.rules, c.path, line, c.line)
		}
	}
}

func TestPushLeavesTheStackAlone(t *testing.T) {
	var empty *Ignore
	data := []byte("*.o")
	base := empty.Push("base", "", data)
	clear(data)
	top := base.Push("top", "a", []byte("!x.o"))
	if empty.Match("a/x.o", false) != nil || base.Match("a/x.o", false).File != "base" ||
		top.Match("a/x.o", false).File != "top" || top.Match("ab/x.o", false).File != "base" {
		t.Error("a file took effect outside its own stack or directory")
	}
}

// A backtracking matcher would not finish any of these.
func TestHostilePatterns(t *testing.T) {
	for pattern, path := range map[string]string{
		strings.Repeat("*a", 100) + "[b]":         strings.Repeat("a", 255),
		strings.Repeat("**/a/", 200) + "[b]":      strings.Repeat("a/", 2000) + "a",
		"*[" + strings.Repeat("[:", 1<<20):        strings.Repeat("a", 255),
		"*[" + strings.Repeat("[:x", 1<<20) + "]": strings.Repeat("a", 255),
	} {
		if new(Ignore).Push("f", "", []byte(pattern)).Match(path, false) != nil {
			t.Errorf("%.20q… matched", pattern)
		}
	}
}

func TestMatchDoesNotAllocate(t *testing.T) {
	ig := new(Ignore).Push("f", "", []byte("*.o\n/dist\n**/[a-c]*/x?\n"))
	if n := testing.AllocsPerRun(10, func() { ig.Match("a/b/xy", false); ig.MatchFold("A/B/Z", true) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// ignoreTree is a generated working tree with this package's verdicts on it.
type ignoreTree struct {
	t       *testing.T
	r       *rand.Rand
	root    string
	fold    bool
	paths   []string
	rules   map[string]*Rule
	ignored []string
}

func (tree *ignoreTree) addRules(ig *Ignore, file, dir string) *Ignore {
	r := tree.r
	text := randomFile(r, func() string {
		return treetest.Pick(r, "", "", "", "", "!", "!", "#") + randomPattern(r) + treetest.Pick(r, "", "", "", "", " ", "  ")
	})
	treetest.WriteFile(tree.t, filepath.Join(tree.root, file), text)
	return ig.Push(file, dir, []byte(text))
}

func (tree *ignoreTree) fill(ig *Ignore, dir string, excludedBy *Rule, depth int) {
	must(tree.t, os.Mkdir(filepath.Join(tree.root, dir), 0o755))
	if depth == 0 || tree.r.IntN(4) == 0 {
		ig = tree.addRules(ig, dir+"/.gitignore", dir)
	}
	for range 5 {
		path := dir + "/" + randomName(tree.r)
		if _, taken := tree.rules[path]; taken {
			continue
		}
		isDir := depth < 3 && tree.r.IntN(2) == 0
		rule := excludedBy
		if rule == nil && tree.fold {
			rule = ig.MatchFold(path, isDir)
		} else if rule == nil {
			rule = ig.Match(path, isDir)
		}
		tree.paths, tree.rules[path] = append(tree.paths, path), rule
		if rule != nil && rule.Negated {
			rule = nil
		}
		if isDir {
			tree.fill(ig, path, rule, depth+1)
			continue
		}
		treetest.WriteFile(tree.t, filepath.Join(tree.root, path), "")
		if rule != nil {
			tree.ignored = append(tree.ignored, path)
		}
	}
}

func TestIgnoreAgreesWithGit(t *testing.T) {
	for seed := range uint64(6) {
		tree := &ignoreTree{t: t, r: rand.New(rand.NewPCG(seed, 1)), root: newRepo(t), fold: seed%2 == 1, rules: map[string]*Rule{}}
		const exclude = "*.b\n!/t1*/**/a.b\n"
		treetest.WriteFile(t, tree.root+"/.git/info/exclude", exclude)
		base := new(Ignore).Push(".git/info/exclude", "", []byte(exclude))
		for i := range 80 {
			tree.fill(base, "t"+strconv.Itoa(i), nil, 0)
		}
		fold := "core.ignoreCase=" + strconv.FormatBool(tree.fold)

		out := git(t, tree.root).Feed(strings.Join(tree.paths, "\x00"), "-c", fold, "check-ignore", "--no-index", "-vnz", "--stdin")
		rows := slices.Collect(slices.Chunk(nulFields(out), 4))
		if len(rows) != len(tree.paths) {
			t.Fatalf("git judged %d of %d paths", len(rows), len(tree.paths))
		}
		for _, row := range rows {
			got := "::"
			if rule := tree.rules[row[3]]; rule != nil {
				got = fmt.Sprintf("%s:%d:%s", rule.File, rule.Line, rule.Pattern)
			}
			if want := strings.Join(row[:3], ":"); got != want {
				t.Fatalf("seed %d, %q: got %q, git says %q", seed, row[3], got, want)
			}
		}

		want := nulFields(git(t, tree.root).Run("-c", fold, "ls-files", "-oiz", "--exclude-standard"))
		want = slices.DeleteFunc(want, func(path string) bool { return strings.HasSuffix(path, "/.gitignore") })
		slices.Sort(tree.ignored)
		if len(want) == 0 || !slices.Equal(tree.ignored, want) {
			t.Fatalf("seed %d: %d files ignored, git lists %d", seed, len(tree.ignored), len(want))
		}
	}
}

// The shortcuts, and the chains that lead to them, must never change a verdict.
func FuzzIgnore(f *testing.F) {
	f.Add("*.o", "a/b.o", false)
	f.Add("/a/**/[!b-d]?", "A/x/aa", true)
	f.Add(`**\/[[:alpha:]\]]\A`, "x/]A", false)
	f.Fuzz(func(t *testing.T, line, path string, fold bool) {
		got := new(Ignore).Push("f", "", []byte(line)).match(newSubject(path, false, fold))
		if strings.ContainsAny(line, "\n\r\x00 #!\ufeff") || strings.HasSuffix(line, "/") || slices.Contains(strings.Split(path, "/"), "") {
			return
		}
		if !strings.Contains(line, "/") {
			path = path[strings.LastIndexByte(path, '/')+1:]
		}
		if want := MatchGlob(strings.TrimPrefix(line, "/"), path, fold); (got != nil) != want {
			t.Errorf("%q on %q: the rule gives %v, the plain glob %v", line, path, got != nil, want)
		}
	})
}

func BenchmarkMatch(b *testing.B) {
	var rules strings.Builder
	for c := 'a'; c <= 'z'; c++ {
		fmt.Fprintf(&rules, "*.ex%c\nname%c/\n/out/%c\n%c.log*\n", c, c, c, c)
	}
	ig := new(Ignore).Push("f", "", []byte(rules.String()+"**/cache/*\n*.py[cod]\n"))
	for b.Loop() {
		ig.Match("src/components/forms/Button.tsx", false)
	}
}

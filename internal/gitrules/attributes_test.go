package gitrules

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

// gitFilters asks git for each path's filter, in the terms of Filter.
func gitFilters(t *testing.T, root string, fold bool, paths []string) []string {
	t.Helper()
	out := git(t, root).Feed(strings.Join(paths, "\x00"), "-c", "core.ignoreCase="+strconv.FormatBool(fold), "check-attr", "-z", "--stdin", "filter")
	var values []string
	for row := range slices.Chunk(nulFields(out), 3) {
		if row[2] == "set" || row[2] == "unset" || row[2] == "unspecified" {
			row[2] = ""
		}
		values = append(values, row[2])
	}
	return values
}

func TestFilter(t *testing.T) {
	const undecided = "?"
	for _, c := range []struct{ top, sub, want string }{
		{"* text=auto", "", undecided},
		{"*.key filter=crypt", "", "crypt"},
		{"*.key filter=crypt", "a.key -filter", ""},
		{"*.key filter=crypt", "a.key !filter", ""},
		{"*.key filter=crypt", "a.key filter", ""},
		{"* filter=a filter=b", "", "b"},
		{"d/ filter=a\nd filter=a\n!a.key filter=a", "", undecided},
		{`"d/\141.key" filter=a`, "", "a"},
		{"* filter=a b@d", "", undecided},
		{"* filter=a" + strings.Repeat(" ", 2048), "", undecided},
		{"[attr]secret filter=crypt", "* secret", "crypt"},
		{"[attr]secret filter=crypt\n* secret", "* -secret", undecided},
		{"[attr]a b\n[attr]b filter=c a", "* a", "c"},
		{"", "[attr]secret filter=crypt\n* secret", undecided},
	} {
		var empty *Attributes
		got, decided := empty.Push("", []byte(c.top)).Push("d", []byte(c.sub)).Filter("d/a.key")
		if !decided {
			got += undecided
		}
		if got != c.want {
			t.Errorf("%.40q then %q: got %q, want %q", c.top, c.sub, got, c.want)
		}
	}
}

func TestNamedClassesAgreeWithGit(t *testing.T) {
	var rules string
	var paths []string
	for name := range strings.FieldsSeq("alnum alpha blank cntrl digit graph lower print punct space upper xdigit") {
		rules += name + "[[:" + name + ":]] filter=x\n"
		for c := 1; c < 256; c++ {
			if c != '/' {
				paths = append(paths, name+string([]byte{byte(c)}))
			}
		}
	}
	root := newRepo(t)
	treetest.WriteFile(t, root+"/.gitattributes", rules)
	a := new(Attributes).Push("", []byte(rules))
	for _, fold := range []bool{false, true} {
		want := gitFilters(t, root, fold, paths)
		for i, path := range paths {
			if got, _ := a.filter(path, fold); got != want[i] {
				t.Errorf("%q, fold %v: got %q, git says %q", path, fold, got, want[i])
			}
		}
	}
}

func randomAttributes(r *rand.Rand, pattern func() string) string {
	return randomFile(r, func() string {
		target := pattern()
		switch r.IntN(8) {
		case 0:
			target = strconv.Quote(target)
		case 1:
			target = treetest.Pick(r, "[attr]m", "[attr]n", `"[attr] m"`)
		case 2:
			target = treetest.Pick(r, "!", "#", " ", `"`) + target
		}
		for range 1 + r.IntN(3) {
			driver := "filter=f" + strconv.Itoa(r.IntN(1000))
			target += treetest.Pick(r, " ", "\t", "  ") + treetest.Pick(r, driver, driver, driver, driver, "m", "m", "n", "n", "text", "binary",
				treetest.Pick(r, "-filter", "!filter", "filter", "filter=", "-filter=x", "-m", "!n", "m=1", "b@d", "--x"))
		}
		return target
	})
}

func TestAttributesAgreeWithGit(t *testing.T) {
	root, filtered := newRepo(t), 0
	for seed := range uint64(40) {
		r, fold := rand.New(rand.NewPCG(seed, 2)), seed%2 == 1
		add := func(file string, pattern func() string) []byte {
			text := randomAttributes(r, pattern)
			treetest.WriteFile(t, root+"/"+file, text)
			return []byte(text)
		}
		anyPattern := func() string { return randomPattern(r) }
		macroOrName := func() string { return treetest.Pick(r, "[attr]m", "[attr]n", "ab", "ba") }
		info := add(".git/info/attributes", macroOrName)
		base := new(Attributes).Push("", add(".git/home/.config/git/attributes", macroOrName)).Push("", add(".gitattributes", macroOrName))

		var paths, got []string
		for i := range 30 {
			dir := "t" + strconv.Itoa(i)
			a := base.Push(dir, add(dir+"/.gitattributes", anyPattern)).Push(dir+"/b", add(dir+"/b/.gitattributes", anyPattern)).Push("", info)
			for range 40 {
				path := dir
				for range 1 + r.IntN(4) {
					path += "/" + randomName(r)
				}
				value, _ := a.Filter(path)
				if fold {
					value, _ = a.FilterFold(path)
				}
				paths, got = append(paths, path), append(got, value)
			}
		}
		want := gitFilters(t, root, fold, paths)
		for i, path := range paths {
			if got[i] != want[i] {
				t.Fatalf("seed %d, %q: got %q, git says %q", seed, path, got[i], want[i])
			}
			if want[i] != "" {
				filtered++
			}
		}
	}
	if filtered < 1000 {
		t.Errorf("only %d paths had a filter", filtered)
	}
}

func TestAttributePatternAgreesWithGit(t *testing.T) {
	names := []string{"[attr]x", "[id].png", "**", `a\ "b"`, "日本語 1", strings.Repeat("\x01", 255)}
	for c := 1; c < 256; c++ {
		if s := string([]byte{byte(c)}); c != '/' {
			names = append(names, s+"first", "last"+s)
		}
	}
	var rules string
	var paths, want []string
	for i, name := range names {
		driver := "f" + strconv.Itoa(i)
		rules += AttributePattern(name) + " filter=" + driver + "\n"
		paths, want = append(paths, "d/"+name, "d/sub/"+name), append(want, driver, "")
	}
	root := newRepo(t)
	treetest.WriteFile(t, root+"/d/.gitattributes", rules)
	got := gitFilters(t, root, false, paths)
	for i, path := range paths {
		if got[i] != want[i] {
			t.Errorf("%q: git says %q, want %q", path, got[i], want[i])
		}
	}
}

func TestUsualFilterLookupDoesNotAllocate(t *testing.T) {
	a := new(Attributes).Push("", []byte("* text=auto\n*.psd filter=lfs -text\n"))
	if n := testing.AllocsPerRun(10, func() { a.Filter("a/b.go"); a.Filter("a/b.psd") }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// Whatever comes before it, a generated line decides its own file and no other.
func FuzzAttributes(f *testing.F) {
	f.Add("[attr]a b\n[attr]b a filter=x\n* a", "[id] \"\n\xff")
	f.Add("\"\\141\\\" filter=x\n\"\\", "*")
	f.Fuzz(func(t *testing.T, earlier, name string) {
		a := new(Attributes).Push("", []byte(earlier))
		if name = cmp.Or(name, "a"); strings.ContainsAny(name, "/\x00") || len(name) > 255 {
			return
		}
		top := a.Push("d", []byte(AttributePattern(name)+" filter=mine"))
		if got, _ := top.Filter("d/" + name); got != "mine" {
			t.Errorf("%q got the filter %q", name, got)
		}
		for _, other := range []string{"d/" + name + "x", "d/x" + name, "d/d/" + name} {
			want, _ := a.Filter(other)
			if got, _ := top.Filter(other); got != want {
				t.Errorf("the line for %q changed %q", name, other)
			}
		}
	})
}

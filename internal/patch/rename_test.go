package patch

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func renames(files []File) (list []string) {
	for _, f := range files {
		if f.Old != nil && f.New != nil && f.Old.Path != f.New.Path {
			list = append(list, fmt.Sprintf("R%03d\t%s\t%s", f.Similarity, f.Old.Path, f.New.Path))
		}
	}
	return list
}

func TestExactRenames(t *testing.T) {
	same, empty := plain("same\n"), plain("")
	before := tree{"a/x": same, "a/y": same, "a/__init__.py": empty, "blank": empty, "file": plain("t"), "near": plain(numbered("n", 20))}
	after := tree{"b/a": same, "b/x": same, "b/z": same, "b/__init__.py": empty, "void": empty, "link": {modeSymlink, "t"}, "nearby": plain(numbered("n", 21))}
	input := unloadable(changes(before, after))
	slices.Reverse(input)
	files, err := FindRenames(input, true)
	must(t, err)
	want := []string{"R100\ta/__init__.py\tb/__init__.py", "R100\ta/y\tb/a", "R100\ta/x\tb/x"}
	if got := renames(files); !slices.Equal(got, want) || len(files) != len(input)-len(want) {
		t.Errorf("got %q among %d files", got, len(files))
	}
	if _, err := FindRenames(input, false); !errors.Is(err, errLoaded) {
		t.Errorf("a failed load gave %v", err)
	}
}

func TestSimilarRenamesAgreeWithGit(t *testing.T) {
	long := strings.Repeat("0123456789", 64) + "\n"
	before := tree{
		"crlf": plain(numbered("a line with an ending", 30)), "long": plain(long), "binary": plain("\x00" + numbered("b", 50)),
		"close": plain(numbered("c", 95)), "far": plain(numbered("c", 70)), "old/name": plain(numbered("d", 90)), "rival": plain(numbered("d", 99)),
	}
	after := tree{
		"crlf2": plain(strings.ReplaceAll(before["crlf"].content, "\n", "\r\n")), "long2": plain(long[:600] + "x\n"),
		"binary2": plain("\x00" + numbered("b", 60)), "best": plain(numbered("c", 100)), "new/name": plain(numbered("d", 100)),
	}
	for kept := 30; kept < 100; kept += 7 {
		name := fmt.Sprint("kept", kept)
		before[name], after[name+"b"] = plain(numbered(name, 100)), plain(numbered(name, kept)+numbered(name+"new", (100-kept)/2))
	}
	out := git(t, commitBoth(t, before, after)).Run("diff", "-M", "--name-status", "--diff-filter=R", "before", "after")
	if got := strings.Join(renames(withRenames(t, before, after)), "\n"); got != out {
		t.Errorf("got\n%s\ngit prints\n%s", got, out)
	}
}

func TestRenameSearchKeepsToItsBudget(t *testing.T) {
	const size = 4 << 20
	content, loaded := make([]byte, size), 0
	var files []File
	for i := range 100 {
		side := &Side{Path: fmt.Sprint(i), Mode: modePlain, Size: size, Hash: [32]byte{byte(i)}, Load: func() ([]byte, error) {
			loaded += size
			return content, nil
		}}
		files = append(files, []File{{Old: side}, {New: side}}[i%2])
	}
	result, err := FindRenames(files, false)
	must(t, err)
	if found := len(renames(result)); loaded > maxLoadedBytes || found == 0 || len(result)+found != len(files) {
		t.Errorf("loaded %d bytes for %d renames among %d files", loaded, found, len(result))
	}
}

func TestMovedDirectoryNeedsNoPairwiseSearch(t *testing.T) {
	const count = 1500 // its square is over maxPairs
	before, after := tree{}, tree{}
	for i := range count {
		name := fmt.Sprint(i)
		before["old/"+name], after["new/"+name] = plain(numbered(name, 9)), plain(numbered(name, 10))
	}
	if got := len(renames(withRenames(t, before, after))); got != count {
		t.Errorf("found %d renames", got)
	}
}

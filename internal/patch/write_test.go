package patch

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
)

func checkTree(t *testing.T, dir string, want tree) {
	t.Helper()
	for _, f := range changes(readTree(t, dir), want) {
		t.Errorf("%q differs after git apply", f.path())
	}
}

func TestGitAppliesPatchesBothWays(t *testing.T) {
	for seed := range uint64(20) {
		before, after := randomTrees(rand.New(rand.NewPCG(seed, 4)))
		dir, files := before.checkOut(t), withRenames(t, before, after)
		git(t, dir).Feed(patchOf(t, files), "apply")
		checkTree(t, dir, after)

		// In reverse some releases of git (2.47 is one) lose the mode of a file that
		// they bring back, with their own patches too. So those files are left as they are.
		files = slices.DeleteFunc(files, func(f File) bool {
			lost := f.Old != nil && f.Old.Mode != modePlain && (f.New == nil || f.Old.isSymlink() != f.New.isSymlink())
			if lost {
				if delete(before, f.Old.Path); f.New != nil {
					before[f.New.Path] = after[f.New.Path]
				}
			}
			return lost
		})
		git(t, dir).Feed(patchOf(t, files), "apply", "-R")
		checkTree(t, dir, before)
	}
}

func TestFileBecomesDirectory(t *testing.T) {
	before, after := tree{"a": plain("1\n"), "b/c": plain("2\n")}, tree{"a/x": plain("1\n"), "b": plain("3\n")}
	dir := before.checkOut(t)
	git(t, dir).Feed(patchOf(t, withRenames(t, before, after)), "apply")
	checkTree(t, dir, after)
}

func TestTextPatchEqualsGits(t *testing.T) {
	code := "func first() {  \n" + numbered("\ta", 20) + "}\n\n_" + strings.Repeat("é", 60) + "\n" + numbered("\tb", 20)
	story := numbered("story", 30)
	before := tree{
		"code": plain(code), "crlf": plain("a\r\nb\r\n"), "ending": plain("a\nb"), "emptied": plain("a\n"),
		"gone": plain("x\ny"), "link": {modeSymlink, "old"}, "mode": plain("m\n"), "mode and text": plain("1\n"),
		"moved": plain("same\n"), "old story": plain(story), "type": plain("file\n"),
		"q\"\\\n\t\x01\x7f\xff é": plain("odd\n"), "blocks": plain("a {\n}\n\nc {\n}\n"),
	}
	after := tree{
		"code": plain(strings.NewReplacer("\ta 5\n", "", "\ta 12\n", "x\n", "\tb 7\n", "y\n", "\tb 15\n", "z\n").Replace(code)),
		"crlf": plain("a\r\nb\n"), "ending": plain("a\nb\n"), "emptied": plain(""), "empty": plain(""),
		"link": {modeSymlink, "new"}, "mode": {modeExecutable, "m\n"}, "mode and text": {modeExecutable, "2\n"},
		"d/\xff": plain("same\n"), "new story": {modeExecutable, story + "end\n"}, "type": {modeSymlink, "target"},
		"q\"\\\n\t\x01\x7f\xff é": plain("even\n"), "blocks": plain("a {\n}\n\nb {\n}\n\nc {\n}\n"),
	}
	dir := commitBoth(t, before, after)
	got := patchOf(t, withRenames(t, before, after))
	if want := git(t, dir).Run("diff", "-M", "before", "after") + "\n"; got != want {
		t.Errorf("got\n%s\ngit prints\n%s", got, want)
	}
}

func TestStatAgreesWithGit(t *testing.T) {
	for seed := range uint64(20) {
		before, after := randomTrees(rand.New(rand.NewPCG(seed, 5)))
		out := git(t, commitBoth(t, before, after)).Run("diff", "--numstat", "--minimal", "--no-renames", "before", "after") + "\n"
		rows, files := slices.Collect(strings.Lines(out)), changes(before, after)
		if len(rows) != len(files) {
			t.Fatalf("seed %d: git lists %d of %d files", seed, len(rows), len(files))
		}
		for i, f := range files {
			added, deleted, binary, err := f.Stat()
			must(t, err)
			row := func(extra int) string {
				if binary {
					return "-\t-\t" + quotePath(f.path()) + "\n"
				}
				return fmt.Sprintf("%d\t%d\t%s\n", added+extra, deleted+extra, quotePath(f.path()))
			}
			// Even with --minimal, git passes over some common lines in a rewrite.
			missed := 0
			for added+deleted > 40 && missed < 20 && row(missed) != rows[i] {
				missed++
			}
			if row(missed) != rows[i] {
				t.Errorf("seed %d: got %q, git prints %q", seed, row(0), rows[i])
			}
		}
	}
}

func TestStatLoadsOnlyForEdits(t *testing.T) {
	before := tree{"gone": plain("1\n2"), "mode": plain("m\n"), "binary": plain("\x00")}
	after := tree{"new": plain("1\n2\n3\n"), "mode": {modeExecutable, "m\n"}, "binary": plain("text")}
	var got []string
	for _, f := range unloadable(changes(before, after)) {
		got = append(got, fmt.Sprint(f.Stat()))
	}
	if want := []string{"0 0 true <nil>", "0 2 false <nil>", "0 0 false <nil>", "3 0 false <nil>"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSmallChangeToLargestBinary(t *testing.T) {
	noise := make([]byte, MaxSize)
	_, err := rand.NewChaCha8([32]byte{}).Read(noise[1:])
	must(t, err)
	before, after := tree{"f": plain(string(noise[:MaxSize-300]))}, tree{"f": plain(string(noise))}
	text := patchOf(t, changes(before, after))
	if len(text) > 2000 {
		t.Errorf("the patch has %d bytes", len(text))
	}
	dir := before.checkOut(t)
	git(t, dir).Feed(text, "apply")
	checkTree(t, dir, after)
}

func TestCutPatchIsRefused(t *testing.T) {
	small, large := plain("small\n"), plain(strings.Repeat("x", MaxSize+1))
	for name, c := range map[string]struct{ before, after tree }{
		"added":   {tree{}, tree{"f": large}},
		"deleted": {tree{"f": large}, tree{}},
		"grown":   {tree{"f": small}, tree{"f": {modeExecutable, large.content}}},
		"shrunk":  {tree{"f \n": large}, tree{"f \n": small}},
	} {
		files := unloadable(changes(c.before, c.after))
		if _, _, binary, err := files[0].Stat(); !binary || err != nil {
			t.Errorf("%s: binary %v, %v", name, binary, err)
		}
		text := patchOf(t, files) + patchOf(t, changes(tree{}, tree{"other": small}))
		dir := c.before.checkOut(t)
		_, out, err := git(t, dir).Try(text, "apply")
		if err == nil || !strings.Contains(out, "does not apply") || !strings.Contains(text, "was cut") {
			t.Errorf("%s: git apply gave %v, %s for\n%s", name, err, out, text)
		}
		checkTree(t, dir, c.before)
	}
}

func TestLargeFileMovesWithoutCut(t *testing.T) {
	content := strings.Repeat("x", MaxSize+1)
	before, after := tree{"a": plain(content)}, tree{"b": {modeExecutable, content}}
	files, err := FindRenames(unloadable(changes(before, after)), false)
	must(t, err)
	dir := before.checkOut(t)
	git(t, dir).Feed(patchOf(t, files), "apply")
	checkTree(t, dir, after)
}

func TestErrorsReachTheCaller(t *testing.T) {
	edit := func() []File { return changes(tree{"f": plain("1\n")}, tree{"f": plain("2\n")}) }
	broken := unloadable(edit())[0]
	if _, _, _, err := broken.Stat(); !errors.Is(err, errLoaded) {
		t.Errorf("Stat gave %v", err)
	}
	var out strings.Builder
	if err := Write(&out, broken); !errors.Is(err, errLoaded) || out.Len() > 0 {
		t.Errorf("Write gave %v after %q", err, &out)
	}
	short := edit()[0]
	short.New.Size++
	if Write(io.Discard, short) == nil {
		t.Error("content of the wrong size was accepted")
	}
	closed, err := os.Create(t.TempDir() + "/patch")
	must(t, err)
	must(t, closed.Close())
	if err := Write(closed, edit()[0]); !errors.Is(err, os.ErrClosed) {
		t.Errorf("writing to a closed file gave %v", err)
	}
}

func TestIsBinary(t *testing.T) {
	text := strings.Repeat("x", 7999)
	if !IsBinary([]byte(text+"\x00")) || IsBinary([]byte(text+"x\x00")) || IsBinary(nil) {
		t.Error("only a NUL in the first 8000 bytes counts")
	}
}

package gitrepo

import (
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

func TestGlobal(t *testing.T) {
	home := isolate(t)
	want := Config{ExcludesFile: home + "/.config/git/ignore", AttributesFile: home + "/.config/git/attributes"}
	check := func(step string) {
		t.Helper()
		if got := Global(); got != want {
			t.Fatalf("%s: got %+v, want %+v", step, got, want)
		}
	}
	treetest.WriteFile(t, home+"/system", "[user]\nname = system\n[core]\nignoreCase")
	t.Setenv("GIT_CONFIG_SYSTEM", home+"/system")
	check("defaults")

	t.Setenv("GIT_CONFIG_NOSYSTEM", "false")
	want.UserName, want.IgnoreCase = "system", true
	check("system file")

	t.Setenv("XDG_CONFIG_HOME", home+"/xdg")
	treetest.WriteFile(t, home+"/xdg/git/config", "[user]\nname = xdg\nemail = xdg")
	treetest.WriteFile(t, home+"/.gitconfig", "[user]\nname = home\n[core]\nexcludesFile = ~/ignore\nignorecase = 0")
	want = Config{ExcludesFile: home + "/ignore", AttributesFile: home + "/xdg/git/attributes", UserName: "home", UserEmail: "xdg"}
	check("user files")

	treetest.WriteFile(t, home+"/other", "[core]\nattributesFile =")
	t.Setenv("GIT_CONFIG_GLOBAL", home+"/other")
	want = Config{ExcludesFile: home + "/xdg/git/ignore", UserName: "system", IgnoreCase: true}
	check("replaced user file")

	t.Setenv("HOME", "")
	t.Setenv("XDG_CONFIG_HOME", "")
	want.ExcludesFile = ""
	check("no home")
}

func TestRelativeExcludesFile(t *testing.T) {
	dir := initRepo(t, isolate(t)+"/r")
	git(t, dir).Run("config", "core.excludesFile", "rules/ignore")
	if got := Open(dir).Config.ExcludesFile; got != dir+"/rules/ignore" {
		t.Errorf("got %s", got)
	}
}

func TestIncludesAgreeWithGit(t *testing.T) {
	home := isolate(t)
	dir := initRepo(t, home+"/Work/r")
	git(t, dir).Run("symbolic-ref", "HEAD", "refs/heads/topic/x")
	treetest.WriteFile(t, home+"/conf/first", "[include]\npath = second\npath = missing")
	treetest.WriteFile(t, home+"/conf/second", "[user]\nname = included")
	for condition, want := range map[string]string{
		"gitdir:~/Work/": "included", "gitdir:~/work/": "plain", "gitdir/i:~/work/": "included",
		"gitdir:./Work/": "included", "gitdir:r/.git": "included", "gitdir:r": "plain",
		"gitdir:" + home + "/*/r/": "included", "gitdir:/r/": "plain",
		"onbranch:topic/": "included", "onbranch:topic/[x]": "included", "onbranch:*": "plain",
		"unknown:x": "plain",
	} {
		treetest.WriteFile(t, home+"/.gitconfig", "[user]\nname = plain\n[includeIf \""+condition+"\"]\npath = ~/conf/first")
		if got, oracle := Open(dir).Config.UserName, git(t, dir).Run("config", "user.name"); got != want || oracle != want {
			t.Errorf("%s: got %s, git says %s, want %s", condition, got, oracle, want)
		}
		if Global().UserName != "plain" {
			t.Errorf("%s holds outside a repository", condition)
		}
	}
}

func TestIncludeCycleEnds(t *testing.T) {
	treetest.WriteFile(t, isolate(t)+"/.gitconfig", "[include]\n"+strings.Repeat("path = .gitconfig\n", 1000)+"[user]\nname = end")
	if got := Global().UserName; got != "end" {
		t.Errorf("got %q", got)
	}
}

// Tabs appear only in quotes or at the ends of a value: older releases of git
// turn the others into spaces.
func randomConfig(r *rand.Rand) string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	rarely := func(choices ...string) string {
		if r.IntN(25) > 0 {
			return ""
		}
		return pick(choices...)
	}
	text := rarely("\xef\xbb\xbf")
	for range 1 + r.IntN(2) {
		text += "[" + pick("core", "User", "a.B", `a "B c"`, `a  "\"\x\\]"`) + rarely(" ", `"`, "_") + "]" + pick("\n", " ", " # note\n")
		for range r.IntN(3) {
			text += pick("", " ") + rarely("1", ";") + pick("name", "Key-2") + pick("", " ")
			if r.IntN(6) > 0 {
				text += pick("=", "= ")
				for range r.IntN(5) {
					text += pick("a", "é", " ", "  ", `""`, `" #; "`, "\"\t\"", `\n`, `\\`, `\"`, "\\\n", "\\\r\n", "=") + rarely(`"`, `\x`, " ; note")
				}
			}
			text += pick("\n", "\r\n", "\t\n")
		}
	}
	return strings.TrimSuffix(text, pick("", "\n"))
}

// listed prints settings as git config --list -z does.
func listed(settings []setting) string {
	var b strings.Builder
	for _, s := range settings {
		b.WriteString(s.section + "." + s.key)
		if !s.bare {
			b.WriteString("\n" + s.value)
		}
		b.WriteByte(0)
	}
	return b.String()
}

func TestSyntaxAgreesWithGit(t *testing.T) {
	home, r := isolate(t), rand.New(rand.NewPCG(1, 3))
	for range 300 {
		text := randomConfig(r)
		must(t, os.WriteFile(home+"/sample", []byte(text), 0o644))
		want, _, err := git(t, home).Try("", "config", "--file=sample", "--list", "-z")
		if settings, ok := parseConfig(text); ok != (err == nil) || ok && listed(settings) != want {
			t.Fatalf("%q: got %q, %v; git says %q, %v", text, listed(settings), ok, want, err)
		}
	}
}

// Whatever parses must come out the same when written out and read again.
func FuzzConfig(f *testing.F) {
	r := rand.New(rand.NewPCG(2, 3))
	for range 10 {
		f.Add(randomConfig(r))
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	f.Fuzz(func(t *testing.T, text string) {
		settings, _ := parseConfig(text)
		for _, s := range settings {
			again, ok := parseConfig(s.key + `="` + escape.Replace(s.value) + `"`)
			if !ok || len(again) != 1 || again[0].key != s.key || again[0].value != s.value {
				t.Errorf("%+v came back as %+v", s, again)
			}
		}
	})
}

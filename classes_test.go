package cairn

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

// ruleMaker makes up paths and ignore rules from a few names, so that they often meet.
type ruleMaker struct{ *rand.Rand }

func (r ruleMaker) pick(choices ...string) string { return choices[r.IntN(len(choices))] }

func (r ruleMaker) dir() (dir string) {
	for range r.IntN(3) {
		dir = path.Join(dir, r.pick("a", "b", "ab"))
	}
	return dir
}

func (r ruleMaker) rules() (rules string) {
	for range 1 + r.IntN(3) {
		rules += r.pick("", "", "!") + r.pick("", "", "/", "**/", "a/", "*/") +
			r.pick("a", "b/", "a*", "b/**", "f", "*.o", "?.c", "[fg]*", "f.o") + r.pick("\n", "\n", "\r\n", "  \n")
	}
	return rules
}

func TestSourceIsWhatGitLists(t *testing.T) {
	t.Parallel()
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, top := ruleMaker{rand.New(rand.NewPCG(seed, 2))}, treetest.Dir(t)
			must(t, os.Mkdir(filepath.Join(top, "pod"), 0o755))
			p := newPodIn(t, newMemStore(), filepath.Join(top, "pod"))
			repo := treetest.Git{T: t, Dir: []string{p.root, top}[seed%2]} // the workspace, or above it
			repo.Run("init", "--quiet", "--template=")
			repo.Run("config", "core.excludesFile", filepath.Join(top, "excludes"))
			treetest.Write(t, top, treetest.Files{"excludes": r.rules(), ".gitignore": r.rules()})
			treetest.Write(t, repo.Dir, treetest.Files{".git/info/exclude": r.rules()})
			for round := range 2 { // the second has a stat cache, and rules that reach further
				var file string
				for range 15 {
					file = path.Join(r.dir(), r.pick("f", "g", "f.o", "g.o", "f.c"))
					p.write(treetest.Files{file: "x"})
				}
				if round == 0 {
					p.write(treetest.Files{".gitignore": r.rules(), path.Join(r.dir(), ".gitignore"): r.rules()})
				}
				p.git().Run("add", "--force", file)
				p.save(nil)
				var source []string
				for path, class := range p.classes("") {
					if class == Source {
						source = append(source, path)
					}
				}
				want := p.git().Fields("ls-files", "-co", "--exclude-standard", "-z")
				if slices.Sort(source); !slices.Equal(source, slices.Sorted(slices.Values(want))) {
					t.Fatalf("in round %d source is\n%q, and git lists\n%q", round, source, want)
				}
			}
		})
	}
}

// classStep changes a directory, saves it, and names the classes that result.
type classStep struct {
	remove []string
	write  treetest.Files
	create string   // paths to write, with any content
	git    []string // commands, after the writes
	want   map[Class]string
}

var classStories = map[string][]classStep{
	"deps at any depth": {{
		write:  treetest.Files{".gitignore": "/php/vendor\n"},
		create: "node_modules/a/i.js apps/a/node_modules/b/.env php/vendor/a go/vendor/a",
		want:   map[Class]string{Deps: "node_modules/a/i.js apps/a/node_modules/b/.env php/vendor/a", Source: "go/vendor/a"},
	}},
	"virtualenvs by their content": {{
		write:  treetest.Files{".gitignore": ".venv\n"},
		create: ".venv/pyvenv.cfg .venv/lib/a.py py/pyvenv.cfg py/a.py conda/conda-meta/history conda/a venv/a.py",
		want:   map[Class]string{Deps: ".venv/lib/a.py py/a.py conda/a", Source: "venv/a.py"},
	}},
	"tracked comes first": {{
		write:  treetest.Files{".gitignore": "dist\n", ".cairnignore": "tmp\n"},
		create: "dist/kept dist/other node_modules/kept node_modules/other tmp/kept tmp/other",
		git:    []string{"init", "add -f dist/kept node_modules/kept tmp/kept"},
		want: map[Class]string{
			Source: "dist/kept node_modules/kept tmp/kept", State: "dist/other .git/HEAD", Deps: "node_modules/other", Scratch: "tmp/other",
		},
	}},
	"scratch": {{
		write:  treetest.Files{".cairnignore": "\ufeff*.tmp  \r\n!keep.tmp\r\n!.turbo\r\nHEAD\r\n", "sub/.cairnignore": "/here\n", ".git/index.lock": ""},
		create: "a.tmp keep.tmp here sub/here node_modules/a.tmp node_modules/.cache/a __pycache__/a .turbo/a",
		git:    []string{"init"},
		want: map[Class]string{
			Scratch: "a.tmp sub/here node_modules/a.tmp node_modules/.cache/a __pycache__/a .git/index.lock",
			Source:  "keep.tmp here .turbo/a", State: ".git/HEAD",
		},
	}},
	"untracked secrets and databases": {{
		write:  treetest.Files{"app.db": "SQLite format 3\x00" + strings.Repeat("\x00", 4080)},
		create: ".env a/.env.local server.pem id_ed25519 .aws/config .env.example id_ed25519.pub env.go other.db",
		want: map[Class]string{
			State: ".env a/.env.local server.pem id_ed25519 .aws/config app.db", Source: ".env.example id_ed25519.pub env.go other.db",
		},
	}},
	"a secret is public only if tracked from the first": {
		{create: "test.pem .env", git: []string{"init", "add test.pem"}, want: map[Class]string{Source: "test.pem", State: ".env"}},
		{create: "new.pem", git: []string{"add -A"}, want: map[Class]string{Source: "test.pem", State: ".env new.pem"}},
	},
	"an ignore rule beats the first checkpoint's release": {
		{create: ".env a.pem b.pem", git: []string{"init", "add -A"}, want: map[Class]string{Source: ".env a.pem b.pem"}},
		{
			write: treetest.Files{".gitignore": ".env\n", ".cairnignore": "a.pem\n"}, git: []string{"rm --cached .env a.pem b.pem"},
			want: map[Class]string{State: ".env", Scratch: "a.pem", Source: "b.pem"},
		},
		{remove: []string{".gitignore"}, want: map[Class]string{State: ".env"}},
		{git: []string{"add -A"}, want: map[Class]string{State: ".env"}},
	},
	"ignoring a tracked directory of secrets does not publish it": {
		{create: "a", git: []string{"init"}},
		{create: ".aws/credentials", git: []string{"add -A"}, want: map[Class]string{State: ".aws/credentials"}},
		{write: treetest.Files{".gitignore": ".aws\n"}, want: map[Class]string{State: ".aws/credentials"}},
	},
	"private outlasts its rule, until it is tracked": {
		{write: treetest.Files{".gitignore": "data/\n*.log\nvendor\n"}, create: "data/a data/b x.log vendor/a", git: []string{"init"}},
		{remove: []string{".gitignore"}, create: "data/new y.log", want: map[Class]string{State: "data/a data/new x.log", Deps: "vendor/a", Source: "y.log"}},
		{git: []string{"add data/a x.log"}, want: map[Class]string{Source: "data/a x.log", State: "data/b data/new"}},
	},
	"a directory in place of a tracked file": {
		{write: treetest.Files{".gitignore": "out/\n"}, create: "out", git: []string{"init", "add -A"}, want: map[Class]string{Source: "out"}},
		{remove: []string{"out"}, create: "out/a", want: map[Class]string{State: "out/a"}},
	},
	"encrypting filters": {
		{
			write: treetest.Files{".gitattributes": "vault/** filter=git-crypt\n*.md filter=spelling\n"}, create: "vault/a a.md",
			git: []string{"init", "add -A"}, want: map[Class]string{State: "vault/a", Source: "a.md"},
		},
		{remove: []string{".gitattributes"}, want: map[Class]string{State: "vault/a"}},
	},
	"nested repositories": {{
		write: treetest.Files{".gitignore": "*.log\nclone\n", "sub/.gitignore": "*.o\n"}, create: "sub/a sub/a.o sub/kept.o sub/a.log clone/a",
		git:  []string{"init", "init sub", "init clone", "-C sub add -f kept.o a.log", "-C clone add a"},
		want: map[Class]string{Source: "sub/a sub/kept.o", State: "sub/a.o sub/a.log sub/.git/HEAD clone/a"},
	}},
	"a submodule under an ignore rule": {{
		write: treetest.Files{".gitignore": "lib\n"}, create: "lib/a",
		git:  []string{"init", "init lib", "update-index --add --cacheinfo 160000," + strings.Repeat("1", 40) + ",lib"},
		want: map[Class]string{Source: "lib/a", State: "lib/.git/HEAD"},
	}},
	"a corrupt index": {
		{write: treetest.Files{".gitignore": "dist\n"}, create: "dist/kept dist/other .env", git: []string{"init", "add -f dist/kept"}},
		{
			write: treetest.Files{".git/index": "DIRC and no more"}, create: "new dist/new",
			want: map[Class]string{Source: "dist/kept new", State: "dist/other dist/new .env .git/index"},
		},
	},
}

func TestClasses(t *testing.T) {
	t.Parallel()
	for name, steps := range classStories {
		t.Run(name, func(t *testing.T) {
			p := newPod(t, newMemStore())
			for i, step := range steps {
				step.take(p)
				saved := p.classes("")
				for want, paths := range step.want {
					for path := range strings.FieldsSeq(paths) {
						explained, err := p.Explain(t.Context(), path)
						must(t, err)
						if got, listed := saved[path]; listed == (want == Scratch) || listed && got != want || explained[0].Class != want {
							t.Errorf("after step %d, %s is saved as %q and explained as %+v; want %s", i+1, path, got, explained[0], want)
						}
					}
				}
			}
		})
	}
}

func (s classStep) take(p *pod) {
	for _, path := range s.remove {
		must(p.t, os.Remove(p.path(path)))
	}
	for path := range strings.FieldsSeq(s.create) {
		p.write(treetest.Files{path: "x\n"})
	}
	p.write(s.write)
	for _, command := range s.git {
		p.git().Run(strings.Fields(command)...)
	}
	p.save(nil)
}

func TestRulesThatGitCannotReadGiveAWarning(t *testing.T) {
	for rules, want := range map[string]string{"\xff\xfea\x00\n\x00": "UTF-16", "a\rb\r": "CR alone"} {
		result := newPod(t, newMemStore()).save(treetest.Files{".gitignore": rules})
		if len(result.Warnings) != 1 || !strings.Contains(result.Warnings[0], want) {
			t.Errorf("%q gives the warnings %q", rules, result.Warnings)
		}
	}
}

func TestStatusDoesNotWarnOfASavedVirtualenv(t *testing.T) {
	t.Parallel()
	p := newPod(t, newMemStore())
	p.save(treetest.Files{"f": "1", "env/pyvenv.cfg": "", "env/lib/a.py": ""})
	status, err := p.Status(t.Context())
	if err != nil || len(status.Private) > 0 || p.classes("main")["env/lib/a.py"] != Deps {
		t.Errorf("status gave %+v, %v", status, err)
	}
}

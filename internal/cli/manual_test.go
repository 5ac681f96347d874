package cli

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const repository = "../.."

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(repository, path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// found returns the first group of each match.
func found(pattern, text string) (groups []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return groups
}

// section returns what a page has under a heading, up to the next one.
func section(t *testing.T, page, heading string) string {
	t.Helper()
	_, rest, _ := strings.Cut(readFile(t, page), "# "+heading+"\n")
	text, _, _ := strings.Cut(rest, "\n#")
	return text
}

func wantSameSet(t *testing.T, what string, documented, existing []string) {
	t.Helper()
	for _, name := range documented {
		if !slices.Contains(existing, name) {
			t.Errorf("%s: the manual has %s, which does not exist", what, name)
		}
	}
	for _, name := range existing {
		if !slices.Contains(documented, name) {
			t.Errorf("%s: the manual lacks %s", what, name)
		}
	}
}

func flagNames(flags *pflag.FlagSet) (names []string) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			names = append(names, flag.Name)
		}
	})
	return names
}

func TestReferenceHasEachCommandAndFlag(t *testing.T) {
	const flag = `--([a-z-]+)`
	firstCells := func(page, heading string) string {
		return strings.Join(found(`(?m)^\| (.*?) \| `, section(t, page, heading)), "\n")
	}
	documented := map[string][]string{}
	for _, row := range found("(?m)^\\| (`.*)", section(t, "docs/reference.md", "Commands")) {
		cells := strings.Split(row, " | ")
		documented[found("^`([a-z]+(?: [a-z]+\\b)?)", cells[0])[0]] = found(flag, cells[1])
	}
	documented["run"] = found(flag, firstCells("docs/run.md", "Settings"))
	documented["serve"] = found(flag, firstCells("docs/server.md", "Settings"))

	root := newApp(nil, io.Discard, io.Discard).root()
	wantSameSet(t, "shared flags", found(flag, firstCells("docs/reference.md", "Settings")), flagNames(root.PersistentFlags()))
	var check func(parent *cobra.Command)
	check = func(parent *cobra.Command) {
		for _, command := range parent.Commands() {
			name := strings.TrimPrefix(command.CommandPath(), "cairn ")
			flags, listed := documented[name]
			if delete(documented, name); !listed && !command.HasSubCommands() {
				t.Errorf("the reference lacks `cairn %s`", name)
			}
			wantSameSet(t, name, flags, flagNames(command.LocalFlags()))
			if name != "completion" {
				check(command)
			}
		}
	}
	check(root)
	for name := range documented {
		t.Errorf("the reference has `cairn %s`, which does not exist", name)
	}
}

func TestReferenceHasEachErrorCode(t *testing.T) {
	existing := found(`Code = "(\w+)"`, readFile(t, "errors.go")+readFile(t, "internal/httpapi/httpapi.go"))
	wantSameSet(t, "codes", found("(?m)^\\| `(\\w+)`", section(t, "docs/reference.md", "Error codes")), existing)
}

func TestLinksOfTheManualResolve(t *testing.T) {
	pages, err := filepath.Glob(filepath.Join(repository, "docs/*.md"))
	if err != nil {
		t.Fatal(err)
	}
	for i, page := range pages {
		if pages[i] = "docs/" + filepath.Base(page); !strings.Contains(readFile(t, "README.md"), "("+pages[i]+")") {
			t.Errorf("the README does not link %s", pages[i])
		}
	}
	for _, page := range append(pages, "README.md", "CHANGELOG.md") {
		for _, link := range found(`\]\(([^):]+)\)`, readFile(t, page)) {
			target, anchor, _ := strings.Cut(link, "#")
			if target == "" {
				target = filepath.Base(page)
			}
			anchors := []string{""}
			for _, heading := range found(`(?m)^#+ (.*)`, readFile(t, filepath.Join(filepath.Dir(page), target))) {
				words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading), "")
				anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
			}
			if !slices.Contains(anchors, anchor) {
				t.Errorf("%s links to %s, which has no such heading", page, link)
			}
		}
	}
}

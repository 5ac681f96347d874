package cairn_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/cairn-workspaces/cairn"
)

// exampleSite keeps an example's directories, store and local state together.
type exampleSite string

func newExampleSite() exampleSite {
	dir, err := os.MkdirTemp("", "cairn-example-")
	if err != nil {
		log.Panic(err)
	}
	return exampleSite(dir)
}

func (s exampleSite) remove() { _ = os.RemoveAll(string(s)) }

func (s exampleSite) path(name string) string { return filepath.Join(string(s), name) }

func (s exampleSite) write(name, content string) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(s.path(name)), 0o777), os.WriteFile(s.path(name), []byte(content), 0o666)); err != nil {
		log.Panic(err)
	}
}

func (s exampleSite) open(dir string) *cairn.Workspace {
	w, err := cairn.Open(context.Background(), s.path(dir), cairn.Options{
		Store:     s.path("store"), // or "s3://bucket/prefix"
		Workspace: "shop",
		Home:      s.path("state"),
	})
	if err != nil {
		log.Panic(err)
	}
	return w
}

func (s exampleSite) save(dir, message string) {
	if _, err := s.open(dir).Checkpoint(context.Background(), cairn.CheckpointOptions{Message: message}); err != nil {
		log.Panic(err)
	}
}

// Save a directory, and bring it back somewhere else.
func Example() {
	ctx, site := context.Background(), newExampleSite()
	defer site.remove()
	site.write("app/index.html", "<h1>Shop</h1>\n")
	site.write("app/node_modules/pad/index.js", "export default 1\n")

	saved, err := site.open("app").Checkpoint(ctx, cairn.CheckpointOptions{Message: "Add the front page"})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("saved checkpoint", saved.Number, "on", saved.Branch)

	restored, err := site.open("elsewhere").Restore(ctx, cairn.RestoreOptions{})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("restored", restored.FilesWritten, "files")
	// Output:
	// saved checkpoint 1 on main
	// restored 2 files
}

// Three errors come with a result, as the directory was captured all the same.
func ExampleWorkspace_Checkpoint() {
	site := newExampleSite()
	defer site.remove()
	site.write("app/index.html", "a week of work\n")
	site.save("app", "Build the shop")
	site.write("template/index.html", "a blank page\n")

	result, err := site.open("template").Checkpoint(context.Background(), cairn.CheckpointOptions{})
	switch {
	case errors.Is(err, cairn.ErrRescued):
		fmt.Println("checkpoint", result.Number, "is safe, but not on main")
	case errors.Is(err, cairn.ErrIncomplete):
		fmt.Println("saved, but for", result.Problems)
	case errors.Is(err, cairn.ErrNotDurable):
		fmt.Println("the next checkpoint sends it")
	case err != nil:
		log.Panic(err)
	}
	// Output: checkpoint 2 is safe, but not on main
}

func ExampleWorkspace_Log() {
	site := newExampleSite()
	defer site.remove()
	site.write("app/menu.txt", "tea\n")
	site.save("app", "Sell tea")
	site.write("app/menu.txt", "tea\ncake\npie\n")
	site.save("app", "Sell food")

	checkpoints, err := site.open("app").Log(context.Background(), cairn.LogOptions{})
	if err != nil {
		log.Panic(err)
	}
	for _, c := range checkpoints {
		fmt.Printf("%d %s (+%d)\n", c.Number, c.Message, c.Additions)
	}
	// Output:
	// 2 Sell food (+2)
	// 1 Sell tea (+1)
}

// With no refs, a diff is the unsaved changes to source.
func ExampleWorkspace_Diff() {
	ctx, site := context.Background(), newExampleSite()
	defer site.remove()
	site.write("app/menu.txt", "tea\n")
	site.save("app", "Sell tea")
	site.write("app/menu.txt", "coffee\n")
	site.write("app/.env", "TOKEN=private\n")

	diff, err := site.open("app").Diff(ctx, cairn.DiffOptions{})
	if err != nil {
		log.Panic(err)
	}
	files, err := diff.Files(ctx) // or diff.WritePatch, for git apply
	if err != nil {
		log.Panic(err)
	}
	for _, file := range files {
		fmt.Printf("%s %s +%d -%d\n", file.Kind, file.Path, file.Additions, file.Deletions)
	}
	// Output: modified menu.txt +1 -1
}

func ExampleWorkspace_Cat() {
	site := newExampleSite()
	defer site.remove()
	site.write("app/menu.txt", "tea\n")
	site.save("app", "Sell tea")
	site.write("app/menu.txt", "coffee\n")
	site.save("app", "Sell coffee")

	if _, err := site.open("app").Cat(context.Background(), "HEAD~1", "menu.txt", os.Stdout); err != nil {
		log.Panic(err)
	}
	// Output: tea
}

func ExampleWorkspace_Explain() {
	site := newExampleSite()
	defer site.remove()
	site.write("app/.gitignore", "dist/\n")

	explanations, err := site.open("app").Explain(context.Background(), "menu.txt", "dist/app.js", "node_modules/")
	if err != nil {
		log.Panic(err)
	}
	for _, e := range explanations {
		fmt.Printf("%s is %s: %s\n", e.Path, e.Class, e.Reason)
	}
	// Output:
	// menu.txt is source: no rule makes it private
	// dist/app.js is state: matches dist/ at .gitignore:1
	// node_modules is deps: installed dependencies
}

// Take back a turn. Unsaved work is saved first, so nothing is lost.
func ExampleWorkspace_Rollback() {
	ctx, site := context.Background(), newExampleSite()
	defer site.remove()
	site.write("app/index.html", "<h1>Shop</h1>\n")
	site.save("app", "Add the front page")
	site.write("app/index.html", "<h1>Broken\n")

	result, err := site.open("app").Rollback(ctx, "1", cairn.ChangeOptions{})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("checkpoint", result.Number, "brings back", result.Source[0].Path)
	fmt.Println("checkpoint", result.Safety, "has what was there")
	// Output:
	// checkpoint 3 brings back index.html
	// checkpoint 2 has what was there
}

// Save and tag in one step. The tag names that tree whatever is written later.
func ExampleWorkspace_Publish() {
	ctx, site := context.Background(), newExampleSite()
	defer site.remove()
	site.write("app/index.html", "<h1>Shop</h1>\n")

	published, err := site.open("app").Publish(ctx, "shop", cairn.TagOptions{Message: "Open the shop"})
	if err != nil {
		log.Panic(err)
	}
	site.write("app/index.html", "<h1>Work in progress</h1>\n")
	site.save("app", "Start the redesign")

	if _, err := site.open("app").Cat(ctx, published.Name, "index.html", os.Stdout); err != nil {
		log.Panic(err)
	}
	// Output: <h1>Shop</h1>
}

// Start a workspace from a template, with its dependencies and without its secrets.
func ExampleWorkspace_Fork() {
	ctx, site := context.Background(), newExampleSite()
	defer site.remove()
	site.write("template/index.html", "<h1>Shop</h1>\n")
	site.write("template/node_modules/pad/index.js", "export default 1\n")
	site.write("template/.env", "KEY=secret\n")
	site.save("template", "Install")

	fork, err := site.open("template").Fork(ctx, "sandbox-42", cairn.ForkOptions{})
	if err != nil {
		log.Panic(err)
	}
	sandbox, err := cairn.Open(ctx, site.path("sandbox"), cairn.Options{Store: fork.Store, Workspace: fork.Workspace, Home: site.path("state")})
	if err != nil {
		log.Panic(err)
	}
	restored, err := sandbox.Restore(ctx, cairn.RestoreOptions{})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("restored", restored.FilesWritten, "files")
	// Output: restored 2 files
}

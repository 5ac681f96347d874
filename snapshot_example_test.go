package cairn_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/cairn-workspaces/cairn"
)

// Give a build a tree that cannot change under it.
func ExampleSnapshots() {
	site := newExampleSite()
	defer site.remove()
	site.write("workspaces/shop/index.html", "<h1>Shop</h1>\n")
	site.write("workspaces/shop/.env", "API_KEY=placeholder\n")

	snapshots := cairn.Snapshots{Root: site.path("workspaces"), Options: cairn.Options{Home: site.path("state")}}
	err := snapshots.Use(context.Background(), "shop", "build-17", cairn.SnapshotOptions{}, func(frozen *cairn.Snapshot) error {
		site.write("workspaces/shop/index.html", "The agent goes on.\n")
		page, err := os.ReadFile(filepath.Join(string(frozen.Path), "index.html"))
		fmt.Printf("%sleft out: %s\n", page, frozen.LeftOut[0].Path)
		return err
	})
	if err != nil {
		log.Panic(err)
	}
	// Output:
	// <h1>Shop</h1>
	// left out: .env
}

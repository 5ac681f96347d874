package cairn_test

import (
	"context"
	"fmt"
	"log"
	"os/exec"

	"github.com/cairn-workspaces/cairn"
)

// Move a project from a directory in the tarball layout into Cairn.
func ExampleStore_Import() {
	ctx, site := context.Background(), newExampleSite()
	defer site.remove()
	site.write("disk/index.html", "<h1>Shop</h1>\n")
	site.write("old/shop/assets/intro.mp4", "a film")
	if err := exec.Command("tar", "-czf", site.path("old/shop/project-src.tar.gz"), "-C", site.path("disk"), ".").Run(); err != nil {
		log.Panic(err)
	}

	store, err := cairn.OpenStore(ctx, cairn.Options{Store: site.path("store"), Home: site.path("state")})
	if err != nil {
		log.Panic(err)
	}
	for range 2 {
		// From may also be "s3://bucket/prefix", or a git repository.
		done, err := store.Import(ctx, "shop", cairn.ImportOptions{From: site.path("old")})
		if err != nil {
			log.Panic(err)
		}
		fmt.Println("added:", done.Checkpoints, "files:", done.Checkpoint.FilesChanged)
	}
	// Output:
	// added: 1 files: 2
	// added: 0 files: 2
}

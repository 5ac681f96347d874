package main

import (
	"context"
	_ "embed"
	"log"
	"os"
	"path/filepath"
)

//go:embed webapp.json
var webappManifest []byte

// assembleWebapp takes its source files from the Go toolchain, which has
// thousands of real ones on any machine that can run this.
const assembleWebapp = `
cp -RL "$(go env GOROOT)/src/cmd" src
chmod -R u+w src
printf '%s\n' node_modules/ dist/ .env >.gitignore
echo API_KEY=placeholder >.env
npm install --ignore-scripts --no-audit --no-fund
git init --quiet --initial-branch main
git add --all
git commit --quiet --message 'Start the app'
git gc --quiet
`

// buildWebapp makes the reference workspace: about 36,000 files and 525 MB,
// with a real node_modules, a packed .git and an ignored secret.
func buildWebapp(ctx context.Context, dir string, env []string) error {
	log.Print("building the reference workspace; -workspace takes one that exists")
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "package.json"), webappManifest, 0o644); err != nil {
		return err
	}
	_, err := execute(ctx, dir, env, bash(assembleWebapp)...)
	return err
}

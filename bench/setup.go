package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/store/testserver"
)

// gitConfig gives git its best settings, and no background work that would
// land in another contender's time.
const gitConfig = `[user]
	name = Bench
	email = bench@example.com
[gc]
	auto = 0
[maintenance]
	auto = false
[checkout]
	workers = 0
[safe]
	directory = *
`

// setup is what all jobs share. Its workspace and cairn are always set.
type setup struct {
	options
	env     []string
	sources []string // the files that a turn may edit
}

// prepare builds in dir whatever the options do not supply.
func prepare(ctx context.Context, opts options, dir string) (*setup, error) {
	s := &setup{options: opts}
	config := filepath.Join(dir, "gitconfig")
	if err := os.WriteFile(config, []byte(gitConfig), 0o644); err != nil {
		return nil, err
	}
	s.env = append(slices.DeleteFunc(os.Environ(), redirectsContender), "GIT_CONFIG_GLOBAL="+config, "GIT_CONFIG_NOSYSTEM=1")

	var err error
	if s.cairn == "" {
		s.cairn = filepath.Join(dir, "cairn")
		err = s.buildCairn(ctx)
	}
	if err == nil && s.workspace == "" {
		s.workspace = filepath.Join(dir, "webapp")
		err = buildWebapp(ctx, s.workspace, s.env)
	}
	if err != nil {
		return nil, err
	}
	for _, path := range []*string{&s.cairn, &s.workspace} {
		if *path, err = filepath.Abs(*path); err != nil {
			return nil, err
		}
		if *path, err = filepath.EvalSymlinks(*path); err != nil {
			return nil, err
		}
	}
	// A .git file would lead the peers' commits from a copy back to the original.
	if info, err := os.Lstat(filepath.Join(s.workspace, ".git")); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%s has no .git directory; give -workspace the top of a plain clone", s.workspace)
	}
	if s.sources, err = editableFiles(ctx, s.workspace, s.env); err != nil {
		return nil, err
	}
	return s, s.describe()
}

// redirectsContender spots the settings that could send a contender to the
// user's own repository, store or server. Others, such as GOGC, pass through.
func redirectsContender(setting string) bool {
	return slices.ContainsFunc([]string{
		"GIT_", "RESTIC_", "AWS_", "CAIRN_FALLBACK_STORE=", "CAIRN_SERVER=", "CAIRN_TOKEN=",
	}, func(prefix string) bool { return strings.HasPrefix(setting, prefix) })
}

func (s *setup) buildCairn(ctx context.Context) error {
	root, err := testserver.RepoRoot()
	if err != nil {
		return err
	}
	log.Print("building cairn")
	_, err = execute(ctx, root, append(os.Environ(), "CGO_ENABLED=0"), "go", "build", "-o", s.cairn, "./cmd/cairn")
	return err
}

func (s *setup) describe() error {
	var files, size int64
	err := walk(s.workspace, func(_ string, info os.FileInfo) error {
		if !info.IsDir() {
			files, size = files+1, size+info.Size()
		}
		return nil
	})
	if err != nil {
		return err
	}
	fmt.Printf("Workspace: %d files, %s. Machine: %s/%s, %d cores. Repeats: %d.\n",
		files, byteSize(size), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), s.repeats)
	fmt.Printf("The proxy adds %v to a request, and caps a connection at %s/s.\n", bucketLink.Delay, byteSize(bucketLink.BytesPerSecond))
	return nil
}

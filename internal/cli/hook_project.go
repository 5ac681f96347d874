package cli

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/agents"
	"github.com/cairn-workspaces/cairn/internal/local"
)

// project locates the known workspace that encloses a directory, or else the nearest
// directory with hooks. If it finds neither, the location is the directory's own.
func (a *app) project(dir string) (_ cairn.Location, found bool, err error) {
	own, err := cairn.Locate(dir, a.options)
	if err != nil {
		return own, false, err
	}
	// An agent may have deleted the directory that it was in.
	location := own
	if present := agents.Enclosing(own.Root, exists); present != own.Root && present != "" {
		if location, err = cairn.Locate(present, a.options); err != nil {
			return location, false, err
		}
	}
	if _, known, err := local.Home(location.Home).Binding(location.Root); known || err != nil {
		return location, known, err
	}
	root := agents.Enclosing(location.Root, agents.Installed)
	if root == "" {
		return own, false, nil
	}
	location, err = cairn.Locate(root, a.options)
	return location, true, err
}

// agentLocation locates what a hook should save. An agent moves about, so its directory
// becomes a workspace only if there is no sign of a project around it.
func (a *app) agentLocation(cwd string) (cairn.Location, error) {
	if !filepath.IsAbs(cwd) {
		cwd = filepath.Join(a.dir, cwd)
	}
	location, found, err := a.project(cwd)
	if found || err != nil {
		return location, err
	}
	// The hook is in the user's own settings, or the agent has left the project.
	repository := agents.Enclosing(location.Root, func(dir string) bool { return exists(filepath.Join(dir, ".git")) })
	location, _, err = a.project(cmp.Or(os.Getenv("CLAUDE_PROJECT_DIR"), repository, cwd))
	return location, err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

package agents

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Edit is what an install or an uninstall did.
type Edit struct {
	Changed  bool
	Warnings []string
}

// receipt holds what the edited file cannot tell: whether an empty container, file or
// directory was there before the install.
type receipt struct {
	Original  []byte // nil if there was no file
	Installed string // the digest of what replaced it
	MadeDirs  int
}

// Install adds the hooks to the project at root. Home is Cairn's directory for local state.
func (a Agent) Install(root, home string) (edit Edit, err error) {
	if isTooBroad(root) || isMissing(root) {
		return edit, fmt.Errorf("%s is not a project's directory; run this in the one that the agent works in", root)
	}
	path, call := filepath.Join(root, a.File), call{agent: a.Name, dir: ownDir()}
	old, err := readFile(path)
	if err != nil {
		return edit, errUnchanged(path, err)
	}
	content, obstacles, err := a.format.add(old.content, call)
	if err != nil {
		return edit, errUnchanged(path, err)
	}
	if !strings.HasPrefix(old.path, root+"/") {
		obstacles = append(obstacles, "leads out of the project, to "+old.path+", which no checkpoint holds")
	}
	for _, obstacle := range obstacles {
		edit.Warnings = append(edit.Warnings, a.File+" "+obstacle)
	}
	if call.dir == "" {
		edit.Warnings = append(edit.Warnings, "the hooks cannot name this program's path; put it on the agent's PATH as cairn")
	}
	if edit.Changed = !bytes.Equal(content, old.content); !edit.Changed {
		return edit, nil
	}

	note, before := noteAt(home, "installs", path), receipt{Original: old.content}
	for dir := filepath.Dir(path); isMissing(dir); dir = filepath.Dir(dir) {
		before.MadeDirs++
	}
	// Hooks that are only brought up to date keep the receipt of their install.
	exact := !a.HasHooks(old.content) || note.load(&before) && before.Installed == digest(string(old.content))
	if err := old.write(content); err != nil {
		return edit, errUnchanged(path, err)
	}
	if before.Installed = digest(string(content)); exact {
		note.store(before)
	}
	return edit, nil
}

// Uninstall takes the hooks out again, with the file and directories that only they needed.
func (a Agent) Uninstall(root, home string) (edit Edit, err error) {
	path := filepath.Join(root, a.File)
	old, err := readFile(path)
	if err != nil {
		return edit, errUnchanged(path, err)
	}
	content, bare, err := a.format.remove(old.content)
	if err != nil {
		return edit, errUnchanged(path, err)
	}
	note, before := noteAt(home, "installs", path), receipt{MadeDirs: strings.Count(a.File, "/")}
	if note.load(&before) && before.Installed == digest(string(old.content)) {
		content = before.Original
	}
	if a.HasHooks(content) {
		edit.Warnings = []string{a.File + " still runs `cairn hook` as part of another command; take that out by hand"}
	}
	if edit.Changed = !bytes.Equal(content, old.content); !edit.Changed {
		return edit, nil
	}
	if _, notLink := os.Readlink(path); bare && before.Original == nil && notLink != nil {
		err = os.Remove(path)
		for dir, left := filepath.Dir(path), before.MadeDirs; left > 0 && syscall.Rmdir(dir) == nil; left-- {
			dir = filepath.Dir(dir)
		}
	} else {
		err = old.write(content)
	}
	if err != nil {
		return edit, errUnchanged(path, err)
	}
	note.drop()
	return edit, nil
}

func errUnchanged(path string, cause error) error {
	return fmt.Errorf("%s was left as it is: %w; mend it or move it away, and run this again", path, cause)
}

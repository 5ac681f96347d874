package gitrepo

import (
	"fmt"
	"slices"
	"strings"
)

// Harmless returns the settings of a config file that make git neither run nor read anything else,
// and whether those are all.
func Harmless(config []byte) (kept []byte, all bool) {
	settings, all := parseConfig(string(config))
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	for _, s := range settings {
		section, subsection, divided := strings.Cut(s.section, ".")
		switch section + "." + s.key {
		case "core.repositoryformatversion", "core.bare", "core.filemode", "core.symlinks", "core.ignorecase", "core.logallrefupdates",
			"extensions.objectformat", "extensions.refstorage", "user.name", "user.email", "remote.url", "remote.fetch", "branch.remote", "branch.merge":
		default:
			all = false
			continue
		}
		if strings.Contains(s.value, "::") { // a remote helper
			all = false
			continue
		}
		if divided {
			section += ` "` + quote(subsection) + `"`
		}
		if s.bare {
			s.value = "true"
		}
		kept = fmt.Appendf(kept, "[%s]\n\t%s = \"%s\"\n", section, s.key, quote(s.value))
	}
	return kept, all
}

// OpenWithin is Open for a tree that came from elsewhere. The repository must lie in a .git
// below root, and no setting counts that names a file or that this machine has.
func OpenWithin(root, dir string) *Repo {
	gitDir, found := findGitDir(dir)
	below, inside := strings.CutPrefix(realPath(gitDir), realPath(root)+"/")
	if !found || !inside || !slices.Contains(strings.Split(below, "/"), ".git") {
		return nil
	}
	repo := &Repo{InfoExclude: gitDir + "/info/exclude", InfoAttributes: gitDir + "/info/attributes", gitDir: gitDir}
	config, _ := ReadSmall(gitDir + "/config")
	settings, _ := parseConfig(string(config))
	for _, s := range settings {
		if s.is("extensions", "objectformat") && s.value == "sha256" {
			repo.format = formatSHA256
		} else if s.is("core", "ignorecase") {
			repo.Config.IgnoreCase = s.isTrue()
		}
	}
	return repo
}

// With returns the index of a whole tree, with these paths tracked too.
func (ix Index) With(paths []string) Index {
	return Index{paths: slices.Compact(slices.Sorted(slices.Values(slices.Concat(ix.paths, paths))))}
}

// Locate returns the directory with the objects and refs of a working tree, and the content of its own HEAD.
func Locate(dir string) (commonDir, head string, found bool) {
	gitDir, found := findGitDir(dir)
	if !found {
		return "", "", false
	}
	target, linked := readPointer(gitDir+"/commondir", "")
	if !linked {
		return gitDir, "", true
	}
	head, _ = readPointer(gitDir+"/HEAD", "")
	return resolve(gitDir, target), head, true
}

package classify

import (
	"slices"
	"strings"
)

// StagingPrefix starts the names under which a restore builds what it has yet to
// move into place. Nothing but Cairn's own copies is ever there.
const StagingPrefix = ".cairn-new-"

// AsidePrefix starts the names to which a restore moves what it replaces.
const AsidePrefix = ".cairn-old-"

// IsToolCache is the built-in part of scratch: what tools make again unasked.
func IsToolCache(parent, name string) bool {
	switch name {
	case "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".parcel-cache", ".turbo", ".eslintcache":
		return true
	case ".cache", ".vite", ".vite-temp":
		return parent == "node_modules"
	case "cache":
		return parent == ".next"
	}
	// A file that was deleted while open, as NFS shows it.
	return len(name) == 28 && strings.HasPrefix(name, ".nfs")
}

// isDeps reports whether a directory of this name holds installed dependencies.
// Some names also serve for source, and count only where git ignores them.
func isDeps(parent, name string, ignored bool) bool {
	switch name {
	case "node_modules", "bower_components", "jspm_packages", ".pnpm-store", "__pypackages__":
		return true
	case "vendor", "Pods", "deps":
		return ignored
	case "cache", "unplugged":
		return ignored && parent == ".yarn"
	case "providers":
		return parent == ".terraform"
	}
	return false
}

// environmentMarks are the names that make their directory a Python or conda environment.
var environmentMarks = [...]string{"pyvenv.cfg", "conda-meta"}

// isSecret reports whether a name is one that credentials go by.
func isSecret(name string) bool {
	name = strings.ToLower(name)
	ending := name[strings.LastIndexByte(name, '.')+1:]
	switch ending {
	case "example", "sample", "template", "dist", "defaults", "pub":
		return false
	case "env", "pem", "key", "p8", "p12", "pfx", "ppk", "jks", "keystore", "kdbx", "tfstate", "tfvars":
		return ending != name
	}
	switch name {
	case ".envrc", ".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".htpasswd", ".git-credentials", ".dev.vars",
		"credentials.json", ".credentials.json", "kubeconfig":
		return true
	}
	starts := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	return starts(".env.") || strings.HasSuffix(name, ".tfstate.backup") ||
		starts("id_") && ending == name && slices.ContainsFunc([]string{"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"}, starts) ||
		ending == "json" && slices.ContainsFunc([]string{"service-account", "service_account", "serviceaccount", "client_secret"}, starts)
}

// isSecretDir reports whether a directory of this name holds credentials.
func isSecretDir(name string) bool {
	return name == ".ssh" || name == ".aws" || name == ".gnupg" || name == ".kube"
}

// encrypts reports whether a git filter of this name keeps the plain text out
// of the repository, as git-crypt, transcrypt and sops do.
func encrypts(filter string) bool {
	filter = strings.ToLower(filter)
	return filter == "age" || slices.ContainsFunc([]string{"crypt", "secret", "vault", "sops", "gpg", "strongbox", "agenix"},
		func(word string) bool { return strings.Contains(filter, word) })
}

// Package agents knows how each coding agent runs hooks.
package agents

import "bytes"

// Files returns the paths, from a project's root, in which hooks are installed.
func Files() []string {
	return []string{".claude/settings.local.json", ".codex/hooks.json", ".gemini/settings.json", ".opencode/plugins/cairn.js"}
}

// HasHooks reports whether the content of one of those files runs Cairn.
func HasHooks(content []byte) bool { return bytes.Contains(content, []byte("cairn hook")) }

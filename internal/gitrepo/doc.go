// Package gitrepo reads what Cairn needs to know about a git repository: a few
// settings, where its private rule files are, and which paths it tracks.
//
// It reads git's files as untrusted data. It never runs git, never writes, and
// opens no object. Variables that point git at another repository, such as
// GIT_DIR and GIT_INDEX_FILE, have no effect, because they describe the caller's
// shell and not the directory that is being saved.
package gitrepo

// Package cairn keeps a working directory durable and versioned in a bucket or
// another directory, and brings the same bytes back on any machine.
//
// [Open] returns a directory's [Workspace]. [Workspace.Checkpoint] saves it, and
// [Workspace.Restore] fills a directory from it. The other methods read history.
// The cairn command is a thin layer over this package, and the two can be used on
// one directory at the same time.
//
// A [Pod] keeps a directory saved as it changes, as cairn run does. [OpenStore] reads and
// changes workspaces without their directories, and [Snapshots] freezes trees for builds.
//
// A nil error from Checkpoint means that the store alone can restore what the
// directory held. Every other outcome is an [*Error], whose [Code] works with
// [errors.Is].
//
// Saving opens the directory's files, and on POSIX systems closing a file drops
// the process's locks on it. So a program that has a SQLite database open in the
// directory should run the cairn command instead of calling Checkpoint itself.
package cairn

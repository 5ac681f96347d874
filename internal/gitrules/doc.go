// Package gitrules reads git's pattern files, .gitignore and .gitattributes,
// and matches paths against them as git does. It does no I/O.
//
// Paths are bytes, separated by slashes, with no slash at either end. Case
// folding, as in git, knows only ASCII. The files are untrusted: compiling one
// takes linear time, and a match at most the product of the lengths of pattern
// and path.
//
// Git's releases disagree on one form. Older ones let two stars that follow a
// pattern's literal start, as in "a**/b", cross directories. This package
// follows the documentation and newer releases, where they are one plain star.
package gitrules

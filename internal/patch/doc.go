// Package patch compares texts line by line, pairs up renamed files, and writes
// patches that stock git applies. It knows nothing of stores: content comes
// from the caller, and is asked for only when the answer depends on it.
//
// A line includes its newline, so a last line that gains one has changed, and a
// carriage return is a byte like any other. Comparisons are minimal unless the
// texts differ in thousands of lines that both of them contain; past that,
// bounded time comes first.
package patch

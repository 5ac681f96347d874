// Package scan is the one scanner. It turns a directory into a listing, reading
// only what the stat cache cannot vouch for, while an agent may be writing.
//
// A scan goes in rounds. Each walks the tree and reads what changed. Another
// round follows while a file is busy, or git was at work, so that no case needs
// a retry loop of its own. It only ever reads.
package scan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/progress"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// pauses come between rounds. Their sum is how long a file has to settle.
var pauses = [...]time.Duration{10e6, 20e6, 40e6, 80e6, 160e6, 320e6, 400e6}

// ErrTooMany means that the tree is past listing.MaxPaths.
var ErrTooMany = fmt.Errorf("the directory holds more than %d paths; list what need not be saved in .cairnignore", listing.MaxPaths)

// Options say what to scan, and what is known of it.
type Options struct {
	// Root is the directory's absolute path, without symlinks.
	Root string
	// Known is the last listing. Its stamps are the stat cache, its private paths
	// stay private, and it gives the version of a path that cannot be read.
	Known *listing.Node
	// Wanted is a listing about to be restored. Its paths are never scratch here,
	// so that nothing is in the restore's way unseen.
	Wanted *listing.Node
	// Reread distrusts the stat cache.
	Reread bool
	// Own are the directories of Cairn itself, which are left out.
	Own []string
	// Awaited directories of Known have yet to arrive, so what the disk lacks of them is
	// not gone. Covered ones are shown by a mount, and are kept without a look.
	Awaited, Covered []string
	// Private paths are not source unless git tracks them, although Known lacks them.
	Private map[string]bool
	// Unstick lets what is in these directories lose a class that only its past gives it.
	Unstick []string
	// Choose, if set, decides of each path instead of its class. It is called concurrently.
	Choose func(path string, verdict classify.Verdict, isDir bool) Choice
	// Haste, if set, makes the scan one step of a caller's own loop.
	Haste *Haste
	Narrow

	Released  []string    // in byte order
	Releasing []string    // the same
	First     bool        // see classify.Options
	Purged    []wire.Path // the same
	Threshold int64       // for LFS
	Progress  *progress.Meter

	// Detached and Tracked are as in classify.Options.
	Detached bool
	Tracked  []string
}

// Choice is what a scan does with a path.
type Choice uint8

// The choices.
const (
	Include Choice = iota // scratch too, as state
	Omit
	Freeze // keep what Known says, without looking
)

// Haste is for a caller that checks the files again itself. The scan has one round
// and never waits. Only source and databases are ever unsettled: any other busy
// file is listed with no hash. On a network filesystem source is opened, which
// gets past the attribute cache.
type Haste struct {
	// Rested is how long a file that is open for writing must have been left alone.
	Rested time.Duration
	// Unhashed, if set, picks new files to list with their stamp and no hash, of those
	// whose content decides no class. The caller is about to read them anyway.
	Unhashed func(path string) bool
}

// Note is a path, and something to say of it.
type Note struct {
	Path   string
	Reason string
	// Of a path that was missed: its class, and whether it is a database.
	Class    pack.Class
	Database bool
}

// Result is what a scan found.
type Result struct {
	Tree *listing.Node
	// Skipped paths could not be read, and Unsettled ones never came to rest.
	// Both keep their known version in Tree, if they have one.
	Skipped, Unsettled []Note
	// Withheld paths are private although git would publish them.
	Withheld []Note
	// Granted paths must be recorded as released; see classify.Verdict.
	Granted []string
	// Leftovers are what an interrupted restore had staged.
	Leftovers []string
	// Excluded paths match a .cairnignore, and Special ones are sockets, FIFOs or devices.
	Excluded, Special []string
	Warnings          []string
	// Unsure paths have no stamp to vouch for them in the next scan. Only a scan with
	// a Watch lists them.
	Unsure []string

	FilesRead int
	BytesRead int64
}

// Missed returns the paths that were skipped or unsettled.
func (r *Result) Missed() []Note { return slices.Concat(r.Skipped, r.Unsettled) }

// Scanner is a scan that has walked the tree once, and has read nothing yet.
type Scanner struct {
	options Options
	root    fsys.Dir
	info    fsys.Info
	local   bool
	byStat  bool // see ByStat
	own     []fsys.Info
	first   *walk

	mu       sync.Mutex
	settled  map[string]bool    // paths read in an earlier round whose stamps are no proof
	glimpses map[string]glimpse // of busy files, from earlier rounds
	result   Result
}

// Start walks the tree. The caller keeps root open until the scan is over.
func Start(ctx context.Context, root fsys.Dir, options Options) (*Scanner, error) {
	s, err := newScanner(root, options)
	if err != nil {
		return nil, err
	}
	s.first, err = s.walk(ctx, options.Known, options.Reread)
	return s, err
}

// ByStat lists a directory without reading any file or rule. A file whose stamp is
// not the known one gets no hash, so it differs from every other.
func ByStat(ctx context.Context, root fsys.Dir, path string, known *listing.Node) (*Result, error) {
	s, err := newScanner(root, Options{Root: path, Known: known})
	if err != nil {
		return nil, err
	}
	s.byStat = true
	found, err := s.walk(ctx, known, false)
	if err != nil {
		return nil, err
	}
	tree, err := listing.Apply(known, found.changes())
	return s.finish(tree, found), err
}

func newScanner(root fsys.Dir, options Options) (*Scanner, error) {
	s := &Scanner{
		options: options, root: root, local: root.IsLocal(),
		settled: map[string]bool{}, glimpses: map[string]glimpse{},
	}
	for _, path := range options.Own {
		if info, err := root.Stat(path + "/."); err == nil {
			s.own = append(s.own, info)
		}
	}
	var err error
	if s.info, err = root.Stat("."); err != nil {
		return nil, fmt.Errorf("read %s: %w", options.Root, err)
	}
	return s, nil
}

// Recognized reports whether some file is provably the one that Known describes.
func (s *Scanner) Recognized() bool { return s.first.recognized.Load() }

// Rewound reports whether some path is older than Known says it is. Nothing
// does that but putting the disk back to an image or a snapshot.
func (s *Scanner) Rewound() bool { return s.first.rewound.Load() }

// Pending returns about how many bytes of new content there are to read. A large
// file that was edited mostly keeps its chunks.
func (s *Scanner) Pending() (bytes int64) {
	for _, job := range s.first.jobs {
		if bytes += job.info.Size; job.old.IsFile() && len(job.old.Pieces) > 1 {
			bytes -= min(job.old.Size, job.info.Size)
		}
	}
	return bytes
}

// Read finishes the scan. It stores new content with writer, or only hashes it
// if writer is nil.
func (s *Scanner) Read(ctx context.Context, writer *pack.Writer) (*Result, error) {
	tree, found := s.options.Known, s.first
	s.first = nil
	readers := s.newReaders(writer)
	for round := 0; ; round++ {
		if err := s.read(ctx, found, tree, readers, round); err != nil {
			return nil, err
		}
		var err error
		if tree, err = listing.Apply(tree, found.changes()); err != nil {
			return nil, err
		}
		if s.result.Granted = append(s.result.Granted, found.granted...); s.options.Watch != nil {
			s.result.Unsure = append(s.result.Unsure, found.unsure()...)
		}
		if round == len(pauses) || s.options.Haste != nil || !found.again(round) {
			if tree, err = s.completeRepositories(ctx, tree, found, readers); err != nil {
				return nil, err
			}
			return s.finish(tree, found), nil
		}
		s.remember(found)
		select {
		case <-time.After(pauses[round]):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if found, err = s.walk(ctx, tree, false); err != nil {
			return nil, err
		}
	}
}

// remember keeps a later round from reading again what this one got whole. A
// repository is read again, as its files are right only together, and so is the log
// of what was a database, which is not listed while that is busy.
func (s *Scanner) remember(found *walk) {
	for _, job := range found.jobs {
		if job.outcome != captured || job.node.Stamp != (listing.Stamp{}) || job.verdict.Reason == classify.GitDir {
			continue
		}
		if database := job.parent.DatabaseFor(job.node.Name); database == nil || database.Name == job.node.Name {
			s.settled[job.path] = true
		}
	}
}

func (s *Scanner) finish(tree *listing.Node, last *walk) *Result {
	s.markSeen(tree)
	result := &s.result
	result.Tree, result.Skipped, result.Withheld, result.Leftovers = tree, last.skipped, last.withheld, last.leftovers
	result.Excluded, result.Special = last.excluded, last.special
	for _, job := range last.jobs {
		switch job.outcome {
		case busy:
			result.Unsettled = append(result.Unsettled, job.note("it kept changing while it was read"))
		case unreadable:
			result.Skipped = append(result.Skipped, job.note(job.err.Error()))
		}
	}
	for _, notes := range [][]Note{result.Skipped, result.Unsettled, result.Withheld} {
		slices.SortFunc(notes, func(a, b Note) int { return listing.Compare(a.Path, b.Path) })
	}
	slices.Sort(result.Granted)
	slices.Sort(result.Warnings)
	result.Granted, result.Warnings = slices.Compact(result.Granted), slices.Compact(result.Warnings)
	return result
}

func (s *Scanner) rules() classify.Options {
	return classify.Options{Released: s.options.Released, Releasing: s.options.Releasing, First: s.options.First, Purged: s.options.Purged, Memo: s.options.Memo, Detached: s.options.Detached, Tracked: s.options.Tracked, Warn: func(message string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.result.Warnings = append(s.result.Warnings, message)
	}}
}

// leavesOut makes scratch of what cannot be stored, whatever the rules say.
func (s *Scanner) leavesOut(info fsys.Info, verdict *classify.Verdict) bool {
	switch {
	case info.IsFile() || info.IsSymlink():
		return false
	case !info.IsDir():
		*verdict = classify.Verdict{Class: pack.Scratch, Reason: classify.Special}
		return true
	case slices.ContainsFunc(s.own, func(own fsys.Info) bool { return own.Inode == info.Inode && own.Device == info.Device }):
		*verdict = classify.Verdict{Class: pack.Scratch, Reason: classify.Own}
		return true
	}
	return false
}

var (
	errTooDeep      = fmt.Errorf("it is more than %d directories deep", listing.MaxDepth)
	errTooLarge     = fmt.Errorf("it is over the limit of %d GiB for one file", listing.MaxFileSize>>30)
	errTooLong      = errors.New("its path is too long")
	errTooManyHoles = fmt.Errorf("it has more than %d runs of data and holes", listing.MaxPieces)
)

package scan

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/progress"
)

// job is a file that the walk wants read.
type job struct {
	path        string
	info        fsys.Info // as the walk found it
	old, parent *listing.Node
	verdict     classify.Verdict
	unhashed    bool // see Haste

	outcome  outcome
	err      error
	node     *listing.Node
	ctime    int64
	sidecars []listing.Change // of a database
}

func (j *job) note(reason string) Note {
	verdict := j.verdict
	if j.isDatabase() {
		verdict = databaseVerdict(verdict)
	}
	return Note{Path: j.path, Reason: reason, Class: verdict.Class, Database: j.isDatabase()}
}

type outcome uint8

const (
	captured outcome = iota + 1
	vanished
	busy
	unreadable
)

// errBusy means that what was read may be a mix of two versions.
var errBusy = errors.New("the file is being written")

func isBusy(err error) bool {
	return errors.Is(err, errBusy) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// storeError is a failure to store content. It ends the scan, where a failure
// to read concerns one file.
type storeError struct{ error }

func (s *Scanner) newReaders(writer *pack.Writer) []*reader {
	// A few more than there are cores keep a cold disk busy.
	readers := make([]*reader, pack.Workers()+2)
	if writer == nil { // a lane holds megabytes
		readers = make([]*reader, s.root.Parallel(len(readers)))
	}
	for i := range readers {
		readers[i] = &reader{Scanner: s, cursor: fsys.NewCursor(s.root), writer: writer}
		if writer != nil {
			readers[i].lane = writer.Lane()
		}
	}
	return readers
}

// read does one round's jobs.
func (s *Scanner) read(ctx context.Context, found *walk, known *listing.Node, readers []*reader, round int) error {
	batches, bytes := batch(found.jobs, len(readers))
	s.result.FilesRead += len(found.jobs)
	s.result.BytesRead += bytes
	s.options.Progress.Expect(progress.Reading, len(found.jobs), bytes)
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for _, r := range readers[:min(len(readers), len(batches))] {
		r.ctx, r.round = ctx, round
		group.Go(func() error {
			defer r.cursor.Close()
			for i := next.Add(1); i <= int64(len(batches)); i = next.Add(1) {
				for _, job := range batches[i-1] {
					if err := r.do(job); err != nil {
						return err
					}
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	s.numberLinks(found.jobs, known)
	return nil
}

// batch shares jobs out. Large files go first, so that none is left running
// alone at the end. The others stay in path order, which keeps a directory's
// files in one block.
func batch(jobs []*job, readers int) (batches [][]*job, bytes int64) {
	const batchBytes, perFile = 2 << 20, 4 << 10
	var large, small []*job
	for _, j := range jobs {
		if bytes += j.info.Size; j.info.Size > batchBytes {
			large = append(large, j)
		} else {
			small = append(small, j)
		}
	}
	slices.SortFunc(large, func(a, b *job) int { return cmp.Compare(b.info.Size, a.info.Size) })
	batches = slices.Collect(slices.Chunk(large, 1))
	for len(small) > 0 {
		count := 0
		for weight := int64(0); count < len(small) && weight < batchBytes && count <= len(jobs)/readers; count++ {
			weight += small[count].info.Size + perFile
		}
		batches, small = append(batches, small[:count]), small[count:]
	}
	return batches, bytes
}

// do reads one file and sets the job's outcome. It fails only if the scan must end.
func (r *reader) do(j *job) error {
	if j.unhashed {
		j.node = r.byStatAlone(j)
		j.node.Stamp = StampOf(j.info)
	} else {
		j.node, j.err = r.capture(j)
	}
	r.options.Progress.Add(1, 0)
	if failure, fatal := errors.AsType[storeError](j.err); fatal {
		return failure.error
	}
	switch {
	case j.err == nil:
		j.outcome = captured
	case fsys.IsGone(j.err):
		j.outcome = vanished
	case isBusy(j.err) && r.options.Haste != nil && j.verdict.Class != pack.Source && j.sidecars == nil:
		j.outcome, j.node = captured, r.byStatAlone(j)
	case isBusy(j.err):
		j.outcome = busy
	default:
		j.outcome = unreadable
	}
	return r.ctx.Err()
}

// byStatAlone returns a job's node without its content.
func (r *reader) byStatAlone(j *job) *listing.Node {
	_, name := listing.Split(j.path)
	return r.newFile(name, j.info, j.verdict)
}

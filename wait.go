package cairn

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/cairn-workspaces/cairn/internal/workdir"
)

// Arrival is how the deps stand that a pod's start has left for later.
type Arrival struct {
	// Awaited is the directories that are not on the disk yet.
	Awaited []Path `json:"awaited"`
	// Mounted is set while a mount shows any of them. That can outlast their arrival,
	// for a process that works in one.
	Mounted bool `json:"mounted"`
	// Cause is why the last attempt to fetch them failed, if it did. Failed is set if
	// no more are being made.
	Cause  string `json:"cause,omitempty"`
	Failed bool   `json:"failed"`
}

// Arrival returns how the deps stand. It takes no request and no scan.
func (p *Pod) Arrival() Arrival {
	arrival := Arrival{Awaited: []Path{}, Mounted: p.filler != nil && p.filler.Mounted()}
	if p.filler == nil || p.filler.IsDone() {
		return arrival
	}
	for _, path := range p.filler.Paths {
		arrival.Awaited = append(arrival.Awaited, Path(path))
	}
	if c := p.state(); c.fillCause != nil {
		arrival.Cause, arrival.Failed = c.fillCause.Error(), c.fillFailed
	}
	return arrival
}

// WaitResult says how long a wait took.
type WaitResult struct {
	Seconds float64 `json:"waited_seconds"`
}

// Wait returns once all deps are on the disk. It fetches nothing itself, so it fails if
// some are missing and no pod is bringing them, or that has given up. An outage of the
// store is waited out, for as long as ctx allows.
func (w *Workspace) Wait(ctx context.Context) (_ *WaitResult, err error) {
	defer explain(&err)
	if err := w.needRoot(); err != nil {
		return nil, err
	}
	began := time.Now()
	if w.pod == nil {
		err = w.awaitOthers(ctx)
	} else if w.pod.filler != nil {
		err = w.pod.filler.Wait(ctx)
	}
	switch {
	case err == nil:
		return &WaitResult{Seconds: time.Since(began).Round(time.Millisecond).Seconds()}, nil
	case !errors.Is(ctx.Err(), context.DeadlineExceeded):
		return nil, err
	case w.pod != nil && w.pod.Arrival().Cause != "":
		return nil, failf(ErrInterrupted, "the dependencies have not arrived in time, and the pod keeps trying: %s", w.pod.Arrival().Cause)
	}
	return nil, failf(ErrInterrupted, "the dependencies have not arrived in time; they are still being fetched, so wait again")
}

// awaitOthers waits for a restore and a fill in another process, by the locks that those hold.
func (w *Workspace) awaitOthers(ctx context.Context) error {
	if _, err := os.Stat(w.root); os.IsNotExist(err) {
		return w.errNoRoot()
	}
	unlock, err := w.home().Lock(ctx, w.root)
	if err != nil {
		return err
	}
	unlock()
	if unlock, err = workdir.LockFill(ctx, w.home(), w.root); err != nil {
		return err
	}
	unlock()
	return w.run(w.Name(), false, func(dir *workdir.Dir) error {
		switch {
		case dir.State.Restoring != nil:
			return dir.CheckRestored()
		case len(dir.State.Awaited) > 0:
			return failf(ErrUnfinishedRestore, "%s has not arrived, and nothing is fetching it; run `cairn restore`, or start the pod again", dir.State.Awaited[0])
		case !dir.State.HasLineage():
			return failf(ErrUnfinishedRestore, "%s has not been restored, and no pod is live there; start `cairn run` first, or run `cairn restore`", w.root)
		}
		return nil
	})
}

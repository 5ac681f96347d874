package cairn

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/workdir"
)

// Health is how a pod stands. Getting it takes no request and no scan.
type Health struct {
	Mode Mode `json:"mode"`
	// Checkpoint and Commit are the directory's last durable ones, on Branch.
	Checkpoint uint64 `json:"checkpoint"`
	Commit     string `json:"commit"`
	Branch     string `json:"branch"`
	// Entries is how far it has read the log, and Claim the entry of its own claim.
	Entries uint64 `json:"entries"`
	Claim   uint64 `json:"claim"`
	// Rescued is the rescued branches, as of the pod's last contact with the store.
	Rescued []string `json:"rescued"`

	// Degraded is set from too many failed attempts to make a save durable until one succeeds.
	Degraded bool `json:"degraded"`
	// Cause is why the last attempt failed, if it did.
	Cause    string `json:"cause,omitempty"`
	Degrades int    `json:"degrades"` // since the start
	// Fenced is set once a newer pod has claimed the workspace. Saves then go to a rescued branch.
	Fenced bool `json:"fenced"`

	// Pending counts the captures in the outbox. Archived is set if the newest of them is
	// in an archive, so that it would outlive this machine.
	Pending  int  `json:"pending"`
	Archived bool `json:"archived"`
	// UndurableSince is when the oldest change that is not durable was seen.
	UndurableSince time.Time `json:"undurable_since,omitzero"`
	// Polling is why the whole directory is scanned for changes, if it is.
	Polling string `json:"polling,omitempty"`

	Traffic Traffic `json:"traffic"`
}

// Traffic counts the requests to the store and the fallback store, and their bytes.
type Traffic struct {
	Reads         int64 `json:"reads"`
	Writes        int64 `json:"writes"`
	Lists         int64 `json:"lists"`
	Deletes       int64 `json:"deletes"`
	Failures      int64 `json:"failures"`
	BytesSent     int64 `json:"bytes_sent"`
	BytesReceived int64 `json:"bytes_received"`
	// WriteSeconds adds up how long the writes of entries and packs took.
	WriteSeconds float64 `json:"write_seconds"`
}

// condition is what a pod's goroutines share, under its mutex.
type condition struct {
	Health
	changes chan struct{} // closed and replaced whenever the condition changes
	stopped bool
	deleted bool // the workspace has been erased, so no archive may be written

	cause    error // of the last failure
	failures int   // in a row
	failedAt time.Time
	retry    schedule
	preempt  context.CancelFunc // of work that should give way to a turn

	// uncaptured is when the oldest change was seen that a scan has taken but not
	// captured, and undelivered the same for those in the outbox.
	uncaptured, undelivered time.Time
	newest, sheltered       wire.ID // the capture that waits, and the one that is in an archive
	shelterFailedAt         time.Time
	recapture               bool // an archive needs a newer capture

	usedAt   time.Time // when the last operation ended
	narrowed bool      // a scan has relied on the watcher since the last full one
	owed     bool      // a take-in or a backfill
	baseNear bool
	shadow   bool // an archive is owed
	handover schedule

	fillCause  error // of the last attempt to fetch awaited deps
	fillFailed bool

	reservedUntil, reserveAt time.Time // when its links end, and are to be renewed
}

// schedule is when something is to be tried next, with pauses that double.
type schedule struct {
	next  time.Time
	pause time.Duration
}

func (s *schedule) due() bool { return !time.Now().Before(s.next) }

// postpone shortens each pause at random, so that a fleet does not return all at once.
func (s *schedule) postpone(longest time.Duration) {
	s.pause = min(max(2*s.pause, longest/32), longest)
	s.next = time.Now().Add(s.pause - rand.N(s.pause/4+1))
}

func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Health returns how the pod stands.
func (p *Pod) Health() Health {
	c := p.state()
	changed, _ := p.watcher.Changed()
	health := c.Health
	health.UndurableSince, health.Archived = earliest(changed, earliest(c.uncaptured, c.undelivered)), c.Pending > 0 && c.newest == c.sheltered
	if cause := p.watcher.Polling(); cause != nil {
		health.Polling = cause.Error()
	}
	health.Traffic = trafficOf(p.w.traffic)
	return health
}

func trafficOf(t *store.Traffic) Traffic {
	return Traffic{
		Reads: t.Reads.Load(), Writes: t.Writes.Load(), Lists: t.Lists.Load(), Deletes: t.Deletes.Load(), Failures: t.Failures.Load(),
		BytesSent: t.Sent.Load(), BytesReceived: t.Received.Load(), WriteSeconds: time.Duration(t.Creating.Load()).Seconds(),
	}
}

func (p *Pod) state() condition {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.condition
}

func (p *Pod) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	close(p.changes)
	p.changes = make(chan struct{})
}

// await waits until the condition is as wanted, and reports whether it came to that.
func (p *Pod) await(ctx context.Context, wanted func(condition) bool) bool {
	for {
		c := p.state()
		if wanted(c) {
			return true
		}
		select {
		case <-c.changes:
		case <-ctx.Done():
			return false
		}
	}
}

// record takes the condition from the directory, after an operation.
func (p *Pod) record(dir *workdir.Dir) {
	state := dir.State
	p.update(func() {
		row := state.Lineage.Checkpoint
		p.usedAt, p.Entries, p.Claim = time.Now(), state.Log.Last, state.Holds
		p.Checkpoint, p.Commit, p.Branch, p.Rescued = row.Number, row.Commit.String(), state.Lineage.Branch, state.Log.Rescued()
		if !p.Fenced && !dir.Owns() {
			p.log.Warn("fenced: a newer pod has claimed the workspace, so saves go to a rescued branch", "claimant", state.Log.Claim.Host)
		}
		p.Fenced, p.Pending, p.newest = !dir.Owns(), len(state.Outbox), dir.Unsheltered()
		if p.Pending == 0 {
			p.undelivered = time.Time{}
		} else {
			p.undelivered = earliest(p.undelivered, state.Outbox[0].Checkpoint.Time)
		}
		p.owed = dir.Unsettled() || dir.NeedsBackfill() || state.Marking || p.hasUnseen(dir)
		p.shadow, p.baseNear = dir.OwesArchive(), p.Mode == GitOnly && p.Pending == 0 && state.Log.BaseNear()
	})
}

func (p *Pod) hasUnseen(dir *workdir.Dir) bool {
	for _, branch := range p.Rescued {
		if head := dir.State.Log.Branches[branch]; dir.Owns() && head > dir.State.Holds && !p.seen[head] {
			return true
		}
	}
	return false
}

// attempted counts an attempt to make a save durable. A nil cause is a success.
func (p *Pod) attempted(cause error) {
	if errors.Is(cause, context.Canceled) {
		return
	}
	explain(&cause)
	p.update(func() {
		if p.cause = cause; cause == nil {
			if p.Degraded {
				p.log.Info("cloud-sync recovered", "mode", p.Mode)
			}
			p.Degraded, p.Cause, p.failures, p.retry = false, "", 0, schedule{}
			return
		}
		p.Cause, p.failedAt = cause.Error(), time.Now()
		p.retry.postpone(p.options.Retry)
		switch p.failures++; {
		case p.failures == p.options.DegradeAfter:
			p.Degraded, p.Degrades = true, p.Degrades+1
			p.log.Error("cloud-sync degraded", "mode", p.Mode, "cause", p.Cause)
		case !p.Degraded:
			p.log.Warn("a save is not durable yet", "attempt", p.failures, "cause", p.Cause)
		}
	})
}

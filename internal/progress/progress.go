// Package progress counts work as it is done, cheaply enough for every file, and
// reports the counts a few times a second.
package progress

import (
	"sync"
	"sync/atomic"
	"time"
)

// Phase is the kind of work being counted.
type Phase string

// The phases.
const (
	Reading   Phase = "saving"
	Writing   Phase = "restoring"
	Copying   Phase = "copying"
	Exporting Phase = "exporting"
	Verifying Phase = "verifying"
	Surveying Phase = "surveying"
	Repacking Phase = "repacking"
)

// Counts is how far a phase has come.
type Counts struct {
	Phase             Phase
	Files, TotalFiles int
	Bytes, TotalBytes int64
}

// Meter is safe for concurrent use. The nil Meter counts nothing.
type Meter struct {
	files, bytes atomic.Int64
	mu           sync.Mutex
	expected     Counts
	stop         func()
}

// Start returns a Meter that calls report, from one goroutine, until Stop. It is
// nil if report is.
func Start(report func(Counts)) *Meter {
	if report == nil {
		return nil
	}
	m := new(Meter)
	ticker, stopping := time.NewTicker(100*time.Millisecond), make(chan struct{})
	var reporter sync.WaitGroup
	m.stop = func() {
		ticker.Stop()
		close(stopping)
		reporter.Wait()
	}
	reporter.Go(func() {
		for running := true; running; {
			select {
			case <-ticker.C:
			case <-stopping:
				running = false
			}
			if counts := m.counts(); counts.Phase != "" {
				report(counts)
			}
		}
	})
	return m
}

func (m *Meter) counts() Counts {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts := m.expected
	counts.Files, counts.Bytes = min(int(m.files.Load()), counts.TotalFiles), min(m.bytes.Load(), counts.TotalBytes)
	return counts
}

// Expect adds work to a phase. A new phase counts from zero.
func (m *Meter) Expect(phase Phase, files int, bytes int64) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.expected.Phase != phase {
		m.expected = Counts{Phase: phase}
		m.files.Store(0)
		m.bytes.Store(0)
	}
	m.expected.TotalFiles += files
	m.expected.TotalBytes += bytes
}

// Add counts work that is done.
func (m *Meter) Add(files int, bytes int64) {
	if m != nil {
		m.files.Add(int64(files))
		m.bytes.Add(bytes)
	}
}

// Stop makes a last report, and returns when no other will follow.
func (m *Meter) Stop() {
	if m != nil {
		m.stop()
	}
}

package cairn

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/storetest"
)

// network is what lies between the machines of a simulation and its stores.
type network struct {
	calm bool // no more mishaps

	mu       sync.Mutex
	underway []func() // writes whose callers have given up
}

// fate is what becomes of one request.
type fate string

const (
	served  fate = "served"
	dropped fate = "dropped"
	denied  fate = "denied"
	lost    fate = "reply lost"
	late    fate = "late"
	paused  fate = "paused" // while other machines act
)

// mishap befalls one request of a call.
type mishap struct {
	fate fate
	// after is how many requests that count go first.
	after  int
	counts func(storetest.Op) bool
	// kill, if set, ends the process at that request.
	kill           context.CancelFunc
	paused, resume chan struct{}

	struck *storetest.Op
	outage bool // a request met a store that was down
}

func (m *mishap) String() string {
	if m.struck == nil {
		return ""
	}
	return fmt.Sprintf(" [%s %s: %s, killed %v]", m.struck.Kind, m.struck.Name, m.fate, m.kill != nil)
}

func isWrite(op storetest.Op) bool { return op.Kind == storetest.Create || op.Kind == storetest.Upload }

func (s *sim) pickMishap(kill context.CancelFunc) *mishap {
	m := &mishap{after: -1, counts: func(storetest.Op) bool { return true }, paused: make(chan struct{}), resume: make(chan struct{})}
	if s.calm || s.chance(40) {
		return m
	}
	m.fate = pick(s, []fate{served, dropped, denied, lost, lost, late, late, paused, paused, paused, paused, paused})
	switch m.after = s.random.IntN(1 + s.random.IntN(24)); s.random.IntN(4) {
	case 0: // content, which a restore reads last
		m.after, m.counts = s.random.IntN(3), func(op storetest.Op) bool { return op.Part.Length != 0 }
	case 1:
		m.after, m.counts = m.after/4, isWrite
	case 2: // most rules are about what may happen between a writer's decision and its entry
		m.after, m.counts = s.random.IntN(3), func(op storetest.Op) bool { return isWrite(op) && strings.Contains(op.Name, "/log/") }
	}
	if m.fate == served || m.fate != paused && s.chance(25) {
		m.kill = kill
	}
	return m
}

// changeWeather starts and ends a machine's outages, and lets late writes arrive.
func (s *sim) changeWeather(m *machine) {
	flip := func(down *bool, what string, starts, ends int) {
		if *down && s.chance(ends) || !*down && s.chance(starts) {
			*down = !*down
			s.logf("%s finds %s down: %v", m.name, what, *down)
		}
	}
	flip(&m.storeDown, "the store", 10, 22)
	flip(&m.fallbackDown, "the fallback", 3, 35)
	s.arrive(false)
}

// arrive lets some of the late writes take effect, or all.
func (s *sim) arrive(all bool) {
	s.underway = slices.DeleteFunc(s.underway, func(write func()) bool {
		arrives := all || s.chance(30)
		if arrives {
			s.logf("a late write arrives")
			write()
		}
		return arrives
	})
	s.observe()
}

// link is one machine's way to both stores.
type link struct {
	network                 *network
	storeDown, fallbackDown bool

	mu      sync.Mutex
	mishap  *mishap
	delayed sync.Map // the names whose next write is late
}

func (l *link) plan(m *mishap) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mishap = m
}

func (l *link) to(bucket *memStore) store.Store {
	return storetest.NewFaulty(delaying{bucket, l}, l.fault)
}

// fault holds the lock through a pause, so that the machine's other requests wait too.
func (l *link) fault(op storetest.Op) storetest.Fault {
	l.mu.Lock()
	defer l.mu.Unlock()
	m := l.mishap
	if m == nil {
		return storetest.Fault{}
	}
	isArchive := strings.Contains(op.Name, "/archives")
	if isArchive && l.fallbackDown || !isArchive && l.storeDown || m.struck != nil && m.kill != nil {
		m.outage = true
		return storetest.Fault{When: storetest.Before}
	}
	if !m.counts(op) {
		return storetest.Fault{}
	}
	if m.after--; m.after != -1 {
		return storetest.Fault{}
	}
	if m.struck = &op; m.kill != nil {
		m.kill()
	}
	switch m.fate {
	case dropped:
		return storetest.Fault{When: storetest.Before}
	case denied:
		return storetest.Fault{When: storetest.Before, Err: store.ErrDenied}
	case late, lost:
		if isWrite(op) && m.fate == late {
			l.delayed.Store(op.Name, true)
		}
		return storetest.Fault{When: storetest.After}
	case paused:
		m.paused <- struct{}{}
		<-m.resume
	}
	return storetest.Fault{}
}

// carry makes a write take effect, now or late.
func (l *link) carry(name string, effect func() error) error {
	if _, isLate := l.delayed.LoadAndDelete(name); !isLate {
		return effect()
	}
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	l.network.underway = append(l.network.underway, func() { _ = effect() })
	return nil
}

// delaying is a bucket whose writes may be late.
type delaying struct {
	*memStore
	link *link
}

func (d delaying) Create(ctx context.Context, name string, data []byte) error {
	data = slices.Clone(data)
	return d.link.carry(name, func() error { return d.memStore.Create(ctx, name, data) })
}

func (d delaying) Upload(name string) store.Upload {
	return delayedUpload{d.memStore.Upload(name), d.link, name}
}

type delayedUpload struct {
	store.Upload
	link *link
	name string
}

func (u delayedUpload) Finish(ctx context.Context, last store.Part) error {
	return u.link.carry(u.name, func() error { return u.Upload.Finish(ctx, last) })
}

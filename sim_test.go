package cairn

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	simSeeds = flag.Uint64("seeds", 8, "how many seeds to simulate")
	simFirst = flag.Uint64("first-seed", 0, "the first of them")
)

const simSteps = 120

// sim is machines that share a workspace, under faults that a seed picks. The engine's
// own goroutines race, so a seed fixes the odds and not every step. A failure prints
// the steps that led to it.
type sim struct {
	t      *testing.T
	random *rand.Rand
	// fallback is bucket itself for some seeds.
	bucket, fallback *memStore
	network
	ledger
	machines [3]*machine
	edits    int
	large    bool // some edits are too large to go inside an entry, which is slow
	onePod   bool // only the first machine runs pods, so they live to meet other writers
	collects bool // machines collect, purge and fork too
	trace    []string
}

func TestSimulation(t *testing.T) {
	t.Parallel()
	for seed := *simFirst; seed < *simFirst+*simSeeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s := &sim{t: t, random: rand.New(rand.NewPCG(seed, 0)), bucket: newMemStore(), ledger: newLedger(), large: seed%5 == 1, onePod: seed%3 != 1, collects: seed%2 == 1}
			if s.fallback = s.bucket; seed%4 != 0 {
				s.fallback = newMemStore()
			}
			defer func() {
				for _, m := range s.machines {
					m.die()
				}
				if t.Failed() {
					t.Log("\n" + strings.Join(s.trace, "\n"))
				}
			}()
			for i := range s.machines {
				s.machines[i] = s.newMachine(string(rune('A' + i)))
			}
			active := s.machines[0]
			for range simSteps {
				if s.chance(25) {
					active = pick(s, s.machines[:])
				}
				s.changeWeather(active)
				s.step(active)
			}
			s.finish()
		})
	}
}

func (s *sim) chance(percent int) bool { return s.random.IntN(100) < percent }

func pick[T any](s *sim, among []T) T { return among[s.random.IntN(len(among))] }

func (s *sim) logf(format string, args ...any) {
	s.trace = append(s.trace, fmt.Sprintf(format, args...))
}

// step has a machine take one of the actions that are open to it.
func (s *sim) step(m *machine) {
	var open []action
	for i, a := range slices.Concat(actions, collections) {
		if i == len(actions) && !s.collects {
			break
		}
		weight := a.alone
		if m.running != nil {
			weight = a.asPod
		}
		open = append(open, slices.Repeat([]action{a}, weight)...)
	}
	pick(s, open).take(s, m)
}

// call runs one call of a machine's under a mishap, and checks what it added to the log.
// A mishap that lets another machine act does so here, on the test's goroutine.
func (s *sim) call(m *machine, what string, do func(context.Context) error) (err error) {
	ctx, kill := context.WithCancel(s.t.Context())
	defer kill()
	mishap := s.pickMishap(kill)
	m.plan(mishap)
	m.busy = true
	done := make(chan error, 1)
	go func() { done <- do(ctx) }()
	select {
	case err = <-done:
	case <-mishap.paused:
		s.logf("%s pauses in %s", m.name, what)
		s.interrupt(mishap)
		err = <-done
	}
	m.plan(nil)
	m.busy = false
	s.logf("%s %s%s: %.150v", m.name, what, mishap, err)
	s.observe()
	s.checkFailure(err, mishap)
	if ctx.Err() != nil {
		s.kill(m)
		return errKilled
	}
	return err
}

var errKilled = errors.New("the process was killed")

func (s *sim) interrupt(paused *mishap) {
	defer close(paused.resume)
	s.observe()
	for range 1 + s.random.IntN(3) {
		switch other := pick(s, s.machines[:]); {
		case other.working:
			s.edit(other)
		case other.busy:
		case s.chance(50):
			s.push(other)
		default:
			s.step(other)
		}
	}
}

// finish heals everything. Each machine must then be able to save, and a machine that
// has only the stores must find all that was promised.
func (s *sim) finish() {
	s.calm = true
	s.logf("all is well")
	for _, m := range s.machines {
		m.storeDown, m.fallbackDown = false, false
		s.arrive(true)
		if m.running == nil {
			must(s.t, s.restore(m))
		}
		if err := s.turn(m); !errors.Is(err, ErrRescued) || m.running == nil || !m.running.Health().Fenced {
			must(s.t, err)
		}
		m.die()
	}
	last := s.newMachine("Z")
	defer last.die()
	last.options.Mode = ""
	must(s.t, s.start(last))
	must(s.t, s.turn(last))
	must(s.t, s.stop(last))
	if markers := s.fallback.names(testWorkspace + "/archives/pending/"); len(markers) > 0 {
		s.t.Fatalf("a cold start left the markers %q", markers)
	}
	if s.collects {
		_, err := last.GC(s.t.Context(), GCOptions{Grace: new(time.Duration)})
		must(s.t, err)
		s.observe()
		s.checkKept()
	}
	if report, err := last.Verify(s.t.Context(), VerifyOptions{}); err != nil {
		s.t.Fatalf("verify gave %+v, %v", report, err)
	}
	if parity, err := last.Parity(s.t.Context(), 0); err != nil || !parity.Archive.Current {
		s.t.Fatalf("parity gave %+v, %v", parity, err)
	}
}

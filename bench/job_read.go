package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	maxWarmRead   = 20 * time.Millisecond
	warmReads     = 1000
	maxCloneRatio = 1.2
)

var readGoals = goals{{"gzip", loopback}: 10, {"gzip", proxied}: 10}

// measureFreshRead times what a web page asks for when a turn has just been saved.
func measureFreshRead(ctx context.Context, l *lab, out *table) error {
	servers := map[*machine]*service{}
	defer func() {
		for _, s := range servers {
			s.kill()
		}
	}()
	reads := []string{project + "/git/graph", project + "/checkpoints/main/diff"}
	return compareOnWorkingMachines(ctx, l, out, []string{"gzip", "zstd"}, readGoals, func(m *machine, ctx context.Context) (_ time.Duration, err error) {
		if m.contender == cairn && servers[m] == nil {
			s, err := m.startServer(ctx, "")
			if err != nil {
				return 0, err
			}
			servers[m] = s
			if _, err := s.timeGets(ctx, reads...); err != nil { // someone has been watching
				return 0, err
			}
		}
		if err := m.takeTurns(ctx, 1); err != nil {
			return 0, err
		}
		if m.contender != cairn {
			return m.timed(ctx, m.contender.read)
		}
		return m.timed(ctx, func(ctx context.Context, _ *machine) ([]byte, error) {
			_, err := servers[m].timeGets(ctx, reads...)
			return nil, err
		})
	})
}

func measureLongReads(ctx context.Context, l *lab, out *table) error {
	m, err := l.longHistory(ctx)
	if err != nil {
		return err
	}
	s, err := m.startServer(ctx, "")
	if err != nil {
		return err
	}
	defer s.kill()
	first, err := s.timeGets(ctx, project+"/git/graph")
	if err != nil {
		return err
	}
	out.add("the first read, which fills the catalog", fmt.Sprintf("%.3f s", first.Seconds()), "", verdict{})
	random := rand.New(rand.NewPCG(l.seed, 0))
	for _, read := range []struct {
		label string
		warm  bool
		path  func() string
	}{
		{"the newest page of the graph", true, func() string { return "/git/graph" }},
		{"any page of the graph", true, func() string { return fmt.Sprint("/git/graph?cursor=", 1+random.IntN(l.checkpoints)) }},
		{"the diff of one of the last 100 turns", true, func() string {
			return fmt.Sprintf("/checkpoints/%d/diff", l.checkpoints-random.IntN(min(100, l.checkpoints-1)))
		}},
		{"the diff of any turn, mostly not cached", false, func() string { return fmt.Sprintf("/checkpoints/%d/diff", 2+random.IntN(l.checkpoints-1)) }},
	} {
		get := func(int) (time.Duration, error) { return s.timeGets(ctx, project+read.path()) }
		count := warmReads / 10
		if read.warm {
			count = warmReads
			if _, err := interleave(count, 1, get); err != nil {
				return err
			}
		}
		times, err := interleave(count, 1, get)
		if err != nil {
			return err
		}
		p99, v := times[0].percentile(99), verdict{}
		if read.warm {
			v = verdict{"p99 under " + maxWarmRead.String(), p99 < maxWarmRead}
		}
		out.add(read.label, times[0], fmt.Sprintf("p99 %v", p99.Round(100*time.Microsecond)), v)
	}
	peak, err := s.peak()
	out.add("the server's peak memory", peak, "", verdict{})
	return err
}

func (t timings) percentile(p int) time.Duration {
	return slices.Sorted(slices.Values(t))[(len(t)*p+99)/100-1]
}

func measureClone(ctx context.Context, l *lab, out *table) error {
	m, err := l.savedMachine(ctx, cairn, l.endpoint(loopback))
	if err == nil {
		err = m.takeTurns(ctx, 50)
	}
	if err != nil {
		return err
	}
	s, err := m.startServer(ctx, "")
	if err != nil {
		return err
	}
	defer s.kill()
	// A bare clone leaves out the checkout, which would hide the difference.
	clone := func(url string) (dir string, took time.Duration, err error) {
		if dir, err = l.newDir(); err == nil {
			took, err = m.timed(ctx, script(fmt.Sprintf("git -c http.extraHeader='Authorization: Bearer %s' clone --quiet --bare %s %s", s.token, url, dir)))
		}
		return dir, took, err
	}
	packed, cold, err := clone(s.url + project + "/git")
	if err == nil {
		_, err = execute(ctx, packed, l.env, "git", "repack", "-a", "-d", "-f", "-q", "--write-bitmap-index")
	}
	git, missing := exec.LookPath("git")
	if err != nil || missing != nil {
		return errors.Join(err, missing)
	}
	backend := httptest.NewServer(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: slices.Concat(
		slices.DeleteFunc(slices.Clone(l.env), func(setting string) bool { return !strings.HasPrefix(setting, "GIT_") }),
		[]string{"GIT_HTTP_EXPORT_ALL=1", "GIT_PROJECT_ROOT=" + filepath.Dir(packed)})})
	defer backend.Close()
	time.Sleep(5 * time.Second) // the server packs its cache meanwhile
	urls := []string{s.url + project + "/git", backend.URL + "/" + filepath.Base(packed)}
	results, err := interleave(l.repeats, len(urls), func(i int) (time.Duration, error) {
		_, took, err := clone(urls[i])
		return took, err
	})
	if err != nil {
		return err
	}
	ratio := results[0].over(results[1])
	out.add("Cairn, cold", fmt.Sprintf("%.3f s", cold.Seconds()), "", verdict{})
	out.add("Cairn, warm", results[0], "", verdict{})
	out.add("git http-backend, packed", results[1], fmt.Sprintf("Cairn takes %.2fx as long", ratio), verdict{fmt.Sprintf("at most %gx", maxCloneRatio), ratio <= maxCloneRatio})
	return nil
}

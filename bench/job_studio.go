package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/cairn-workspaces/cairn/internal/browsertest"
)

const (
	maxPageTime = 300 * time.Millisecond
	filesInDiff = 500
	studioPath  = "/w/bench"
)

// shownScript gives the milliseconds until a page had both loaded and been painted, or fails if it lacks an element.
const shownScript = `new Promise((resolve, reject) => {
	if (!document.querySelector(%q)) reject(new Error(document.body.innerText));
	new PerformanceObserver((paints) => {
		const [paint] = paints.getEntriesByName("first-contentful-paint");
		if (paint) resolve(Math.max(paint.startTime, performance.getEntriesByType("navigation")[0].loadEventStart));
	}).observe({ type: "paint", buffered: true });
})`

func measureStudio(ctx context.Context, l *lab, out *table) error {
	m, err := l.longHistory(ctx)
	if err == nil {
		err = m.saveWideTurn(ctx)
	}
	if err != nil {
		return err
	}
	s, err := m.startServer(ctx, "")
	if err != nil {
		return err
	}
	defer s.kill()
	browser, stop, err := browsertest.Start(ctx)
	if err != nil {
		return err
	}
	defer stop()
	// This ends on the list of workspaces, as a person's way in does.
	if err := chromedp.Do(browser, chromedp.Navigate(s.url), chromedp.SendKeys(chromedp.CSS("[name=token]"), s.token)); err != nil {
		return err
	}
	if _, err := chromedp.RunResponse(browser, chromedp.Click(chromedp.CSS("button.primary"))); err != nil {
		return err
	}
	for _, page := range []struct{ label, path, holds string }{
		{fmt.Sprintf("the first page of %d checkpoints", l.checkpoints), "", ".turn .graph"},
		{fmt.Sprintf("a diff of %d files", filesInDiff), "/checkpoints/main?view=unified", fmt.Sprintf(".diffs:has(.code) #f%d", filesInDiff)},
		{"the same, side by side", "/checkpoints/main?view=split", ".diffs .split"},
	} {
		var times timings
		for range 1 + l.repeats {
			if err := chromedp.Do(browser, chromedp.Navigate(s.url+studioPath+page.path)); err != nil {
				return err
			}
			ms, err := chromedp.Run(browser, chromedp.Evaluate[float64](fmt.Sprintf(shownScript, page.holds), chromedp.EvalAwaitPromise))
			if err != nil {
				return fmt.Errorf("%s: %w", page.label, err)
			}
			times = append(times, time.Duration(ms*float64(time.Millisecond)))
		}
		target := fmt.Sprint("under ", maxPageTime)
		out.add(page.label+", seen for the first time", fmt.Sprintf("%.3f s", times[0].Seconds()), "", verdict{target, times[0] < maxPageTime})
		out.add("and again", times[1:], "", verdict{target, times[1:].median() < maxPageTime})
	}
	return nil
}

// saveWideTurn saves copies of the workspace's sources, and then a turn that edits them all.
func (m *machine) saveWideTurn(ctx context.Context) error {
	p, err := m.startPod(ctx)
	if err != nil {
		return err
	}
	defer p.kill()
	var copies []string
	for i := range filesInDiff {
		source := m.setup.sources[i%len(m.setup.sources)]
		name := filepath.Join("wide", fmt.Sprint(i/20), fmt.Sprint(i, "-", filepath.Base(source)))
		text, err := os.ReadFile(filepath.Join(m.setup.workspace, source))
		if err == nil {
			err = os.MkdirAll(filepath.Join(m.dir, filepath.Dir(name)), 0o755)
		}
		if err == nil {
			err = os.WriteFile(filepath.Join(m.dir, name), text, 0o644)
		}
		if err != nil {
			return err
		}
		copies = append(copies, name)
	}
	_, err = p.flush(ctx)
	for i := 0; i < len(copies) && err == nil; i++ {
		_, err = newEditor(slices.Repeat(copies[i:i+1], filesPerTurn), uint64(i)).edit(m.dir)
	}
	if err == nil {
		_, err = p.flush(ctx)
	}
	return err
}

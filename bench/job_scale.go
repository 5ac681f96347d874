package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	maxScaledPeak byteSize = 500e6
	// maxScaledRepeats bounds the disk that the job fills.
	maxScaledRepeats = 3
)

func measureScale(ctx context.Context, l *lab, out *table) error {
	smallDir, err := l.copyWorkspace(ctx)
	if err != nil {
		return err
	}
	largeDir, err := l.copyWorkspace(ctx)
	if err != nil {
		return err
	}
	if err := l.addVariants(ctx, largeDir); err != nil {
		return err
	}
	var small, large footprint
	for range min(l.repeats, maxScaledRepeats) {
		if err := small.sample(ctx, l, smallDir, loopback); err != nil {
			return err
		}
		if err := large.sample(ctx, l, largeDir, loopback); err != nil {
			return err
		}
	}
	label := fmt.Sprintf("%dx the files", l.scale)
	large.reportPeaks(out, label, maxScaledPeak)
	for i, phase := range phases {
		slowdown := large[i].times.over(small[i].times)
		out.add(fmt.Sprintf("%s: %s, time", label, phase), large[i].times,
			fmt.Sprintf("%.2fx the %.3f s at 1x", slowdown, small[i].times.median().Seconds()),
			verdict{fmt.Sprintf("at most %dx", l.scale), slowdown <= float64(l.scale)})
	}
	// A machine may itself write gigabytes more slowly than their first tenth.
	var copies [2]timings
	for i, dir := range []string{smallDir, largeDir} {
		c, err := newCopier(ctx, l, dir)
		if err == nil {
			err = copies[i].add(c.timed(ctx, script(fmt.Sprintf("cp -a %q %[1]q-copy", dir))))
		}
		if err != nil {
			return err
		}
	}
	out.add(label+": cp -a, time", copies[1], fmt.Sprintf("%.2fx the %.3f s at 1x", copies[1].over(copies[0]), copies[0].median().Seconds()), verdict{})
	return nil
}

// addVariants gives a copy of the workspace many times its files.
func (l *lab) addVariants(ctx context.Context, dir string) error {
	for n := 1; n < l.scale; n++ {
		if err := addVariant(ctx, l.workspace, filepath.Join(dir, fmt.Sprint("variant-", n))); err != nil {
			return err
		}
	}
	return nil
}

// addVariant copies a tree, less its .git, with a line added to each file, so
// that the copy can't be stored as references to the original's files.
func addVariant(ctx context.Context, from, to string) error {
	if err := os.Mkdir(to, 0o755); err != nil {
		return err
	}
	mark := "\n# " + filepath.Base(to) + "\n"
	return walk(from, func(path string, info fs.FileInfo) error {
		source, target := filepath.Join(from, path), filepath.Join(to, path)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case path == ".git":
			return filepath.SkipDir
		case info.IsDir():
			return os.Mkdir(target, 0o755)
		case info.Mode().IsRegular():
			content, err := os.ReadFile(source)
			if err != nil {
				return err
			}
			return os.WriteFile(target, append(content, mark...), info.Mode().Perm())
		}
		link, err := os.Readlink(source)
		if err != nil {
			return err
		}
		return os.Symlink(link, target)
	})
}

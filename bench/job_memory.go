package main

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
)

const maxPeak byteSize = 200e6

func measureMemory(ctx context.Context, l *lab, out *table) error {
	dir, err := l.copyWorkspace(ctx)
	if err != nil {
		return err
	}
	for _, link := range l.links {
		var f footprint
		for range l.repeats {
			if err := f.sample(ctx, l, dir, link); err != nil {
				return err
			}
		}
		f.reportPeaks(out, link, maxPeak)
	}
	return nil
}

// measureBigFile goes through the proxy, since a slow store is what fills
// buffers, and runs once, since each run stores gigabytes.
func measureBigFile(ctx context.Context, l *lab, out *table) error {
	dir, err := l.copyWorkspace(ctx)
	if err != nil {
		return err
	}
	if err := writeNoise(ctx, filepath.Join(dir, "large.bin"), l.bigFileMB); err != nil {
		return err
	}
	var f footprint
	if err := f.sample(ctx, l, dir, proxied); err != nil {
		return err
	}
	f.reportPeaks(out, "with "+byteSize(l.bigFileMB*1e6).String(), maxPeak)
	return nil
}

// writeNoise writes a file that neither compresses nor repeats itself.
func writeNoise(ctx context.Context, path string, megabytes int) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	noise := rand.NewChaCha8([32]byte{})
	for ; megabytes > 0 && err == nil; megabytes-- {
		_, err = io.CopyN(f, noise, 1e6)
		err = errors.Join(err, ctx.Err())
	}
	return errors.Join(err, f.Close())
}

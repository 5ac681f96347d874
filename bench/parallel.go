package main

import (
	"runtime"

	"golang.org/x/sync/errgroup"
)

// inParallel maps items on all cores. It is for what is not timed.
func inParallel[T, R any](items []T, do func(T) (R, error)) ([]R, error) {
	results := make([]R, len(items))
	var group errgroup.Group
	group.SetLimit(runtime.NumCPU() + 1)
	for i, item := range items {
		group.Go(func() (err error) {
			results[i], err = do(item)
			return err
		})
	}
	return results, group.Wait()
}

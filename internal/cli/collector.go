package cli

import (
	"os"
	"runtime"
	"runtime/debug"
)

// tuneCollector suits the garbage collector to a short process whose heap is
// mostly a listing that lives to the end. It does not run at all in an ordinary
// turn. Once it has had to, it keeps the heap close to what is live.
func tuneCollector() {
	const firstAt, percent = 96 << 20, 35
	if os.Getenv("GOGC") != "" {
		return
	}
	const defaultFirstAt = 4 << 20 // at 100 percent
	debug.SetGCPercent(100 * firstAt / defaultFirstAt)
	runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, percent)
}

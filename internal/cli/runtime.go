package cli

import (
	"os"
	"runtime"
	"runtime/debug"
)

// ballast is never touched, so it takes no memory. It only counts as live heap.
var ballast []byte

// tuneCollector suits the garbage collector to a process whose heap is mostly
// a listing that lives to the end. The heap may grow by an eighth and about 32 MiB, so an
// ordinary turn needs no collection, and a large one stays close to what is live.
// It takes a millisecond, which a command that goes to a pod is spared.
func tuneCollector() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		ballast = make([]byte, 256<<20)
		debug.SetGCPercent(12)
	}
}

// oversubscribe suits the scheduler to a restore, which is one short system call after
// another. With only as many threads as cores, it leaves a core idle at each hand-over.
func oversubscribe() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 2)
	}
}

// loosenCollector suits a server, whose heap is mostly caches. Go's default would double them.
func loosenCollector() {
	if tuneCollector(); ballast != nil {
		debug.SetGCPercent(25)
	}
}

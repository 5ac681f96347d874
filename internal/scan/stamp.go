package scan

import (
	"time"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
)

// StampOf returns the stat cache's entry for a path.
func StampOf(info fsys.Info) listing.Stamp {
	return listing.Stamp{Inode: info.Inode, CTime: info.CTime, Rest: info.Digest()}
}

// kernelTick is the most that the clock behind a file's times lags.
const kernelTick = 10 * time.Millisecond

// tick is how long after a change a second one can still get the same ctime:
// two of the kernel's coarsest ticks, or two seconds on a filesystem that keeps
// whole seconds.
func tick(info fsys.Info) time.Duration {
	if info.CTime%1e9 == 0 {
		return 2 * time.Second
	}
	return 2 * kernelTick
}

// isYoung reports whether a path could change after that moment without its
// stamp changing.
func isYoung(info fsys.Info, moment int64) bool { return info.CTime+int64(tick(info)) > moment }

// trustedStamp returns the stamp of a path that was read after that moment, or
// none if it would be no proof.
func trustedStamp(info fsys.Info, moment int64) listing.Stamp {
	if isYoung(info, moment) {
		return listing.Stamp{}
	}
	return StampOf(info)
}

// age waits until a file is no longer young, and returns how it looks then.
func age(file fsys.File, info fsys.Info) (fsys.Info, error) {
	wait := time.Until(time.Unix(0, info.CTime).Add(tick(info)))
	if wait <= 0 {
		return info, nil
	}
	time.Sleep(min(wait, tick(info))) // a file server's clock may be far ahead
	return file.Stat()
}

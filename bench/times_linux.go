package main

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// setTimes is futimens, which saves a lookup for each file and which x/sys lacks.
func setTimes(fd, _ int, _ string, times *[2]unix.Timespec) error {
	if _, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(fd), 0, uintptr(unsafe.Pointer(times)), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

//go:build !linux

package main

import "golang.org/x/sys/unix"

func setTimes(_, dir int, name string, times *[2]unix.Timespec) error {
	return unix.UtimesNanoAt(dir, name, times[:], 0)
}

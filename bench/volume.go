package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
)

// imageSize costs nothing until it is used, as the image is sparse.
const imageSize = 64 << 30

// volume is an empty place to work. Unless the user names a directory it is a
// new filesystem: ext4 is slow to reuse inodes that were just freed, so a
// contender would otherwise pay for the tree of the one before it.
type volume struct {
	dir     string
	mounted bool
}

func newVolume(scratch string) (*volume, error) {
	if scratch == "" && (runtime.GOOS != "linux" || os.Geteuid() != 0) {
		return nil, errors.New("mounting scratch disks takes root on Linux; pass -scratch DIR to work in a directory")
	}
	parent, err := filepath.Abs(cmp.Or(scratch, os.TempDir()))
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, "cairn-bench-")
	if err != nil {
		return nil, err
	}
	v := &volume{dir: dir}
	if scratch == "" {
		if err := v.mountImage(); err != nil {
			v.release()
			return nil, fmt.Errorf("%w\npass -scratch DIR to work without disk images", err)
		}
	}
	return v, nil
}

// mountImage ignores interrupts, so that it is always known whether it mounted.
func (v *volume) mountImage() error {
	image, err := os.Create(v.dir + ".img")
	if err != nil {
		return err
	}
	// The loop device keeps the image alive, and unmounting then frees it.
	defer func() { _ = os.Remove(image.Name()) }()
	if err := errors.Join(image.Truncate(imageSize), image.Close()); err != nil {
		return err
	}
	for _, argv := range [][]string{
		{"mkfs.ext4", "-q", "-E", "lazy_itable_init=1,lazy_journal_init=1,nodiscard", image.Name()},
		// noinit_itable: no background thread zeroes inode tables during a timing.
		{"mount", "-o", "loop,noinit_itable", image.Name(), v.dir},
	} {
		if _, err := execute(context.Background(), "/", nil, argv...); err != nil {
			return err
		}
	}
	v.mounted = true
	return nil
}

// release removes the volume with all that is on it.
func (v *volume) release() {
	var err error
	if v.mounted {
		// Lazily, so that a process that is still dying can't keep it mounted.
		_, err = execute(context.Background(), "/", nil, "umount", "--lazy", v.dir)
	}
	if err == nil && os.RemoveAll(v.dir) != nil {
		_, err = execute(context.Background(), "/", nil, "chmod", "-R", "u+rwX", v.dir)
		err = errors.Join(err, os.RemoveAll(v.dir))
	}
	if err != nil {
		log.Printf("cannot remove %s: %v", v.dir, err)
	}
}

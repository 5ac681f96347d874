package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// floor is the least that any cold start must do: create the files, with their
// modes and mtimes. It has them in memory, and fetches and checks nothing.
var floor = &contender{
	name:  "floor",
	label: "writing from memory",
	firstSave: func(_ context.Context, m *machine) (_ []byte, err error) {
		m.loaded, err = loadTree(m.dir)
		return nil, err
	},
	restore:   func(_ context.Context, m *machine) ([]byte, error) { return nil, m.loaded.writeTo(m.dir) },
	onlyReads: true,
	exact:     true,
}

type memoryFile struct {
	name    string
	mode    fs.FileMode
	times   [2]unix.Timespec
	content []byte // or a symlink's target
}

type memoryDir struct {
	memoryFile
	path  string // from the root
	files []memoryFile
	dirs  []*memoryDir
}

func loadTree(root string) (*memoryDir, error) {
	dirs := map[string]*memoryDir{".": {path: ".", memoryFile: memoryFile{mode: 0o755}}}
	err := walk(root, func(path string, info fs.FileInfo) (err error) {
		mtime := unix.NsecToTimespec(info.ModTime().UnixNano())
		file := memoryFile{name: info.Name(), mode: info.Mode(), times: [2]unix.Timespec{mtime, mtime}}
		parent := dirs[filepath.Dir(path)]
		if info.IsDir() {
			dirs[path] = &memoryDir{memoryFile: file, path: path}
			parent.dirs = append(parent.dirs, dirs[path])
			return nil
		}
		if info.Mode().IsRegular() {
			file.content, err = os.ReadFile(filepath.Join(root, path))
		} else {
			var target string
			target, err = os.Readlink(filepath.Join(root, path))
			file.content = []byte(target)
		}
		parent.files = append(parent.files, file)
		return err
	})
	return dirs["."], err
}

// writeTo gives each directory to one worker, as creations in one directory
// queue on its lock.
func (d *memoryDir) writeTo(root string) error {
	defer syscall.Umask(syscall.Umask(0)) // so that a file needs no chmod
	top, err := os.Open(root)
	if err != nil {
		return err
	}
	defer top.Close()
	var (
		queue   = make(chan *memoryDir, d.countDirs())
		errs    = make([]error, runtime.GOMAXPROCS(0))
		pending sync.WaitGroup
	)
	enqueue := func(dir *memoryDir) {
		pending.Add(1)
		queue <- dir
	}
	enqueue(d)
	for worker := range errs {
		go func() {
			for dir := range queue {
				if err := dir.fill(int(top.Fd()), enqueue); err != nil {
					errs[worker] = &fs.PathError{Op: "fill", Path: dir.path, Err: err}
				}
				pending.Done()
			}
		}()
	}
	pending.Wait()
	close(queue)
	return errors.Join(errs...)
}

func (d *memoryDir) countDirs() int {
	n := 1
	for _, dir := range d.dirs {
		n += dir.countDirs()
	}
	return n
}

func (d *memoryDir) fill(root int, enqueue func(*memoryDir)) error {
	fd, err := unix.Openat(root, d.path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	for _, dir := range d.dirs {
		if err := unix.Mkdirat(fd, dir.name, uint32(dir.mode.Perm()|0o700)); err != nil {
			return err
		}
		enqueue(dir)
	}
	for i := range d.files {
		if err := d.files[i].create(fd); err != nil {
			return err
		}
	}
	if d.mode&0o700 != 0o700 {
		err = unix.Fchmod(fd, uint32(d.mode.Perm()))
	}
	return errors.Join(err, setTimes(fd, root, d.path, &d.times))
}

func (f *memoryFile) create(dir int) error {
	if !f.mode.IsRegular() {
		if err := unix.Symlinkat(string(f.content), dir, f.name); err != nil {
			return err
		}
		return unix.UtimesNanoAt(dir, f.name, f.times[:], unix.AT_SYMLINK_NOFOLLOW)
	}
	fd, err := unix.Openat(dir, f.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, uint32(f.mode.Perm()))
	if err != nil {
		return err
	}
	for rest := f.content; len(rest) > 0 && err == nil; {
		var n int
		n, err = unix.Write(fd, rest)
		rest = rest[max(n, 0):]
	}
	return errors.Join(err, setTimes(fd, dir, f.name, &f.times), unix.Close(fd))
}

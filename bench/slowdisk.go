package main

import (
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

const (
	roundTrip = time.Millisecond
	// cacheTime is a third of the least that NFS caches for by default. With no cache, cp
	// would pay a round trip for every name in every path, which it does not on NFS.
	cacheTime = time.Second
)

// slowDisk stands in for NFS: each operation waits for a round trip, and any number
// can wait at once. As there, only letting go of a handle costs nothing.
type slowDisk struct{ fuse.RawFileSystem }

// mountSlowDisk shows the backing directory at another.
func mountSlowDisk(backing, dir string) (unmount func() error, err error) {
	root, err := fs.NewLoopbackRoot(backing)
	if err != nil {
		return nil, err
	}
	disk := slowDisk{fs.NewNodeFS(root, &fs.Options{EntryTimeout: new(cacheTime), AttrTimeout: new(cacheTime)})}
	// With passthrough, reads and writes would not come by here.
	server, err := fuse.NewServer(disk, dir, &fuse.MountOptions{DirectMount: true, DisableXAttrs: true, DisabledCapabilities: fuse.CAP_PASSTHROUGH, MaxBackground: 128})
	if err != nil {
		return nil, err
	}
	go server.Serve()
	return server.Unmount, server.WaitMount()
}

func (d slowDisk) later() fuse.RawFileSystem {
	time.Sleep(roundTrip)
	return d.RawFileSystem
}

func (d slowDisk) Lookup(cancel <-chan struct{}, header *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	return d.later().Lookup(cancel, header, name, out)
}

func (d slowDisk) GetAttr(cancel <-chan struct{}, input *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	return d.later().GetAttr(cancel, input, out)
}

func (d slowDisk) SetAttr(cancel <-chan struct{}, input *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	return d.later().SetAttr(cancel, input, out)
}

func (d slowDisk) Mkdir(cancel <-chan struct{}, input *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	return d.later().Mkdir(cancel, input, name, out)
}

func (d slowDisk) Unlink(cancel <-chan struct{}, header *fuse.InHeader, name string) fuse.Status {
	return d.later().Unlink(cancel, header, name)
}

func (d slowDisk) Rmdir(cancel <-chan struct{}, header *fuse.InHeader, name string) fuse.Status {
	return d.later().Rmdir(cancel, header, name)
}

func (d slowDisk) Rename(cancel <-chan struct{}, input *fuse.RenameIn, oldName string, newName string) fuse.Status {
	return d.later().Rename(cancel, input, oldName, newName)
}

func (d slowDisk) Link(cancel <-chan struct{}, input *fuse.LinkIn, filename string, out *fuse.EntryOut) fuse.Status {
	return d.later().Link(cancel, input, filename, out)
}

func (d slowDisk) Symlink(cancel <-chan struct{}, header *fuse.InHeader, pointedTo string, linkName string, out *fuse.EntryOut) fuse.Status {
	return d.later().Symlink(cancel, header, pointedTo, linkName, out)
}

func (d slowDisk) Readlink(cancel <-chan struct{}, header *fuse.InHeader) ([]byte, fuse.Status) {
	return d.later().Readlink(cancel, header)
}

func (d slowDisk) Create(cancel <-chan struct{}, input *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	return d.later().Create(cancel, input, name, out)
}

func (d slowDisk) Open(cancel <-chan struct{}, input *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	return d.later().Open(cancel, input, out)
}

func (d slowDisk) Read(cancel <-chan struct{}, input *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	return d.later().Read(cancel, input, buf)
}

func (d slowDisk) Write(cancel <-chan struct{}, input *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	return d.later().Write(cancel, input, data)
}

func (d slowDisk) CopyFileRange(cancel <-chan struct{}, input *fuse.CopyFileRangeIn) (uint32, fuse.Status) {
	return d.later().CopyFileRange(cancel, input)
}

func (d slowDisk) Lseek(cancel <-chan struct{}, in *fuse.LseekIn, out *fuse.LseekOut) fuse.Status {
	return d.later().Lseek(cancel, in, out)
}

func (d slowDisk) Flush(cancel <-chan struct{}, input *fuse.FlushIn) fuse.Status {
	return d.later().Flush(cancel, input)
}

func (d slowDisk) OpenDir(cancel <-chan struct{}, input *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	return d.later().OpenDir(cancel, input, out)
}

func (d slowDisk) ReadDir(cancel <-chan struct{}, input *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return d.later().ReadDir(cancel, input, out)
}

func (d slowDisk) ReadDirPlus(cancel <-chan struct{}, input *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return d.later().ReadDirPlus(cancel, input, out)
}

func (d slowDisk) StatFs(cancel <-chan struct{}, input *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	return d.later().StatFs(cancel, input, out)
}

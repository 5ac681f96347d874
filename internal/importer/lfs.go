package importer

import (
	"crypto/sha256"
	"io"
	"os"
	"path/filepath"

	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/mirror"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// lfsFile is where an LFS object was found. Open is nil if it was not.
type lfsFile struct {
	size int64
	open func() (*os.File, error)
}

// findLFS is a mirror.FindLFS. Content that does not have its id counts as missing.
func (r *run) findLFS(id wire.Hash, size int64) (func() (*os.File, error), error) {
	found, known := r.lfs[id]
	if !known {
		fetched := filepath.Join(r.Work, id.String())
		if found = r.lookForLFS(id, fetched); found.open == nil && r.fetchLFS != nil {
			if err := r.fetchLFS(id, fetched); err != nil {
				return nil, err
			}
			found = r.lookForLFS(id, fetched)
		}
		r.lfs[id] = found
	}
	if found.open == nil || found.size != size {
		return nil, mirror.ErrNoObject
	}
	return found.open, nil
}

func (r *run) lookForLFS(id wire.Hash, fetched string) lfsFile {
	places := []func() (*os.File, error){func() (*os.File, error) { return os.Open(fetched) }}
	for _, repo := range r.repos {
		places = append(places, func() (*os.File, error) { return repo.OpenFile(gitview.LFSPath(id)) })
	}
	for _, open := range places {
		if hash, size, err := hashOf(open); err == nil && hash == id {
			return lfsFile{size, open}
		}
	}
	return lfsFile{}
}

func hashOf(open func() (*os.File, error)) (wire.Hash, int64, error) {
	file, err := open()
	if err != nil {
		return wire.Hash{}, 0, err
	}
	defer file.Close()
	sum := sha256.New()
	size, err := io.Copy(sum, file)
	return wire.Hash(sum.Sum(nil)), size, err
}

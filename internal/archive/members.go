package archive

import (
	"crypto/sha256"
	"io"
	"sync"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

const memberTarget = 1 << 20

// members cuts a stream into gzip members, which it compresses in parallel and writes
// in order. A piece never spans two, so each member serves as a block.
type members struct {
	object pack.Object
	cache  *pack.Cache
	open   *member
	queue  chan *member
	spare  sync.Pool

	unwritten sync.WaitGroup
	mu        sync.Mutex
	size      int64
	err       error
}

type member struct {
	block   *pack.Block
	content []byte
	cached  bool
	frame   chan []byte
}

// newMembers returns a stream that must be closed.
func newMembers(out io.Writer, object pack.Object, cache *pack.Cache) *members {
	m := &members{object: object, cache: cache, queue: make(chan *member, pack.Workers()+1)}
	go func() {
		for next := range m.queue {
			frame := <-next.frame
			_, err := out.Write(frame)
			m.mu.Lock()
			next.block.Offset = m.size
			if m.size += int64(len(frame)); m.err == nil {
				m.err = err
			}
			m.mu.Unlock()
			m.unwritten.Done()
		}
	}()
	return m
}

// place returns where the next size bytes will lie. Its block is filled in by wait.
func (m *members) place(hash wire.Hash, size int, cached bool) pack.Piece {
	m.makeRoom(size)
	m.open.cached = m.open.cached || cached
	return pack.Piece{Hash: hash, Block: m.open.block, Offset: uint32(len(m.open.content)), Size: uint32(size)}
}

func (m *members) makeRoom(size int) {
	if m.open != nil && len(m.open.content) > 0 && len(m.open.content)+size > memberTarget {
		m.flush()
	}
	if m.open == nil {
		m.open = &member{block: &pack.Block{Object: m.object}, frame: make(chan []byte, 1)}
		if buffer, found := m.spare.Get().(*[]byte); found {
			m.open.content = (*buffer)[:0]
		}
	}
}

func (m *members) Write(data []byte) (int, error) {
	m.makeRoom(len(data))
	m.open.content = append(m.open.content, data...)
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(data), m.err
}

func (m *members) flush() {
	full := m.open
	if m.open = nil; full == nil {
		return
	}
	m.unwritten.Add(1)
	m.queue <- full
	go func() {
		frame := pack.Member(full.content)
		m.spare.Put(&full.content)
		if full.block.Length, full.block.Hash = uint32(len(frame)), sha256.Sum256(frame); full.cached {
			m.cache.Put(full.block, frame)
		}
		full.frame <- frame
	}()
}

// wait writes all that it was given.
func (m *members) wait() error {
	m.flush()
	m.unwritten.Wait()
	return m.err
}

func (m *members) close() {
	m.unwritten.Wait()
	close(m.queue)
}

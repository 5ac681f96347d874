package sealed

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/cairn-workspaces/cairn/internal/store"
)

func (s *sealing) Open(ctx context.Context, name string, part store.Range) (io.ReadCloser, error) {
	o, covered := objectOf(name)
	if !covered || part.Check() != nil {
		return s.Store.Open(ctx, name, part)
	}
	k := s.keeper(o)
	if s.vault.Identities == nil {
		return s.openWithoutKey(ctx, k, o, name, part)
	}
	switch isSealed, err := s.isSealed(ctx, k); {
	case err != nil:
		return nil, err
	case isSealed && o.isArchive():
		return s.openArchive(ctx, k, o, name, part)
	case !isSealed:
		return s.openPlain(ctx, k, name, part)
	}
	name, err := s.nameOf(ctx, name)
	if err != nil {
		return nil, err
	}
	_, stored := objectLayout.span(part)
	body, err := s.Store.Open(ctx, name, stored)
	if err != nil {
		return nil, err
	}
	return s.objectReader(ctx, k, o, body, part), nil
}

// openWithoutKey tells an encrypted workspace by the entries and markers that are read
// anyway, so that a plain one costs no request.
func (s *sealing) openWithoutKey(ctx context.Context, k keeper, o object, name string, part store.Range) (io.ReadCloser, error) {
	if k.now().kind == encrypted {
		return nil, k.errNoKey()
	}
	body, err := s.Store.Open(ctx, name, part)
	if err != nil || part.Offset != 0 || o.dir() != logDir && o.dir() != markersDir {
		return body, err
	}
	start := make([]byte, len(magic))
	n, err := io.ReadFull(body, start)
	if _, ofStore := errors.AsType[*store.Error](err); ofStore || IsSealed(start) {
		if _ = body.Close(); ofStore {
			return nil, err
		}
		return nil, k.errNoKey()
	}
	if bytes.HasPrefix(start, []byte("CAIRNL")) {
		k.update(func(now *knowledge) { now.kind = plain })
	}
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start[:n]), body), body}, nil
}

// openPlain opens an object of a workspace that was plain or new when last seen.
func (s *sealing) openPlain(ctx context.Context, k keeper, name string, part store.Range) (io.ReadCloser, error) {
	wasPlain := k.now().kind == plain
	body, err := s.Store.Open(ctx, name, part)
	if err != nil {
		return nil, err
	}
	found, err := k.kind(ctx)
	if err == nil && found == encrypted && !wasPlain { // its first writer came between
		_ = body.Close()
		return s.Open(ctx, name, part)
	}
	if err == nil {
		err = k.admitPlain()
	}
	if err != nil {
		_ = body.Close()
		return nil, err
	}
	return body, nil
}

func (s *sealing) objectReader(ctx context.Context, k keeper, o object, body io.ReadCloser, part store.Range) *reader {
	return newReader(o, body, part, func(chunk []byte) (*stream, error) {
		if !IsSealed(chunk) || int64(len(chunk)) < objectLayout.prefix {
			return nil, o.damaged("it is not sealed, though its workspace is encrypted")
		}
		return s.findStream(ctx, k, o, func(r *ring) *stream { return r.objectStream(o, chunk[:objectLayout.prefix]) })
	})
}

// findStream looks for an object's data key: in the ring, in a newer one, and in a fallback store's copies.
func (s *sealing) findStream(ctx context.Context, k keeper, o object, in func(*ring) *stream) (*stream, error) {
	var err error
	if k.now().kind == encrypted {
		// Twice, as the first may join a look that began before the key was made.
		for _, get := range []func(context.Context) (*ring, error){k.ring, k.refresh, k.refresh} {
			var r *ring
			if r, err = get(ctx); err != nil {
				break
			} else if found := in(r); found != nil {
				return found, nil
			}
		}
	}
	if s.fallback && !errors.Is(err, store.ErrKey) {
		copies, uncopied := k.copiesIn(ctx, s.Store)
		for _, r := range copies {
			if found := in(r); found != nil {
				return found, nil
			}
		}
		if err == nil {
			err = uncopied
		}
	}
	if err != nil {
		return nil, err
	}
	return nil, o.damaged("it is not sealed with any of its workspace's data keys")
}

// header is the start of an archive, which all ranges of it share.
type header struct {
	mu     sync.Mutex
	stream *stream
}

// openArchive fetches the header beside the range, unless it is known.
func (s *sealing) openArchive(ctx context.Context, k keeper, o object, name string, part store.Range) (io.ReadCloser, error) {
	known := s.vault.headers.Put(o, new(header), 1)
	get := func(stale *stream) (*stream, error) {
		known.mu.Lock()
		defer known.mu.Unlock()
		if known.stream != nil && known.stream != stale {
			return known.stream, nil
		}
		start, err := store.Get(ctx, s.Store, name, store.Range{Length: archiveLayout.header})
		if err == nil {
			known.stream, err = s.findStream(ctx, k, o, func(r *ring) *stream { return r.archiveStream(start) })
		}
		return known.stream, err
	}
	var beside sync.WaitGroup
	var shared *stream
	var headless error
	beside.Go(func() { shared, headless = get(nil) })
	first, stored := archiveLayout.span(part)
	body, err := s.Store.Open(ctx, name, stored)
	if beside.Wait(); err != nil {
		return nil, err
	}
	var r *reader
	r = newReader(o, body, part, func(chunk []byte) (_ *stream, err error) {
		if headless != nil {
			return nil, headless
		}
		own := *shared                                           // it has a nonce to write in
		if _, _, ok := own.open(r.plain[:], chunk, first); !ok { // a slot is written again and again
			if shared, err = get(shared); err != nil {
				return nil, err
			}
			own = *shared
		}
		return &own, nil
	})
	return r, nil
}

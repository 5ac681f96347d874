package gcsstore

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

const (
	// statusIncomplete is the answer to every chunk but the last.
	statusIncomplete = http.StatusPermanentRedirect
	// quantum divides the length of every chunk but the last.
	quantum = 256 << 10
	// waitingBeat is how often a part that waits its turn tells the watchdog that all is well.
	waitingBeat = 100 * time.Millisecond
)

var errSessionLost = store.Permanent(errors.New("the store no longer knows this upload; start it again"))

// upload is one request if it has one part, and a resumable upload otherwise. That needs no
// right to delete, and leaves nothing to pay for if it is abandoned, but it takes its bytes in
// order. So calls take turns, and a part that comes early is kept until its predecessors have come.
type upload struct {
	*Store
	name string
	turn chan struct{} // holds a value while a call has the fields below

	session *url.URL
	early   map[int64][]byte // by offset
	stored  int64            // how many bytes the store is known to have
	unsent  []byte           // those that follow them
	sum     uint32           // of both
	unsure  bool             // a request failed, so the store may have more
	done    bool
}

// Upload implements store.Store.
func (s *Store) Upload(name string) store.Upload {
	return &upload{Store: s, name: name, turn: make(chan struct{}, 1), early: map[int64][]byte{}}
}

func (u *upload) Send(ctx context.Context, part store.Part) error {
	return u.inTurn(ctx, func() error {
		u.take(part)
		for len(u.unsent) >= quantum {
			if err := u.advance(ctx, false); err != nil {
				return err
			}
		}
		return nil
	})
}

func (u *upload) Finish(ctx context.Context, last store.Part) error {
	size := last.Offset + int64(len(last.Data))
	return u.inTurn(ctx, func() (err error) {
		if last.Number == 1 {
			u.sum = addToSum(0, last.Data)
			err = u.put(ctx, u.name, last.Data, url.Values{})
		} else if u.take(last); u.end() != size {
			return fmt.Errorf("%w: the part at offset %d was never sent", store.ErrInvalid, u.end())
		} else {
			for err == nil && !u.done {
				err = u.advance(ctx, true)
			}
		}
		// An attempt whose reply was lost may have ended the session, or made an object that this writer may not replace.
		if errors.Is(err, errSessionLost) || statusOf(err) == http.StatusForbidden {
			if object, found := u.stat(ctx, u.name); found && object.Size == size && object.CRC32C == encodeSum(u.sum) {
				return nil
			}
		}
		return err
	})
}

func (u *upload) Abort(ctx context.Context) {
	_ = u.inTurn(ctx, func() error {
		if u.session == nil || u.done {
			return nil
		}
		return u.ask(ctx, u.toSession(http.MethodDelete), new(struct{})) // it answers 499
	})
}

// inTurn runs step when no other call does. The call that is running has a watchdog of its own.
func (u *upload) inTurn(ctx context.Context, step func() error) error {
	err := store.CheckName(u.name)
	for beat := time.Tick(waitingBeat); err == nil; {
		select {
		case u.turn <- struct{}{}:
			defer func() { <-u.turn }()
			return u.address.Fail("create", u.name, step())
		case <-beat:
			store.Progress(ctx)()
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return u.address.Fail("create", u.name, err)
}

func (u *upload) end() int64 { return u.stored + int64(len(u.unsent)) }

// take adds a part to what is to be sent, unless it has come before.
func (u *upload) take(part store.Part) {
	if part.Offset > u.end() {
		u.early[part.Offset] = slices.Clone(part.Data)
	}
	if part.Offset != u.end() {
		return
	}
	for next := part.Data; len(next) > 0; next = u.early[u.end()] {
		delete(u.early, u.end())
		u.unsent, u.sum = append(u.unsent, next...), addToSum(u.sum, next)
	}
}

// advance makes one step: it sends what it can, or after a failure asks what has arrived.
func (u *upload) advance(ctx context.Context, final bool) error {
	if err := u.start(ctx); err != nil {
		return err
	}
	chunk, total, request := u.unsent[:len(u.unsent)/quantum*quantum], "*", u.toSession(http.MethodPut)
	if u.unsure {
		chunk = nil
	} else if final {
		chunk, total = u.unsent, strconv.FormatInt(u.end(), 10)
		request.header["X-Goog-Hash"] = "crc32c=" + encodeSum(u.sum)
	}
	extent := "*"
	if len(chunk) > 0 {
		extent = fmt.Sprintf("%d-%d", u.stored, u.stored+int64(len(chunk))-1)
	}
	request.header["Content-Range"], request.body = "bytes "+extent+"/"+total, [][]byte{chunk}

	asking, before := u.unsure, u.stored
	reply, err := u.send(ctx, request)
	if err == nil {
		err = u.note(reply, final)
	}
	switch u.unsure = err != nil; {
	case statusOf(err) == http.StatusNotFound, statusOf(err) == http.StatusGone:
		return errSessionLost
	case err == nil && !asking && !u.done && u.stored == before:
		return errors.New("the store kept no byte of a chunk; try again later")
	}
	return err
}

// note goes by what the store says it has, which may be less than was sent.
func (u *upload) note(reply *http.Response, final bool) error {
	if reply.StatusCode != statusIncomplete {
		var written resource
		if err := decode(reply, &written); err != nil {
			return err
		}
		if u.done = final && u.isObject(written, u.name, u.end()); !u.done {
			return errNotGCS
		}
		return nil
	}
	_, _ = bucket.Answer(reply) // only to keep the connection
	last := int64(-1)
	if given := reply.Header.Get("Range"); given != "" {
		if _, err := fmt.Sscanf(given, "bytes=0-%d", &last); err != nil {
			return errNotGCS
		}
	}
	if last+1 < u.stored || last+1 > u.end() {
		return errSessionLost
	}
	u.unsent, u.stored = slices.Clone(u.unsent[last+1-u.stored:]), last+1
	return nil
}

func (u *upload) start(ctx context.Context) error {
	if u.session != nil {
		return nil
	}
	reply, err := u.send(ctx, call{
		method: http.MethodPost, path: "/upload" + api + u.objects(),
		query: url.Values{"uploadType": {"resumable"}, "name": {u.address.Key(u.name)}},
	})
	if err != nil {
		return u.confirmBucket(ctx, err)
	}
	_, _ = bucket.Answer(reply) // only to keep the connection
	if u.session, err = reply.Location(); err != nil {
		return errNotGCS
	}
	return nil
}

// toSession leaves out the host that the store named: the token is for the endpoint alone.
func (u *upload) toSession(method string) call {
	return call{method: method, path: u.session.EscapedPath(), query: u.session.Query(), header: map[string]string{}}
}

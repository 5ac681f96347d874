package azstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store"
)

const (
	copyStatusHeader = "x-ms-copy-status"
	firstPoll        = 20 * time.Millisecond
	slowestPoll      = 500 * time.Millisecond
)

// Copy implements store.Store.
//
// Within an account a copy is usually done at once. One that is not has an empty blob under
// its new name meanwhile, and for good if it fails. So a name that is taken proves nothing yet.
func (s *Store) Copy(ctx context.Context, from, to string) error {
	err := cmp.Or(store.CheckName(from), store.CheckName(to))
	if err == nil {
		err = s.copy(ctx, from, to)
	}
	return s.address.Fail("copy", from, err)
}

func (s *Store) copy(ctx context.Context, from, to string) error {
	started, err := s.do(ctx, call{
		method: http.MethodPut, path: s.address.Path(to),
		header: map[string]string{"x-ms-copy-source": s.url(s.address.Path(from), nil), "If-None-Match": ifAbsent},
	})
	switch {
	case codeOf(err) == "CannotVerifyCopySource": // whether it is missing or out of reach
		_, unread := s.properties(ctx, from)
		return cmp.Or(unread, err)
	case err == nil && started.Get(copyStatusHeader) == "success":
		return nil
	case err == nil, isTaken(err), codeOf(err) == "PendingCopyOperation":
		return s.awaitCopy(ctx, to)
	}
	return err
}

func (s *Store) awaitCopy(ctx context.Context, name string) error {
	for pause := firstPoll; ; pause = min(2*pause, slowestPoll) {
		blob, err := s.properties(ctx, name)
		if errors.Is(err, store.ErrNotFound) { // which would be said of the original
			return errors.New("the copy was deleted before it was done; try again")
		} else if err != nil {
			return err
		}
		switch status := blob.Get(copyStatusHeader); status {
		case "", "success":
			return nil
		case "pending":
		default:
			_ = s.remove(ctx, name, blob.Get("ETag")) // if it stays, the next attempt finds it again
			return fmt.Errorf("the copy to %s has %s (%s); try again, with the right to delete it", name, status, blob.Get("x-ms-copy-status-description"))
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

package store_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/dirstore"
	"github.com/cairn-workspaces/cairn/internal/store/storetest"
)

// These tests run on synctest's clock, so their durations are exact and cost nothing.

var sample = storetest.Bytes(1000)

// newFaulty returns a store that holds sample as "a".
func newFaulty(t *testing.T, hook storetest.Hook) *storetest.Faulty {
	t.Helper()
	dir := dirstore.New(t.TempDir())
	if err := dir.Create(t.Context(), "a", sample); err != nil {
		t.Fatal(err)
	}
	return storetest.NewFaulty(dir, hook)
}

func always(fault storetest.Fault) storetest.Hook {
	return func(storetest.Op) storetest.Fault { return fault }
}

func retried(s store.Store) store.Store { return store.WithRetry(s, store.DefaultPolicy) }

var calls = map[string]func(context.Context, store.Store) error{
	"create": func(ctx context.Context, s store.Store) error { return s.Create(ctx, "b", nil) },
	"delete": func(ctx context.Context, s store.Store) error { return s.Delete(ctx, "a") },
	"read": func(ctx context.Context, s store.Store) error {
		_, err := store.Get(ctx, s, "a", store.Range{})
		return err
	},
	"list": func(ctx context.Context, s store.Store) error {
		_, err := s.List(ctx, "", "", 0)
		return err
	},
	"roots": func(ctx context.Context, s store.Store) error {
		_, err := s.Roots(ctx)
		return err
	},
}

func TestTransientFailureIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for name, call := range calls {
			f := newFaulty(t, storetest.FailNth(1, storetest.Fault{When: storetest.Before}))
			if err := call(t.Context(), retried(f)); err != nil || f.Counts().Ops != 2 {
				t.Errorf("%s: %v after %d attempts", name, err, f.Counts().Ops)
			}
		}
	})
}

func TestDefiniteAnswerIsNotRetried(t *testing.T) {
	for _, cause := range []error{
		store.ErrNotFound, store.ErrExists, store.ErrShort, store.ErrNoStore, store.ErrDenied,
		store.ErrUnsafe, store.ErrInvalid, context.Canceled, store.Permanent(errors.New("disk full")),
	} {
		for name, call := range calls {
			f := newFaulty(t, always(storetest.Fault{When: storetest.Before, Err: cause}))
			if err := call(t.Context(), retried(f)); !errors.Is(err, cause) || f.Counts().Ops != 1 {
				t.Errorf("%s with %q: %v after %d attempts", name, cause, err, f.Counts().Ops)
			}
		}
	}
}

func TestGivesUpInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for cause, within := range map[error][2]time.Duration{
			storetest.ErrInjected: {1500 * time.Millisecond, 3200 * time.Millisecond},
			store.ErrThrottled:    {9 * time.Second, 20 * time.Second},
		} {
			for name, call := range calls {
				start := time.Now()
				err := call(t.Context(), retried(newFaulty(t, always(storetest.Fault{When: storetest.Before, Err: cause}))))
				if took := time.Since(start); !errors.Is(err, cause) || took < within[0] || took > within[1] {
					t.Errorf("%s: %v after %v, want %v", name, err, took, within)
				}
			}
		}
	})
}

func TestDeadlineEndsBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		err := retried(newFaulty(t, always(storetest.Fault{When: storetest.Before}))).Create(ctx, "b", nil)
		if !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, storetest.ErrInjected) || time.Since(start) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestLostReplyComesBackAsExists(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFaulty(t, storetest.FailNth(1, storetest.Fault{When: storetest.After}))
		if err := retried(f).Create(t.Context(), "b", nil); !errors.Is(err, store.ErrExists) {
			t.Errorf("got %v", err)
		}
	})
}

func TestDroppedReadResumes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for part, want := range map[store.Range][]byte{
			{}:                        sample,
			{Offset: 500}:             sample[500:],
			{Offset: 10, Length: 900}: sample[10:910],
		} {
			// Far more drops than attempts, the last of them right at the end.
			f := newFaulty(t, nil)
			f.Reset(func(op storetest.Op) storetest.Fault {
				if op.Part.Offset == int64(len(sample)) {
					return storetest.Fault{}
				}
				return storetest.Fault{When: storetest.Midway, Bytes: 10}
			})
			body, err := retried(f).Open(t.Context(), "a", part)
			if err != nil {
				t.Fatal(err)
			}
			got, err := io.ReadAll(body)
			if err != nil || !bytes.Equal(got, want) || f.Counts().BytesRead != int64(len(want)) {
				t.Errorf("%+v: got %d bytes and %v, having fetched %d", part, len(got), err, f.Counts().BytesRead)
			}
			_ = body.Close()
		}
	})
}

func TestReadWithoutProgressGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFaulty(t, always(storetest.Fault{When: storetest.Midway}))
		_, err := store.Get(t.Context(), retried(f), "a", store.Range{})
		if !errors.Is(err, storetest.ErrInjected) || f.Counts().Ops != store.DefaultPolicy.Attempts {
			t.Errorf("got %v after %d attempts", err, f.Counts().Ops)
		}
	})
}

// slowStore takes a fixed time to answer a read, and to move each byte.
type slowStore struct {
	store.Store
	toAnswer, perByte time.Duration
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (s slowStore) Create(ctx context.Context, _ string, data []byte) error {
	for range data {
		if err := sleep(ctx, s.perByte); err != nil {
			return err
		}
		store.Progress(ctx)()
	}
	return nil
}

func (s slowStore) Open(ctx context.Context, name string, part store.Range) (io.ReadCloser, error) {
	if err := sleep(ctx, s.toAnswer); err != nil {
		return nil, err
	}
	body, err := s.Store.Open(ctx, name, part)
	return slowBody{body, ctx, s.perByte}, err
}

type slowBody struct {
	io.ReadCloser
	ctx     context.Context
	perByte time.Duration
}

func (b slowBody) Read(p []byte) (int, error) {
	if err := sleep(b.ctx, b.perByte); err != nil {
		return 0, err
	}
	return b.ReadCloser.Read(p[:1])
}

func TestWatchdogCutsOffSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		silentBody := retried(slowStore{Store: newFaulty(t, nil), perByte: time.Hour})
		noAnswer := retried(slowStore{Store: newFaulty(t, nil), toAnswer: time.Hour})
		for name, call := range map[string]func() error{
			"upload":  func() error { return silentBody.Create(t.Context(), "b", sample) },
			"body":    func() error { return calls["read"](t.Context(), silentBody) },
			"headers": func() error { return calls["read"](t.Context(), noAnswer) },
		} {
			start := time.Now()
			err := call()
			if took := time.Since(start); !errors.Is(err, store.ErrStalled) || errors.Is(err, context.Canceled) || took.Round(time.Second) != 21*time.Second {
				t.Errorf("%s: %v after %v", name, err, took)
			}
		}
	})
}

func TestWatchdogSparesSlowTransfers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := store.WithRetry(slowStore{newFaulty(t, nil), 9 * time.Second, 9 * time.Second}, store.Policy{Stall: 10 * time.Second})
		if err := errors.Join(s.Create(t.Context(), "b", sample), calls["read"](t.Context(), s)); err != nil {
			t.Error(err)
		}
	})
}

func TestWatchdogSparesSlowCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := store.WithRetry(slowStore{Store: newFaulty(t, nil)}, store.Policy{Stall: time.Second})
		body, err := s.Open(t.Context(), "a", store.Range{})
		if err != nil {
			t.Fatal(err)
		}
		defer body.Close()
		for range 3 {
			time.Sleep(time.Hour)
			if _, err := body.Read(make([]byte, 1)); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestReadAllIsBounded(t *testing.T) {
	f := newFaulty(t, nil)
	if got, err := store.ReadAll(t.Context(), f, "a", int64(len(sample))); err != nil || !bytes.Equal(got, sample) {
		t.Errorf("at the limit: %d bytes, %v", len(got), err)
	}
	f.Reset(nil)
	if _, err := store.ReadAll(t.Context(), f, "a", 10); !errors.Is(err, store.ErrTooLarge) || f.Counts().BytesRead > 11 {
		t.Errorf("past the limit: %v after %d bytes", err, f.Counts().BytesRead)
	}
}

// overwriting is a store that ignores create-only.
type overwriting struct{ store.Store }

func (overwriting) Create(context.Context, string, []byte) error { return nil }

func TestProbe(t *testing.T) {
	f := newFaulty(t, nil)
	for _, wantOps := range []int{2, 1} {
		f.Reset(nil)
		if err := store.Probe(t.Context(), f, "probe"); err != nil || f.Counts().Ops != wantOps {
			t.Errorf("got %v after %d requests, want %d", err, f.Counts().Ops, wantOps)
		}
	}
	if err := store.Probe(t.Context(), overwriting{}, "probe"); !errors.Is(err, store.ErrUnsafe) || !strings.Contains(err.Error(), "If-None-Match") {
		t.Errorf("a store that overwrites: %v", err)
	}
	f.Reset(always(storetest.Fault{When: storetest.Before}))
	if err := store.Probe(t.Context(), f, "probe"); !errors.Is(err, storetest.ErrInjected) || errors.Is(err, store.ErrUnsafe) {
		t.Errorf("a store that is down: %v", err)
	}
}

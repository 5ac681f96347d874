package storetest

import (
	"errors"
	"io"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/dirstore"
)

func TestFaultBeforeAndAfter(t *testing.T) {
	for when, stored := range map[When]bool{Before: false, After: true} {
		f := NewFaulty(dirstore.New(t.TempDir()), FailNth(2, Fault{When: when}))
		put(t, f, "a", []byte("123"))
		if f.Fired() {
			t.Error("fired before the second operation")
		}
		wantError(t, f.Create(t.Context(), "b", []byte("45")), ErrInjected, "b")
		if _, err := store.Get(t.Context(), f, "b", store.Range{}); (err == nil) != stored {
			t.Errorf("when %d: reading back gave %v", when, err)
		}
		wantSent := map[bool]int64{false: 3, true: 5}[stored]
		if c := f.Counts(); !f.Fired() || c.Ops != 3 || c.ByKind[Create] != 2 || c.BytesSent != wantSent {
			t.Errorf("when %d: counts are %+v", when, c)
		}
	}
}

func TestFaultMidway(t *testing.T) {
	f := NewFaulty(dirstore.New(t.TempDir()), nil)
	put(t, f, "a", []byte("12345"))
	for cut, want := range map[int64]string{0: "", 2: "12", 99: "12345"} {
		f.Reset(FailNth(1, Fault{When: Midway, Bytes: cut, Err: store.ErrDenied}))
		body, err := f.Open(t.Context(), "a", store.Range{})
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(body)
		if string(got) != want || !errors.Is(err, store.ErrDenied) || f.Counts().BytesRead != int64(len(want)) {
			t.Errorf("cut at %d: got %q, %v", cut, got, err)
		}
		_ = body.Close()
	}
}

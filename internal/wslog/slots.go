package wslog

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

const slotEnding = "-slot"

// Slots are the few objects that a pod may write again and again while its server is
// down, by links that it got before. They are used in turn, so that the newest whole
// archive is never the one being replaced. No entry ever names them.
type Slots struct {
	Markers [4]wire.ID
	Rest    [4]pack.Object
	Deps    [2]pack.Object
}

// SlotsOf returns the slots of a ticket. They are hashes, so no ticket gives the name of
// an archive that history needs.
func SlotsOf(ticket string) (s Slots) {
	id := func(kind string, i int) wire.ID {
		sum := sha256.Sum256(fmt.Appendf(nil, "slot %s %d %s", kind, i, ticket))
		return wire.ID(append(make([]byte, 6), sum[:10]...)) // the time of a tarball's name is left at zero
	}
	for i := range s.Rest {
		s.Markers[i], s.Rest[i] = id("marker", i), pack.Object{Pack: id("rest", i), Layer: pack.RestLayer}
	}
	for i := range s.Deps {
		s.Deps[i] = pack.Object{Pack: id("deps", i), Layer: pack.DepsLayer}
	}
	return s
}

// Names returns the objects' names.
func (s Slots) Names(workspace string) (names []string) {
	for _, id := range s.Markers {
		names = append(names, PendingDir(workspace)+"/"+id.String()+slotEnding)
	}
	for _, object := range slices.Concat(s.Rest[:], s.Deps[:]) {
		names = append(names, object.Name(workspace))
	}
	return names
}

// PendingDir is where a workspace's markers lie.
func PendingDir(workspace string) string { return workspace + "/archives/pending" }

// Spent reports whether the marker with a name stands for no work that is not also in the
// log or under a later marker.
func (l *Log) Spent(ctx context.Context, state State, name string) (bool, error) {
	var marker Pending
	if err := l.readPending(ctx, name, &marker); err != nil {
		if errors.Is(err, store.ErrNotFound) {
			return true, nil
		}
		return false, err
	}
	landing, err := l.Landed(ctx, state, marker.Last, marker.Captures)
	if err != nil || landing.Count == len(marker.Captures) || slices.Contains(state.Recovered, marker.Capture()) {
		return err == nil, err
	}
	newest, err := l.Pending(ctx)
	return slices.ContainsFunc(newest, func(other *Pending) bool { return other.Replaces(&marker) }), err
}

package server

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairn-workspaces/cairn/internal/httpapi"
	"github.com/cairn-workspaces/cairn/internal/treetest"
)

func TestGitProcessesWaitTheirTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &gitCache{processes: make(chan struct{}, 1)}
		done, err := c.admit(t.Context())
		treetest.Must(t, err)
		if _, err := c.admit(t.Context()); !errors.Is(err, httpapi.ErrUnavailable) {
			t.Fatalf("one more than the limit got %v", err)
		}
		time.AfterFunc(processWait/2, done)
		_, err = c.admit(t.Context())
		treetest.Must(t, err)
	})
}

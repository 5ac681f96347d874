package httpstore_test

import (
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/catalog"
	"github.com/cairn-workspaces/cairn/internal/fleet"
	"github.com/cairn-workspaces/cairn/internal/server"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/httpstore"
	"github.com/cairn-workspaces/cairn/internal/store/s3test"
	"github.com/cairn-workspaces/cairn/internal/store/storetest"
)

func got[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// through serves an empty store, and returns it as the holder of a token sees it.
func through(t *testing.T, address string, scope access.Scope, workspace string) store.Store {
	return store.WithRetry(unretried(t, address, scope, workspace), store.DefaultPolicy)
}

func unretried(t *testing.T, address string, scope access.Scope, workspace string) store.Store {
	home, authority := t.TempDir(), got(access.NewAuthority("a secret for the tests alone", ""))
	db := got(catalog.Open(t.Context(), filepath.Join(home, "catalog.db")))
	behind := got(cairn.OpenStore(t.Context(), cairn.Options{Store: address, Home: home}))
	f := got(fleet.New(t.Context(), behind, db, authority, slog.New(slog.DiscardHandler), nil))
	if err := behind.Engine().Remote.Delete(t.Context(), ".server/probe"); err != nil {
		t.Fatal(err)
	}
	config := server.Defaults()
	config.CacheDir, config.Rate, config.StopTimeout = home, 1e6, time.Millisecond
	s, listener := got(server.New(f, config)), got(net.Listen("tcp", "127.0.0.1:0"))
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- s.Serve(ctx, listener) }()
	t.Cleanup(func() {
		stop()
		<-stopped
		s.Close()
		_ = db.Close()
	})
	token := authority.Sign(got(access.NewGrant("", scope, workspace, time.Hour)))
	return httpstore.New(httpstore.NewClient("http://"+listener.Addr().String(), token), home)
}

func TestConformance(t *testing.T) {
	s3 := got(s3test.Start(t.TempDir()))
	defer s3.Close()
	s3test.Setenv(t, s3.Env())
	t.Run("an admin, with a bucket", storetest.Suite{
		New: func(t *testing.T) store.Store {
			return through(t, "s3://"+got(s3.NewBucket()), access.Admin, access.All)
		},
		Missing: func(t *testing.T) store.Store {
			dir := t.TempDir()
			defer func() { _ = os.RemoveAll(dir) }()
			return through(t, dir, access.Admin, access.All)
		},
	}.Run)
	t.Run("a sandbox, with a directory", storetest.Suite{
		New:     func(t *testing.T) store.Store { return through(t, t.TempDir(), access.Write, "ws") },
		AddOnly: true,
	}.Run)
}

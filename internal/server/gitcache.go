package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
	"github.com/cairn-workspaces/cairn/internal/mirror"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// processWait is how long a request waits for its turn to run git.
const processWait = 10 * time.Second

// gitCache is the workspaces' mirrors, within a bound on their size. It starts empty, in a
// directory of its own: git does not sync it, so what a crash left could not be trusted.
type gitCache struct {
	dir       string
	limit     int64
	log       *slog.Logger
	processes chan struct{}
	packing   chan struct{} // one at a time
	unlock    func()
	ctx       context.Context
	stop      context.CancelFunc
	tidying   sync.WaitGroup

	mu     sync.Mutex
	repos  map[string]*cachedRepo
	newest string // it stays even if it alone is over the bound, since a clone is many requests
}

type cachedRepo struct {
	mirror.Repo
	building chan struct{}
	// collected is the collection that it was built after. The next may change any commit, and moves large files.
	collected uint64
	// These are under the cache's lock.
	users   int
	dropped bool // it goes with its last user
	used    time.Time
	size    int64
}

func openGitCache(config Config, log *slog.Logger) (*gitCache, error) {
	c := &gitCache{limit: config.CacheBytes, log: log, processes: make(chan struct{}, config.GitProcesses), packing: make(chan struct{}, 1), repos: map[string]*cachedRepo{}}
	c.ctx, c.stop = context.WithCancel(context.Background())
	err := os.MkdirAll(config.CacheDir, 0o700)
	// Several servers may share the directory. Each takes the first part that none holds.
	for part := 0; err == nil; part++ {
		c.dir = filepath.Join(config.CacheDir, fmt.Sprint("git-", part))
		if c.unlock, err = fsys.Lock(c.ctx, c.dir+".lock", fsys.Try); err == nil {
			return c, os.RemoveAll(c.dir)
		} else if errors.Is(err, fsys.ErrLocked) {
			err = nil
		}
	}
	return nil, fmt.Errorf("open the git cache: %w", err)
}

func (c *gitCache) close() {
	c.stop()
	c.tidying.Wait()
	_ = os.RemoveAll(c.dir)
	c.unlock()
}

func (c *gitCache) size() (bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, repo := range c.repos {
		bytes += repo.size
	}
	return bytes
}

// admit waits for a turn to run git.
func (c *gitCache) admit(ctx context.Context) (done func(), err error) {
	select {
	case c.processes <- struct{}{}:
		return func() { <-c.processes }, nil
	case <-time.After(processWait):
		return nil, httpapi.Failf(httpapi.ErrUnavailable, "the server is running its limit of %d git processes; try again", cap(c.processes))
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// use calls do with a workspace's mirror, brought up to date. It stays in the cache meanwhile.
func (c *gitCache) use(ctx context.Context, stored *workdir.Stored, do func(mirror.Repo, wslog.State) error) error {
	state, err := stored.Latest(ctx)
	if err != nil {
		return err
	}
	name := stored.Log().Workspace
	repo := c.hold(name, state.Collection.Entry)
	defer c.release(repo)
	if repo.collected > state.Collection.Entry { // another request has seen more
		if state, err = stored.Latest(ctx); err != nil {
			return err
		}
	}
	if !repo.Current(state) {
		err := c.build(ctx, repo, stored, state)
		if c.measure(repo); err != nil {
			return err
		}
		c.mu.Lock()
		repo.users++
		c.mu.Unlock()
		defer c.tidying.Go(func() { c.tidy(repo) })
	}
	return do(repo.Repo, state)
}

func (c *gitCache) hold(name string, collected uint64) *cachedRepo {
	c.drop(name, collected)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.repos[name] == nil { // its own path, as an evicted one may still be on its way out
		path := filepath.Join(c.dir, fmt.Sprintf("%s-%.8s", name, wire.NewID()))
		c.repos[name] = &cachedRepo{Repo: mirror.Repo(path), building: make(chan struct{}, 1), collected: collected}
	}
	c.repos[name].users++
	c.repos[name].used, c.newest = time.Now(), name
	return c.repos[name]
}

// drop removes a workspace's mirror if it is from before a collection.
func (c *gitCache) drop(name string, collected uint64) {
	c.mu.Lock()
	repo := c.repos[name]
	if repo == nil || repo.collected >= collected {
		c.mu.Unlock()
		return
	}
	delete(c.repos, name)
	repo.dropped, repo.users = true, repo.users+1
	c.mu.Unlock()
	c.release(repo)
}

// dropOutdated asks the store about every workspace that has a mirror.
func (c *gitCache) dropOutdated(ctx context.Context, engine *workdir.Fleet) {
	c.mu.Lock()
	names := slices.Collect(maps.Keys(c.repos))
	c.mu.Unlock()
	for _, name := range names {
		state, err := engine.Workspace(name).Latest(ctx)
		if errors.Is(err, wslog.ErrDeleted) {
			state.Collection.Entry = math.MaxUint64
		}
		c.drop(name, state.Collection.Entry)
	}
}

// release lets a mirror go, and makes room.
func (c *gitCache) release(repo *cachedRepo) {
	c.mu.Lock()
	repo.users--
	last := repo.dropped && repo.users == 0
	c.mu.Unlock()
	if last {
		_ = os.RemoveAll(string(repo.Repo))
	}
	for victim := c.evict(); victim != ""; victim = c.evict() {
		_ = os.RemoveAll(string(victim))
	}
}

func (c *gitCache) build(ctx context.Context, repo *cachedRepo, stored *workdir.Stored, state wslog.State) error {
	select {
	case repo.building <- struct{}{}:
		defer func() { <-repo.building }()
	case <-ctx.Done():
		return ctx.Err()
	}
	done, err := c.admit(ctx)
	if err != nil {
		return err
	}
	defer done()
	// A client that gives up on a long build finds it done when it comes back.
	building, cancel := context.WithTimeout(c.ctx, time.Hour)
	defer cancel()
	return repo.Build(building, stored.Log(), state)
}

// tidy packs a mirror that is held for it, if that is due.
func (c *gitCache) tidy(repo *cachedRepo) {
	select {
	case c.packing <- struct{}{}:
		if repo.Loose() {
			if err := repo.Pack(c.ctx); err != nil && c.ctx.Err() == nil {
				c.log.Warn("a mirror could not be packed", "cause", err.Error())
			}
			c.measure(repo)
		}
		<-c.packing
	default: // its next build will
	}
	c.release(repo)
}

func (c *gitCache) measure(repo *cachedRepo) {
	const block = 4096
	size := int64(0)
	_ = filepath.WalkDir(string(repo.Repo), func(_ string, file fs.DirEntry, err error) error {
		if err == nil {
			if info, err := file.Info(); err == nil {
				size += (info.Size() + block - 1) / block * block
			}
		}
		return nil
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	repo.size = size
}

// evict forgets the mirror that was used longest ago, if the cache is over its bound and one is idle.
func (c *gitCache) evict() mirror.Repo {
	c.mu.Lock()
	defer c.mu.Unlock()
	oldest, total := "", int64(0)
	for name, repo := range c.repos {
		if total += repo.size; repo.users == 0 && name != c.newest && (oldest == "" || repo.used.Before(c.repos[oldest].used)) {
			oldest = name
		}
	}
	if total <= c.limit || oldest == "" {
		return ""
	}
	defer delete(c.repos, oldest)
	return c.repos[oldest].Repo
}

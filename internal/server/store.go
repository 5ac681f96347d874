package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
	"github.com/cairn-workspaces/cairn/internal/sealed"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/httpstore"
	"github.com/cairn-workspaces/cairn/internal/store/storecheck"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// With write scope a caller reads and adds to one workspace's objects, and can take nothing
// away: each name is written once, each entry is checked, and the only object that it may
// delete is a marker whose work is safe elsewhere. Of keys it may only create a new
// workspace's first. An admin may do anything.
const (
	// maxObject bounds an entry or a pack, with what sealing adds.
	maxObject = 32<<20 + 32<<10
	// maxLinked is the most that one PUT to a bucket takes.
	maxLinked = 5000 << 20
	linkLife  = 10 * time.Minute
	slotsLife = 24 * time.Hour
)

// objectCall is a call about one name.
type objectCall struct {
	*Server
	w         http.ResponseWriter
	r         *http.Request
	ctx       context.Context
	who       access.Grant
	name      string
	workspace string
}

func (s *Server) routeStore(mux *http.ServeMux) {
	for pattern, serve := range map[string]func(*objectCall) error{
		"GET object": (*objectCall).read, "PUT object": (*objectCall).create, "DELETE object": (*objectCall).remove, "PUT upload": (*objectCall).upload,
		"POST link": (*objectCall).linkToCreate, "POST slots": (*objectCall).slots, "GET list": (*objectCall).list, "POST copy": (*objectCall).copy,
	} {
		mux.Handle(strings.Replace(pattern, " ", " "+httpstore.Prefix, 1), s.handle(func(w http.ResponseWriter, r *http.Request) error {
			c := &objectCall{Server: s, w: w, r: r, ctx: r.Context(), who: caller(r.Context()), name: r.URL.Query().Get("name")}
			c.workspace, _, _ = strings.Cut(c.name, "/")
			err := cmp.Or(store.CheckDir(c.name), c.admit())
			if err == nil {
				err = serve(c)
			}
			return c.refuse(err)
		}))
	}
	mux.Handle("GET "+httpstore.Prefix+"roots", s.handle(func(w http.ResponseWriter, r *http.Request) error {
		c := &objectCall{Server: s, w: w, r: r, ctx: r.Context(), who: caller(r.Context())}
		return c.refuse(c.roots())
	}))
}

// admit checks the caller's scope. `cairn doctor` has a place that is no workspace, of which each sandbox sees its own part.
func (c *objectCall) admit() error {
	switch {
	case c.workspace == storecheck.Dir:
		if c.who.Workspace != access.All {
			c.name = storecheck.Dir + "/of-" + c.who.Workspace + strings.TrimPrefix(c.name, storecheck.Dir)
		}
		return c.who.Need(access.Write, c.who.Workspace)
	case cairn.CheckName(c.workspace) != nil:
		return c.who.Need(access.Admin, access.All)
	}
	return c.who.Need(access.Write, c.workspace)
}

func (c *objectCall) roots() error {
	roots, err := []string{c.who.Workspace}, c.who.Need(access.Write, c.who.Workspace)
	if err == nil && c.who.Workspace == access.All {
		roots, err = c.fleet.Store.Engine().Remote.Roots(c.ctx)
	}
	if err == nil {
		httpapi.Write(c.w, http.StatusOK, roots)
	}
	return err
}

// refuse passes on a store's definite answers by their codes.
func (c *objectCall) refuse(err error) error {
	if _, explained := errors.AsType[*cairn.Error](err); err == nil || explained || exchangeOf(c.ctx).status != 0 {
		return err
	}
	statuses := map[error]int{store.ErrNotFound: http.StatusNotFound, store.ErrExists: http.StatusConflict, store.ErrNoStore: http.StatusServiceUnavailable}
	for code, answer := range httpstore.Answers {
		if errors.Is(err, answer) && !errors.Is(err, wire.ErrCorrupt) {
			c.w.Header().Del("Content-Type")
			httpapi.Write(c.w, cmp.Or(statuses[answer], http.StatusBadRequest), httpstore.Refusal{Code: code, Message: answer.Error()})
			return nil
		}
	}
	return err
}

// remoteOf returns the store that holds an object, or what is in a directory. Writers seal
// and open objects themselves, so these pass as they are stored.
func (s *Server) remoteOf(name string) *workdir.Remote {
	remote, archives := s.fleet.Store.Raw()
	if _, rest, _ := strings.Cut(name+"/", "/"); strings.HasPrefix(rest, "archives/") && archives.Store != nil {
		return archives
	}
	return remote
}

// in reports whether the name lies directly in one of a workspace's directories.
func (c *objectCall) in(dirs ...string) bool {
	for _, dir := range dirs {
		if base, found := strings.CutPrefix(c.name, c.workspace+"/"+dir+"/"); found && !strings.Contains(base, "/") {
			return true
		}
	}
	return false
}

func (c *objectCall) isBulk() bool { return c.in("packs", "archives") }

func (c *objectCall) number(name string) int64 {
	n, _ := strconv.ParseInt(c.r.URL.Query().Get(name), 10, 64)
	return n
}

// mayWrite keeps a sandbox from the names whose content the server vouches for, and from those
// that would stand in an entry's way. A directory store may fold their case.
func (c *objectCall) mayWrite() error {
	_, rest, _ := strings.Cut(c.name, "/")
	dir, _, _ := strings.Cut(rest, "/")
	if _, _, isEntry := wslog.EntryNamed(c.name); dir == "" || strings.EqualFold(dir, "lfs") || strings.EqualFold(dir, sealed.KeysDir) ||
		strings.EqualFold(dir, "log") && !isEntry {
		return c.who.Need(access.Admin, c.workspace)
	}
	return nil
}

func (c *objectCall) read() error {
	if c.isBulk() {
		link, err := c.link(c.ctx, c.name, store.ToRead, linkLife)
		if err != nil {
			return err
		}
		if link.URL != "" {
			c.w.Header().Set("Location", link.URL)
			c.w.Header().Set(httpstore.ExpiresHeader, link.Expires.Format(time.RFC3339))
			c.w.WriteHeader(http.StatusTemporaryRedirect)
			return nil
		}
	}
	body, err := c.remoteOf(c.name).Open(c.ctx, c.name, store.Range{Offset: c.number("offset"), Length: c.number("length"), AtMost: c.number("at_most") == 1})
	if err != nil {
		return err
	}
	defer body.Close()
	c.w.Header().Set("Content-Type", "application/octet-stream")
	_, err = io.Copy(c.w, body)
	return err
}

func (c *objectCall) list() error {
	objects, err := c.remoteOf(c.name).List(c.ctx, c.name, c.r.URL.Query().Get("after"), int(max(c.number("limit"), 0)))
	if err == nil {
		httpapi.Write(c.w, http.StatusOK, objects)
	}
	return err
}

func (c *objectCall) create() error {
	size := c.r.ContentLength
	if size < 0 || size > maxObject {
		return &http.MaxBytesError{Limit: maxObject}
	}
	if err := c.mayWrite(); err != nil && !c.isFirstKey() {
		return err
	}
	release, err := c.buffers.take(c.ctx, c.name, size)
	if err != nil {
		return err
	}
	defer release()
	data := make([]byte, size)
	if _, err := io.ReadFull(c.r.Body, data); err != nil {
		return httpapi.Failf(cairn.ErrInterrupted, "the body was cut short: %v", err)
	}
	_, number, isEntry := wslog.EntryNamed(c.name)
	if c.in(sealed.KeysDir) {
		return c.createKeys(data)
	} else if !isEntry {
		return c.remoteOf(c.name).Create(c.ctx, c.name, data)
	}
	if data, err = c.fleet.Store.Keys(c.workspace).Unseal(c.ctx, c.name, data); errors.Is(err, wire.ErrCorrupt) {
		return httpapi.Failf(cairn.ErrInvalid, "entry %d cannot be opened: %v", number, err)
	} else if err != nil {
		return err
	}
	before, after, err := c.fleet.Store.Engine().Workspace(c.workspace).Accept(c.ctx, number, data, c.who.Has(access.Admin, c.workspace))
	switch {
	case errors.Is(err, store.ErrAddOnly):
		err = httpapi.Failf(httpapi.ErrAddOnly, "%v; that takes a token with admin scope", err)
		c.fleet.Audit(c.ctx, c.who, "append", c.workspace, fmt.Sprintf("entry %d", number), err)
	case errors.Is(err, wslog.ErrReplaced), errors.Is(err, wire.ErrCorrupt) && before.Last+1 == number:
		err = httpapi.Failf(cairn.ErrInvalid, "entry %d does not go on from the workspace's log: %v", number, err)
	case err == nil:
		if c.fleet.Wake(c.ctx, c.workspace); after.Checkpoints > before.Checkpoints || after.Branches[wslog.Main] != number { // an autosave is no event
			c.fleet.Audit(c.ctx, c.who, "append", c.workspace, fmt.Sprintf("entry %d (at checkpoint %d)", number, after.Checkpoints), nil)
		}
	}
	return err
}

// free fails if the name is taken.
func (c *objectCall) free() error {
	_, err := store.Get(c.ctx, c.remoteOf(c.name), c.name, store.Range{Length: 1})
	switch {
	case err == nil, errors.Is(err, store.ErrShort):
		return store.ErrExists
	case errors.Is(err, store.ErrNotFound):
		return nil
	}
	return err
}

// linkToCreate answers with no link for what must pass through the server.
func (c *objectCall) linkToCreate() (err error) {
	if c.number("size") > max(c.MaxUpload, maxObject) {
		return &http.MaxBytesError{Limit: c.MaxUpload}
	}
	c.copyKeysForArchive()
	var link store.Link
	if c.isBulk() && c.number("size") <= maxLinked {
		if link, err = c.link(c.ctx, c.name, store.ToCreate, linkLife); err == nil && link.URL != "" && !link.CreateOnly {
			err = c.free() // the link itself does not see to that
		}
	}
	if err == nil {
		httpapi.Write(c.w, http.StatusOK, link)
	}
	return err
}

func (c *objectCall) slots() (err error) {
	if err := cairn.CheckName(c.name); err != nil {
		return err
	}
	_ = c.copyKeys(false) // a pod needs its links more
	links := map[string]store.Link{}
	for _, name := range wslog.SlotsOf(c.r.URL.Query().Get("ticket")).Names(c.workspace) {
		if links[name], err = c.link(c.ctx, name, store.ToReplace, slotsLife); err != nil {
			return err
		}
		if links[name].URL == "" {
			delete(links, name)
		}
	}
	httpapi.Write(c.w, http.StatusOK, links)
	return nil
}

// unconditional refuses a write that could not be kept from racing with an entry's.
func (c *objectCall) unconditional() error {
	if _, _, isEntry := wslog.EntryNamed(c.name); isEntry {
		return httpapi.Failf(httpapi.ErrForbidden, "an entry can only be created")
	}
	return cmp.Or(c.mayWrite(), c.free())
}

func (c *objectCall) upload() error {
	if !c.in("hints") && !c.who.Has(access.Admin, c.workspace) { // no hint is history, and collection replaces old entries
		if err := c.unconditional(); err != nil {
			return err
		}
	}
	c.copyKeysForArchive()
	return c.receive(c.ctx, c.r.Body, c.r.ContentLength, c.remoteOf(c.name), c.name, nil)
}

// receive stores content of a size, which is negative if unknown, unless check finds fault once all has been read.
func (s *Server) receive(ctx context.Context, content io.Reader, size int64, to store.Store, name string, check func() error) error {
	weight := int64(4 * store.MinPart)
	if size > s.MaxUpload {
		return &http.MaxBytesError{Limit: s.MaxUpload}
	} else if size >= 0 {
		weight = min(weight, size)
	}
	release, err := s.buffers.take(ctx, name, weight)
	if err != nil {
		return err
	}
	defer release()
	object := store.NewWriter(ctx, to, name, size)
	defer object.Abort()
	_, err = io.Copy(object, http.MaxBytesReader(nil, io.NopCloser(content), s.MaxUpload))
	if err == nil && check != nil {
		err = check()
	}
	if err != nil {
		return err
	}
	return object.Close()
}

func (c *objectCall) copy() error {
	from := c.r.URL.Query().Get("from")
	source, _, _ := strings.Cut(from, "/")
	if err := cmp.Or(store.CheckName(from), c.who.Need(access.Write, source)); err != nil {
		return err
	}
	if err := c.unconditional(); errors.Is(err, store.ErrExists) {
		return nil
	} else if err != nil {
		return err
	}
	return c.remoteOf(c.name).Copy(c.ctx, from, c.name)
}

func (c *objectCall) remove() (err error) {
	if forbidden := c.who.Need(access.Admin, c.workspace); forbidden != nil && c.workspace != storecheck.Dir {
		if !c.in("archives/pending") {
			return forbidden
		}
		stored := c.fleet.Store.Engine().Workspace(c.workspace)
		state, err := stored.Latest(c.ctx)
		if err != nil {
			return err
		}
		if spent, err := stored.Log().Spent(c.ctx, state, c.name); !spent {
			return cmp.Or(err, forbidden)
		}
	} else if !c.in("archives/pending") && c.workspace != storecheck.Dir {
		defer func() { c.fleet.Audit(c.ctx, c.who, "delete object", c.workspace, c.name, err) }()
	}
	return c.remoteOf(c.name).Delete(c.ctx, c.name)
}

package server

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
	"github.com/cairn-workspaces/cairn/internal/mirror"
	"github.com/cairn-workspaces/cairn/internal/sealed"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Writers seal their own objects, so links to the bucket carry bulk bytes as ever. The server
// opens each entry to check it, and so takes no key object that its own key does not open.

func (c *objectCall) isFirstKey() bool { return c.name == sealed.KeyObject(c.workspace, 1) }

// createKeys stores a key object. A sandbox may only start a workspace that has no history.
func (c *objectCall) createKeys(object []byte) error {
	if err := c.free(); err != nil {
		return err
	}
	remote := c.remoteOf(c.name)
	if forbidden := c.who.Need(access.Admin, c.workspace); forbidden != nil {
		if started, err := c.fleet.Store.Engine().HasEntry(c.ctx, c.workspace, 1); err != nil {
			return err
		} else if started {
			return cmp.Or(c.free(), forbidden) // a rival may have just come first
		}
	}
	encrypts, err := c.fleet.Store.Keys(c.workspace).Vet(object)
	switch {
	case errors.Is(err, wire.ErrCorrupt):
		return httpapi.Failf(cairn.ErrInvalid, "the key object is refused: %v", err)
	case err != nil:
		return err
	case !encrypts && c.fleet.Store.EncryptsAll():
		return httpapi.Failf(cairn.ErrKey, "this server has every new workspace encrypted; give the writer a key with --key-file or CAIRN_KEY_FILE, or start the server with --allow-plain")
	}
	if err = remote.Create(c.ctx, c.name, object); err != nil || c.isFirstKey() {
		return err
	}
	c.fleet.Audit(c.ctx, c.who, "change keys", c.workspace, c.name, nil)
	if _, err := c.fleet.Store.Keys(c.workspace).Info(c.ctx); err != nil { // the server seals with these from now on
		return err
	}
	return c.copyKeys(true)
}

// copyKeys gives the server's fallback store, which writers do not know of, the keys of its archives.
func (c *objectCall) copyKeys(afterChange bool) error {
	_, archives := c.fleet.Store.Raw()
	if archives.Store == nil {
		return nil
	}
	return c.fleet.Store.Keys(c.workspace).CopyTo(c.ctx, archives.Store, afterChange)
}

func (c *objectCall) copyKeysForArchive() {
	if c.in("archives") {
		_ = c.copyKeys(false) // an archive is worth more than the copy, which the next one tries again
	}
}

// mayLink refuses links to an encrypted workspace's LFS objects, as git-lfs neither seals nor opens.
func (s *Server) mayLink(ctx context.Context, name string) (bool, error) {
	workspace, _, _ := strings.Cut(name, "/")
	if !strings.HasPrefix(name, mirror.UploadDir(workspace)+"/") {
		return true, nil
	}
	encrypted, err := s.fleet.Store.Keys(workspace).Claim(ctx)
	return !encrypted && err == nil, err
}

package azstore

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

// upload is a plain PUT if it has one part, and blocks and a list of them otherwise.
type upload struct {
	*Store
	name string
	id   string // keeps its blocks apart from those of other uploads to the name
}

// Upload implements store.Store.
func (s *Store) Upload(name string) store.Upload {
	return &upload{Store: s, name: name, id: rand.Text()[:24]}
}

// block returns a part's id. All of a blob's must have one length.
func (u *upload) block(number int) string {
	return base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%s%06d", u.id, number))
}

func (u *upload) Send(ctx context.Context, part store.Part) error {
	err := store.CheckName(u.name)
	if err == nil {
		err = u.stage(ctx, part)
	}
	return u.address.Fail("create", u.name, err)
}

func (u *upload) stage(ctx context.Context, part store.Part) error {
	_, err := u.do(ctx, call{
		method: http.MethodPut, path: u.address.Path(u.name), query: url.Values{"comp": {"block"}, "blockid": {u.block(part.Number)}},
		header: map[string]string{"Content-MD5": bucket.ContentMD5(part.Data)}, body: part.Data,
	})
	return err
}

func (u *upload) Finish(ctx context.Context, last store.Part) error {
	err := store.CheckName(u.name)
	switch {
	case err != nil:
	case last.Number == 1:
		err = u.put(ctx, u.name, last.Data, "")
	default:
		err = u.commit(ctx, last)
	}
	return u.address.Fail("create", u.name, err)
}

func (u *upload) commit(ctx context.Context, last store.Part) error {
	parts := last.Number - 1
	if len(last.Data) > 0 { // the service takes no empty block
		if err := u.stage(ctx, last); err != nil {
			return err
		}
		parts++
	}
	list := []byte(`<?xml version="1.0" encoding="utf-8"?><BlockList>`)
	for i := range parts {
		list = fmt.Appendf(list, "<Latest>%s</Latest>", u.block(i+1)) // which finds committed blocks too, when this is repeated
	}
	_, err := u.do(ctx, call{method: http.MethodPut, path: u.address.Path(u.name), query: url.Values{"comp": {"blocklist"}}, body: append(list, "</BlockList>"...)})
	if codeOf(err) == "InvalidBlockList" { // another upload of these bytes that ends first drops this one's blocks
		if blob, missing := u.properties(ctx, u.name); missing == nil && blob.Get("Content-Length") == strconv.FormatInt(last.Offset+int64(len(last.Data)), 10) {
			return nil
		}
	}
	return err
}

// Abort can do nothing. The service drops blocks that are in no list after a week.
func (u *upload) Abort(context.Context) {}

package azstore

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

const (
	// A delegation key is replaced while it has longer to run than any link.
	delegationLife   = 4 * 24 * time.Hour
	delegationMargin = 3 * 24 * time.Hour
	clockSkew        = 15 * time.Minute
)

// delegationKey lets an identity sign for what it may do itself.
type delegationKey struct {
	SignedOid, SignedTid, SignedStart, SignedExpiry, SignedService, SignedVersion string
	Value                                                                         string

	secret []byte
	end    time.Time
}

// Link implements store.Linker. A SAS signs no header, so a create is kept to that by its permission.
func (s *Store) Link(ctx context.Context, name string, use store.Use, life time.Duration) (link store.Link, err error) {
	switch err = store.CheckName(name); {
	case err != nil:
	case s.key != nil:
		link = s.link(name, use, time.Now().Add(life), nil)
	case s.sas != nil:
		link.Lacking = errors.New("a SAS token cannot sign them; use a key or an identity")
	case s.name == "":
		link.Lacking = fmt.Errorf("they need the account's name; set %s", accountVariable)
	default:
		link, err = s.signing.Link(ctx, func(ctx context.Context) (store.Link, error) {
			key, err := s.delegation.Get(ctx)
			if err != nil {
				return store.Link{}, err
			}
			return s.link(name, use, time.Now().Add(min(life, time.Until(key.end))), &key), nil
		})
	}
	return link, s.address.Fail("link", name, err)
}

// link makes a SAS for one blob, with the account's key if there is no other.
func (s *Store) link(name string, use store.Use, end time.Time, delegated *delegationKey) store.Link {
	link, permission := store.Link{Expires: end.Truncate(time.Second)}, "r"
	switch use {
	case store.ToCreate:
		permission, link.CreateOnly, link.Header = "c", true, map[string]string{blobTypeHeader: blockBlob, "If-None-Match": ifAbsent}
	case store.ToReplace:
		permission, link.Header = "w", map[string]string{blobTypeHeader: blockBlob}
	}
	query := url.Values{"sv": {version}, "sr": {"b"}, "sp": {permission}, "se": {stamp(end)}}
	key, signer := s.key, []string{"si"}
	if d := delegated; d != nil {
		key, signer = d.secret, []string{"skoid", "sktid", "skt", "ske", "sks", "skv", "saoid", "suoid", "scid"}
		for i, value := range []string{d.SignedOid, d.SignedTid, d.SignedStart, d.SignedExpiry, d.SignedService, d.SignedVersion} {
			query.Set(signer[i], value)
		}
	}
	lines := []string{permission, query.Get("st"), query.Get("se"), "/blob/" + s.name + "/" + s.address.Bucket + "/" + s.address.Key(name)}
	for _, field := range slices.Concat(signer, []string{"sip", "spr", "sv", "sr", "snapshot", "ses", "rscc", "rscd", "rsce", "rscl", "rsct"}) {
		lines = append(lines, query.Get(field))
	}
	query.Set("sig", sign(key, lines...))
	link.URL = s.url(s.address.Path(name), query)
	return link
}

func (s *Store) fetchDelegationKey(ctx context.Context) (key delegationKey, end time.Time, err error) {
	key.end = time.Now().Add(delegationLife)
	err = s.ask(ctx, call{
		method: http.MethodPost, path: "/", query: url.Values{"restype": {"service"}, "comp": {"userdelegationkey"}},
		body: fmt.Appendf(nil, `<?xml version="1.0" encoding="utf-8"?><KeyInfo><Start>%s</Start><Expiry>%s</Expiry></KeyInfo>`, stamp(time.Now().Add(-clockSkew)), stamp(key.end)),
	}, &key)
	if refusal := bucket.RefusalIn(err); refusal.Status == http.StatusForbidden {
		err = fmt.Errorf("the account answered %s; give the identity the role Storage Blob Delegator on it", refusal)
	} else if err == nil {
		if key.secret, err = base64.StdEncoding.DecodeString(key.Value); err != nil || len(key.secret) == 0 {
			err = errNotAzure
		}
	}
	return key, key.end, err
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

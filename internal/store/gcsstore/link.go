package gcsstore

import (
	"context"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/compute/metadata"
	"github.com/golang-jwt/jwt/v5"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

const (
	algorithm        = "GOOG4-RSA-SHA256"
	createOnlyHeader = "x-goog-if-generation-match"
	serviceAccounts  = "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/"
	// borrowedKeyLife is how long Google vouches for the key with which IAM signs.
	borrowedKeyLife = 12 * time.Hour
)

var errNoSigner = errors.New("only a service account can sign them")

// signer is a service account, with its key or else its address in IAM.
type signer struct {
	email   string
	key     *rsa.PrivateKey
	address string
}

func (a *account) findSigner(ctx context.Context) (found signer, never time.Time, err error) {
	credentials, err := a.credentials()
	if err != nil {
		return found, never, err
	}
	var file struct {
		Email        string `json:"client_email"`
		Key          string `json:"private_key"`
		Impersonated string `json:"service_account_impersonation_url"`
	}
	switch {
	case credentials.JSON == nil: // they are the machine's or the pod's own
		// A pod that stands for no service account gets the name of its identity pool.
		if found.email, err = metadata.EmailWithContext(ctx, "default"); err == nil && !strings.Contains(found.email, "@") {
			err = errNoSigner
		}
		found.address = serviceAccounts + found.email
	case json.Unmarshal(credentials.JSON, &file) == nil && file.Key != "":
		found.email = file.Email
		found.key, err = jwt.ParseRSAPrivateKeyFromPEM([]byte(file.Key))
	case file.Impersonated != "":
		found.address = strings.TrimSuffix(file.Impersonated, ":generateAccessToken")
		found.email = path.Base(found.address)
	default:
		err = errNoSigner
	}
	return found, never, err
}

// Link implements store.Linker. The condition of a create is signed, so it cannot be left off.
func (s *Store) Link(ctx context.Context, name string, use store.Use, life time.Duration) (store.Link, error) {
	if err := store.CheckName(name); err != nil || s.account == nil {
		return store.Link{Lacking: errNoSigner}, s.address.Fail("link", name, err)
	}
	link, err := s.signing.Link(ctx, func(ctx context.Context) (store.Link, error) { return s.link(ctx, name, use, time.Now(), life) })
	return link, s.address.Fail("link", name, err)
}

// link makes a URL with a V4 signature.
func (s *Store) link(ctx context.Context, name string, use store.Use, now time.Time, life time.Duration) (link store.Link, err error) {
	by, err := s.account.signer.Get(ctx)
	if err != nil {
		return link, err
	}
	if by.key == nil {
		life = min(life, borrowedKeyLife)
	}
	target, err := url.Parse(s.endpoint + s.address.Path(name))
	if err != nil {
		return link, err
	}
	method, headers, signedHeaders := http.MethodPut, "host:"+target.Hostname()+"\n", "host"
	switch use {
	case store.ToRead:
		method = http.MethodGet
	case store.ToCreate:
		headers, signedHeaders = headers+createOnlyHeader+":0\n", signedHeaders+";"+createOnlyHeader
		link.Header, link.CreateOnly = map[string]string{createOnlyHeader: "0"}, true
	}
	stamp, reach := now.UTC().Format("20060102T150405Z"), now.UTC().Format("20060102")+"/auto/storage/goog4_request"
	target.RawQuery = bucket.Encode(url.Values{
		"X-Goog-Algorithm": {algorithm}, "X-Goog-Credential": {by.email + "/" + reach}, "X-Goog-Date": {stamp},
		"X-Goog-Expires": {strconv.Itoa(int(life.Seconds()))}, "X-Goog-SignedHeaders": {signedHeaders},
	})
	request := strings.Join([]string{method, target.EscapedPath(), target.RawQuery, headers, signedHeaders, "UNSIGNED-PAYLOAD"}, "\n")
	signature, err := s.sign(ctx, by, fmt.Appendf(nil, "%s\n%s\n%s\n%x", algorithm, stamp, reach, sha256.Sum256([]byte(request))))
	link.URL, link.Expires = target.String()+"&X-Goog-Signature="+hex.EncodeToString(signature), now.Truncate(time.Second).Add(life)
	return link, err
}

func (s *Store) sign(ctx context.Context, by signer, text []byte) ([]byte, error) {
	if by.key != nil {
		sum := sha256.Sum256(text)
		return rsa.SignPKCS1v15(nil, by.key, crypto.SHA256, sum[:])
	}
	body, _ := json.Marshal(map[string][]byte{"payload": text}) // never fails
	var answer struct{ SignedBlob []byte }
	err := s.ask(ctx, call{
		host: by.address, method: http.MethodPost, path: ":signBlob", header: map[string]string{"Content-Type": jsonType}, body: [][]byte{body},
	}, &answer)
	switch {
	case statusOf(err) == http.StatusForbidden:
		err = fmt.Errorf("IAM answered %s; give %s the role iam.serviceAccountTokenCreator on itself", bucket.RefusalIn(err), by.email)
	case err == nil && len(answer.SignedBlob) == 0:
		err = errNotGCS
	}
	return answer.SignedBlob, err
}

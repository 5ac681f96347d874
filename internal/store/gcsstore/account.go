package gcsstore

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/compute/metadata"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

// scope is the wide one, as signing links needs it. The account's roles set the limits.
const scope = "https://www.googleapis.com/auth/cloud-platform"

// account is the application default credentials, which it looks for on first use.
type account struct {
	token  bucket.Expiring[string]
	signer bucket.Expiring[signer]

	mu    sync.Mutex
	found *google.Credentials
}

func newAccount() *account {
	a := new(account)
	a.token.Fetch, a.token.Margin, a.signer.Fetch = a.fetchToken, 2*time.Minute, a.findSigner
	return a
}

func (a *account) credentials() (*google.Credentials, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.found == nil {
		// The credentials keep this context for all their requests.
		ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: bucket.FetchTimeout})
		found, err := google.FindDefaultCredentials(ctx, scope)
		if err != nil {
			return nil, errNoCredentials(err)
		}
		a.found = found
	}
	return a.found, nil
}

func (a *account) fetchToken(context.Context) (_ string, end time.Time, err error) {
	credentials, err := a.credentials()
	if err != nil {
		return "", end, err
	}
	token, err := credentials.TokenSource.Token()
	if err == nil {
		return token.AccessToken, token.Expiry, nil
	}
	if isOutage(err) {
		return "", end, fmt.Errorf("cannot get a token from Google: %.300s; try again later", bucket.OneLine(err.Error()))
	}
	return "", end, errNoCredentials(err)
}

// isOutage tells a failure that may pass from credentials that are refused or unusable.
func isOutage(err error) bool {
	status := 0
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status = refused.Response.StatusCode
	} else if refused, ok := errors.AsType[*metadata.Error](err); ok {
		status = refused.Code
	} else if _, rest, found := strings.Cut(err.Error(), "status code "); found { // the library passes on other causes only as text
		_, _ = fmt.Sscanf(rest, "%d", &status)
	} else {
		return strings.Contains(err.Error(), ` "http`) // as in: Post "https://host": EOF
	}
	return bucket.MayPass(status)
}

func errNoCredentials(cause error) error {
	return fmt.Errorf("%w: no usable Google credentials (%.300s); set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`",
		store.ErrDenied, bucket.OneLine(cause.Error()))
}

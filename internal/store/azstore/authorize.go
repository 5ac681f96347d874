package azstore

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

const (
	scope       = "https://storage.azure.com/.default"
	tokenMargin = 4 * time.Minute // the library hands out a new token in the last five
)

// authorize adds what the account needs beyond a SAS, which is in the URL.
func (s *Store) authorize(request *http.Request) error {
	switch {
	case s.key != nil:
		request.Header.Set("Authorization", "SharedKey "+s.name+":"+sign(s.key, sharedKeyLines(s.name, request)...))
	case s.sas == nil:
		token, err := s.token.Get(request.Context())
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return nil
}

func sign(key []byte, lines ...string) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(strings.Join(lines, "\n")))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// sharedKeyLines returns what the service signs of a request to check it.
func sharedKeyLines(account string, request *http.Request) []string {
	header, length := request.Header, ""
	if request.ContentLength > 0 {
		length = strconv.FormatInt(request.ContentLength, 10)
	}
	lines := []string{request.Method, header.Get("Content-Encoding"), header.Get("Content-Language"), length}
	for _, name := range []string{"Content-MD5", "Content-Type", "Date", "If-Modified-Since", "If-Match", "If-None-Match", "If-Unmodified-Since", "Range"} {
		lines = append(lines, header.Get(name))
	}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		if strings.HasPrefix(name, "X-Ms-") {
			lines = append(lines, strings.ToLower(name)+":"+header.Get(name))
		}
	}
	lines = append(lines, "/"+account+request.URL.EscapedPath())
	query := request.URL.Query()
	for _, name := range slices.Sorted(maps.Keys(query)) {
		lines = append(lines, strings.ToLower(name)+":"+query.Get(name))
	}
	return lines
}

// tokensOf tries a service principal, a workload identity, a managed identity and the Azure CLI, from its first use on.
func tokensOf(options *azidentity.DefaultAzureCredentialOptions) func(context.Context) (string, time.Time, error) {
	identify := sync.OnceValues(func() (*azidentity.DefaultAzureCredential, error) {
		return azidentity.NewDefaultAzureCredential(options)
	})
	return func(ctx context.Context) (string, time.Time, error) {
		var token azcore.AccessToken
		identity, err := identify()
		if err == nil {
			token, err = identity.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{scope}})
		}
		return token.Token, token.ExpiresOn, explainToken(ctx, err)
	}
}

// explainToken tells a failure that may pass from an identity that is missing or refused.
func explainToken(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	cause := fmt.Sprintf("%.900s", bucket.OneLine(strings.ReplaceAll(err.Error(), "-----", ""))) // it tells of every identity that was tried
	failed, asked := errors.AsType[*azidentity.AuthenticationFailedError](err)
	if ctx.Err() != nil || asked && (failed.RawResponse == nil || bucket.MayPass(failed.RawResponse.StatusCode)) {
		return fmt.Errorf("cannot get a token from Azure: %s; try again later", cause)
	}
	return fmt.Errorf("%w: no usable Azure credentials (%s); set %s or %s, give the pod an identity, or run `az login`", store.ErrDenied, cause, keyVariable, sasVariable)
}

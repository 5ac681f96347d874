package azstore

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/golang-jwt/jwt/v5"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
	"github.com/cairn-workspaces/cairn/internal/store/cloudtest"
	"github.com/cairn-workspaces/cairn/internal/store/s3test"
	"github.com/cairn-workspaces/cairn/internal/store/storetest"
)

const (
	noKey      = keyVariable + "="
	connection = connectionVariable + "="
)

func wantAllCallsWork(t *testing.T, s store.Store) {
	t.Helper()
	must(t, s.Create(t.Context(), "ws/a", nil))
	for call, err := range storetest.EveryCall(t, s) {
		if err != nil && !errors.Is(err, store.ErrExists) {
			t.Errorf("%s: %v", call, err)
		}
	}
}

func TestEachWayIn(t *testing.T) {
	sas := cloudtest.SAS("rwld")
	for _, env := range [][]string{
		{keyVariable + "=" + cloudtest.AccountKey + "\n"},
		{noKey, sasVariable + "=?" + sas},
		{noKey, connection + "DefaultEndpointsProtocol=http;AccountName=" + cloudtest.Account + ";AccountKey=" + cloudtest.AccountKey + ";BlobEndpoint=" + server.Endpoint + ";"},
		{noKey, connection + "BlobEndpoint=" + server.Endpoint + "/;SharedAccessSignature=" + sas},
	} {
		wantAllCallsWork(t, open(t, newContainer(t), env...))
	}
}

func TestWrongSecretIsDeniedAndNotShown(t *testing.T) {
	address := newContainer(t)
	for _, env := range [][]string{{keyVariable + "=c2VjcmV0"}, {noKey, sasVariable + "=" + strings.Replace(cloudtest.SAS("rwld"), "sig=", "sig=c2VjcmV0", 1)}} {
		for _, err := range storetest.EveryCall(t, open(t, address, env...)) {
			if storetest.WantFailure(t, err, store.ErrDenied, "check the Azure credentials"); strings.Contains(fmt.Sprint(err), "c2VjcmV0") {
				t.Errorf("%v shows the secret", err)
			}
		}
	}
}

func TestSettings(t *testing.T) {
	for setting, want := range map[string]string{
		endpointVariable + "=": "https://cairntest.blob.core.windows.net",
		connection + "AccountName=other;AccountKey=a2V5;EndpointSuffix=core.chinacloudapi.cn": "https://other.blob.core.chinacloudapi.cn",
	} {
		if got := open(t, "az://container", setting).Endpoint(); got != want {
			t.Errorf("%s: got %s", setting, got)
		}
	}
	for want, env := range map[string][]string{
		"set " + accountVariable: {accountVariable + "=", endpointVariable + "="},
		"neither an AccountName": {connection + "s3cret"},
		"lower-case letters":     {accountVariable + "=s3cret/"},
		"needs the account's":    {accountVariable + "="},
		"not a URL":              {endpointVariable + "=https://host/?sig=s3cret"},
		"not base64":             {keyVariable + "=s3cret!"},
		"not of the form":        {noKey, sasVariable + "=s3cret"},
		"without https":          {noKey},
	} {
		s3test.Setenv(t, append(server.Env(), env...))
		if _, err := New("az://container"); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: got %v, want %q", env, err, want)
		}
	}
	for _, address := range []string{"az://", "az://container@account", "az://account.blob.core.windows.net/container", "az://c/../p"} {
		if _, err := New(address); err == nil || !strings.Contains(err.Error(), "write az://container") {
			t.Errorf("%s: got %v", address, err)
		}
	}
}

func TestLinks(t *testing.T) {
	storetest.Links(t, open(t, newContainer(t)+"/p"), http.DefaultClient)
	link, err := open(t, "az://container", noKey, sasVariable+"="+cloudtest.SAS("rwld")).Link(t.Context(), "a", store.ToRead, time.Hour)
	if err != nil || link.URL != "" || link.Lacking == nil {
		t.Errorf("the holder of a SAS got %+v, %v", link, err)
	}
}

// entra stands in for Microsoft's token service, with no network. It answers with this status, or with 0 not at all.
type entra int

func (status entra) Do(r *http.Request) (*http.Response, error) {
	w, base := httptest.NewRecorder(), "https://"+r.URL.Host+"/tenant"
	answer := map[string]any{"issuer": base + "/v2.0", "authorization_endpoint": base + "/authorize", "token_endpoint": base + "/token"}
	switch {
	case status == 0:
		return nil, errors.New("no route")
	case r.Method == http.MethodGet:
	case status != http.StatusOK || r.FormValue("client_assertion") != "the pod's token" || !strings.Contains(r.FormValue("scope"), scope):
		w.WriteHeader(int(status))
		answer = map[string]any{"error": "invalid_client"}
	default:
		now := time.Now().Unix()
		token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{
			"aud": "https://storage.azure.com", "iss": "https://sts.windows.net/tenant/", "oid": "pod", "tid": "tenant", "iat": now, "nbf": now - 60, "exp": now + 3600,
		}).SignedString([]byte("any"))
		answer = map[string]any{"access_token": token, "expires_in": 3600}
	}
	_ = json.NewEncoder(w).Encode(answer)
	reply := w.Result()
	reply.Request = r
	return reply, nil
}

// asWorkload opens a store with the settings that Kubernetes gives a pod with an identity.
func asWorkload(t *testing.T, address, endpoint string, service entra) *Store {
	file := filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(file, []byte("the pod's token"), 0o600))
	s := open(t, address, noKey, endpointVariable+"="+endpoint, "AZURE_TOKEN_CREDENTIALS=WorkloadIdentityCredential",
		"AZURE_TENANT_ID=tenant", "AZURE_CLIENT_ID=pod", "AZURE_FEDERATED_TOKEN_FILE="+file, "AZURE_AUTHORITY_HOST=https://127.0.0.1:1")
	s.token.Fetch = tokensOf(&azidentity.DefaultAzureCredentialOptions{
		ClientOptions: azcore.ClientOptions{Transport: service, Retry: policy.RetryOptions{MaxRetries: -1}}, DisableInstanceDiscovery: true,
	})
	return s
}

func TestWorkloadIdentity(t *testing.T) {
	secure, err := cloudtest.StartAzureForTokens(t.TempDir())
	must(t, err)
	defer secure.Close()
	address, err := secure.NewBucket()
	must(t, err)
	s := asWorkload(t, address, secure.Endpoint, http.StatusOK)
	_, err = s.Roots(t.Context())
	storetest.WantFailure(t, err, storetest.ErrLasting, "SSL_CERT_FILE")
	s.client = bucket.ClientFrom(secure.Client.Transport.(*http.Transport).Clone(), new(net.Dialer))
	wantAllCallsWork(t, s)
	storetest.Links(t, s, secure.Client)
}

func TestIdentityThatGivesNoToken(t *testing.T) {
	const nowhere = "https://127.0.0.1:1"
	for service, kind := range map[entra]error{0: storetest.ErrTransient, 503: storetest.ErrTransient, 401: store.ErrDenied} {
		s := asWorkload(t, "az://container", nowhere, service)
		_, err := s.Roots(t.Context())
		storetest.WantFailure(t, err, kind, "WorkloadIdentityCredential")
		if link, err := s.Link(t.Context(), "a", store.ToRead, time.Hour); err != nil || link.URL != "" || link.Lacking == nil {
			t.Errorf("got %+v, %v", link, err)
		}
	}
	_, err := open(t, "az://container", noKey, endpointVariable+"="+nowhere).Roots(t.Context())
	storetest.WantFailure(t, err, store.ErrDenied, "set "+keyVariable)
}

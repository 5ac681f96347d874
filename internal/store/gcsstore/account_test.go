package gcsstore

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/cloudtest"
	"github.com/cairn-workspaces/cairn/internal/store/storetest"
)

func file(t *testing.T, content string) string {
	name := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(name, []byte(content), 0o600))
	return name
}

func credentialsIn(t *testing.T, fields map[string]any) string {
	text, err := json.Marshal(fields)
	must(t, err)
	return "GOOGLE_APPLICATION_CREDENTIALS=" + file(t, string(text))
}

// workload returns the setting for an identity that is federated at a host, and stands for the service account.
func workload(t *testing.T, host, subject string) string {
	return credentialsIn(t, map[string]any{
		"type": "external_account", "audience": "pool", "subject_token_type": "urn:ietf:params:oauth:token-type:jwt", "token_url": host + "/token",
		"credential_source": map[string]any{"file": file(t, subject)}, "service_account_impersonation_url": host + cloudtest.Impersonation,
	})
}

func user(t *testing.T, host string) string {
	return credentialsIn(t, map[string]any{"type": "authorized_user", "client_id": "id", "client_secret": "secret", "refresh_token": "old", "token_uri": host + "/token"})
}

func answering(t *testing.T, status int) string {
	return cloudtest.Front(t, server.Endpoint, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		if status == 0 {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(status)
	})
}

func TestLinks(t *testing.T) {
	t.Run("with a key", func(t *testing.T) { storetest.Links(t, open(t, newBucket(t)+"/p"), http.DefaultClient) })
	t.Run("through IAM", func(t *testing.T) {
		s := open(t, newBucket(t), workload(t, server.Endpoint, cloudtest.Subject))
		storetest.Links(t, s, http.DefaultClient)
		if link, err := s.Link(t.Context(), "a", store.ToReplace, 24*time.Hour); err != nil || time.Until(link.Expires) > borrowedKeyLife {
			t.Errorf("a link for a day ends at %v; %v", link.Expires, err)
		}
	})
}

func TestCredentialsThatCannotSignGiveNoLinks(t *testing.T) {
	var refusals atomic.Int64
	iam := cloudtest.Front(t, server.Endpoint, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasSuffix(r.URL.Path, ":signBlob") {
			next.ServeHTTP(w, r)
			return
		}
		refusals.Add(1)
		cloudtest.Refuse(w, http.StatusForbidden, "forbidden", "Permission denied.")
	})
	for setting, want := range map[string]string{
		workload(t, iam, cloudtest.Subject): "serviceAccountTokenCreator", user(t, iam): "only a service account", emulatorVariable + "=" + server.Emulator: "only a service account",
	} {
		s := open(t, "gs://bucket", setting)
		for range 2 {
			if link, err := s.Link(t.Context(), "a", store.ToRead, time.Hour); err != nil || link.URL != "" || !strings.Contains(fmt.Sprint(link.Lacking), want) {
				t.Errorf("got %+v, %v; want %q", link, err, want)
			}
		}
	}
	if refusals.Load() != 1 {
		t.Errorf("IAM was asked %d times", refusals.Load())
	}
}

func TestUnusableCredentialsAreDenied(t *testing.T) {
	for _, setting := range []string{
		"GOOGLE_APPLICATION_CREDENTIALS=" + filepath.Join(t.TempDir(), "missing"),
		"GOOGLE_APPLICATION_CREDENTIALS=" + file(t, "not JSON"),
		credentialsIn(t, map[string]any{"type": "service_account", "private_key": "not a key", "token_uri": server.Endpoint + "/token"}),
		workload(t, server.Endpoint, "another's token"), user(t, server.Endpoint),
	} {
		_, err := open(t, "gs://bucket", setting).Roots(t.Context())
		storetest.WantFailure(t, err, store.ErrDenied, "set GOOGLE_APPLICATION_CREDENTIALS")
	}
}

func TestOutageOfTheTokenServiceIsTransient(t *testing.T) {
	for _, status := range []int{0, http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		host := answering(t, status)
		for _, setting := range []string{workload(t, host, cloudtest.Subject), user(t, host)} {
			_, err := open(t, "gs://bucket", setting).Roots(t.Context())
			storetest.WantFailure(t, err, storetest.ErrTransient, "cannot get a token")
		}
	}
}

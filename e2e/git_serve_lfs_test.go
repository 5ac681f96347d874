package e2e

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const lfsPath = project + "/git/info/lfs"

func oidOf(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

type lfsAction struct {
	Href   string
	Header map[string]string
}

type lfsObject struct {
	Actions map[string]lfsAction
	Error   struct{ Code int }
}

func (s *liveServer) lfsBatch(token, operation, content string) lfsObject {
	s.t.Helper()
	body := fmt.Sprintf(`{"operation":%q,"objects":[{"oid":%q,"size":%d}]}`, operation, oidOf(content), len(content))
	return replied[struct{ Objects []lfsObject }](s.t, s.apiAs(token, "POST "+lfsPath+"/objects/batch", body), http.StatusOK).Objects[0]
}

func (a lfsAction) follow(t *testing.T, method, body string) (status int, answer string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, a.Href, strings.NewReader(body))
	must(t, err)
	for name, value := range a.Header {
		request.Header.Set(name, value)
	}
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(text)
}

func TestLFSKeepsOnlyTheRightBytes(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *liveServer) {
		const content = "the right bytes"
		s.world.machine("printf saved >a.png").checkpoint()
		linked, reader := strings.HasPrefix(s.store, "s3:"), s.token("read", workspaceName)
		upload := func(sent string) (worst int) {
			actions := s.lfsBatch(s.admin, "upload", content).Actions
			wantEqual(t, "the upload goes to the bucket", !strings.HasPrefix(actions["upload"].Href, s.url), linked)
			if worst, _ = actions["upload"].follow(t, http.MethodPut, sent); worst == http.StatusOK {
				worst, _ = actions["verify"].follow(t, http.MethodPost, fmt.Sprintf(`{"oid":%q,"size":%d}`, oidOf(content), len(content)))
			}
			return worst
		}
		for _, wrong := range []string{"the wrong bytes", "the right", content + " and more"} {
			wantEqual(t, "the status for "+wrong, upload(wrong), http.StatusBadRequest)
			wantEqual(t, "then a download", s.lfsBatch(s.admin, "download", content).Error.Code, http.StatusNotFound)
		}
		wantEqual(t, "status", upload(content), http.StatusOK)
		wantEqual(t, "actions of a second upload", len(s.lfsBatch(s.admin, "upload", content).Actions), 0)
		wantEqual(t, "a second PUT", s.api("PUT "+lfsPath+"/objects/"+oidOf(content), content).status, http.StatusOK)
		for stored, byLink := range map[string]bool{content: linked, "saved": false} {
			download := s.lfsBatch(s.admin, "download", stored).Actions["download"]
			_, got := download.follow(t, http.MethodGet, "")
			wantEqual(t, "content", got, stored)
			wantEqual(t, "it comes from the bucket", !strings.HasPrefix(download.Href, s.url), byLink)
		}

		// No commit names the upload.
		wantEqual(t, "a reader's download", s.lfsBatch(reader, "download", content).Error.Code, http.StatusNotFound)
		wantEqual(t, "a reader's GET", s.apiAs(reader, "GET "+lfsPath+"/objects/"+oidOf(content), nil).status, http.StatusNotFound)
		wantEqual(t, "a reader's PUT", s.apiAs(reader, "PUT "+lfsPath+"/objects/"+oidOf("x"), "x").status, http.StatusForbidden)
		s.world.machine("").wantOutput("cairn export --git out >/dev/null 2>&1; cat out/lfs/objects/*/*/*", "saved")
	})
}

// dropUploads empties the place where LFS objects wait for their push, as collection does.
func (w *world) dropUploads() {
	w.t.Helper()
	uploads := filepath.Join(onDisk(w.store), workspaceName, "lfs")
	_, err := os.Stat(uploads)
	must(w.t, errors.Join(err, os.RemoveAll(uploads)))
}

package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/store/cloudtest"
)

func TestOnGoogleCloudStorage(t *testing.T) {
	t.Parallel()
	google, err := cloudtest.StartGoogle(t.TempDir())
	must(t, err)
	t.Cleanup(google.Close)
	liveInCloud(t, google, google.Endpoint, google.EnvAt, "GOOGLE_APPLICATION_CREDENTIALS=/no/such/file")
}

func TestOnAzureBlobStorage(t *testing.T) {
	t.Parallel()
	azure, err := cloudtest.StartAzure()
	must(t, err)
	t.Cleanup(azure.Close)
	liveInCloud(t, azure, azure.Endpoint, cloudtest.AzureEnv, "AZURE_STORAGE_KEY=d3Jvbmc=")
}

// liveInCloud takes a workspace through its life. The setting wrong takes a machine's access away.
func liveInCloud(t *testing.T, cloud cloudtest.Cloud, endpoint string, envAt func(endpoint string) []string, wrong string) {
	var linkedReads, linkedWrites, copies atomic.Int64
	front := cloudtest.Front(t, endpoint, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch linked := r.Header.Get("Authorization") == ""; {
		case linked && r.Method == http.MethodGet:
			linkedReads.Add(1)
		case linked:
			linkedWrites.Add(1)
		case r.Header.Get("x-ms-copy-source") != "", strings.Contains(r.URL.Path, "/rewriteTo/"):
			copies.Add(1)
		}
		next.ServeHTTP(w, r)
	})
	w := newWorld(t)
	bucket, err := cloud.NewBucket()
	must(t, err)
	w.store, w.env = bucket+"/agents", append(w.env, envAt(front)...)

	m := w.machine(smallProject)
	m.write("node_modules/x/large.bin", noise(1, 9<<20))
	wantContains(t, m.sh("cairn doctor"), "one winner", "straight to the bucket")
	m.wantRoundTrip().turns("echo 1 >f")
	m.restore()
	m.sh("cairn fork child")
	w.cold("--workspace", "child").wantOutput("cat f; wc -c <node_modules/x/large.bin", "1\n9437184")
	wantEqual(t, "the fork copied inside the bucket", copies.Load() > 0, true)

	stranger := w.machine("")
	wantContains(t, stranger.fails("STORE_ERROR", "restore", "--store", bucket+"-missing"), "check the name, or create it")
	stranger.extraEnv = []string{wrong}
	wantContains(t, stranger.fails("STORE_ERROR", "restore"), "access denied", "credentials")

	s := w.serve(w.sqlite())
	sandbox := s.sandbox("")
	sandbox.extraEnv = append(sandbox.extraEnv, wrong)
	pod := sandbox.pod()
	sandbox.wantTree(m.tree())
	sandbox.write("other.bin", noise(2, 2<<20))
	pod.stop(exitDone)
	wantEqual(t, "the pod read and wrote by links", linkedReads.Load() > 0 && linkedWrites.Load() > 0, true)
	w.cold().wantTree(sandbox.tree())

	w.machine("").sh("git lfs install --skip-repo && git clone -q " + s.cloneURL(s.admin) + " . && echo pixels >a.png && git lfs track a.png && git add -A && git commit -qm picture && git push -q")
	m.restore()
	m.wantOutput("cat a.png", "pixels")

	m.sh("cairn mode s3; echo 2 >f") // an archive is an upload in parts
	m.wantRoundTrip()
	m.sh("cairn verify")
}

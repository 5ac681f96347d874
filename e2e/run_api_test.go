package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

func TestFlush(t *testing.T) {
	t.Parallel()
	w, _ := newS3World(t)
	m := w.machine(smallProject)
	line := m.ownLine()
	p := m.pod()
	m.sh("echo 1 >f")
	line.Reset(nil)
	first := p.flush(http.StatusOK, `{"message":"one","turn":7}`)
	wantEqual(t, "requests", fmt.Sprint(line.Traffic().ByMethod), "map[PUT:1]")
	w.cold(first.SHA).wantTree(m.tree())
	wantEqual(t, "with no change", p.flush(http.StatusOK, "").SHA, first.SHA)

	m.sh("echo 2 >f")
	wantEqual(t, "the same turn again", p.flush(http.StatusOK, `{"turn":"7"}`).Checkpoint.Number, 2)
	w.cold().wantTree(m.tree())

	// A tag is of what is on the disk, whatever turn the call names.
	for range 2 {
		tagged := p.flush(http.StatusOK, `{"message":"two","turn":"7","tag":"v1","tagMessage":"Ship it"}`)
		wantEqual(t, "tag", tagged.Tag, "v1")
		wantEqual(t, "the tag and the commit", m.sh("cairn cat v1:f; cairn cat "+tagged.SHA+":f"), "2\n2")
	}
	wantContains(t, m.sh("cairn tag --json"), "Ship it")
	m.sh("echo 3 >f")
	p.flush(http.StatusConflict, `{"message":"three","tag":"v1"}`)
	wantEqual(t, "tag", p.flush(http.StatusOK, `{"tag":"publish/shop/1700000000"}`).Tag, "publish/shop/1700000000")
	wantList(t, "messages", messagesOf(m.log())[1:], "one", "two", "three")
	m.sh("cairn parity")
}

func TestFlushesAtOnce(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo 0 >f")
	p := m.pod("--autosave", "20ms")
	replies := make([]reply, 8)
	var group sync.WaitGroup
	for i := range replies {
		m.write(fmt.Sprint(i), []byte("x"))
		group.Go(func() { replies[i] = p.call("POST /agent/git-flush", "") })
	}
	group.Wait()
	for i, r := range replies {
		m.wantOutput(fmt.Sprint("cairn cat ", replied[flushed](t, r, http.StatusOK).SHA, ":", i), "x")
	}
}

func TestAPIRefusesBadCalls(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo 0 >f")
	p := m.pod()
	wantContains(t, fmt.Sprint(p.awaitLog("listening")["address"]), "127.0.0.1:")
	m.sh("echo 1 >f")
	for _, body := range []string{
		"{", "[]", `"text"`, "{}{}", `{"mesage":"x"}`, `{"message":1}`, `{"turn":{}}`, `{"tag":"a b"}`, `{"tag":"../x"}`, `{"tagMessage":"of no tag"}`,
		`{"turn":"` + strings.Repeat("x", 300) + `"}`, `{"message":"` + strings.Repeat("x", 1<<20) + `"}`,
	} {
		wantEqual(t, "the status for "+body[:min(len(body), 30)], p.call("POST /agent/git-flush", body).status, http.StatusBadRequest)
	}
	for _, body := range []string{"", `{"ref":1,"dry_run":true}`, `{"ref":1,"paths":["../x"]}`, `{"ref":1,"with":["all"]}`} {
		wantEqual(t, "the status for "+body, p.call("POST /agent/rollback", body).status, http.StatusBadRequest)
	}
	for _, body := range []string{"", `{"buildId":"../x"}`} {
		wantEqual(t, "the status for "+body, p.call("POST /agent/snapshots", body).status, http.StatusBadRequest)
	}
	wantEqual(t, "no such ref", p.call("POST /agent/rollback", `{"ref":9}`).status, http.StatusNotFound)
	wantEqual(t, "a command line over TCP", p.call("POST /agent/command", "{}").status, http.StatusNotFound)
	for _, route := range []string{"POST /agent/git-flush", "POST /agent/rollback", "GET /agent/status", "POST /agent/snapshots", "GET /agent/snapshots", "DELETE /agent/snapshots/b"} {
		for _, authorization := range []string{"", "Bearer", "Bearer wrong", podToken} {
			wantEqual(t, route, p.callAs(authorization, route, "").status, http.StatusUnauthorized)
		}
	}
	wantEqual(t, "checkpoints", len(m.log()), 1)
	wantEqual(t, "Basic", p.callAs("Basic "+base64.StdEncoding.EncodeToString([]byte("any:"+podToken)), "GET /agent/status", "").status, http.StatusOK)
	p.stop(exitDone)

	m.extraEnv = []string{"CAIRN_TOKEN="}
	wantContains(t, m.pod().callAs("Bearer ", "GET /agent/status", "").Message, "CAIRN_TOKEN")
}

func TestRollbackStatusAndSnapshotsOverHTTP(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine(smallProject)
	p := m.pod("--after-rollback", "cairn cat HEAD:f >>../restarts")
	m.turns("echo 1 >f")
	m.sh("echo unsaved >f")
	wantContains(t, p.call("GET /agent/status", "").body, `"mode":"git_only"`, `"degraded":false`, `"rescued":[]`, `"path":"f"`)

	made := replied[snapshot](t, p.call("POST /agent/snapshots", `{"buildId":41}`), http.StatusOK)
	old := replied[snapshot](t, p.call("POST /agent/snapshots", `{"buildId":"old","ref":2}`), http.StatusOK)
	replied[changed](t, p.call("POST /agent/rollback", `{"ref":1,"dryRun":true}`), http.StatusOK)
	safety := replied[changed](t, p.call("POST /agent/rollback", `{"ref":1}`), http.StatusOK).Safety
	m.wantOutput("cat f ../restarts", "0\n0")
	m.wantOutput("cat "+made.Path+"/f "+old.Path+"/f", "unsaved\n1")
	m.change("rollback", fmt.Sprint(safety))
	m.wantOutput("cat ../restarts", "0\nunsaved")

	wantEqual(t, "snapshots", len(replied[[]snapshot](t, p.call("GET /agent/snapshots", ""), http.StatusOK)), 2)
	wantContains(t, p.call("DELETE /agent/snapshots/41", "").body, `"released":true`)
	wantContains(t, p.call("DELETE /agent/snapshots/41", "").body, `"released":false`)
	m.sh("test ! -e " + made.Path)
	m.wantSaved()
}

func TestFailingServerNeverDegrades(t *testing.T) {
	t.Parallel()
	reports := make(chan string, 100)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			reports <- r.Method + " " + r.URL.Path + " " + r.Header.Get("Authorization")
		}
		w.WriteHeader(http.StatusInternalServerError)
	}))
	defer server.Close()
	m := newWorld(t).machine("echo 0 >f")
	p := m.pod("--server", server.URL, "--degrade-after", "1")
	wantEqual(t, "report", <-reports, "POST /api/internal/projects/shop/checkpoints/record Bearer "+podToken)
	server.Close()
	m.turns("echo 1 >f", "echo 2 >f")
	eventually(t, "a second report", func() bool {
		return p.metric(`work_duration_seconds_count{result="failed",work="report"}`) > 1
	})
	wantEqual(t, "warnings", len(p.logged("the server did not take")), 1)
	wantEqual(t, "degrades", p.metric("degrades_total"), 0)
	p.stop(exitDone)
	wantEqual(t, "the log has the token", strings.Contains(p.logText(), podToken), false)
}

func TestMetricsAndLogs(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	m := w.machine("echo 0 >f")
	p := m.pod("--degrade-after", "1")
	p.flush(http.StatusOK, "")
	wantEqual(t, "age", p.metric("undurable_change_age_seconds"), 0)
	m.sh("echo confidential-content | tee f >.env")
	eventually(t, "the change to age", func() bool { return p.metric("undurable_change_age_seconds") > 0 })
	p.flush(http.StatusOK, `{"message":"confidential-message","tag":"v1","tagMessage":"confidential-tag"}`)
	for name, want := range map[string]float64{
		"undurable_change_age_seconds": 0, "ready": 1, "degraded": 0, "fenced": 0, "checkpoint": 2, `mode{mode="git_only"}`: 1,
		`work_duration_seconds_count{result="ok",work="restore"}`: 1, `work_duration_seconds_count{result="ok",work="checkpoint"}`: 2,
		`store_requests_total{op="write"}`: float64(proxy.Traffic().ByMethod["PUT"]),
	} {
		wantEqual(t, name, p.metric(name), want)
	}
	wantAtMost(t, "bytes sent", int64(p.metric(`store_bytes_total{direction="sent"}`)), proxy.Traffic().BytesUp)

	proxy.Reset(failing("/", denied))
	m.sh("echo confidential-too >f")
	p.flush(http.StatusServiceUnavailable, `{"message":"confidential-again"}`)
	p.callAs("Bearer confidential-guess", "GET /agent/status", "")
	said := p.call("GET /metrics", "").body
	p.stop(exitNotDurable)
	for _, secret := range []string{"confidential", podToken, m.sh("echo $AWS_SECRET_ACCESS_KEY")} {
		wantEqual(t, "it gave away "+secret, strings.Contains(said+p.logText()+p.stderr.String(), secret), false)
	}
}

package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

// guarded is each route, by the least token that may call it: a scope for the workspace or, with "*", for all.
var guarded = map[string][]string{
	"any": {"GET /api/projects", "GET /api/tokens/self", "GET /api/openapi.json"},
	"read": {
		"GET @", "GET @/activity", "GET @/checkpoints", "GET @/checkpoints/1", "GET @/checkpoints/1/diff", "GET @/checkpoints/1/file?path=f", "GET @/checkpoints/1/tar",
		"GET @/checkpoints/1/tree", "GET @/git/commit/1", "GET @/git/graph", "GET @/git/status", "GET @/tags", "GET @/git/info/refs?service=git-upload-pack",
	},
	"write": {
		`POST /api/projects {"name":"shop"}`, "POST @/checkpoints", "POST @/checkpoints/1/rollback", "POST @/checkpoints/1/revert", "POST @/checkpoints/no/merge",
		`POST @/checkpoints/1/name {"name":"n"}`, `POST @/publish {"subdomain":"x"}`, `POST @/tags {"name":"t"}`, "GET @/checkpoints/1/tar?with=deps",
		"GET @/usage", "GET @/policy", "GET @/git/info/refs?service=git-receive-pack", "GET " + podRoutes + "/settings", "POST " + podRoutes + "/checkpoints/record",
		"POST " + podRoutes + "/commands/1/take", "POST " + podRoutes + "/commands/1", "GET /api/store/object?name=shop/x", "PUT /api/store/object?name=shop/x",
		"PUT /api/store/upload?name=shop/y", "POST /api/store/link?name=shop/packs/x", "POST /api/store/slots?name=shop", "GET /api/store/list?name=shop/log",
		"POST /api/store/copy?from=shop/x&name=shop/z",
	},
	"admin": {
		`PATCH @ {"labels":{}}`, `POST /api/projects {"name":"shop","mode":"s3"}`, "DELETE @/branches/no", "GET /api/audit?workspace=shop", "GET /api/tokens?workspace=shop",
		`POST /api/fleet/mode {"mode":"git_only","workspaces":["shop"]}`, `POST /api/fleet/parity {"workspaces":["shop"]}`, "DELETE /api/store/object?name=shop/x",
		"PATCH @/policy {}", `POST @/gc {"dry_run":true}`, `POST @/purge {"paths":["f"],"dry_run":true}`,
	},
	"read*":  {"GET /metrics", "GET /api/fleet/settings"},
	"write*": {`POST @/fork {"name":"copy"}`, "POST /api/store/copy?from=other/x&name=shop/w"},
	"admin*": {
		`PUT /api/fleet/settings {"default_mode":"git_only"}`, `POST /api/tokens {"scope":"read"}`, "DELETE /api/tokens/" + strings.Repeat("0", 32),
		"GET /api/audit", "GET /api/tokens", "GET /api/store/list",
	},
	// These would wait, or end the workspace, if they were let through, so only their refusals are tried.
	"admin, waits": {"DELETE @"},
	"read, waits":  {"GET @/events"},
	"write, waits": {"GET " + podRoutes + "/commands?claim=1"},
	"sandbox":      {"POST /api/tokens/renew"},
}

func TestEveryRouteNeedsItsToken(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *liveServer) {
		s.world.machine("echo 1 >f; cairn checkpoint; cairn fork other")
		expired, revoked := s.token("admin", "", "--expires-in", "1s"), s.token("admin", "")
		s.ok("DELETE /api/tokens/"+s.expect(revoked, http.StatusOK, "GET /api/tokens/self", nil).get("id"), nil)
		eventually(t, "a token to expire", func() bool { return s.apiAs(expired, "GET /api/tokens/self", nil).status == http.StatusUnauthorized })
		forged := s.sh("CAIRN_SECRET='the secret of another server' cairn token create --scope admin")
		scopes, tokens := []string{"read", "write", "admin"}, map[[2]string]string{}
		for _, scope := range scopes {
			for _, workspace := range []string{"", workspaceName, "other"} {
				tokens[[2]string{scope, workspace}] = s.token(scope, workspace)
			}
		}
		tried := map[string]bool{}
		for least, calls := range guarded {
			least, waits := strings.CutSuffix(least, ", waits")
			needed, forAll := strings.CutSuffix(least, "*")
			for _, call := range calls {
				parts := strings.SplitN(strings.Replace(call, "@", project, 1)+" ", " ", 3)
				route, body := parts[0]+" "+parts[1], strings.TrimSpace(parts[2])
				tried[document(t).patternOf(route)] = true
				for _, token := range []string{"", expired, revoked, forged, s.admin[:len(s.admin)-5]} {
					s.expect(token, http.StatusUnauthorized, route, body).has("code=UNAUTHORIZED")
				}
				for holder, token := range tokens {
					allowed := needed == "any" || slices.Index(scopes, holder[0]) >= slices.Index(scopes, needed) && (holder[1] == "" || holder[1] == workspaceName && !forAll)
					if needed == "sandbox" {
						allowed = holder[0] == "write" && holder[1] != ""
					}
					if allowed && waits {
						continue
					}
					if got := s.apiAs(token, route, body); (got.status != http.StatusForbidden) != allowed || got.status == http.StatusUnauthorized || got.status >= 500 {
						t.Errorf("%s with %s scope for %s: %d %.200s", call, holder[0], cmp.Or(holder[1], "all"), got.status, got.body)
					}
				}
			}
		}
		for answer := range document(t).answers {
			if route, found := strings.CutSuffix(answer, " default"); found && !tried[route] {
				t.Errorf("%s is not in the table", route)
			}
		}
		s.expect("", http.StatusOK, "GET /healthz", nil)
		s.expect("", http.StatusUnauthorized, "GET /api/none", nil)

		stranger := tokens[[2]string{"admin", "other"}]
		s.expect(stranger, http.StatusOK, "GET /api/projects", nil).has("projects.*.name=[other]")
		s.expect(stranger, http.StatusOK, "POST /api/fleet/parity", `{"all":true}`).has("workspaces.*.workspace=[other]")
		wantEqual(t, "roots", s.apiAs(stranger, "GET /api/store/roots", nil).body, "[\"other\"]\n")
		wantEqual(t, "one that exists, and one that does not", s.apiAs(stranger, "GET "+project, nil), s.apiAs(stranger, "GET /api/projects/none", nil))

		s = s.serve(s.db, "--log-level", "debug")
		s.expect(expired, http.StatusUnauthorized, "GET "+project, nil)
		s.ok("POST /api/tokens", `{"scope":"read"}`)
		s.expect(s.admin, http.StatusBadRequest, "DELETE /api/tokens/"+stranger, nil)
		s.api("GET "+project+"?token="+stranger, nil)
		if said := s.logText() + s.ok("GET /api/audit?limit=1000", nil).body + s.ok("GET /api/tokens", nil).body; strings.Contains(said, "eyJ") || strings.Contains(said, serverSecret) {
			t.Error("a token or the secret was logged")
		}
	})
}

func TestReadTokenGetsNothingPrivate(t *testing.T) {
	t.Parallel()
	w := newUnprivilegedWorld(t)
	m := w.machine("mkdir -p node_modules/hush; echo '*.log' >.gitignore; echo 1 | tee f >Dockerfile")
	m.turns("", "echo hush | tee .env hush.log >node_modules/hush/i.js", "echo hush 2 | tee f.log >.env; echo 2 >f")
	m.sh("echo hush >hush-locked.log; chmod 0 hush-locked.log; echo 3 >f")
	m.checkpointExits(exitIncomplete)
	s := w.serve(w.sqlite())
	token := s.token("read", workspaceName)
	wantContains(t, s.ok("GET "+project+"/checkpoints/4", nil).body, "hush-locked.log")
	routes := []string{"/api/projects", project, project + "/checkpoints", project + "/git/graph", project + "/git/commit/4"}
	for _, route := range []string{"2", "4", "2/diff", "3/diff", "4/diff?from=1", "4/tree"} {
		routes = append(routes, project+"/checkpoints/"+route)
	}
	for _, route := range routes {
		if body := s.expect(token, http.StatusOK, "GET "+route, nil).body; strings.Contains(body, "hush") || strings.Contains(body, ".env") {
			t.Errorf("%s: %s", route, body)
		}
	}
	// A private path cannot be told from one that is not there.
	for _, route := range []string{"file?path=", "tree?path=", "diff?from=1&path=", "tar?dockerfile="} {
		ask := func(path string) string {
			return strings.ReplaceAll(s.apiAs(token, "GET "+project+"/checkpoints/4/"+route+path, nil).body, path, "PATH")
		}
		for _, private := range []string{".env", "hush.log", "node_modules", "node_modules/hush/i.js"} {
			if got, want := ask(private), ask("absent"); got != want {
				t.Errorf("%s%s: got %.300q, want %.300q", route, private, got, want)
			}
		}
	}
	wantEqual(t, "a build context", s.untar(s.expect(token, http.StatusOK, "GET "+project+"/checkpoints/4/tar", nil).body), ".gitignore Dockerfile f")
}

func TestAuditLogSaysWhoChangedWhat(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *liveServer) {
		minted := s.ok("POST /api/tokens", `{"scope":"write","workspace":"shop","name":"Bo"}`)
		token, id := minted.get("token"), minted.get("id")
		m := s.sandbox("")
		m.extraEnv = append(m.extraEnv, "CAIRN_TOKEN="+token)
		m.turns("echo 1 >f", "echo 2 >f")
		s.expect(token, http.StatusOK, "POST "+project+"/checkpoints/1/rollback", nil).has("author=Bo <cairn@localhost>")
		s.expect(token, http.StatusForbidden, "PATCH "+project, `{"labels":{"a":"b"}}`)
		renewed := s.expect(token, http.StatusOK, "POST /api/tokens/renew", nil).has("id=" + id).get("token")
		s.ok("DELETE /api/tokens/"+id, nil)
		s.expect(renewed, http.StatusUnauthorized, "GET "+project, nil)
		wantEqual(t, "actions", s.paged("/api/audit", "events.*.action"), "[revoke label rollback append append mint]")
		s.ok("GET /api/audit?workspace=shop&limit=2", nil).has("events.*.actor=[Bo Bo]", "events.*.outcome=[FORBIDDEN ok]", "events.1.token="+id, "events.1.detail=1 (checkpoint 3, by way of the log)")
		for range 2 {
			s.ok("POST /api/tokens", `{"scope":"write","expires_in":60}`)
		}
		wantEqual(t, "tokens", s.paged("/api/tokens", "tokens.*.scope"), "[write write write]")
		for _, body := range []string{`{"scope":"root"}`, `{"scope":"read","workspace":""}`, `{"scope":"read","workspace":"A"}`, `{"scope":"read","expires_in":0}`, `{"scope":"read","name":"a\nb"}`} {
			s.expect(s.admin, http.StatusBadRequest, "POST /api/tokens", body)
		}
	})
}

func TestPodRenewsItsTokenThroughRestartsAndANewSecret(t *testing.T) {
	t.Parallel()
	const life, newSecret = 6 * time.Second, "the secret that comes next"
	w := newWorld(t)
	s := w.serve(w.sqlite())
	m := s.sandbox("echo 0 >f")
	first := s.token("write", workspaceName, "--expires-in", life.String())
	m.extraEnv = append(m.extraEnv, "CAIRN_TOKEN="+first)
	p, old := m.pod(), s.admin
	held := func() string { return m.sh("cat " + m.stateDir() + "/tokens/* 2>/dev/null || true") }
	rotate := func(previous string) {
		s.kill()
		s = w.serveWith([]string{"CAIRN_SECRET=" + newSecret, "CAIRN_PREVIOUS_SECRET=" + previous}, "--db", string(w.sqlite()), "--listen", strings.TrimPrefix(s.url, "http://"))
	}
	rotate(serverSecret)
	s.expect(old, http.StatusOK, "GET "+project, nil)
	before := held()
	eventually(t, "a renewal, and the first token's end", func() bool {
		return held() != before && s.apiAs(first, "GET "+project, nil).status == http.StatusUnauthorized
	})
	rotate("")
	s.expect(old, http.StatusUnauthorized, "GET "+project, nil)
	p.kill()
	p = m.pod()
	m.turns("echo 1 >f")
	w.cold().wantOutput("cat f", "1")
	wantEqual(t, "a token in the pod's log", strings.Contains(fmt.Sprint(p.logText(), &p.stderr), "eyJ"), false)
}

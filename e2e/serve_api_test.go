package e2e

import (
	"bufio"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

// untar lists the files of a tar.gz.
func (s *liveServer) untar(archive string) string {
	s.t.Helper()
	m := s.world.machine("")
	m.write("t", []byte(archive))
	return m.sh(`tar tzf t | grep -v '/$' | sed 's,^\./,,' | LC_ALL=C sort | xargs`)
}

func TestHistoryRoutes(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *liveServer) {
		const odd = "a b+%2F?#&名.txt"
		m := s.world.machine(smallProject + "; echo src >.dockerignore")
		m.turns("", "echo 1 >f; echo odd >'"+odd+"'; ln -s f link; printf x >\"$(printf 'not\\377utf8')\"", "seq 100000 >big; echo 2 >f", "echo KEY=2 >.env")
		wantEqual(t, "checkpoints", s.paged(project+"/checkpoints", "checkpoints.*.number"), "[4 3 2 1]")
		wantEqual(t, "parents", s.paged(project+"/git/graph", "nodes.*.parents"), "[[3] [2] [1] []]")
		commit := s.ok("GET "+project+"/checkpoints/2", nil).get("commit")
		s.ok("GET "+project+"/checkpoints/"+commit[:8], nil).has("number=2")
		s.ok("GET "+project+"/git/commit/"+commit, nil).has("checkpoint.number=2", "diff.files_changed=4")
		wantEqual(t, "a diff", s.paged(project+"/checkpoints/2/diff", "files.*.path"), "["+odd+` f link "not\377utf8"]`)
		capped := s.ok("GET "+project+"/checkpoints/3/diff", nil).has("additions=100001", "files.0.patch_cut=true")
		wantAtMost(t, "a capped diff", int64(len(capped.body)), 150<<10)
		wantContains(t, capped.get("files.1.patch"), "-1\n+2\n")
		wantContains(t, s.ok("GET "+project+"/checkpoints/3/diff?path=big", nil).get("files.0.patch"), "+100000\n")
		s.ok("GET "+project+"/checkpoints/3/diff?from=1&path=f&patches=false", nil).has("files.*.path=[f]", "files.0.patch=<nil>")
		s.ok("GET "+project+"/checkpoints/4/diff", nil).has("files=[]", "state_changed=1")
		wantEqual(t, "a tree", s.paged(project+"/checkpoints/1/tree", "entries.*.path"), "[.dockerignore .gitignore f src]")
		s.ok("GET "+project+"/checkpoints/main/tree?path=src", nil).has("entries.*.path=[src/a]")
		for path, want := range map[string]string{odd: "odd\n", "link": "f", "not\xffutf8": "x", `"not\377utf8"`: "x"} {
			wantEqual(t, path, s.ok("GET "+project+"/checkpoints/2/file?path="+url.QueryEscape(path), nil).body, want)
		}
		s.ok("GET "+project+"/checkpoints/2/diff?path="+url.QueryEscape(`"not\377utf8"`), nil).has("files_changed=1")
		for query, want := range map[string]string{
			"": ".dockerignore .gitignore f", "dockerignore=false": ".dockerignore .gitignore f src/a",
			"with=deps&with=state": ".dockerignore .env .gitignore f node_modules/x/i.js",
		} {
			wantEqual(t, query, s.untar(s.ok("GET "+project+"/checkpoints/1/tar?"+query, nil).body), want)
		}
		s.ok("GET "+project+"/activity?periods=1", nil).has("periods.*.checkpoints=[4]")

		s.ok("POST "+project+"/checkpoints", nil).has("created=false", "number=4", "via=log")
		s.ok("POST "+project+"/checkpoints/1/name", `{"name":"a start/名"}`)
		s.ok("GET "+project+"/checkpoints/"+url.PathEscape("a start/名"), nil).has("number=1")
		s.ok("POST "+project+"/checkpoints/1/rollback", `{"dry_run":true}`).has("dry_run=true", "created=false")
		s.ok("POST "+project+"/checkpoints/3/revert", `{"author":"Bo <bo@example.com>"}`).has("number=5", "author=Bo <bo@example.com>")
		s.ok("POST "+project+"/checkpoints/1/rollback", `{"paths":["f"],"expect":"5"}`).has("number=6")
		s.world.cold().wantOutput("cat f .env; test ! -e big", "0\nKEY=2")
		s.ok("POST "+project+"/tags", `{"name":"v1","ref":"1"}`)
		s.ok("POST "+project+"/publish", `{"subdomain":"x","ref":"2"}`).has("commit=" + commit)
		tag := s.ok("POST "+project+"/publish", `{"subdomain":"x"}`).has("checkpoint=6").get("tag")
		wantEqual(t, "tags", s.paged(project+"/tags", "tags.*.checkpoint"), "[6 2 1]")
		s.ok("GET "+project+"/git/graph", nil).has("nodes.*.published=[[x] [] [] [] [] []]", "branches.main=6", "nodes.5.tags=[v1]")
		s.ok("GET "+project+"/checkpoints/"+url.PathEscape(tag), nil).has("number=6")
		s.ok("POST "+project+"/fork", `{"name":"copy","ref":"1"}`).has("workspace=copy")
		s.world.cold("--workspace", "copy").wantOutput("cat f node_modules/x/i.js; test ! -e .env", "0\ndep")

		m.sh("echo stale >g")
		stale, template := m.checkpointExits(exitRescued).Branch, s.world.machine("echo other >f").checkpointExits(exitRescued).Branch
		s.ok("GET "+project+"/git/status", nil).has("rescued_branches=2", "published_tag="+tag, "head.number=6")
		s.ok("GET /api/projects?rescued=true", nil).has("projects.*.name=[shop]")
		s.expect(s.admin, http.StatusConflict, "POST "+project+"/checkpoints/"+url.PathEscape(template)+"/merge", nil).has("code=CONFLICT", "conflicts.0.path=f")
		s.ok("POST "+project+"/checkpoints/"+url.PathEscape(stale)+"/merge", nil).has("merged=7")
		s.ok("DELETE "+project+"/branches/"+url.PathEscape(template), nil)
		s.ok("GET "+project, nil).has("rescued=[]", "health=idle")

		for status, calls := range map[int][]string{
			http.StatusBadRequest: {
				"GET /checkpoints?limit=0", "GET /checkpoints?limit=x", "GET /checkpoints?cursor=x", "GET /tags?cursor=x", "GET /checkpoints/1/diff?cursor=-1",
				"GET /checkpoints/1/file", "GET /checkpoints/1/file?path=../x", "GET /checkpoints/1/file?path=src", "GET /checkpoints/1/tree?path=f",
				"GET /checkpoints/1/tar?format=rar", "GET /checkpoints/1/tar?with=scratch", "GET /events?after=x", "GET /activity?hours=0",
				"POST /publish", "POST /publish {", `POST /publish {"subdomain":"No Label"}`, `POST /publish {"subdomai":"x"}`, `POST /tags {"name":"a..b"}`,
				`POST /checkpoints {"name":"7"}`, `POST /checkpoints/1/rollback {"author":"a\nb"}`, `POST /checkpoints/1/rollback {"paths":["../x"]}`,
				`POST /checkpoints/1/name {"name":""}`, `POST /fork {"name":"../x"}`, `PATCH  {"labels":{"a=b":"c"}}`,
			},
			http.StatusNotFound: {
				"GET /checkpoints/99", "GET /checkpoints/0", "GET /checkpoints/%00%ff", "GET /checkpoints/1~5", "GET /git/commit/0123456789ab", "GET /checkpoints/1/diff?from=99",
				"GET /checkpoints/1/file?path=no", "GET /checkpoints/99/tar", "POST /checkpoints/99/rollback", "POST /checkpoints/no/merge", "DELETE /branches/rescued%2F1", "DELETE /branches/main", "GET /no", "PUT /tags",
			},
			http.StatusConflict:              {`POST /tags {"name":"v1","ref":"2"}`, `POST /checkpoints/1/rollback {"expect":"2"}`, `POST /fork {"name":"copy"}`, `POST /checkpoints/2/name {"name":"v1"}`},
			http.StatusRequestEntityTooLarge: {`POST /publish {"subdomain":"` + strings.Repeat("x", 1<<20) + `"}`},
		} {
			for _, call := range calls {
				parts := strings.SplitN(call+" ", " ", 3)
				if got := s.api(parts[0]+" "+project+parts[1], strings.TrimSpace(parts[2])); got.status != status || got.Code == "" || got.Message == "" {
					t.Errorf("%.80s: got %d %s, want %d", call, got.status, got.body, status)
				}
			}
		}
		s.ok("GET "+project, nil).has("checkpoints=9")
		m.sh("cairn verify")
	})
}

func TestWorkspacesAreCreatedLabelledAndListed(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *liveServer) {
		s.world.machine("echo 1 >f").checkpoint()
		for _, name := range []string{"a", "a-b", "ab", "b"} {
			s.ok("POST /api/projects", `{"name":"`+name+`","labels":{"tier":"free"}}`).has("health=new")
		}
		s.ok("PATCH /api/projects/b", `{"labels":{"tier":"","team":"名 x"}}`).has("labels=map[team:名 x]")
		s.ok("PATCH /api/projects/ab", `{"labels":{"team":"y"}}`)
		wantEqual(t, "all", s.paged("/api/projects", "projects.*.name"), "[a a-b ab b shop]")
		for query, want := range map[string]string{"label=tier=free": "[a a-b ab]", "label=tier=free&label=team=y": "[ab]", "search=b": "[a-b ab b]", "search=%25": "[]", "search=%00%ff": "[]", "mode=s3": "[]"} {
			s.ok("GET /api/projects?"+query, nil).has("projects.*.name=" + want)
		}
		for _, route := range []string{"", "/checkpoints", "/git/graph", "/tags", "/activity"} {
			s.ok("GET /api/projects/a"+route, nil)
			s.expect(s.admin, http.StatusNotFound, "GET /api/projects/none"+route, nil)
			s.expect(s.admin, http.StatusBadRequest, "GET /api/projects/..%2FA"+route, nil)
		}
		for _, route := range []string{"POST /api/projects/a/checkpoints", "POST /api/projects/none/checkpoints/1/rollback", "GET /api/projects/a/checkpoints/main/tree", "GET /api/projects/a/checkpoints/main/tar"} {
			s.expect(s.admin, http.StatusNotFound, route, nil)
		}
		s.expect(s.admin, http.StatusNotFound, "POST /api/projects/a/publish", `{"subdomain":"x"}`)
		s.expect(s.admin, http.StatusConflict, "POST /api/projects", `{"name":"shop"}`)
		s.expect(s.admin, http.StatusBadRequest, "POST /api/projects", `{"name":""}`)
		s.expect(s.admin, http.StatusBadRequest, "GET /api/projects?label=tier", nil)
	})
}

// events opens a stream. Next returns the id of the next checkpoint, or "" at the end.
func (s *liveServer) events(token, lastID string) (next func() string) {
	s.t.Helper()
	request, _ := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.url+project+"/events", nil)
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Last-Event-ID", lastID)
	response, err := http.DefaultClient.Do(request)
	must(s.t, err)
	s.t.Cleanup(func() { _ = response.Body.Close() })
	wantEqual(s.t, "the stream", fmt.Sprint(response.StatusCode, " ", response.Header.Get("Content-Type")), "200 text/event-stream")
	lines := bufio.NewScanner(response.Body)
	return func() string {
		for lines.Scan() {
			if id, found := strings.CutPrefix(lines.Text(), "id: "); found && lines.Scan() {
				wantContains(s.t, lines.Text(), `data: {"number":`+id+",")
				return id
			}
		}
		return ""
	}
}

func TestEventsTellOfEachCheckpointOnce(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *liveServer) {
		m, token := s.sandbox(""), s.token("read", workspaceName)
		m.turns("echo 1 >f", "echo 2 >f")
		fromNow, resumed := s.events(token, ""), s.serve(s.db).events(s.admin, "1")
		m.turns("echo 3 >f")
		s.world.cold().turns("echo unreported >f")
		wantList(t, "from now", []string{fromNow(), fromNow()}, "3", "4")
		wantList(t, "resumed on another replica", []string{resumed(), resumed(), resumed()}, "2", "3", "4")
		m.sh("CAIRN_TOKEN=" + s.admin + " cairn token revoke " + token)
		wantEqual(t, "after revocation", fromNow(), "")
	})
}

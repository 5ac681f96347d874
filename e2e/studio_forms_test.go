package e2e

import (
	"archive/zip"
	"html"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// rescue has a new machine save some work that main has moved on from, and returns its branch.
func (m *machine) rescue(theirs, ours string) string {
	m.t.Helper()
	other := m.cold()
	m.turns(ours)
	other.sh(theirs)
	return other.checkpointExits(exitRescued).Branch
}

func TestStudioActionsWorkAsPlainForms(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.machine("echo 1 >f; echo 1 >g; echo KEY=hush >.env")
	m.checkpoint()
	merged, dropped := m.rescue("echo theirs >f", "echo ours >f"), m.rescue("echo 1 >h", "echo 2 >g") // 3 and 5
	s := w.serve(w.sqlite())
	r := s.reader(s.admin)
	do := func(status int, action, form string, parts ...string) {
		t.Helper()
		body, _ := r.want(status, "POST "+studio+"/do/"+action, form)
		wantContains(t, html.UnescapeString(body), parts...)
	}
	wantContains(t, r.page("/?only=rescued"), "2 rescued branches")
	wantContains(t, r.page("/?only=degraded"), "No workspace matches")
	wantContains(t, r.page(studio+"/compare?to="+dropped), "1 file changed", `name="from" value="2"`)
	wantContains(t, r.page(studio+"/compare?pick=4&pick=1"), "2 files changed")
	wantContains(t, r.page(studio+"/find?ref=%233"), merged)

	do(http.StatusConflict, "merge?ref="+merged, "", "conflicts with other work in 1 file", `name="prefer"`)
	do(http.StatusOK, "merge?ref="+merged, "prefer=theirs", "Merged "+merged)
	do(http.StatusOK, "drop?ref="+dropped, "", "Dropped "+dropped)
	do(http.StatusConflict, "revert?ref=4", "expect=4", "new turn arrived", `name="expect" value="6"`)
	do(http.StatusOK, "revert?ref=4", "expect=6", "Reverted #4")
	w.cold().wantOutput("cat f g; ls", "theirs\n1\nf\ng")
	wantWithout(t, r.page(studio), "Rescued work", `id="notice"`)

	do(http.StatusBadRequest, "name?ref=2", "name=main", "would be taken for a branch")
	do(http.StatusOK, "name?ref=2", "name=good+one", "Named #2")
	do(http.StatusOK, "publish?ref=2", "name=shop", "Published · shop")
	do(http.StatusConflict, "fork?ref=2", "name="+workspaceName, `role="alert"`)
	do(http.StatusOK, "fork?ref=good+one", "name=copy", "Forked from")
	w.cold("-w", "copy").wantOutput("cat f; ls -A", "ours\nf\ng")

	for query, want := range map[string]string{"": "f g", "?with=state": ".env f g"} {
		body := r.page(studio + "/archive/2" + query)
		archive, err := zip.NewReader(strings.NewReader(body), int64(len(body)))
		must(t, err)
		var names []string
		for _, file := range archive.File {
			names = append(names, file.Name)
		}
		wantEqual(t, "the archive", strings.Join(names, " "), want)
	}
	for _, path := range []string{"/checkpoints/99", "/files/1/none", "/files/1/.env", "/raw/1/.env", "/do/sync", "/unsaved", "/nothing", "-not"} {
		r.want(http.StatusNotFound, "GET "+studio+path, "")
	}
	for _, path := range []string{"?from=x", "/checkpoints/1?skip=-1", "/checkpoints/1?path=../x", "/archive/1?format=rar", "?%zz"} {
		r.want(http.StatusBadRequest, "GET "+studio+path, "")
	}
}

// Every link on every page that a token is shown must lead to a page.
func TestStudioShowsEachTokenOnlyWhatItMayUse(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.machine("mkdir d node_modules; echo 1 >d/f; : >empty; ln -s d/f link; printf '\\0' >binary; echo hush >.env; echo hush >node_modules/hidden.js; echo '{}' >package.json")
	m.checkpoint()
	m.rescue("echo 2 >d/f", "mv d/f d/g; chmod +x empty; rm binary; echo hush hush >.env")
	s := w.serve(w.sqlite(), "--rate", "10000")
	links := regexp.MustCompile(`href="(/w/[^"#]*)"`)
	for scope, actions := range map[string]string{"read": "", "write": "checkpoint download merge name publish revert rollback", "admin": "checkpoint download drop merge name publish revert rollback"} {
		r, seen, offered := s.reader(s.token(scope, workspaceName)), map[string]bool{}, map[string]bool{}
		for queue := []string{studio}; len(queue) > 0; queue = queue[1:] {
			body := r.page(queue[0])
			wantWithout(t, body, "hush", "hidden.js", ".env")
			for _, match := range links.FindAllStringSubmatch(body, -1) {
				link := html.UnescapeString(match[1])
				if !seen[link] && !strings.Contains(link, "view=split") {
					seen[link], queue = true, append(queue, link)
				}
				if _, action, isAction := strings.Cut(strings.Split(link, "?")[0], "/do/"); isAction {
					offered[action] = true
				}
			}
		}
		wantEqual(t, "the actions of "+scope, strings.Join(slices.Sorted(maps.Keys(offered)), " "), actions)
		wantContains(t, r.page(studio+"/checkpoints/2"), "1 private path")
		r.want(http.StatusForbidden, "GET /w/other", "")
	}
	r := s.reader(s.token("read", ""))
	for _, action := range strings.Fields("checkpoint rollback revert merge drop name publish fork") {
		r.want(http.StatusForbidden, "POST "+studio+"/do/"+action+"?ref=1", "name=x")
	}
	r.want(http.StatusForbidden, "GET "+studio+"/archive/1?with=state", "")
	wantEqual(t, "checkpoints", len(m.log()), 3)
}

func TestStudioSessions(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.machine("echo 1 >f")
	m.turns("", "echo 2 >f")
	s := w.serve(w.sqlite(), "--log-level", "debug")
	r, token := newReader(t, s.url), s.token("write", "")
	for _, route := range []string{"GET /", "GET " + studio, "GET " + studio + "/events", "GET " + studio + "/raw/1/f", "GET /nothing", "GET /enter?code=", "POST " + studio + "/do/rollback?ref=1", "POST /sign-in?token=" + token} {
		body, response := r.want(http.StatusUnauthorized, route, "", "Authorization", "Bearer "+token)
		wantContains(t, body, "Sign in to Studio")
		wantContains(t, response.Header.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self';")
	}
	_, response := r.want(http.StatusOK, "POST /sign-in", "token="+token+"&next="+url.QueryEscape("//127.0.0.1:1/"))
	wantEqual(t, "where it led", response.Request.URL.String(), s.url+"/")
	cookie := response.Request.Response.Cookies()[0]
	wantEqual(t, "the cookie is out of reach", cookie.HttpOnly && cookie.SameSite == http.SameSiteLaxMode, true)
	wantEqual(t, "the API, to a session's text", s.apiAs(cookie.Value, "GET "+project, nil).status, http.StatusUnauthorized)
	r.want(http.StatusUnauthorized, "GET "+project, "")

	for _, header := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://127.0.0.1:1"}, {"Origin", "null"}} {
		r.want(http.StatusForbidden, "POST "+studio+"/do/rollback?ref=1", "", header...)
	}
	r.page(studio + "/do/rollback?ref=1")
	wantEqual(t, "checkpoints", len(m.log()), 2)

	replica := w.serve(s.db, "--rate", "1")
	other := replica.reader(token)
	eventually(t, "the rate limit", func() bool {
		response, err := other.client.Get(replica.url + "/nothing")
		must(t, err)
		defer response.Body.Close()
		return response.StatusCode == http.StatusTooManyRequests
	})

	s.sh("CAIRN_SERVER=" + s.url + " CAIRN_TOKEN=" + s.admin + " cairn token revoke " + token)
	r.want(http.StatusUnauthorized, "GET "+studio, "")
	r = s.reader(s.admin)
	r.want(http.StatusUnauthorized, "POST /sign-out", "")
	wantWithout(t, s.logText(), token, s.admin, cookie.Value)
}

func TestALinkOfUISignsInOnce(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo 1 >f")
	u := m.ui()
	first, second, link := newReader(t, u.URL), newReader(t, u.URL), strings.TrimPrefix(u.Link, u.URL)
	wantContains(t, first.page(link), "No checkpoints yet")
	body, _ := second.want(http.StatusUnauthorized, "GET "+link, "")
	wantContains(t, body, "That link has been used")
	body, _ = second.want(http.StatusUnauthorized, "POST /sign-in", "")
	wantWithout(t, body, "code=")
	m.checkpoint()
	_, link, _ = strings.Cut(u.logText(), u.URL)
	wantContains(t, second.page(strings.TrimSpace(link)), "1 checkpoint")
}

func TestStudioShowsADegradedPodAlsoWhileTheStoreIsDown(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	s := w.serve(w.sqlite())
	m := s.reporting("echo 0 >f")
	line := m.ownLine()
	m.pod("--patience", "300ms")
	s.awaitAttached()
	r := s.reader(s.admin)
	line.Reset(failing("/", denied))
	m.sh("echo 1 >f")
	m.checkpointExits(exitNotDurable)
	eventually(t, "the warning", func() bool { return strings.Contains(r.page(studio), "Saves are not reaching the store") })
	wantContains(t, r.page(studio), "1 capture waiting")
	proxy.Reset(failing("/", denied))
	wantContains(t, r.page("/?only=degraded"), "what the server last knew", `<tr class="bad">`)
	r.want(http.StatusServiceUnavailable, "GET "+studio, "")
}

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/cairn-workspaces/cairn/internal/browsertest"
)

const studio = "/w/" + workspaceName

// tab is a page in a Chromium of its own.
type tab struct {
	t   *testing.T
	ctx context.Context
}

// newTab fails its test if a script throws, or if the content security policy has to stop anything.
func newTab(t *testing.T) *tab {
	t.Helper()
	ctx, stop, err := browsertest.Start(context.WithoutCancel(t.Context()))
	must(t, err)
	b, messages, read := &tab{t, ctx}, chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(read)
		for message, err := range messages {
			if err == nil && (message.Type == chromedp.ConsoleException || message.Source == "security") {
				t.Errorf("the console says: %s", message.Text)
			}
		}
	}()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the browser shows:\n%s", b.value(`location.href + "\n" + document.body.innerText.replace(/\s+/g, " ").slice(0, 1500)`))
		}
		stop()
		<-read
	})
	return b
}

// signedIn returns a tab that has signed in on its way to a page.
func (s *liveServer) signedIn(token, path string) *tab {
	s.t.Helper()
	b := newTab(s.t)
	b.visit(s.url + path)
	b.fill("[name=token]", token)
	b.click("button", "Sign in")
	b.await(`location.pathname + location.search == %q && !document.querySelector("[name=token]")`, path)
	return b
}

func (b *tab) visit(address string) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, chromedp.Navigate(address)))
}

// value is empty if the script fails, as it does while a page is being left.
func (b *tab) value(script string) string {
	ctx, cancel := context.WithTimeout(b.ctx, 20*time.Second)
	defer cancel()
	value, _ := chromedp.Run(ctx, chromedp.Evaluate[string](`document.readyState == "complete" ? String(`+script+`) : ""`))
	return value
}

func (b *tab) await(format string, args ...any) {
	b.t.Helper()
	script := fmt.Sprintf(format, args...)
	eventually(b.t, script, func() bool { return b.value("!!("+script+")") == "true" })
}

// finding is a script for the first element that matches and holds a text.
func finding(selector, text string) string {
	return fmt.Sprintf(`[...document.querySelectorAll(%q)].find(e => e.textContent.includes(%q))`, selector, text)
}

func (b *tab) see(selector, text string) {
	b.t.Helper()
	b.await("%s", finding(selector, text))
}

func (b *tab) click(selector, text string) {
	b.t.Helper()
	b.await("(e => e && !e.disabled && (setTimeout(() => e.click()), true))(%s)", finding(selector, text))
}

func (b *tab) fill(selector, text string) {
	b.t.Helper()
	b.await(`(e => e && (e.value = %q, e.dispatchEvent(new Event("input", {bubbles: true}))))(%s)`, text, finding(selector, ""))
}

func (b *tab) press(keys string) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, chromedp.KeyEvent(keys)))
}

// confirm sends the form that is shown, and waits for what the next page says of it.
func (b *tab) confirm(notice string) {
	b.t.Helper()
	b.click("#confirm", "")
	b.see("#notice", notice)
}

// liveStudio is a run of `cairn ui`.
type liveStudio struct {
	*livePod
	URL, Link string
	// handed is what it gave the browser to open.
	handed string
}

func (m *machine) ui() *liveStudio {
	m.t.Helper()
	out, browser := filepath.Join(m.home, "ui.out"), filepath.Join(m.home, "browser")
	must(m.t, os.WriteFile(browser+".sh", []byte(`printf %s "$*" >"$0.part"; mv "$0.part" "$0.args"`), 0o600))
	m.sh(fmt.Sprintf(`{ echo '#!/bin/sh'; cat %[1]s.sh; } >%[1]s; chmod +x %[1]s`, browser)) // a file that this process wrote may still be open in a child
	u := &liveStudio{livePod: &livePod{logFile: out + ".err"}}
	u.process = &process{machine: m, cmd: m.shell(m.t.Context(), fmt.Sprintf("BROWSER=%s TMPDIR=%s exec cairn --json ui >%[3]s 2>%[3]s.err", browser, m.home, out))}
	u.cmd.SysProcAttr.Setsid = true
	u.launch()
	eventually(m.t, "cairn ui to start", func() bool {
		greeting, _ := os.ReadFile(out)
		handed, _ := os.ReadFile(browser + ".args")
		u.handed = string(handed)
		return json.Unmarshal(greeting, u) == nil && u.handed != ""
	})
	return u
}

// reader keeps cookies as a browser does, and runs no script.
type reader struct {
	t      *testing.T
	client http.Client
	url    string
}

func newReader(t *testing.T, address string) *reader {
	jar, _ := cookiejar.New(nil)
	return &reader{t, http.Client{Jar: jar}, address}
}

func (s *liveServer) reader(token string) *reader {
	s.t.Helper()
	r := newReader(s.t, s.url)
	r.want(http.StatusOK, "POST /sign-in", "token="+url.QueryEscape(token))
	return r
}

// want calls a route with a form, and with headers given as names and values. It follows redirects.
func (r *reader) want(status int, route, form string, headers ...string) (string, *http.Response) {
	r.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(r.t.Context(), method, r.url+path, strings.NewReader(form))
	must(r.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := r.client.Do(request)
	must(r.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(r.t, err)
	if _, main, _ := strings.Cut(string(body), "<main"); response.StatusCode != status {
		r.t.Fatalf("%s: status %d, want %d\n%s", route, response.StatusCode, status, main)
	}
	return string(body), response
}

func (r *reader) page(path string) string {
	r.t.Helper()
	body, _ := r.want(http.StatusOK, "GET "+path, "")
	return body
}

func wantWithout(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if i := strings.Index(text, part); i >= 0 {
			t.Errorf("found %q in: %s", part, text[max(i-100, 0):min(i+200, len(text))])
		}
	}
}

func (b *tab) resize(width, height int64) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, chromedp.EmulateViewport(width, height)))
}

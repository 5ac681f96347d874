package e2e

import (
	"bytes"
	"image"
	"image/png"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestStudioShowsATurnArriveAndRollsThePodBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.serve(w.sqlite())
	m := s.sandbox(`echo 'const title = "old bytes";' >app.js; echo 1 >other`)
	m.pod()
	s.awaitAttached()
	b := s.signedIn(s.admin, "/")
	b.fill("[name=q]", "nothing like it")
	b.see("h2", "No workspace matches")
	b.fill("[name=q]", workspaceName[1:])
	b.click(".workspaces a", workspaceName)
	b.see(".history .health", "Pod attached")

	b.click("#pick-1", "")
	m.sh(`echo 'const title = "new bytes";' >app.js; echo 2 >other`)
	m.checkpoint("-m", "Change the title")
	b.see("#turn-2", "+2 −2")
	b.await(`document.getElementById("pick-1").checked`)

	b.press("j")
	b.await(`document.activeElement.id == "open-2"`)
	b.press("\r")
	b.see("h1", "Change the title")
	b.see("#f1 del mark", "old")
	b.see("#f1 ins .sk", "const")
	b.press("v")
	b.await(`document.querySelector("#f1 .split del + b + ins mark")?.textContent == "new"`)

	b.press("[")
	b.see("h1", "#1")
	b.press("r")
	b.see("dialog[open]", "2 files will change")
	b.click("dialog summary", "app.js")
	b.see("dialog ins", "old bytes")
	m.wantOutput("cat other", "2")
	b.confirm("Rolled back to #1")
	m.wantOutput("cat app.js other", "const title = \"old bytes\";\n1")

	b.click("#notice button", "Undo")
	b.see("#notice", "Reverted #3")
	m.wantOutput("cat other", "2")

	b.visit(s.url + studio + "/checkpoints/2")
	b.click("#f2 a", "Roll back")
	b.confirm("Rolled other back to #1")
	m.wantOutput("cat app.js other", "const title = \"new bytes\";\n1")

	s.shutDown() // with the page's stream open
	wantEqual(t, "requests cut off", len(s.logged("requests in flight")), 0)
	b.await(`document.querySelector(".offline").checkVisibility()`)
	s.restart()
	m.turns("echo 3 >other")
	b.see("#turn-6", "other")
	b.await(`!document.querySelector(".offline").checkVisibility()`)
}

func TestStudioKeepsWhatAnAgentWroteAsText(t *testing.T) {
	t.Parallel()
	const (
		markup = `"'><img src=x class=planted onerror=planted=1>`
		script = `<script class="planted">planted = 1</script>`
		svg    = `<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7" onload="top.planted = 1">` + script + `</svg>`
	)
	w := newWorld(t)
	m := w.machine("mkdir dir")
	save := func(side int) {
		var picture bytes.Buffer
		must(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, side, side))))
		more := strings.Repeat("<!-- more -->", side)
		m.write("a.png", picture.Bytes())
		m.write("a.svg", []byte(svg+more))
		m.write("dir/"+markup+" #?%.html", []byte(script+more+"\u202e\n"))
		m.checkpoint("-m", markup+"\n\n"+script, "--name", markup+more, "--turn", markup+more, "--meta", "k="+markup, "--author", `"'&amp; <a@example.com>`)
	}
	save(3)
	save(5)
	s := w.serve(w.sqlite())
	b := s.signedIn(s.admin, studio)
	file := "dir/" + url.PathEscape(markup+" #?%.html")
	for _, page := range []string{
		"", "/checkpoints/2", "/checkpoints/2?view=split", "/compare?from=1&to=2", "/files/2/dir", "/files/2/" + file, "/files/2/a.svg",
		"/do/rollback?ref=1", "/do/name?ref=1&name=" + url.QueryEscape(markup), "/checkpoints/" + url.PathEscape(markup),
	} {
		b.visit(s.url + studio + page)
		b.see("main", "<img src=x")
		wantEqual(t, "what "+page+" let through", b.value(`[window.planted, document.querySelectorAll(".planted").length]`), ",0")
	}
	b.visit(s.url + studio + "/checkpoints/2")
	b.await(`[...document.images].map(i => (i.loading = "eager", i.naturalWidth)) == "3,5,7,7"`)
	b.see("ins .unseen", "U+202E")
	b.click("#f3 a", "View")
	b.see(".code.plain", script)

	r := s.reader(s.admin)
	for path, mediaType := range map[string]string{"a.svg": "image/svg+xml", file: "application/octet-stream"} {
		body, response := r.want(200, "GET "+studio+"/raw/2/"+path, "")
		wantContains(t, body, script)
		wantEqual(t, "the type of "+path, response.Header.Get("Content-Type"), mediaType)
		wantContains(t, response.Header.Get("Content-Disposition"), "attachment")
		wantContains(t, response.Header.Get("Content-Security-Policy"), "sandbox;")
		wantEqual(t, "sniffing", response.Header.Get("X-Content-Type-Options"), "nosniff")
	}
}

func TestStudioLoadsLongDiffsLaterAndFitsAPhone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.machine("for i in $(seq 100 220); do seq 20 >f$i; done; seq 900 >large")
	m.checkpoint()
	m.turns(`for f in f*; do echo "the end of $f" >>$f; done; seq 1000 1900 >large`)
	s := w.serve(w.sqlite())
	b := s.signedIn(s.admin, studio+"/checkpoints/2")
	wantEqual(t, "the last diffs are there", b.value(`!!document.querySelector("#f121 .code, #f122 .code")`), "false")
	b.click(".tree a", "f220")
	b.see("#f121 ins", "the end of f220")
	b.click("#f121 .gap", "17 unchanged lines")
	b.await(`document.querySelectorAll("#f121 .code > div").length == 21`)
	b.click("#f122 a", "Show the diff")
	b.see("#f122 ins", "1900")
	b.fill("[data-filter]", "f21")
	b.await(`document.querySelectorAll(".file:not([hidden])").length == 10`)

	b.click("[data-theme-switch]", "")
	b.await(`document.documentElement.dataset.theme == "dark"`)
	b.resize(360, 700)
	for _, page := range []string{"/", studio, studio + "/checkpoints/2?view=split", studio + "/compare", studio + "/files/2/", studio + "/do/rollback?ref=1"} {
		b.visit(s.url + page)
		wantEqual(t, "the width and theme of "+page, b.value(`[document.documentElement.scrollWidth <= 360, getComputedStyle(document.body).colorScheme]`), "true,dark")
	}
}

func TestUIChangesItsDirectoryWithAndWithoutAPod(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.machine("echo 1 >f").checkpoint()
	m := w.machine("echo 1 >f")
	m.extraEnv = []string{"CAIRN_WORKSPACE=", "CAIRN_AUTHOR=Ada <ada@example.com>"}
	u, b := m.ui(), newTab(t)
	wantWithout(t, u.handed, "code", u.URL)
	b.visit(u.handed)
	b.click("button", "Make the first checkpoint")
	b.see("#turn-1", "Ada")
	wantEqual(t, "the address's query", b.value(`location.origin + location.search + location.hash`), u.URL)
	home := b.value("location.href")

	m.sh("echo 2 >f")
	b.click("#unsaved a", "")
	b.see(".code ins", "2")
	b.click("#f1 a", "Roll back")
	b.confirm("Unsaved work was kept as #2")
	m.wantOutput("cat f", "1")

	p := m.pod("--after-rollback", "touch ../ran")
	b.see(".history .health", "Pod attached")
	b.click("#back-2", "")
	b.confirm("Rolled back to #2")
	m.wantOutput("cat f", "2")
	m.awaitFile("../ran")
	p.stop(exitDone)

	b.visit(home + "/checkpoints/4")
	b.click("a", "Fork")
	b.fill("dialog [name=name]", "copy")
	b.confirm("Forked from")
	b.click("#save", "")
	m.sh("echo 3 >f")
	b.confirm("Nothing has changed since #1") // a fork is not the directory
	b.visit(u.URL)
	b.await(`document.querySelectorAll(".workspaces tbody tr").length == 2`)
	b.visit(u.URL + studio)
	b.see("main", "shows only its directory")

	must(t, os.Rename(w.store, w.store+".away"))
	m.checkpointExits(exitNotDurable, "-m", "While it was away")
	b.visit(home)
	b.see(".page-outage .turn", "While it was away")
	must(t, os.Rename(w.store+".away", w.store))
	b.see(".history .turn", "not yet durable")

	u.signal(syscall.SIGINT)
	u.wantExit(exitDone)
	left, _ := filepath.Glob(filepath.Join(m.home, "cairn-ui-*"))
	wantList(t, "what it left behind", left)
}

func TestUIPreviewsAMergeAgainForTheSideThatIsChosen(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo 1 >f; echo 1 >g")
	m.checkpoint()
	branch := m.rescue("echo theirs >f; echo theirs >g", "echo ours >f")
	b := newTab(t)
	b.visit(m.ui().Link)
	b.click(".rescued a", "Merge")
	b.see("dialog", "conflicts with other work in 1 file")
	b.click("#theirs", "")
	b.see("dialog", "2 files will change")
	b.click("#ours", "")
	b.see("dialog", "1 file will change")
	m.wantOutput("cat f g", "ours\n1")
	b.confirm("Merged " + branch)
	m.wantOutput("cat f g", "ours\ntheirs")
	b.click("#notice button", "Undo")
	b.see("#notice", "Reverted #4")
	m.wantOutput("cat f g", "ours\n1")
}

package e2e

import (
	"fmt"
	"net/http"
	"testing"
)

func TestAutosave(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"--poll=false", "--poll"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			w, _ := newS3World(t)
			m := w.machine(smallProject)
			line := m.ownLine()
			p := m.pod(how, "--autosave", "100ms", "--autosave-state", "300ms")
			for _, script := range []string{"echo 1 >f; mkdir -p a/b; echo 2 >a/b/c", "mv a z; echo 3 >z/b/c", "echo patched >node_modules/x/i.js", "echo line >>dev.log"} {
				m.sh(script)
				m.awaitStored()
			}
			wantEqual(t, "checkpoints", len(w.machine("").log()), 1)
			wantEqual(t, "a turn after autosaves is created", m.checkpoint().Created, true)
			wantEqual(t, "polling", p.metric("polling") == 1, how == "--poll")

			p.awaitMetric("undurable_change_age_seconds", 0)
			line.Reset(nil)
			m.sh("cat f src/a; mkdir -p node_modules/../src; sleep 1")
			wantEqual(t, "requests when idle", line.Traffic().Requests, 0)
			p.awaitMetric("undurable_change_age_seconds", 0)
		})
	}
}

func TestStateAloneIsSavedLessOften(t *testing.T) {
	t.Parallel()
	w, _ := newS3World(t)
	m := w.machine(smallProject + "; touch dev.log")
	line := m.ownLine()
	p := m.pod("--autosave", "100ms")
	line.Reset(nil)
	m.sh("for i in 1 2 3 4 5; do echo $i >>dev.log; sleep 0.1; done")
	eventually(t, "the change to age", func() bool { return p.metric("undurable_change_age_seconds") > 0.5 })
	wantEqual(t, "requests", line.Traffic().Requests, 0)
	m.sh("echo 1 >f")
	m.awaitStored()
}

func TestNpmInstallDuringAutosaves(t *testing.T) {
	t.Parallel()
	w, _ := newS3World(t)
	registry := w.machine(`for p in a b c d; do mkdir -p package/lib; seq 150 | split -l 1 - package/lib/$p
		echo "#!/bin/sh" >package/cli; echo "{\"name\":\"$p\",\"version\":\"1.0.0\",\"bin\":{\"$p\":\"cli\"}}" >package/package.json
		tar czf $p.tgz package; rm -r package; done`)
	m := w.machine(`echo '{"name":"app"}' >package.json`)
	p := m.pod("--autosave", "40ms")
	npm := "npm --offline --no-audit --no-fund --no-update-notifier --registry http://127.0.0.1:1 "
	m.sh(npm + "install " + registry.dir + "/*.tgz; " + npm + "uninstall b")
	m.awaitStored()
	wantEqual(t, "degrades", p.metric("degrades_total"), 0)
	p.kill()
	w.cold().wantOutput("ls node_modules/.bin; ls node_modules/d/lib | wc -l", "a\nc\nd\n150")
}

func TestCommandsGoThroughThePod(t *testing.T) {
	t.Parallel()
	w, _ := newS3World(t)
	m := w.machine(smallProject)
	p := m.pod()
	bare := func(script string) string {
		return m.sh(`env -i HOME="$HOME" PATH="$PATH" AWS_EC2_METADATA_DISABLED=true AWS_ENDPOINT_URL=http://127.0.0.1:1 sh -ec '` + script + "'")
	}
	bare(`cd src; echo 21 >>a; CAIRN_AUTHOR="Bo <bo@example.com>" cairn checkpoint -m first`)
	wantContains(t, bare("cairn show; cairn status; cd src; cairn status ../.env"), "Bo", "+21", "`cairn run` is live", "state")
	wantEqual(t, "cat", bare("cairn cat 1:f"), "0")
	wantContains(t, bare(`cairn show 99 2>&1 || echo "exit $?"`), "99", "exit 1")
	m.write("large.bin", noise(1, 3<<20))
	bare("cairn checkpoint; cairn cat HEAD:large.bin | cmp - large.bin; cd src; cairn rollback 1 a; test $(wc -l <a) = 20")
	wantContains(t, m.fails("CONFLICT", "run"), "live")
	wantEqual(t, "the pod's checkpoint", p.metric("checkpoint"), 4)

	p.kill() // its socket stays
	m.sh("echo 1 >f")
	m.wantRoundTrip()
	m.pod()
	bare("echo 2 >f; cairn checkpoint")
	m.wantSaved()
}

func TestProgramWritesBesideThePod(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.machine(smallProject)
	p := m.pod("--autosave", "50ms")
	// Without the socket a command does the work itself, as a user of the Go API does.
	m.sh("find " + m.stateDir() + " -type s -delete")
	for turn := range 3 {
		m.sh(fmt.Sprint("echo beside ", turn, " >f"))
		wantEqual(t, "number", m.checkpoint().Number, 2*turn+2)
		m.sh(fmt.Sprint("echo through ", turn, " >g"))
		wantEqual(t, "number", p.flush(http.StatusOK, "").Checkpoint.Number, 2*turn+3)
	}
	m.change("rollback", "2")
	p.stop(exitDone)
	m.wantOutput("cat f; test ! -e g", "beside 0")
	wantList(t, "rescued", m.status().Rescued)
	m.wantSaved()
}

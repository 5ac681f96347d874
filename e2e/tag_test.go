package e2e

import (
	"fmt"
	"regexp"
	"testing"
	"time"
)

type tag struct {
	Name       string    `json:"tag"`
	Commit     string    `json:"commit"`
	Object     string    `json:"object"`
	Checkpoint int       `json:"checkpoint"`
	Created    bool      `json:"created"`
	CreatedAt  time.Time `json:"created_at"`
}

func (m *machine) tag(args ...string) tag {
	m.t.Helper()
	return answer[tag](m.start(args...), exitDone)
}

func TestTagsNeverMove(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo 1 >f")
	first := m.tag("tag", "v1")
	m.turns("echo 2 >f")
	m.fails("NAME_TAKEN", "tag", "v1")
	m.fails("NAME_TAKEN", "tag", "v1/beta")
	m.fails("NAME_TAKEN", "checkpoint", "--name", "v1")
	first.Created = false
	wantEqual(t, "the same tag again", m.tag("tag", "v1", "1"), first)
	stranger := m.machine("")
	wantEqual(t, "checkpoint", stranger.tag("tag", "old", "v1").Checkpoint, 1)
	stranger.restore()
	stranger.wantOutput("cat f; cairn cat old:f", "2\n1")

	m.turns("echo 3 >f")
	stranger.sh("echo stale >f")
	wantEqual(t, "code", answer[failure](stranger.start("publish", "shop"), exitRescued).Code, "RESCUED")
	wantEqual(t, "tags", len(answer[[]tag](m.start("tag"), exitDone)), 2)
}

func TestPublishesAtOnceAllSucceed(t *testing.T) {
	t.Parallel()
	w, _ := newS3World(t)
	m := w.machine("echo 1 >f")
	var running []*process
	for _, publisher := range []*machine{m, m.wantRoundTrip(), w.cold()} {
		running = append(running, publisher.start("publish", "shop"), publisher.start("publish", "shop"))
	}
	names := map[string]bool{}
	for _, p := range running {
		made := answer[tag](p, exitDone)
		names[made.Name] = true
		wantEqual(t, made.Name+" is well formed", regexp.MustCompile(`^publish/shop/\d{10}$`).MatchString(made.Name), true)
		m.wantOutput("cairn cat "+made.Name+":f", "1")
	}
	wantEqual(t, "tags", len(names), len(running))
	m.wantSaved()
}

func TestTagAndMergeIdsAreStockGits(t *testing.T) {
	t.Parallel()
	const author = "Ada <ada@example.com>"
	m, _, branch := diverged(t, "touch ours", "touch theirs")
	m.change("merge", branch, "-m", "Both", "--author", author)
	made := m.tag("tag", "v1", "-m", "First", "--author", author)
	log := answer[[]tag](m.start("log"), exitDone)
	// Git has neither parent, so it is given the objects' text.
	m.wantOutput(fmt.Sprintf(`git init -q; git add -A
		printf 'tree %%s\nparent %s\nparent %s\nauthor %[3]s %[4]d +0000\ncommitter %[3]s %[4]d +0000\n\nBoth\n' $(git write-tree) | git hash-object -w -t commit --stdin
		GIT_COMMITTER_DATE='%d +0000' git tag -am First v1 %s; git rev-parse v1`,
		log[2].Commit, log[1].Commit, author, log[0].CreatedAt.Unix(), made.CreatedAt.Unix(), made.Commit), made.Commit+"\n"+made.Object)
}

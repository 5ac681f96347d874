package cli

import (
	"io"
	"testing"
)

func TestLengthsOfTime(t *testing.T) {
	for _, c := range []struct {
		command           []string
		flag, typed, want string // want is empty for a refusal
	}{
		{[]string{"serve"}, "gc-every", "0", "0"},
		{[]string{"serve"}, "stop-timeout", "0", ""},
		{[]string{"run"}, "autosave", "90s", "1m30s"},
		{[]string{"run"}, "handover", "600s", "10m"},
		{[]string{"token", "create"}, "expires-in", "90d", "90d"},
		{[]string{"snapshot", "sweep"}, "older-than", "48h", "2d"},
		{[]string{"parity"}, "since", "10h", "10h"},
		{[]string{"wait"}, "timeout", "-1s", ""},
	} {
		command, _, err := newApp(nil, io.Discard, io.Discard).root().Find(c.command)
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		if flags := command.Flags(); flags.Set(c.flag, c.typed) == nil {
			if got = flags.Lookup(c.flag).Value.String(); c.command[0] == "serve" && completeFlags(flags) != nil {
				got = ""
			}
		}
		if got != c.want {
			t.Errorf("%s --%s %s: got %q, want %q", c.command, c.flag, c.typed, got, c.want)
		}
	}
}

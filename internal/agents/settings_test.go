package agents

import (
	"bytes"
	"encoding/json"
	"testing"
)

// FuzzSettings checks that no layout of a file makes an edit break it.
func FuzzSettings(f *testing.F) {
	f.Add(`{"a":1,"hooks":{"Stop":[{"hooks":[{"command":"cairn hook"},{"command":"make"}]}]}}`)
	f.Add("// a\r\n{\r\n\t\"hooks\": { // b\r\n\"Stop\": [ // c\r\n{\"hooks\":[ // d\r\n{\"command\":\"cairn hook\"} /* e */ ,]}],},\r\n} // f")
	f.Fuzz(func(t *testing.T, original string) {
		format, call := all[0].format, call{agent: "claude", dir: "/opt/bin"}
		added, _, err := format.add([]byte(original), call)
		if err != nil {
			return
		}
		again, _, err := format.add(added, call)
		if err != nil || !bytes.Equal(again, added) || !format.has(added) {
			t.Fatalf("the install gave %q, and a second %q: %v", added, again, err)
		}
		removed, _, err := format.remove(added)
		if err == nil {
			_, err = parse(removed)
		}
		if err != nil || !format.has([]byte(original)) && format.has(removed) {
			t.Fatalf("the uninstall gave %q: %v", removed, err)
		}
		if json.Valid([]byte(original)) && (!json.Valid(added) || !json.Valid(removed)) {
			t.Fatalf("strict JSON became %q, and then %q", added, removed)
		}
	})
}

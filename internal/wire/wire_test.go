package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzPathQuoting(f *testing.F) {
	for _, seed := range []string{"", "a/b", `"a"`, `"\377`, "caf\xe9", "名\n", "\x1b[2J", "\ufffd\\", "\u202e<&>"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, path string) {
		text, err := json.Marshal(Path(path))
		var back Path
		if err = errors.Join(err, json.Unmarshal(text, &back)); err != nil || string(back) != path {
			t.Fatalf("%q came back from %s as %q, %v", path, text, string(back), err)
		}
		shown := Path(path).String()
		if !utf8.ValidString(shown) || strings.ContainsFunc(shown, unicode.IsControl) {
			t.Fatalf("%q is shown as %q", path, shown)
		}
		if err := back.UnmarshalText([]byte(shown)); err != nil || string(back) != path {
			t.Fatalf("%q is shown as %s, which reads as %q, %v", path, shown, string(back), err)
		}
		if err := back.UnmarshalText([]byte(path)); err != nil && !strings.HasPrefix(path, `"`) {
			t.Fatalf("the plain path %q is refused: %v", path, err)
		}
	})
}

func TestDecoderFailsOnceAndForAll(t *testing.T) {
	record := AppendBytes(binary.AppendVarint(nil, -5), "text")
	for size := range len(record) + 1 {
		d := NewDecoder(record[:size])
		number, text := d.Int(), d.Bytes(4)
		if whole := size == len(record); whole != (d.Err() == nil) || whole && (number != -5 || string(text) != "text") || d.Left() != 0 {
			t.Errorf("%d bytes gave %d, %q, %v", size, number, text, d.Err())
		}
	}
	d := NewDecoder(record[1:])
	if text := d.Bytes(3); len(text) != 0 || d.Byte() != 0 || !errors.Is(d.Err(), ErrCorrupt) || !strings.Contains(d.Err().Error(), "limit") {
		t.Errorf("a length over its limit gave %q, %v", text, d.Err())
	}
}

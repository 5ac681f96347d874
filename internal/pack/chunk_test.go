package pack

import (
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

// If the cut points move, every large file is uploaded again.
func TestCutPoints(t *testing.T) {
	content := treetest.Noise(1, 1<<20) + strings.Repeat("\x00", 1<<20) + treetest.Noise(2, 600<<10)
	want := []int{322837, 161402, 167408, 151891, 162065, 524288, 524288, 148986, 187125, 184494, 176768}
	var chunker Chunker
	for _, reader := range []io.Reader{strings.NewReader(content), iotest.HalfReader(strings.NewReader(content))} {
		var sizes []int
		var joined []byte
		treetest.Must(t, chunker.Split(reader, func(chunk []byte) error {
			sizes, joined = append(sizes, len(chunk)), append(joined, chunk...)
			return nil
		}))
		if !slices.Equal(sizes, want) || string(joined) != content {
			t.Fatalf("the chunks have the sizes %v, want %v", sizes, want)
		}
	}
}

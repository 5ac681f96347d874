package cli

import (
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/cairn-workspaces/cairn"
)

// progressAfter keeps quick commands from flickering.
const progressAfter = 300 * time.Millisecond

// progressBar is one line on a terminal that is drawn over and over. The nil bar
// draws nothing.
type progressBar struct {
	terminal *os.File
	width    int
	opened   time.Time

	phase   string
	started time.Time
	drawn   bool
}

func newProgressBar(file *os.File) *progressBar {
	paint := paletteFor(file)
	if !paint.terminal || os.Getenv("TERM") == "dumb" {
		return nil
	}
	return &progressBar{terminal: file, width: paint.width, opened: time.Now()}
}

func (b *progressBar) show(p cairn.Progress) {
	if p.Phase != b.phase {
		b.phase, b.started = p.Phase, time.Now().Add(-50*time.Millisecond) // half a report ago
	}
	if time.Since(b.opened) < progressAfter || p.TotalFiles == 0 {
		return
	}
	line := progressLine(p, time.Since(b.started))
	_, _ = fmt.Fprintf(b.terminal, "\r%.*s\x1b[K", b.width-1, line)
	b.drawn = true
}

func progressLine(p cairn.Progress, elapsed time.Duration) string {
	// Creating or opening a file takes about as long as this many bytes.
	const perFile = 16 << 10
	done := float64(p.Bytes+int64(p.Files)*perFile) / float64(p.TotalBytes+int64(p.TotalFiles)*perFile)
	line := fmt.Sprintf("%s %3.0f%%  %s/%s files  %s/%s  %s/s", p.Phase, 100*done,
		humanize.Comma(int64(p.Files)), humanize.Comma(int64(p.TotalFiles)), size(p.Bytes), size(p.TotalBytes),
		size(int64(float64(p.Bytes)/elapsed.Seconds())))
	if done > 0 && done < 1 {
		left := time.Duration(float64(elapsed) * (1 - done) / done)
		line += fmt.Sprintf("  %s left", (left + time.Second).Truncate(time.Second))
	}
	return line
}

func (b *progressBar) clear() {
	if b != nil && b.drawn {
		_, _ = fmt.Fprint(b.terminal, "\r\x1b[K")
		b.drawn = false
	}
}

package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

const (
	upgrades                 = 10
	maxOverhead              = 1.3
	maxIdleRequests          = 12
	maxUpkeepPeak   byteSize = 300e6
)

// measureCollection compares the store with the history that retention keeps of it: the last
// tree, and each earlier version of each source file. Restic gets all of that as one snapshot,
// which spares it the trees of a snapshot a turn.
func measureCollection(ctx context.Context, l *lab, out *table) error {
	counter, err := l.server.NewProxy(s3test.Link{})
	if err != nil {
		return err
	}
	defer counter.Close()
	m, err := l.savedMachine(ctx, cairn, counter.URL())
	if err != nil {
		return err
	}
	kept, err := l.newDir()
	if err == nil {
		m.editor.keepIn = kept
		err = workWithUpgrades(ctx, m, l.history)
	}
	if err != nil {
		return err
	}
	before, err := l.bucketSize(m)
	if err != nil {
		return err
	}
	out.add(fmt.Sprintf("the store after %d turns and %d upgrades", l.history, upgrades), before, "", verdict{})
	collect := []string{"gc", "--grace=0", "--now=" + time.Now().AddDate(0, 0, 40).Format(time.DateOnly)}
	if err := l.peaks(ctx, m, out, []string{"du"}, []string{"verify"}, collect); err != nil {
		return err
	}
	if err := compareSizes(ctx, l, m, kept, out); err != nil {
		return err
	}
	counter.Reset(nil)
	if _, err := cairnCommand(collect...)(ctx, m); err != nil {
		return err
	}
	requests := counter.Traffic().Requests
	out.add("gc again", fmt.Sprint(requests, " requests"), "", verdict{fmt.Sprint("at most ", maxIdleRequests), requests <= maxIdleRequests})
	for _, label := range []string{"the next turn", "and the one after"} {
		took, err := m.timedTurn(ctx)
		if err != nil {
			return err
		}
		out.add(label, timings{took}, "", verdict{})
	}
	want, err := readManifest(ctx, m.dir)
	if err != nil {
		return err
	}
	counter.Reset(nil)
	if _, err := m.coldStart(ctx, m.endpoint, want); err != nil {
		return err
	}
	out.add("a cold start then fetches", fmt.Sprintf("%v in %d requests", byteSize(counter.Traffic().BytesDown), counter.Traffic().Requests), "", verdict{})
	return l.peaks(ctx, m, out, []string{"purge", "--yes", l.sources[0]}, []string{"delete", "--yes"})
}

// workWithUpgrades takes turns, among which each upgrade changes every file of a tenth of the packages.
func workWithUpgrades(ctx context.Context, m *machine, turns int) error {
	packages, err := filepath.Glob(filepath.Join(m.dir, "node_modules", "*"))
	for upgrade := 0; upgrade < upgrades && err == nil; upgrade++ {
		for i := upgrade; i < len(packages) && err == nil; i += upgrades {
			err = eachFile(packages[i], func(path string, content []byte) error {
				return os.WriteFile(path, fmt.Appendf(content, "\n// version %d\n", upgrade), 0)
			})
		}
		if err == nil {
			err = m.takeTurns(ctx, max(turns/upgrades, 1))
		}
	}
	return err
}

func eachFile(dir string, visit func(path string, content []byte) error) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return visit(path, content)
	})
}

// peaks runs commands, and reports the memory and the time of each.
func (l *lab) peaks(ctx context.Context, m *machine, out *table, commands ...[]string) error {
	report, err := l.watchMemory(m)
	defer func() { m.launcher = nil }()
	for _, args := range commands {
		var took time.Duration
		var peak byteSize
		if err == nil {
			took, err = m.timed(ctx, cairnCommand(args...))
		}
		if err == nil {
			peak, err = readPeak(report)
		}
		out.add(args[0], fmt.Sprintf("%v, in %.2f s", peak, took.Seconds()), "", peak.under(maxUpkeepPeak))
	}
	return err
}

func (l *lab) bucketSize(m *machine) (size byteSize, err error) {
	err = eachFile(filepath.Join(l.buckets, m.bucket), func(_ string, content []byte) error {
		size += byteSize(len(content))
		return nil
	})
	return size, err
}

func compareSizes(ctx context.Context, l *lab, m *machine, kept string, out *table) error {
	ours, err := l.bucketSize(m)
	if err != nil {
		return err
	}
	live, err := compressedSize(m.dir, kept)
	if err != nil {
		return err
	}
	overhead := float64(ours) / float64(live)
	out.add("the store after gc, 40 days on", ours, "", verdict{})
	out.add("its distinct files, as one zstd stream", live, fmt.Sprintf("Cairn takes %.2fx", overhead), verdict{fmt.Sprintf("at most %gx", maxOverhead), overhead <= maxOverhead})
	contenders, err := l.contenders("restic")
	if err != nil || len(contenders) == 1 {
		return err
	}
	peer, err := l.newMachine(ctx, contenders[1], m.dir, l.endpoint(loopback))
	if err == nil {
		_, err = restic("backup", "--no-scan", ".", kept)(ctx, peer)
	}
	if err != nil {
		return err
	}
	theirs, err := l.bucketSize(peer)
	out.add("restic's repository", theirs, fmt.Sprintf("Cairn takes %.2fx", float64(ours)/float64(theirs)), verdict{"at most 1x", ours <= theirs})
	return err
}

// Write counts bytes.
func (b *byteSize) Write(data []byte) (int, error) {
	*b += byteSize(len(data))
	return len(data), nil
}

func compressedSize(dirs ...string) (size byteSize, _ error) {
	stream, err := zstd.NewWriter(&size)
	seen := map[[sha256.Size]byte]bool{}
	for _, dir := range dirs {
		if err == nil {
			err = eachFile(dir, func(_ string, content []byte) (err error) {
				if sum := sha256.Sum256(content); !seen[sum] {
					seen[sum] = true
					_, err = stream.Write(content)
				}
				return err
			})
		}
	}
	if err == nil {
		err = stream.Close()
	}
	return size, err
}

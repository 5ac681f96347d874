package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
)

// shape is a kind of workspace that nothing was tuned to. Each has a src/main.txt.
type shape struct {
	name string
	// build is a script that fills the directory, from $REFERENCE if it likes, and fill what no script does quickly.
	build string
	fill  func(ctx context.Context, l *lab, dir string) error
	// edit is a script that changes what the shape is about. Each turn also edits src/main.txt.
	edit string
}

var shapes = []shape{
	{name: "small", fill: textFiles(19, 5)},
	{name: "pnpm", build: `
		cp -a "$REFERENCE/node_modules" "$STATE-store"
		for package in $(cd "$STATE-store" && ls -d [!@]* @*/*); do
			home=node_modules/.pnpm/${package/\//+}/node_modules/$package
			mkdir -p "$(dirname "$home")"
			cp -al "$STATE-store/$package" "$home"
			for app in apps/{a,b,c,d,e}; do
				mkdir -p "$(dirname "$app/node_modules/$package")"
				ln -s "$PWD/$home" "$app/node_modules/$package"
			done
		done`, fill: textFiles(2000, 20)},
	{name: "venv", build: `
		python3 -m venv --without-pip .venv
		cp -a "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"/. .venv/lib/python*/site-packages/`, fill: textFiles(200, 10)},
	{name: "400k-files", fill: textFiles(400_000, 100)},
	{name: "one-directory", fill: textFiles(100_000, 100_000), edit: `echo $RANDOM >src/0/0/new-$RANDOM.txt`},
	{name: "large-file", fill: func(ctx context.Context, l *lab, dir string) error {
		return writeNoise(ctx, filepath.Join(dir, "large.bin"), l.bigFileMB)
	}, edit: `head -c 1000 /dev/urandom | dd of=large.bin bs=1000 seek=$RANDOM conv=notrunc status=none`},
	{name: "sqlite", build: `sqlite3 app.db "PRAGMA journal_mode=WAL; CREATE TABLE t (id INTEGER PRIMARY KEY, v);
		INSERT INTO t SELECT value, hex(randomblob(240)) FROM generate_series(1, 400000)"`,
		edit: `sqlite3 app.db "UPDATE t SET v = hex(randomblob(240)) WHERE id IN ($RANDOM, 12 * $RANDOM)"`},
}

// textFiles makes files of about a kilobyte under src, that many to a directory.
func textFiles(count, together int) func(context.Context, *lab, string) error {
	return func(ctx context.Context, _ *lab, root string) (err error) {
		random := rand.New(rand.NewPCG(1, 1))
		for i := 0; i < count && err == nil; i++ {
			dir := filepath.Join(root, "src", fmt.Sprint(i/together/64), fmt.Sprint(i/together%64))
			if i%together == 0 {
				if err := os.MkdirAll(dir, 0o755); err != nil || ctx.Err() != nil {
					return cmp.Or(err, ctx.Err())
				}
			}
			var text []byte
			for range 5 + random.IntN(40) {
				text = fmt.Appendf(text, "export const value%d = compute(%d);\n", random.IntN(1000), random.Uint32())
			}
			err = os.WriteFile(filepath.Join(dir, fmt.Sprintf("file-%d.js", i)), text, 0o644)
		}
		return err
	}
}

// shaped returns a machine with a workspace of that shape, and nothing saved.
func (l *lab) shaped(ctx context.Context, s shape) (*machine, error) {
	dir, err := l.newDir()
	if err != nil {
		return nil, err
	}
	m, err := l.newMachine(ctx, cairn, dir, l.endpoint(loopback))
	if err == nil {
		_, err = script(fmt.Sprintf("REFERENCE=%q\n%s", l.workspace, s.build))(ctx, m)
	}
	if err == nil && s.fill != nil {
		err = s.fill(ctx, l, dir)
	}
	return m, err
}

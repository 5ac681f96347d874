package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"
)

const firstCommand = `node -e "require('react-dom/server')"`

var lazyGoals = goals{{"squashfs", proxied}: 2, {"gzip", proxied}: 5}

// addApp gives the reference workspace something for Vite and tsc to work on.
const addApp = `
mkdir -p app
echo '<div id="root"></div><script type="module" src="/app/main.tsx"></script>' >index.html
echo '{"compilerOptions": {"strict": true, "jsx": "react-jsx", "module": "esnext", "moduleResolution": "bundler",
	"target": "es2022", "skipLibCheck": true, "declaration": true, "outDir": "dist"}, "include": ["app"]}' >tsconfig.json
echo 'export default { build: { reportCompressedSize: false } }' >vite.config.ts
cat >app/main.tsx <<'END'
import { useQuery } from "@tanstack/react-query"
import { format } from "date-fns"
import { House } from "lucide-react"
import { z } from "zod"
export const Order = z.object({ placed: z.date() })
export function App() {
  const { data } = useQuery({ queryKey: ["order"], queryFn: async () => Order.parse({ placed: new Date(0) }) })
  return <p><House />{data && format(data.placed, "PP")}</p>
}
Object.assign(window, { App })
END
`

// tripleDeps adds two copies of node_modules in it, none of whose files the store has already.
const tripleDeps = `
for copy in 1 2; do
	cp -a "$ORIGINAL/node_modules" node_modules/copy$copy
	node -e 'for (const e of fs.readdirSync(process.argv[1], {recursive: true, withFileTypes: true}))
		if (e.isFile()) fs.appendFileSync(path.join(e.parentPath, e.name), process.argv[1])' node_modules/copy$copy
done
`

// start is one way from an empty machine to the end of a command.
type start func(ctx context.Context, fresh *machine, command string) (time.Duration, error)

// afterRestore runs the command once a contender has restored all.
func afterRestore(ctx context.Context, m *machine, command string) (time.Duration, error) {
	return m.timed(ctx, func(ctx context.Context, m *machine) ([]byte, error) {
		if _, err := m.contender.restore(ctx, m); err != nil {
			return nil, err
		}
		return m.run(ctx, "sh", "-ec", command)
	})
}

// underPod runs the command in `cairn run`. The time ends with the command, and the pod is
// then left to finish its fill, and killed before it saves.
func underPod(flags ...string) start {
	return func(ctx context.Context, m *machine, command string) (time.Duration, error) {
		script := "(" + command + ") >&2; echo; read _; " + m.setup.cairn + " wait; echo; read _"
		pod := exec.CommandContext(ctx, m.setup.cairn, append(append([]string{"run", "--autosave", "1h"}, flags...), "--", "sh", "-ec", script)...)
		var said strings.Builder
		pod.Dir, pod.Env, pod.Stderr = m.dir, m.env(), &said
		in, inErr := pod.StdinPipe()
		out, outErr := pod.StdoutPipe()
		if err := errors.Join(inErr, outErr); err != nil {
			return 0, err
		}
		lines := bufio.NewReader(out)
		took, err := m.timed(ctx, func(context.Context, *machine) ([]byte, error) {
			if err := pod.Start(); err != nil {
				return nil, err
			}
			return lines.ReadBytes('\n')
		})
		if pod.Process == nil {
			return 0, err
		}
		if err == nil {
			_, _ = io.WriteString(in, "\n") // the next read fails if this does
			_, err = lines.ReadBytes('\n')
			time.Sleep(200 * time.Millisecond) // for its hint
		}
		_, _, _ = pod.Process.Kill(), in.Close(), pod.Wait()
		if err != nil || strings.Contains(said.String(), "cannot start lazily") {
			return 0, fmt.Errorf("cairn run %s: %s", strings.Join(flags, " "), &said)
		}
		return took, nil
	}
}

// trial is a start from one bucket.
type trial struct {
	origin *machine
	start  start
}

// race times trials through the proxy. It returns a digest of each one's dist too.
func race(ctx context.Context, l *lab, command string, trials ...trial) (results []timings, outputs []string, err error) {
	outputs = make([]string, len(trials))
	results, err = interleave(l.repeats, len(trials), func(i int) (took time.Duration, err error) {
		err = trials[i].origin.onNewMachine(l.endpoint(proxied), func(fresh *machine) error {
			if took, err = trials[i].start(ctx, fresh, command); err != nil {
				return err
			}
			digest, err := fresh.run(ctx, bash("mkdir -p dist; find dist -type f | sort | xargs -r sha256sum")...)
			outputs[i] = string(digest)
			return err
		})
		return took, err
	})
	return results, outputs, err
}

// changedMachine has saved a copy of the workspace, after a script has changed that.
func (l *lab) changedMachine(ctx context.Context, script string) (*machine, error) {
	m, err := l.copiedMachine(ctx, cairn, l.endpoint(loopback))
	if err == nil {
		_, err = m.run(ctx, append([]string{"env", "ORIGINAL=" + l.workspace}, bash(script)...)...)
	}
	if err == nil {
		_, err = cairn.firstSave(ctx, m)
	}
	return m, err
}

func (t *table) addShare(label string, took, whole timings, most float64) {
	share := took.over(whole)
	t.add(label, took, fmt.Sprintf("%.2fx as long", share), verdict{fmt.Sprintf("at most %.2fx", most), share <= most})
}

func measureReadySource(ctx context.Context, l *lab, out *table) error {
	b, err := newBackup(ctx, l, cairn, 0)
	if err != nil {
		return err
	}
	results, _, err := race(ctx, l, "true", trial{b.machine, afterRestore}, trial{b.machine, underPod()}, trial{b.machine, underPod("--ready", "source")})
	if err == nil {
		out.add("cairn restore", results[0], "", verdict{})
		out.add("cairn run", results[1], "", verdict{})
		out.addShare("cairn run --ready source", results[2], results[0], 1.0/3)
	}
	return err
}

// firstLazyStart times the start that finds no hint, and leaves one.
func firstLazyStart(ctx context.Context, l *lab, m *machine, command string) (took time.Duration, err error) {
	err = m.onNewMachine(l.endpoint(proxied), func(fresh *machine) (err error) {
		took, err = underPod("--lazy")(ctx, fresh, command)
		return err
	})
	return took, err
}

func measureLazy(ctx context.Context, l *lab, out *table) error {
	contenders, err := l.contenders("gzip", "zstd", "squashfs")
	if err != nil {
		return err
	}
	trials, err := inParallel(contenders, func(c *contender) (trial, error) {
		b, err := newBackup(ctx, l, c, 0)
		return trial{b.machine, afterRestore}, err
	})
	if err != nil {
		return err
	}
	tripled, err := l.changedMachine(ctx, tripleDeps)
	if err != nil {
		return err
	}
	trials[0].start = underPod("--lazy")
	first, err := firstLazyStart(ctx, l, trials[0].origin, firstCommand)
	if err == nil {
		_, err = firstLazyStart(ctx, l, tripled, firstCommand)
	}
	if err != nil {
		return err
	}
	results, _, err := race(ctx, l, firstCommand, append(trials, trial{tripled, trials[0].start})...)
	if err == nil {
		out.compare(proxied, contenders, results, lazyGoals)
		out.add("Cairn, the first time, with no hint", timings{first}, "", verdict{})
		out.addShare("Cairn, with three times the deps", results[len(trials)], results[0], 1.25)
	}
	return err
}

func measureLazyBuilds(ctx context.Context, l *lab, out *table) error {
	m, err := l.changedMachine(ctx, addApp)
	if err != nil {
		return err
	}
	for _, tool := range []string{"vite build", "tsc"} {
		command := "node_modules/.bin/" + tool
		first, err := firstLazyStart(ctx, l, m, command)
		if err != nil {
			return err
		}
		results, outputs, err := race(ctx, l, command, trial{m, underPod()}, trial{m, underPod("--lazy")})
		if err != nil {
			return err
		}
		if outputs[0] == "" || outputs[0] != outputs[1] {
			return fmt.Errorf("%s wrote\n%sin full, and\n%slazily", tool, outputs[0], outputs[1])
		}
		out.add(tool+": in full", results[0], "", verdict{})
		out.addShare(tool+": --lazy, with the same output", results[1], results[0], 1)
		out.add(tool+": --lazy, the first time, with no hint", timings{first}, "", verdict{})
	}
	return nil
}

package cli

import (
	"bufio"
	"context"
	"os"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/daemon"
)

// forwardedVariables are the settings that belong to one call, and not to the pod.
var forwardedVariables = [...]string{"CAIRN_AUTHOR", "CAIRN_LFS_THRESHOLD"}

// needsEncryption is set among them by a caller who has a key, and who must not be served in plain text.
const needsEncryption = "CAIRN_KEY_FILE"

// forward hands the command line to the directory's pod, and reports whether one took it.
func (a *app) forward(ctx context.Context) (taken bool, err error) {
	location, err := cairn.Locate(a.dir, a.options)
	if err != nil {
		return false, err
	}
	cwd, _ := os.Getwd() // without it, -C is absolute
	invocation := daemon.Invocation{Dir: cairn.Path(cwd), Env: map[string]string{}, Out: a.paint.describe(), Err: a.errPaint.describe()}
	for _, arg := range a.args {
		invocation.Args = append(invocation.Args, cairn.Path(arg))
	}
	for _, name := range forwardedVariables {
		invocation.Env[name] = os.Getenv(name)
	}
	if !location.AllowPlain {
		invocation.Env[needsEncryption] = location.KeyFile
	}
	a.exitCode, taken, err = daemon.Forward(ctx, location, invocation, daemon.Streams{Out: flushing{a.out}, Err: a.errOut})
	return taken, err
}

// flushing keeps what a pod printed in order across the two streams.
type flushing struct{ out *bufio.Writer }

func (f flushing) Write(data []byte) (int, error) {
	n, _ := f.out.Write(data) // a failure sticks
	return n, f.out.Flush()
}

// execute runs a command line that was forwarded, in the pod's process.
func execute(ctx context.Context, w *cairn.Workspace, invocation daemon.Invocation, streams daemon.Streams) int {
	a := newApp(nil, streams.Out, streams.Err)
	for _, arg := range invocation.Args {
		a.args = append(a.args, string(arg))
	}
	a.pod, a.cwd, a.paint, a.errPaint = w, string(invocation.Dir), paletteOf(invocation.Out), paletteOf(invocation.Err)
	a.getenv = func(name string) string { return invocation.Env[name] }
	return a.execute(ctx)
}

func (p palette) describe() daemon.Terminal { return daemon.Terminal{Width: p.width, Colour: p.colour} }

func paletteOf(t daemon.Terminal) palette {
	return palette{terminal: t.Width > 0, colour: t.Colour, width: t.Width}
}

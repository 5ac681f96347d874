package mirror

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

// objects reads a repository's objects, one at a time, from one run of git cat-file.
type objects struct {
	ctx     context.Context
	cmd     *exec.Cmd
	asks    io.Writer
	answers *bufio.Reader
}

func (g git) openObjects() (*objects, error) {
	cmd := g.command("cat-file", "--batch-command")
	asks, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	answers, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &objects{g.ctx, cmd, asks, bufio.NewReaderSize(answers, 64<<10)}, nil
}

func (o *objects) close() {
	_ = o.cmd.Process.Kill()
	_ = o.cmd.Wait() // it was killed
}

// ask sends cat-file a command, and returns the size of the object.
func (o *objects) ask(command, object string) (int64, error) {
	if _, err := fmt.Fprintln(o.asks, command, object); err != nil {
		return 0, err
	}
	line, err := o.answers.ReadString('\n')
	if err != nil {
		return 0, errors.Join(o.ctx.Err(), err)
	}
	fields := strings.Fields(line)
	if len(fields) != 3 {
		return 0, rejectf("the push lacks %s", object)
	}
	return strconv.ParseInt(fields[2], 10, 64)
}

// read hands an object's content to use.
func (o *objects) read(id wire.GitID, use func(size int64, content io.Reader) error) error {
	size, err := o.ask("contents", id.String())
	if err != nil {
		return err
	}
	rest := io.LimitReader(o.answers, size+1) // a newline follows
	err = use(size, io.LimitReader(rest, size))
	_, skipped := io.Copy(io.Discard, rest)
	return errors.Join(err, skipped)
}

// small returns an object's content, unless it is longer than limit.
func (o *objects) small(id wire.GitID, limit int64) (content []byte, fits bool, err error) {
	if size, err := o.ask("info", id.String()); err != nil || size > limit {
		return nil, false, err
	}
	err = o.read(id, func(_ int64, r io.Reader) (err error) {
		content, err = io.ReadAll(r)
		return err
	})
	return content, true, err
}

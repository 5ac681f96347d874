package daemon

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"

	"github.com/cairn-workspaces/cairn"
)

// A command line is handed over as JSON. The answer is frames: a byte for the stream, a
// length of four bytes, and that many bytes. In the last frame the length is the exit code.
const (
	commandPath = "/agent/command"

	outFrame  = 1
	errFrame  = 2
	exitFrame = 3
)

// Invocation is a command line, and what it needs of the process that it was typed in.
// So it runs with the pod's credentials and stat cache, and prints as it would have there.
type Invocation struct {
	Args []cairn.Path // not all are paths, but any may be bytes
	Dir  cairn.Path
	// Store and Workspace are what the caller's settings come to, if they name a workspace.
	Store     cairn.Path
	Workspace string
	Env       map[string]string
	Out, Err  Terminal
}

// Terminal describes a stream. The zero Terminal is a pipe or a file.
type Terminal struct {
	Width  int
	Colour bool
}

// Streams are where a command prints.
type Streams struct{ Out, Err io.Writer }

type frames struct {
	io.Writer
	stream byte
}

func (f frames) Write(data []byte) (int, error) {
	if _, err := f.Writer.Write(binary.BigEndian.AppendUint32([]byte{f.stream}, uint32(len(data)))); err != nil {
		return 0, err
	}
	return f.Writer.Write(data)
}

func (d *daemon) command(pod *cairn.Pod, w http.ResponseWriter, r *http.Request) {
	var invocation Invocation
	if !decode(w, r, &invocation) || !isOwn(pod, w, invocation.Store, invocation.Workspace) {
		return
	}
	exitCode := d.Execute(r.Context(), pod.Workspace(), invocation, Streams{frames{w, outFrame}, frames{w, errFrame}})
	_, _ = w.Write(binary.BigEndian.AppendUint32([]byte{exitFrame}, uint32(exitCode)))
}

// Forward has a directory's pod run a command line. It reports whether one took it: if
// not, nothing was done, and the caller should do the work itself.
func Forward(ctx context.Context, location cairn.Location, invocation Invocation, streams Streams) (exitCode int, taken bool, err error) {
	conn, err := dialLocal(location.Socket)
	if err != nil {
		return 0, false, nil
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	invocation.Store, invocation.Workspace = cairn.Path(location.Store), location.Workspace
	body, err := json.Marshal(invocation)
	if err != nil {
		return 0, false, err
	}
	request, err := http.NewRequest(http.MethodPost, "http://pod"+commandPath, bytes.NewReader(body))
	if err != nil {
		return 0, false, err
	}
	var response *http.Response
	if err = request.Write(conn); err == nil {
		response, err = http.ReadResponse(bufio.NewReader(conn), request)
	}
	if err == nil && response.StatusCode != http.StatusOK {
		return 0, false, nil
	}
	for err == nil {
		var header [5]byte
		if _, err = io.ReadFull(response.Body, header[:]); err != nil {
			break
		}
		stream, length := streams.Out, binary.BigEndian.Uint32(header[1:])
		switch header[0] {
		case exitFrame:
			return int(length), true, nil
		case errFrame:
			stream = streams.Err
		}
		_, err = io.CopyN(stream, response.Body, int64(length))
	}
	if ctx.Err() != nil {
		return 0, true, &cairn.Error{Code: cairn.ErrInterrupted, Message: "interrupted; nothing is lost, and `cairn status` shows what is saved"}
	}
	return 0, true, errCutOff(err)
}

package daemon

import (
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/cairn-workspaces/cairn"
)

// longestSocket is what a socket's address holds on every system.
const longestSocket = 103

// atSocket calls use with an address for a path. One that is too long is reached through
// a handle on its directory.
func atSocket[T any](path string, use func(*net.UnixAddr) (T, error)) (none T, _ error) {
	if len(path) > longestSocket {
		dir, err := os.Open(filepath.Dir(path))
		if err != nil {
			return none, err
		}
		defer dir.Close()
		path = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))
	}
	return use(&net.UnixAddr{Net: "unix", Name: path})
}

func dialLocal(path string) (*net.UnixConn, error) {
	return atSocket(path, func(address *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, address) })
}

// listenLocal opens a directory's socket, which only the owner of the home can reach. It
// stays behind when the pod ends, since a successor may have the name by then.
func listenLocal(location cairn.Location) (net.Listener, error) {
	if conn, err := dialLocal(location.Socket); err == nil {
		_ = conn.Close()
		return nil, &cairn.Error{Code: cairn.ErrConflict, Message: fmt.Sprintf("`cairn run` is live in %s already; a directory has one pod", location.Root)}
	}
	_ = os.Remove(location.Socket)
	err := os.MkdirAll(filepath.Dir(location.Socket), 0o700)
	var listener *net.UnixListener
	if err == nil {
		listener, err = atSocket(location.Socket, func(address *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", address) })
	}
	if err != nil {
		return nil, &cairn.Error{Code: cairn.ErrFailed, Message: fmt.Sprintf("open the socket %s: %v; set CAIRN_HOME to a writable directory on a local volume", location.Socket, err)}
	}
	listener.SetUnlinkOnClose(false)
	return listener, nil
}

// Package pgtest runs a real PostgreSQL on loopback, for tests and benchmarks.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

// nobody runs it when the caller is root, as which PostgreSQL refuses to run.
const nobody = 65534

// untilStdinCloses runs its arguments, and stops them at once when standard input ends.
// That happens however the parent dies.
const untilStdinCloses = `exec 3<&0; (read _ <&3; kill -QUIT $$) >/dev/null 2>&1 & exec "$@"`

// Server is a running PostgreSQL.
type Server struct {
	address string
	dir     string
	cmd     *exec.Cmd
	stdin   io.Closer
}

// Start runs a server with its data in a new temporary directory. Settings are as name=value.
func Start(settings ...string) (_ *Server, err error) {
	bin, err := programs()
	if err != nil {
		return nil, err
	}
	s := new(Server)
	if s.dir, err = os.MkdirTemp("", "cairn-postgres-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if os.Getuid() == 0 {
		if err := os.Chown(s.dir, nobody, nobody); err != nil {
			return nil, err
		}
	}
	if output, err := s.command(bin+"/initdb", "-D", s.dir, "-U", "cairn", "-A", "trust", "-E", "UTF8", "--no-sync").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w: %s", err, output)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s.address = listener.Addr().String()
	_ = listener.Close()
	_, port, _ := net.SplitHostPort(s.address)
	args := []string{"-c", untilStdinCloses, "sh", bin + "/postgres", "-D", s.dir, "-h", "127.0.0.1", "-p", port, "-k", "", "-N", "400"}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	s.cmd = s.command("/bin/sh", args...)
	if s.stdin, err = s.cmd.StdinPipe(); err == nil {
		err = s.cmd.Start()
	}
	for deadline := time.Now().Add(time.Minute); err == nil; time.Sleep(20 * time.Millisecond) {
		if err := s.exec("SELECT 1"); err == nil || time.Now().After(deadline) {
			return s, err
		}
	}
	return nil, err
}

// programs returns the directory of the server's programs, which Debian keeps off the PATH.
func programs() (string, error) {
	if initdb, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(initdb), nil
	}
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	return "", errors.New("PostgreSQL is not installed; scripts/test installs it")
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = s.dir, []string{"LC_ALL=C"}, &syscall.SysProcAttr{Setpgid: true}
	if os.Getuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

func (s *Server) url(database string) string {
	return "postgres://cairn@" + s.address + "/" + database + "?sslmode=disable"
}

func (s *Server) exec(statement string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, s.url("postgres"))
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}

// NewDatabase creates an empty database, and returns its URL.
func (s *Server) NewDatabase() (string, error) {
	name := "db" + strings.ToLower(rand.Text()[:10])
	return s.url(name), s.exec("CREATE DATABASE " + name)
}

// SetReachable makes the database at a URL drop and refuse connections, or take them again.
func (s *Server) SetReachable(url string, reachable bool) error {
	name, _, _ := strings.Cut(url[strings.LastIndexByte(url, '/')+1:], "?")
	if err := s.exec(fmt.Sprintf("ALTER DATABASE %s ALLOW_CONNECTIONS %t", name, reachable)); err != nil || reachable {
		return err
	}
	return s.exec(fmt.Sprintf("SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = '%s'", name))
}

// Close stops the server, and removes its data.
func (s *Server) Close() {
	if s.cmd != nil && s.cmd.Process != nil {
		_ = s.stdin.Close()
		_ = s.cmd.Wait() // it only ever ends by being told to
	}
	_ = os.RemoveAll(s.dir)
}

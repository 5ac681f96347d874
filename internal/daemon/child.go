package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cairn-workspaces/cairn"
)

// afterRollbackWait is how long a rollback's answer waits for the command that follows it.
const afterRollbackWait = 10 * time.Second

// catchSignals catches those that a command should get. They stay caught, so that none
// can cut the last save short.
func catchSignals() chan os.Signal {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, unix.SIGTERM, unix.SIGINT, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH)
	if !signal.Ignored(unix.SIGHUP) { // as by nohup, which must hold for the command too
		signal.Notify(signals, unix.SIGHUP)
	}
	// A reader of the log that has gone must not end the pod. Children still start with the default.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
	return signals
}

// awaitEnd is what a sidecar does instead of a command. A hang-up ends it too, or it
// would outlive its terminal unseen.
func awaitEnd(ctx context.Context, signals <-chan os.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case received := <-signals:
			if received == unix.SIGHUP || received == unix.SIGQUIT {
				return
			}
		}
	}
}

// forward hands a signal on, unless the terminal has sent it to the child too.
func forward(received os.Signal, child *os.Process) {
	if received == unix.SIGINT || received == unix.SIGQUIT || received == unix.SIGWINCH {
		if terminal, err := os.Open("/dev/tty"); err == nil {
			defer terminal.Close()
			if foreground, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP); err == nil && foreground == unix.Getpgrp() {
				return
			}
		}
	}
	_ = child.Signal(received) // it may have ended
}

// ExitCode returns how a process ended, as a shell would.
func ExitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

func (d *daemon) child(args ...string) *exec.Cmd {
	child := exec.Command(args[0], args[1:]...)
	child.Dir, child.Stdout, child.Stderr = d.Dir, os.Stdout, os.Stderr
	child.Env = append(child.Environ(), "CAIRN_HOME="+d.location.Home) // so that its cairn finds this one
	return child
}

// BecomeFlag has `cairn run` call Become.
const BecomeFlag = "become"

// Become replaces this process by a command. A pod that serves a mount starts its command
// so. Go's runtime can stand still until a child's program is loaded, and that may need
// an answer from the mount.
func Become(command []string) (exitCode int, err error) {
	if len(command) == 0 {
		return cannotStart(exec.ErrNotFound)
	}
	program, err := exec.LookPath(command[0])
	if err == nil {
		err = syscall.Exec(program, command, os.Environ())
	}
	return cannotStart(err)
}

func cannotStart(cause error) (exitCode int, _ error) {
	const cannotRun, notFound = 126, 127
	if exitCode = cannotRun; errors.Is(cause, exec.ErrNotFound) || errors.Is(cause, fs.ErrNotExist) {
		exitCode = notFound
	}
	return exitCode, &cairn.Error{Code: cairn.ErrFailed, Message: fmt.Sprintf("start the command: %v; check its name and mode", cause)}
}

// supervise runs the command to its end. After a SIGTERM that is at the returned deadline, at the latest.
func (d *daemon) supervise(signals <-chan os.Signal) (exitCode int, deadline time.Time, err error) {
	command := d.Command
	if self, err := os.Executable(); err == nil && d.pod.Load().Arrival().Mounted {
		command = append([]string{self, "run", "--" + BecomeFlag, "--"}, command...)
	}
	child := d.child(command...)
	child.Stdin = os.Stdin
	if err := child.Start(); err != nil {
		exitCode, err = cannotStart(err)
		return exitCode, deadline, err
	}
	ended := make(chan error, 1)
	go func() { ended <- child.Wait() }()
	var overdue <-chan time.Time
	for {
		select {
		case received := <-signals:
			if forward(received, child.Process); received == unix.SIGTERM && deadline.IsZero() {
				d.stopping.Store(true)
				deadline, overdue = time.Now().Add(d.StopTimeout), time.After(d.StopTimeout)
			}
		case <-overdue:
			d.log.Warn("the command did not stop in time, and is killed")
			_ = child.Process.Kill()
		case <-ended:
			return ExitCode(child.ProcessState.Sys().(syscall.WaitStatus)), deadline, nil
		}
	}
}

// afterRollback runs the user's command. One that takes long, such as a dev server itself, is left running.
func (d *daemon) afterRollback() {
	if d.AfterRollback == "" {
		return
	}
	child := d.child("/bin/sh", "-c", d.AfterRollback)
	child.Stdout = os.Stderr
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := child.Run(); err != nil {
			d.log.Warn("the command after a rollback failed", "cause", err.Error())
		}
	}()
	select {
	case <-ended:
	case <-time.After(afterRollbackWait):
	case <-d.calls.Done():
	}
}

// Init is for a process that finds itself PID 1. It runs the same command line again as
// its child, hands signals on, reaps every orphan, and returns that child's exit code.
// Reaping in the pod's own process would steal the children that libraries wait for.
func Init() (exitCode int, err error) {
	signals := catchSignals()
	self, err := os.Executable()
	if err != nil {
		if self, err = exec.LookPath(os.Args[0]); err != nil { // there may be no /proc
			return 0, err
		}
	}
	child, err := os.StartProcess(self, os.Args, &os.ProcAttr{Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}})
	if err != nil {
		return 0, err
	}
	go func() {
		for received := range signals {
			forward(received, child)
		}
	}()
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, 0, nil); {
		case pid == child.Pid:
			return ExitCode(status), nil
		case err != nil && !errors.Is(err, unix.EINTR):
			return 0, err
		}
	}
}

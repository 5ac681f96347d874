package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

// TestStories runs testdata/*.txtar. Each starts with no setting of Cairn's, and
// with a HOME that is empty.
func TestStories(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			s3test.Setenv(env, append(baseEnv(), "HOME="+filepath.Join(env.WorkDir, "home")))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"cairn": func(ts *testscript.TestScript, negated bool, args []string) {
				scriptExits(ts, negated, append([]string{"0", "cairn"}, args...))
			},
			"sh": func(ts *testscript.TestScript, negated bool, args []string) {
				scriptExits(ts, negated, append([]string{"0", "sh", "-ec"}, args...))
			},
			"exits": scriptExits,
			"json":  scriptJSON,
		},
	})
}

// scriptExits is "exits CODE PROGRAM ARG...".
func scriptExits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits CODE PROGRAM ARG...")
	}
	code, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ended := errors.AsType[*exec.ExitError](err); ended {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit %d, want %s", code, args[0])
	}
	if strings.ContainsRune(ts.ReadFile("stdout")+ts.ReadFile("stderr"), '\x1b') {
		ts.Fatalf("an escape sequence went to a pipe")
	}
}

// scriptJSON is "json PATH[=VALUE]...". Standard output must be one JSON value
// that has each path, such as files.0.path. A # in a path is an array's length.
func scriptJSON(ts *testscript.TestScript, negated bool, args []string) {
	if negated {
		ts.Fatalf("usage: json PATH[=VALUE]...")
	}
	var document any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &document))
	for _, arg := range args {
		path, want, compared := strings.Cut(arg, "=")
		got, found := lookUp(document, strings.Split(path, "."))
		if !found {
			ts.Fatalf("there is no %s", path)
		}
		if compared && fmt.Sprint(got) != want {
			ts.Fatalf("%s is %v, want %s", path, got, want)
		}
	}
}

func lookUp(value any, path []string) (_ any, found bool) {
	if len(path) == 0 {
		return value, true
	}
	switch value := value.(type) {
	case map[string]any:
		if field, found := value[path[0]]; found {
			return lookUp(field, path[1:])
		}
	case []any:
		if i, err := strconv.Atoi(path[0]); err == nil && i < len(value) {
			return lookUp(value[i], path[1:])
		}
		return len(value), path[0] == "#"
	}
	return nil, false
}

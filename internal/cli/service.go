package cli

import (
	"cmp"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// This is what the commands that stay running have in common.

// completeFlags gives each flag that is not set its variable's value, and checks the numbers.
func completeFlags(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "CAIRN_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(variable); value != "" && !flag.Changed && flag.Name != "help" && flag.Value.Set(value) != nil {
			err = usagef("%s is %q, and must be like %s", variable, value, flag.DefValue)
		}
		value, kind := flag.Value.String(), flag.Value.Type()
		if err == nil && (kind == "int" || kind == "size") && (value == "0" || value[0] == '-') {
			err = usagef("--%s or %s is %s, and must be above zero", flag.Name, variable, value)
		}
	})
	return err
}

// logging is where a log goes, and how.
type logging struct {
	logFormat, logLevel, logFile string
}

func (l *logging) addLogFlags(flags *pflag.FlagSet, defaultLevel string) {
	flags.StringVar(&l.logFormat, "log-format", "", "json or text (default: text on a terminal)")
	flags.StringVar(&l.logLevel, "log-level", "", "debug, info, warn or error (default: "+defaultLevel+")")
	flags.StringVar(&l.logFile, "log-file", "", "append the log to `FILE` instead of standard error")
}

// logger returns the log. If that goes to a terminal, it has that level by default.
func (l *logging) logger(terminal bool, levelThere string) (*slog.Logger, error) {
	out, format, level := io.Writer(os.Stderr), "json", "info"
	if l.logFile != "" {
		file, err := os.OpenFile(l.logFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err != nil {
			return nil, usagef("--log-file: %v", err)
		}
		out = file
	} else if terminal {
		format, level = "text", levelThere
	}
	var least slog.Level
	if least.UnmarshalText([]byte(cmp.Or(l.logLevel, level))) != nil {
		return nil, usagef("the log level %q is not debug, info, warn or error", l.logLevel)
	}
	switch options := (&slog.HandlerOptions{Level: least}); cmp.Or(l.logFormat, format) {
	case "json":
		return slog.New(slog.NewJSONHandler(out, options)), nil
	case "text":
		return slog.New(slog.NewTextHandler(out, options)), nil
	}
	return nil, usagef("the log format %q is not json or text", l.logFormat)
}

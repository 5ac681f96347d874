package cli

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// These are the kinds of flag that pflag lacks.

const day = 24 * time.Hour

// span is a length of time, which may be in days, or zero.
type span time.Duration

func (*span) Type() string { return "duration" }

func (s *span) Set(text string) error {
	length, err := time.ParseDuration(text)
	if count, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(count, 10, 16)
		length = time.Duration(days) * day
	}
	if *s = span(length); err != nil || length < 0 {
		return errors.New("it is not a length of time, such as 0, 90m, 12h or 7d")
	}
	return nil
}

func (s *span) String() string {
	switch length := time.Duration(*s); {
	case length == 0:
		return "0"
	case length%day == 0:
		return strconv.Itoa(int(length/day)) + "d"
	case length%time.Hour == 0:
		return strings.TrimSuffix(length.String(), "0m0s")
	case length%time.Minute == 0:
		return strings.TrimSuffix(length.String(), "0s")
	default:
		return length.String()
	}
}

// positiveSpan is a span for which zero has no meaning.
type positiveSpan span

func (s *positiveSpan) Type() string   { return (*span)(s).Type() }
func (s *positiveSpan) String() string { return (*span)(s).String() }

func (s *positiveSpan) Set(text string) error {
	if (*span)(s).Set(text) != nil || *s == 0 {
		return errors.New("it must be a length of time above zero, such as 30s, 90m or 7d")
	}
	return nil
}

// bytesFlag is a size such as 500MB.
type bytesFlag int64

func (*bytesFlag) Type() string { return "size" }

func (b *bytesFlag) String() string {
	if *b == 0 { // help then shows no default
		return "0"
	}
	return size(int64(*b))
}

func (b *bytesFlag) Set(text string) error {
	bytes, err := humanize.ParseBytes(text)
	*b = bytesFlag(min(bytes, 1<<62))
	return err
}

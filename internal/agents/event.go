package agents

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
)

// The limits of what is taken from an agent.
const (
	maxPayload = 16 << 20 // bytes
	maxBody    = 4000     // characters, as are the rest
	maxSubject = 72
	maxID      = 256
)

// Event is the fields at the top of what an agent sends to a hook, as text.
type Event map[string]string

// ReadEvent reads an agent's JSON. With an error it returns the fields that came before the
// fault, since the work must be saved whatever the agent sent. No input is no error.
func ReadEvent(input io.Reader) (Event, error) {
	event, limited := Event{}, &io.LimitedReader{R: input, N: maxPayload}
	err := event.decode(json.NewDecoder(limited))
	if err != nil {
		_, _ = io.Copy(io.Discard, input) // Codex kills a hook that does not take all of it
	}
	if limited.N == 0 {
		err = fmt.Errorf("it is over %d MiB", maxPayload>>20)
	}
	return event, err
}

func (e Event) decode(decoder *json.Decoder) error {
	if start, err := decoder.Token(); errors.Is(err, io.EOF) {
		return nil
	} else if start != json.Delim('{') {
		return errors.New("it is not a JSON object")
	}
	for decoder.More() {
		var value any
		name, err := decoder.Token()
		if err == nil {
			err = decoder.Decode(&value)
		}
		if err != nil {
			return err
		}
		switch value.(type) {
		case string, bool, float64:
			e[fmt.Sprint(name)] = fmt.Sprint(value)
		}
	}
	_, err := decoder.Token()
	return err
}

// Dir returns the agent's working directory, if it gave one.
func (e Event) Dir() string { return e["cwd"] }

func (e Event) isPrompt() bool {
	return e["hook_event_name"] == "UserPromptSubmit" || e["hook_event_name"] == "BeforeAgent"
}

// WithinTurn reports whether the event is a subagent's, which Codex sends as a prompt. A
// checkpoint then would take the work so far out of the turn's.
func (e Event) WithinTurn() bool { return e.isPrompt() && e["agent_id"] != "" }

// Meta returns the agent's ids, as KEY=VALUE.
func (e Event) Meta() (pairs []string) {
	for _, key := range []string{"hook_event_name", "session_id", "turn_id", "prompt_id", "model", "error"} {
		if e[key] != "" {
			pairs = append(pairs, key+"="+clip(e[key], maxID))
		}
	}
	return pairs
}

// Message describes the checkpoint: a short line and, if that is not all, the agent's reply.
// It is empty if the agent said nothing.
func (e Event) Message() string {
	if e.isPrompt() {
		return "Changes since the last turn"
	}
	reply := cmp.Or(e["last_assistant_message"], e["prompt_response"])
	if reply == "[no response text]" { // as Gemini CLI puts it
		reply = ""
	}
	body := clip(cmp.Or(strings.TrimSpace(reply), strings.TrimSpace(e["prompt"])), maxBody)
	subject := subjectOf(body)
	if e["hook_event_name"] == "StopFailure" {
		subject = subjectOf("A turn that failed: " + cmp.Or(e["error"], "unknown"))
	}
	if subject == body {
		return subject
	}
	return strings.TrimSpace(subject + "\n\n" + body)
}

// subjectOf returns the first line that has words, without Markdown's marks.
func subjectOf(text string) string {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "```") || !strings.ContainsFunc(line, unicode.IsLetter) {
			continue
		}
		words := strings.Fields(strings.ReplaceAll(line, "**", ""))
		if strings.Trim(words[0], "#>*-") == "" {
			words = words[1:]
		}
		line = strings.Join(words, " ")
		short := clip(line, maxSubject)
		if end := strings.LastIndexByte(short, ' '); short != line && end > len(short)/2 {
			return short[:end] + "…"
		}
		return short
	}
	return ""
}

// clip cuts text to a number of characters, with a mark as the last if it was longer.
func clip(text string, most int) string {
	if fmt.Sprintf("%.*s", most, text) == text {
		return text
	}
	return fmt.Sprintf("%.*s…", most-1, text)
}

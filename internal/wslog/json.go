package wslog

import (
	"encoding/json"
	"fmt"
)

const (
	// maxDescription bounds the JSON of an entry, or of a page of history.
	maxDescription = 16 << 20
	// maxItems bounds each array in it, since two bytes of JSON can decode to a
	// row of some hundreds.
	maxItems = 100_000
)

// checkJSON refuses a text that would take too much memory to decode.
func checkJSON(text []byte) error {
	const deepest = 16
	if len(text) > maxDescription {
		return fmt.Errorf("it is over the limit of %d bytes", maxDescription)
	}
	if len(text) < 2*maxItems {
		return nil
	}
	var items []int // for each open bracket; an object's stays negative
	for i, quoted := 0, false; i < len(text); i++ {
		switch c, top := text[i], len(items)-1; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case len(items) > deepest:
			return fmt.Errorf("it is nested more than %d deep", deepest)
		case c == '[':
			items = append(items, 1)
		case c == '{':
			items = append(items, -maxDescription)
		case top >= 0 && (c == ']' || c == '}'):
			items = items[:top]
		case top >= 0 && c == ',':
			if items[top]++; items[top] > maxItems {
				return fmt.Errorf("it has a list of more than %d items", maxItems)
			}
		}
	}
	return nil
}

// decodeJSON reads untrusted JSON.
func decodeJSON(text []byte, into any) error {
	if err := checkJSON(text); err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

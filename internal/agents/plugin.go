package agents

import (
	"bytes"
	_ "embed" // for the plugin's source
	"errors"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"
)

//go:embed plugin.js
var pluginSource string

// plugin is the format of opencode's file, all of which is Cairn's.
type plugin struct{}

func (plugin) has(content []byte) bool {
	return bytes.Contains(content, []byte("Written by `cairn hook install opencode`"))
}

func (p plugin) add(content []byte, call call) ([]byte, []string, error) {
	if len(bytes.Trim(content, space)) > 0 && !p.has(content) {
		return nil, nil, errors.New("it is a plugin that Cairn did not write")
	}
	fill := strings.NewReplacer("INSTALL_DIR", string(hujson.String(call.dir)), "TIMEOUT_MS", strconv.FormatInt(timeout.Milliseconds(), 10))
	return []byte(fill.Replace(pluginSource)), nil, nil
}

func (p plugin) remove(content []byte) ([]byte, bool, error) {
	if !p.has(content) {
		return content, false, nil
	}
	return []byte{}, true, nil
}

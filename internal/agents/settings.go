package agents

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/tailscale/hujson"
)

// settings is the format {"hooks":{EVENT:[{"hooks":[HANDLER]}]}}, among other settings.
type settings struct {
	events        []string
	timeUnit      time.Duration
	readsComments bool
}

// hookCommands returns the commands that run Cairn, in the groups of one event.
func hookCommands(groups *hujson.Value) (commands []*hujson.Value) {
	items, _ := itemsOf(groups)
	for _, group := range items {
		handlers, _ := itemsOf(member(group.value, "hooks"))
		for _, handler := range handlers {
			if command := member(handler.value, "command"); runsHook(textOf(command)) {
				commands = append(commands, command)
			}
		}
	}
	return commands
}

func (s settings) has(content []byte) bool {
	d, err := parse(content)
	if err != nil {
		return false
	}
	events, _ := itemsOf(member(&d.root, "hooks"))
	for _, event := range events {
		if len(hookCommands(event.value)) > 0 {
			return true
		}
	}
	return false
}

func (s settings) add(content []byte, call call) ([]byte, []string, error) {
	d, err := parse(content)
	if err != nil {
		return nil, nil, err
	}
	hooks, ok := d.ensure(&d.root, 0, "hooks", &hujson.Object{})
	if !ok {
		return nil, nil, errors.New(`its "hooks" is not an object`)
	}
	command := hujson.String(call.shell())
	for _, event := range s.events {
		groups, ok := d.ensure(hooks, 1, event, &hujson.Array{})
		if !ok {
			return nil, nil, fmt.Errorf("its %q is not an array", "hooks."+event)
		}
		present := hookCommands(groups)
		for _, old := range present {
			if text := textOf(old); text != call.shell() && isAsInstalled(text) {
				old.Value = command
			}
		}
		if len(present) == 0 {
			group := d.push(groups, 2, "", &hujson.Object{})
			handler := d.push(d.push(group, 3, "hooks", &hujson.Array{}), 4, "", &hujson.Object{})
			d.push(handler, 5, "type", hujson.String("command"))
			d.push(handler, 5, "command", command)
			d.push(handler, 5, "timeout", hujson.Int(int64(timeout/s.timeUnit)))
		}
	}
	return d.bytes(), s.obstacles(d), nil
}

// ensure returns an object's member, which it adds as empty if that is absent or null,
// and reports whether it is of that kind.
func (d *document) ensure(object *hujson.Value, depth int, name string, empty hujson.ValueTrimmed) (*hujson.Value, bool) {
	value := member(object, name)
	if value == nil {
		return d.push(object, depth, name, empty), true
	}
	if value.Value.Kind() == 'n' {
		value.Value = empty
	}
	return value, value.Value.Kind() == empty.Kind()
}

// obstacles names what in the file may keep the agent from running its hooks.
func (s settings) obstacles(d *document) (warnings []string) {
	comma := false
	for value := range d.root.All() {
		items, _ := itemsOf(value)
		comma = comma || endsInComma(items)
	}
	for _, obstacle := range []struct {
		found bool
		text  string
	}{
		{d.marked, "starts with a byte order mark, which the agent may not read"},
		{comma, "has a trailing comma, which the agent may not read"},
		{!comma && !s.readsComments && !d.root.IsStandard(), "has comments, which the agent may not read"},
		{textOf(member(&d.root, "disableAllHooks")) == "true", `turns every hook off, by "disableAllHooks"`},
		{textOf(member(&d.root, "hooksConfig", "enabled")) == "false", `turns every hook off, by "hooksConfig.enabled"`},
	} {
		if obstacle.found {
			warnings = append(warnings, obstacle.text)
		}
	}
	return warnings
}

func (s settings) remove(content []byte) ([]byte, bool, error) {
	d, err := parse(content)
	if err != nil || !s.has(content) {
		return content, false, err
	}
	isOurs := func(handler *hujson.Value) bool { return onlyRunsHook(textOf(member(handler, "command"))) }
	pruneGroup := func(group *hujson.Value) bool { return prune(member(group, "hooks"), isOurs) }
	pruneEvent := func(groups *hujson.Value) bool { return prune(groups, pruneGroup) }
	if hooks := member(&d.root, "hooks"); prune(hooks, pruneEvent) {
		prune(&d.root, func(value *hujson.Value) bool { return value == hooks })
	}
	content = d.bytes()
	return content, string(bytes.Trim(content, space)) == "{}", nil
}

package cairn

import (
	"runtime/debug"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

// FormatVersion is the stored format that this build writes, and the newest that it reads.
const FormatVersion = wire.Version

// Version returns the version of this module, as the Go toolchain recorded it.
func Version() string {
	const module, unknown = "github.com/cairn-workspaces/cairn", "(devel)"
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return unknown
	}
	modules := append(info.Deps, &info.Main) //nolint:gocritic // the build info is this call's own
	if i := slices.IndexFunc(modules, func(m *debug.Module) bool { return m.Path == module && m.Version != "" }); i >= 0 {
		return modules[i].Version
	}
	return unknown
}

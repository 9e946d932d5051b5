package settings

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// agentUnit is the shipped service. A change that stops it could not be undone.
const agentUnit = "nodeconfig-agent.service"

// match checks a name against one list. via is the name that led to it, if that differs.
func match(field string, globs []string, name, via string) error {
	if slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) }) {
		return nil
	}
	if via != name {
		return fmt.Errorf("%s leads to %s, which is not in allow.%s of the agent's file", via, name, field)
	}
	return fmt.Errorf("%s is not in allow.%s of the agent's file", name, field)
}

// CheckPath checks a path as the config names it, and as it is without links.
func (a Allow) CheckPath(named, resolved string) error {
	if err := match("paths", a.Paths, named, named); err != nil {
		return err
	}
	return match("paths", a.Paths, resolved, named)
}

// CheckSysctl checks the name of a kernel parameter.
func (a Allow) CheckSysctl(name string) error {
	// A slash in a name is the dot in the name of an interface.
	globs := make([]string, len(a.Sysctls))
	for i, glob := range a.Sysctls {
		globs[i] = strings.ReplaceAll(glob, "/", ".")
	}
	name = strings.ReplaceAll(name, "/", ".")
	return match("sysctls", globs, name, name)
}

// CheckModule checks the name of a kernel module, with underscores or with hyphens.
func (a Allow) CheckModule(name string) error {
	if match("modules", a.Modules, strings.ReplaceAll(name, "_", "-"), "") == nil {
		return nil
	}
	return match("modules", a.Modules, name, name)
}

// CheckUnit checks a unit as the config names it, and by the name that an alias stands for.
func (a Allow) CheckUnit(named, id string) error {
	if err := match("units", a.Units, named, named); err != nil {
		return err
	}
	return match("units", a.Units, id, named)
}

// CheckUnitControl is CheckUnit for a unit that is started, stopped, enabled or reloaded.
func (a Allow) CheckUnitControl(named, id string) error {
	if id == agentUnit {
		return fmt.Errorf("%s is the agent itself, which could not undo a change that stops it", named)
	}
	return a.CheckUnit(named, id)
}

// CheckProgram checks the first word of a command, if there is one.
func (a Allow) CheckProgram(argv []string) error {
	if len(argv) == 0 {
		return nil
	}
	return match("programs", a.Programs, path.Clean(argv[0]), path.Clean(argv[0]))
}

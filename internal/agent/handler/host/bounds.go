package host

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/resource/fsentry"
	"nodeconfig.dev/nodeconfig/internal/agent/settings"
)

// agentUnit is the shipped service. A change that stops it could not be undone.
const agentUnit = "nodeconfig-agent.service"

// bounds decides what a config may name. Each method returns nil or a *handler.Failure.
type bounds struct {
	settings.Allow
	// stateRoot has the state directories of all components.
	stateRoot string
}

func notAllowed(format string, args ...any) error {
	return &handler.Failure{
		Reason: handler.ReasonNotAllowed, Summary: "the config names something that the agent may not manage",
		Cause: fmt.Errorf(format, args...), Untouched: true,
	}
}

// match checks a name against one list. via is the name that led to it, if that differs.
func match(field string, globs []string, name, via string) error {
	if slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) }) {
		return nil
	}
	if via != name {
		return notAllowed("%s leads to %s, which is not in allow.%s of the agent's file", via, name, field)
	}
	return notAllowed("%s is not in allow.%s of the agent's file", name, field)
}

// path checks a path as the config names it, and as it is without links.
func (b bounds) path(named, resolved string) error {
	if err := match("paths", b.Paths, named, named); err != nil {
		return err
	}
	return match("paths", b.Paths, resolved, named)
}

// isAgents reports whether a path on this machine is the agent's own.
func (b bounds) isAgents(path string) bool {
	return within(b.stateRoot, path) || strings.Contains(path, string(filepath.Separator)+fsentry.WorkPrefix)
}

// within reports whether path is dir or is below it. Both are clean.
func within(dir, path string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || os.IsPathSeparator(rest[0]) || os.IsPathSeparator(dir[len(dir)-1]))
}

func (b bounds) sysctl(name string) error {
	// A slash in a name is the dot in the name of an interface.
	name = strings.ReplaceAll(name, "/", ".")
	return match("sysctls", replaced(b.Sysctls, "/", "."), name, name)
}

func (b bounds) module(name string) error {
	if match("modules", b.Modules, strings.ReplaceAll(name, "_", "-"), "") == nil {
		return nil
	}
	return match("modules", b.Modules, name, name)
}

func (b bounds) unit(named, id string) error {
	if err := match("units", b.Units, named, named); err != nil {
		return err
	}
	return match("units", b.Units, id, named)
}

// program checks the first word of a command, if there is one.
func (b bounds) program(argv []string) error {
	if len(argv) == 0 {
		return nil
	}
	return match("programs", b.Programs, filepath.Clean(argv[0]), filepath.Clean(argv[0]))
}

func replaced(texts []string, old, with string) []string {
	result := make([]string, len(texts))
	for i, text := range texts {
		result[i] = strings.ReplaceAll(text, old, with)
	}
	return result
}

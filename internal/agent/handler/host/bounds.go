package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/resource/fsentry"
	"nodeconfig.dev/nodeconfig/internal/agent/settings"
)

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

func refusal(err error) error {
	if err == nil {
		return nil
	}
	return notAllowed("%w", err)
}

func (b bounds) path(named, resolved string) error  { return refusal(b.CheckPath(named, resolved)) }
func (b bounds) sysctl(name string) error           { return refusal(b.CheckSysctl(name)) }
func (b bounds) module(name string) error           { return refusal(b.CheckModule(name)) }
func (b bounds) unit(named, id string) error        { return refusal(b.CheckUnit(named, id)) }
func (b bounds) unitControl(named, id string) error { return refusal(b.CheckUnitControl(named, id)) }
func (b bounds) program(argv []string) error        { return refusal(b.CheckProgram(argv)) }

// isAgents reports whether a path on this machine is the agent's own.
func (b bounds) isAgents(path string) bool {
	return within(b.stateRoot, path) || strings.Contains(path, string(filepath.Separator)+fsentry.WorkPrefix)
}

// within reports whether path is dir or is below it. Both are clean.
func within(dir, path string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || os.IsPathSeparator(rest[0]) || os.IsPathSeparator(dir[len(dir)-1]))
}

func replaced(texts []string, old, with string) []string {
	result := make([]string, len(texts))
	for i, text := range texts {
		result[i] = strings.ReplaceAll(text, old, with)
	}
	return result
}

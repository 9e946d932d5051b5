package strict

import (
	"fmt"
	"maps"
	"slices"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/agent/settings"
	"nodeconfig.dev/nodeconfig/internal/hostconfig"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
)

// Agents has, for the name of each component, its entries in the agents' files.
// If it is empty, nothing is known and nothing is refused.
type Agents map[string][]settings.Component

// ReadAgents reads agents' files.
func ReadAgents(paths []string) (Agents, error) {
	agents := Agents{}
	for _, path := range paths {
		agent, err := settings.Read(path)
		if err != nil {
			return nil, err
		}
		for _, component := range agent.Components {
			agents[component.Name] = append(agents[component.Name], component)
		}
	}
	return agents, nil
}

// HostComponents returns the components that have the host handler in any file.
func (a Agents) HostComponents() (names []string) {
	for name, entries := range a {
		if slices.ContainsFunc(entries, func(entry settings.Component) bool { return entry.Host != nil }) {
			names = append(names, name)
		}
	}
	return names
}

// UnknownComponents returns an error for each config and policy of a component that no agent has.
func (a Agents) UnknownComponents(snapshot *model.Snapshot, policies []*configv1alpha1.ComponentPolicy) (problems []error) {
	check := func(subject, component string) {
		if len(a) > 0 && a[component] == nil {
			problems = append(problems, fmt.Errorf("%s is for the component %s, but the agents have only %s; correct it, or add the component to an agent's file",
				subject, component, list(slices.Sorted(maps.Keys(a)))))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(snapshot.Configs)) {
		check(name, snapshot.Configs[name].Spec.Component)
	}
	for _, policy := range policies {
		check("a ComponentPolicy", policy.Name)
	}
	return problems
}

// NotAllowed returns what the config names outside allow. The files do not say which
// node has which agent, so the one that allows most counts.
func (a Agents) NotAllowed(component string, host *hostconfig.Host) []error {
	var results [][]error
	for _, entry := range a[component] {
		if entry.Host != nil {
			results = append(results, outside(entry.Host.Allow, host))
		}
	}
	if len(results) == 0 {
		return nil
	}
	return slices.MinFunc(results, func(a, b []error) int { return len(a) - len(b) })
}

// outside makes the checks of the host handler that need no node. So it follows no link and no alias.
func outside(allow settings.Allow, host *hostconfig.Host) (problems []error) {
	note := func(errs ...error) {
		for _, err := range errs {
			if err != nil && !slices.ContainsFunc(problems, func(other error) bool { return other.Error() == err.Error() }) {
				problems = append(problems, err)
			}
		}
	}
	resource := func(handling hostconfig.Handling, errs ...error) {
		note(append(errs, allow.CheckProgram(handling.OnChange.Run))...)
		for _, unit := range slices.Concat(handling.OnChange.Restart, handling.OnChange.Reload) {
			note(allow.CheckUnitControl(unit, unit))
		}
	}
	for _, module := range host.Modules {
		resource(module.Handling, allow.CheckModule(module.Name))
	}
	for _, sysctl := range host.Sysctls {
		resource(sysctl.Handling, allow.CheckSysctl(sysctl.Name))
	}
	for _, file := range host.Files {
		if file.Purpose == hostconfig.Named {
			note(allow.CheckPath(file.Path, file.Path))
		}
		resource(file.Handling, allow.CheckProgram(file.Validate))
	}
	for _, directory := range host.Directories {
		resource(directory.Handling, allow.CheckPath(directory.Path, directory.Path))
	}
	for _, unit := range host.Units {
		if unit.Enabled == nil && unit.Running == nil {
			note(allow.CheckUnit(unit.Name, unit.Name))
		} else {
			resource(unit.Handling, allow.CheckUnitControl(unit.Name, unit.Name))
		}
	}
	for _, check := range host.Checks {
		note(allow.CheckProgram(check.Command))
	}
	return problems
}

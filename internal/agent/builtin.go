package agent

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/agent/check"
	"nodeconfig.dev/nodeconfig/internal/agent/component"
	"nodeconfig.dev/nodeconfig/internal/agent/engine"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/handler/command"
	"nodeconfig.dev/nodeconfig/internal/agent/handler/file"
	"nodeconfig.dev/nodeconfig/internal/agent/handler/host"
	"nodeconfig.dev/nodeconfig/internal/agent/handler/network"
	"nodeconfig.dev/nodeconfig/internal/agent/settings"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

// Component is one component that the agent runs.
type Component struct {
	// Settings has no handler if Handler is set.
	Settings settings.Component
	// Handler and Checks are those of a program that uses the agent as a library.
	Handler handler.Handler
	Checks  []check.Check
}

// libraryKind is the kind of every handler that is not built in.
const libraryKind = "library"

// shared is what the components of one agent have in common.
type shared struct {
	hostRoot string
	node     check.Node
	owners   engine.Owners
}

// options returns the part of a runner's options that comes from the component.
func (c Component) options(dir *state.Dir, s *shared) (o component.Options, err error) {
	spec, node := c.Settings, s.node
	o = component.Options{
		Name: spec.Name, Handler: c.Handler, Kind: libraryKind, Fingerprint: libraryKind, Checks: c.Checks, Store: dir,
		ApplyOnBoot: !spec.SkipApplyOnBoot, SoakInterval: time.Duration(spec.SoakInterval), RefreshInterval: time.Duration(spec.RefreshInterval),
	}
	if c.Handler == nil {
		o.Kind, o.Fingerprint = spec.Handler(), fingerprint(spec)
	}
	if err := checkKind(dir, o.Kind); err != nil {
		return o, err
	}
	if c.Handler == nil {
		o.Handler, err = newHandler(spec, dir, s)
		if err != nil {
			return o, err
		}
	}
	if onHost, ok := o.Handler.(*host.Handler); ok {
		node.UnitActive = onHost.Systemd.CheckActive
		o.ConfigChecks = func(request handler.Request) (checks []check.Check) {
			for _, checkSpec := range onHost.Checks(request) {
				definition, _ := json.Marshal(checkSpec) // It has only text and numbers.
				brought := check.New(checkSpec, node)
				brought.Definition = string(definition)
				checks = append(checks, brought)
			}
			return checks
		}
	}
	for _, checkSpec := range spec.Checks {
		o.Checks = append(o.Checks, check.New(checkSpec, node))
	}
	_, compares := o.Handler.(handler.Differ)
	o.Compares = compares && (spec.Command == nil || spec.Command.Diff != nil)
	o.ReportDrift = o.Compares && spec.Drift != settings.DriftIgnore
	if spec.Disruption != settings.DisruptionNone {
		o.Disruption = v1alpha1.Disruption(spec.Disruption)
	}
	o.RepairDrift = o.ReportDrift && spec.Drift == settings.DriftRepair
	return o, nil
}

func newHandler(spec settings.Component, dir *state.Dir, s *shared) (handler.Handler, error) {
	switch {
	case spec.Host != nil:
		return host.New(*spec.Host, dir, &s.owners)
	case spec.File != nil:
		onHost, err := file.MoveToHost(*spec.File, dir, s.hostRoot)
		if err != nil {
			return nil, err
		}
		return file.New(onHost, dir, &s.owners)
	case spec.Command != nil:
		return command.New(*spec.Command, dir), nil
	}
	return network.New(dir, &s.owners)
}

// checkKind refuses a handler of another kind while the node has what the old one made,
// because only that one can remove it.
func checkKind(dir *state.Dir, kind string) error {
	var saved state.Component
	_ = dir.Read(state.ComponentFile, &saved) // The runner reports a damaged file.
	if !saved.LastGood.Present() && saved.PartiallyApplied == nil && saved.Pending == nil {
		return nil
	}
	// The first release stored no kind.
	switch {
	case saved.Kind != "":
	case saved.Handler == fingerprint(settings.Component{}):
		saved.Kind = "network"
	case dir.Has(file.LegacyFile) || dir.Has(engine.StoreFile) && saved.Handler != "":
		saved.Kind = "file"
	case saved.Handler != "":
		saved.Kind = "command"
	}
	if saved.Kind == "" || saved.Kind == kind {
		return nil
	}
	return fmt.Errorf("it has a %s handler now, but the node still has what its %s handler applied; "+
		"put that handler back and delete the component's ClusterConfigs first, or delete %s to leave the node as it is", kind, saved.Kind, dir.Path(""))
}

// fingerprint hashes the settings that decide how a handler applies a config. It
// is stored, so a change to this function would reapply the config on every node.
func fingerprint(spec settings.Component) string {
	text := "network"
	switch {
	case spec.Host != nil:
		text = fmt.Sprintf("host %q", spec.Host.Root)
	case spec.File != nil:
		text = fmt.Sprintf("file %q %q %q %o", spec.File.Path, spec.File.Format, spec.File.Template, uint32(cmp.Or(spec.File.Mode, 0o644)))
	case spec.Command != nil:
		text = fmt.Sprintf("command %q", []string(spec.Command.Apply))
	}
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text)))
}

// Package module is the kind of resource for loaded kernel modules. What holds them
// across a reboot are files, which are resources of their own. Of this module it may
// import engine.
package module

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
)

// Kind manages the modules of the kernel whose /sys is below Root.
type Kind struct {
	Root string
	// Modprobe runs modprobe with these arguments.
	Modprobe func(ctx context.Context, args ...string) error
}

// State is a module as a config wants it, or as it was.
type State struct {
	Loaded bool `json:"loaded"`
	// Options has only the parameters that a config has named.
	Options map[string]string `json:"options,omitempty"`
	// Reboots is set if a reboot follows the change. That deals with a module that is in use.
	Reboots bool `json:"-"`
}

var _ engine.Kind[State, State] = Kind{}

// Name returns the stored name of the kind.
func (Kind) Name() string { return "module" }

// unknown stands for the original of an option that could not be seen before it was set.
const unknown = ""

// Diff compares the options that the kernel shows. To change one, the module is loaded again.
func (k Kind) Diff(_ context.Context, name string, want State, recorded *State) (engine.Step, State, error) {
	original := State{Loaded: k.loaded(name), Options: map[string]string{}}
	if recorded != nil {
		original.Loaded = recorded.Loaded
		maps.Copy(original.Options, recorded.Options)
	}
	found, options, dropped := k.options(name, want.Options), map[string]string{}, false
	for option, value := range original.Options {
		// An option that is no longer stated returns to its original.
		if _, stated := want.Options[option]; value != unknown {
			options[option] = value
		} else if !stated {
			dropped = true
			delete(original.Options, option)
		}
	}
	for option, value := range want.Options {
		if _, known := original.Options[option]; !known {
			original.Options[option] = found[option]
		}
		options[option] = value
	}
	want.Options = options
	step := k.step(name, want)
	if dropped && want.Loaded && step.Apply == nil && !k.builtIn(name) {
		step = noting(engine.Step{Message: "has an option that is no longer stated", Apply: k.reload(name, want)})
		// The kernel does not show this difference, so the step must not be planned again.
		step.Prepare = func() error { return nil }
	}
	if step.Apply != nil && k.builtIn(name) {
		return engine.Step{}, original, fmt.Errorf("%s, but it is built into the kernel; use a kernel argument", step.Message)
	}
	if want.Reboots && step.Apply != nil && k.loaded(name) {
		step.Apply = func(context.Context) error { return nil }
	}
	return step, original, nil
}

// Undo never fails a change, because a module cannot be unloaded once it is in use.
func (k Kind) Undo(_ context.Context, name string, original State) (engine.Step, error) {
	maps.DeleteFunc(original.Options, func(_, value string) bool { return value == unknown })
	return noting(k.step(name, original)), nil
}

// noting turns the step's error into a note.
func noting(step engine.Step) engine.Step {
	if apply := step.Apply; apply != nil {
		step.Apply = func(ctx context.Context) error {
			if err := apply(ctx); err != nil {
				return engine.Notef("stays as it is until a reboot: %v", err)
			}
			return nil
		}
	}
	return step
}

func (k Kind) step(name string, want State) engine.Step {
	switch loaded := k.loaded(name); {
	case loaded && !want.Loaded:
		return engine.Step{Message: "is loaded", Removes: true, Apply: func(ctx context.Context) error { return k.unload(ctx, name) }}
	case !loaded && want.Loaded:
		return engine.Step{Message: "is not loaded", Apply: func(ctx context.Context) error { return k.load(ctx, name, want) }}
	case !loaded:
		return engine.Step{Removes: true}
	}
	step := engine.Step{Message: k.differingOptions(name, want)}
	if step.Message != "" {
		step.Apply = k.reload(name, want)
	}
	return step
}

func (k Kind) load(ctx context.Context, name string, want State) error {
	// The node may still have the file that blocks it.
	args := []string{"--ignore-install", "--", name}
	for _, option := range slices.Sorted(maps.Keys(want.Options)) {
		args = append(args, option+"="+want.Options[option])
	}
	if err := k.Modprobe(ctx, args...); err != nil {
		return err
	}
	if !k.loaded(name) {
		return errors.New("modprobe has loaded no module of this name; write the name that lsmod shows, not an alias")
	}
	if message := k.differingOptions(name, want); message != "" {
		return fmt.Errorf("after loading, %s; write it as /sys/module/%s/parameters shows it", message, name)
	}
	return nil
}

func (k Kind) unload(ctx context.Context, name string) error {
	return k.Modprobe(ctx, "--remove", "--", name)
}

func (k Kind) reload(name string, want State) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := k.unload(ctx, name); err != nil {
			return fmt.Errorf("it must be unloaded to get new options: %w", err)
		}
		return k.load(ctx, name, want)
	}
}

func (k Kind) differingOptions(name string, want State) string {
	var parts []string
	found := k.options(name, want.Options)
	for _, option := range slices.Sorted(maps.Keys(found)) {
		if meaning(found[option]) != meaning(want.Options[option]) {
			parts = append(parts, fmt.Sprintf("%s is %q, not %q", option, found[option], want.Options[option]))
		}
	}
	return strings.Join(parts, "; ")
}

// options returns the values of those of the named parameters that the kernel shows.
func (k Kind) options(name string, named map[string]string) map[string]string {
	found := map[string]string{}
	for option := range named {
		if data, err := os.ReadFile(k.sys(name, "parameters", strings.ReplaceAll(option, "-", "_"))); err == nil {
			found[option] = strings.TrimSpace(string(data))
		}
	}
	return found
}

// meaning gives each boolean and each number one spelling.
func meaning(value string) string {
	switch strings.ToLower(value) {
	case "y", "yes", "on", "true":
		return "1"
	case "n", "no", "off", "false":
		return "0"
	}
	if number, err := strconv.ParseInt(value, 0, 64); err == nil {
		return strconv.FormatInt(number, 10)
	}
	return value
}

func (k Kind) sys(parts ...string) string {
	return filepath.Join(append([]string{k.Root, "sys", "module"}, parts...)...)
}

func (k Kind) loaded(name string) bool {
	_, err := os.Stat(k.sys(name))
	return err == nil || k.builtIn(name)
}

// builtIn reads the kernel's own list, because /sys has only built-in modules with parameters.
func (k Kind) builtIn(name string) bool {
	release, _ := os.ReadFile(filepath.Join(k.Root, "proc", "sys", "kernel", "osrelease"))
	list, _ := os.ReadFile(filepath.Join(k.Root, "lib", "modules", strings.TrimSpace(string(release)), "modules.builtin"))
	return strings.Contains(strings.ReplaceAll(string(list), "-", "_"), "/"+name+".ko\n")
}

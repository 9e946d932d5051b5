// Package module is the kind of resource for loaded kernel modules. What holds them
// across a reboot are files, which are resources of their own. Of this module it may
// import engine.
package module

import (
	"cmp"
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
	// Run runs a program of kmod.
	Run func(ctx context.Context, argv ...string) error
}

// State is a module as a config wants it.
type State struct {
	Loaded  bool
	Options map[string]string
	// Reboots is set if a reboot follows the change. That deals with a module that is in use.
	Reboots bool
}

// Original is a module as it was.
type Original struct {
	Loaded bool `json:"loaded"`
	// Options has what the kernel showed of each option before a config first stated it.
	Options map[string]string `json:"options,omitempty"`
	// Stated has the options of the latest config.
	Stated map[string]string `json:"stated,omitempty"`
}

var _ engine.Kind[State, Original] = Kind{}

// Name returns the stored name of the kind.
func (Kind) Name() string { return "module" }

// Diff compares the options that the kernel shows. To change one, the module is loaded again.
func (k Kind) Diff(_ context.Context, name string, want State, recorded *Original) (engine.Step, Original, error) {
	original := Original{Loaded: k.loaded(name)}
	if recorded != nil {
		original = *recorded
	}
	stale := recorded != nil && k.stale(name, original, want.Options)
	options := map[string]string{}
	for option, value := range k.options(name, want.Options) {
		// The kernel prints a text that is not set in a form that it would take for a value.
		if _, stated := original.Stated[option]; !stated && value != "" && value != "(null)" {
			options[option] = value
		}
	}
	maps.Copy(options, original.Options)
	original.Options, original.Stated = maps.Clone(options), want.Options

	// An option that is no longer stated returns to its original.
	maps.Copy(options, want.Options)
	step := k.step(name, State{Loaded: want.Loaded, Options: options}, stale)
	if step.Apply != nil && k.builtIn(name) {
		return engine.Step{}, original, fmt.Errorf("%s, but it is built into the kernel; use a kernel argument", step.Message)
	}
	if want.Reboots && step.Apply != nil && k.loaded(name) {
		step.Apply = func(context.Context) error { return nil }
	}
	if stale && k.loaded(name) {
		// The new record no longer shows this difference, so the step must not be planned again.
		step.Prepare = func() error { return nil }
	}
	return step, original, nil
}

// Undo never fails a change, because a module cannot be unloaded once it is in use.
func (k Kind) Undo(_ context.Context, name string, original Original) (engine.Step, error) {
	step := k.step(name, State{Loaded: original.Loaded, Options: original.Options}, k.stale(name, original, nil))
	if apply := step.Apply; apply != nil {
		step.Apply = func(ctx context.Context) error {
			err := apply(ctx)
			if _, isNote := errors.AsType[engine.Note](err); err != nil && !isNote {
				return engine.Notef("stays as it is until a reboot: %v", err)
			}
			return err
		}
	}
	return step, nil
}

// stale finds a change of options that no comparison can: the kernel does not show
// the option, or it returns to the module's default, which is not known.
func (k Kind) stale(name string, earlier Original, stated map[string]string) bool {
	all := map[string]string{}
	maps.Copy(all, earlier.Stated)
	maps.Copy(all, stated)
	shown := k.options(name, all)
	for option := range all {
		_, isShown := shown[option]
		_, isStated := stated[option]
		_, hasOriginal := earlier.Options[option]
		if stated[option] != earlier.Stated[option] && (!isShown || !isStated && !hasOriginal) {
			return !k.builtIn(name)
		}
	}
	return false
}

func (k Kind) step(name string, want State, stale bool) engine.Step {
	load := func(ctx context.Context) error { return k.load(ctx, name, want) }
	// modprobe would also unload what the module needs, such as bridge for br_netfilter.
	// The kernel allows that while bridges exist, and deletes them.
	unload := func(ctx context.Context) error { return k.Run(ctx, "rmmod", "--", name) }

	switch loaded := k.loaded(name); {
	case loaded && !want.Loaded:
		return engine.Step{Message: "is loaded", Removes: true, Apply: unload}
	case !loaded && want.Loaded:
		return engine.Step{Message: "is not loaded", Apply: load}
	case !loaded:
		return engine.Step{Removes: true}
	}
	differing := k.differingOptions(name, want)
	if differing == "" && !stale {
		return engine.Step{}
	}
	return engine.Step{Message: cmp.Or(differing, "has the options of an earlier config"), Apply: func(ctx context.Context) error {
		switch err := unload(ctx); {
		case err == nil:
			return load(ctx)
		case differing == "":
			// The change that undoes this one could not tell that there is nothing to undo.
			return engine.Notef("keeps its options until a reboot: %v", err)
		default:
			return fmt.Errorf("it must be unloaded to get new options: %w", err)
		}
	}}
}

func (k Kind) load(ctx context.Context, name string, want State) error {
	// The node may still have the file that blocks it.
	argv := []string{"modprobe", "--ignore-install", "--", name}
	for _, option := range slices.Sorted(maps.Keys(want.Options)) {
		argv = append(argv, option+"="+want.Options[option])
	}
	if err := k.Run(ctx, argv...); err != nil {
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

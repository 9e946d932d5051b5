package module

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/resource/sysctl"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

// kernel is a directory with one module, kvm. That has the option nested, which is N
// by default, and brings the sysctl kvm/limit.
type kernel struct {
	Kind
	t      *testing.T
	engine *engine.Engine
	inUse  bool
	calls  []string
}

func newKernel(t *testing.T) *kernel {
	dir, err := state.Open(t.TempDir(), "host")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, dir.Close()) })
	k := &kernel{t: t, engine: engine.New(dir, &engine.Owners{})}
	k.Kind = Kind{Root: t.TempDir(), Run: k.kmod}
	return k
}

func (k *kernel) write(path, content string) {
	path = filepath.Join(k.Root, path)
	require.NoError(k.t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content+"\n"), 0o600)))
}

func (k *kernel) kmod(_ context.Context, args ...string) error {
	k.calls = append(k.calls, strings.Join(slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "modprobe" || arg == "--" || arg == "--ignore-install" }), " "))
	switch {
	case args[0] == "rmmod" && k.inUse:
		return errors.New("it is in use")
	case args[0] == "rmmod":
		return errors.Join(os.RemoveAll(k.sys("kvm")), os.RemoveAll(filepath.Join(k.Root, "proc/sys/kvm")))
	}
	k.write("sys/module/kvm/parameters/nested", map[bool]string{true: "Y", false: "N"}[slices.Contains(args, "nested=1")])
	k.write("proc/sys/kvm/limit", "10")
	return nil
}

func (k *kernel) want(name string, state State) engine.Resource {
	return engine.Want(k.Kind, name, state, engine.PhaseModules)
}

func (k *kernel) try(resources ...engine.Resource) error {
	k.calls = nil
	restorers := []engine.Restorer{engine.Restores(k.Kind), engine.Restores(sysctl.Kind{Root: k.Root})}
	return k.engine.Apply(k.t.Context(), handler.Request{}, engine.Plan{Resources: resources, Restorers: restorers})
}

// apply returns the calls of rmmod, and the arguments of modprobe.
func (k *kernel) apply(resources ...engine.Resource) []string {
	k.t.Helper()
	require.NoError(k.t, k.try(resources...))
	assert.Empty(k.t, k.engine.Diff(k.t.Context(), resources))
	return k.calls
}

var (
	loaded  = State{Loaded: true}
	nested  = State{Loaded: true, Options: map[string]string{"nested": "1"}}
	blocked = State{}
)

func TestModuleIsLoadedOnceAndUnloadedAtTheEnd(t *testing.T) {
	k := newKernel(t)
	assert.Equal(t, []string{"kvm nested=1"}, k.apply(k.want("kvm", nested)))
	assert.Empty(t, k.apply(k.want("kvm", nested)), "Y means 1")
	assert.Equal(t, []string{"rmmod kvm", "kvm"}, k.apply(k.want("kvm", loaded)), "an option that is dropped gets its default")
	assert.Empty(t, k.apply(k.want("kvm", loaded)))
	assert.Equal(t, []string{"rmmod kvm"}, k.apply())
}

func TestChangeOfAnOptionThatTheKernelDoesNotShowLoadsTheModuleAgain(t *testing.T) {
	k := newKernel(t)
	hidden := func(value string) engine.Resource {
		return k.want("kvm", State{Loaded: true, Options: map[string]string{"hidden": value}})
	}
	k.apply(hidden("1"))
	assert.Empty(t, k.apply(hidden("1")))
	assert.Equal(t, []string{"rmmod kvm", "kvm hidden=2"}, k.apply(hidden("2")))
	k.inUse = true
	k.apply(hidden("3"))
	assert.Equal(t, []string{"module:kvm keeps its options until a reboot: it is in use"}, k.engine.Notes())
}

func TestLoadedModuleGetsItsOptionsBack(t *testing.T) {
	k := newKernel(t)
	k.write("sys/module/kvm/parameters/nested", "N")
	assert.Empty(t, k.apply(k.want("kvm", loaded)))
	assert.Equal(t, []string{"rmmod kvm", "kvm nested=1"}, k.apply(k.want("kvm", nested)))
	assert.Equal(t, []string{"rmmod kvm"}, k.apply(k.want("kvm", blocked)))
	assert.Equal(t, []string{"kvm nested=N"}, k.apply())
}

func TestSysctlOfAModuleFollowsIt(t *testing.T) {
	k := newKernel(t)
	limit := engine.Want(sysctl.Kind{Root: k.Root}, "kvm/limit", "20", engine.PhaseSysctls)
	k.apply(limit, k.want("kvm", loaded))
	// Loading the module again resets the sysctl, which was right when the change was planned.
	k.apply(limit, k.want("kvm", nested))
	k.apply(k.want("kvm", nested))
	value, err := os.ReadFile(filepath.Join(k.Root, "proc/sys/kvm/limit"))
	require.NoError(t, err)
	assert.Equal(t, "10\n", string(value))
}

func TestModuleInUseFailsAChangeButNotARemoval(t *testing.T) {
	k := newKernel(t)
	k.apply(k.want("kvm", loaded))
	k.inUse = true
	assert.ErrorContains(t, k.try(k.want("kvm", blocked)), "it is in use")
	assert.ErrorContains(t, k.try(k.want("kvm", nested)), "it must be unloaded to get new options")
	k.apply()
	assert.Equal(t, []string{"module:kvm stays as it is until a reboot: it is in use"}, k.engine.Notes())
}

func TestWhatModprobeCannotDoIsAnError(t *testing.T) {
	k := newKernel(t)
	k.write("proc/sys/kernel/osrelease", "6.1")
	k.write("lib/modules/6.1/modules.builtin", "kernel/net/br-netfilter.ko")
	assert.Empty(t, k.apply(k.want("br_netfilter", loaded)))
	assert.ErrorContains(t, k.try(k.want("br_netfilter", blocked)), "built into the kernel")
	assert.ErrorContains(t, k.try(k.want("alias", loaded)), "not an alias")
	assert.ErrorContains(t, k.try(k.want("kvm", State{Loaded: true, Options: map[string]string{"nested": "2"}})), `after loading, nested is "N", not "2"`)
}

// Package sysctl is the kind of resource for kernel parameters. Of this module it may
// import engine.
package sysctl

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
)

// Kind manages the parameters below a root. The name of one is its path below /proc/sys.
type Kind struct{ Root string }

// Original is a parameter's first known value.
type Original struct {
	// Value is nil while the parameter has not been seen, as before its module is loaded.
	Value *string `json:"value,omitempty"`
}

var _ engine.Kind[string, Original] = Kind{}

// Name returns the stored name of the kind.
func (Kind) Name() string { return "sysctl" }

// Diff compares by meaning, so white space and the base of a number do not count.
func (k Kind) Diff(_ context.Context, name, want string, recorded *Original) (engine.Step, Original, error) {
	found, err := k.read(name)
	original := Original{Value: found}
	if recorded != nil && recorded.Value != nil {
		original = *recorded
	}
	switch {
	case err != nil || found != nil && equal(*found, want):
		return engine.Step{}, original, err
	case found == nil:
		return engine.Step{Message: "does not exist", Apply: func(context.Context) error {
			return errors.New("the kernel has no such parameter; correct its name, or add the module that provides it")
		}}, original, nil
	}
	return engine.Step{
		Message: fmt.Sprintf("is %q, not %q", strings.Join(strings.Fields(*found), " "), want),
		Apply:   func(context.Context) error { return k.write(name, want) },
	}, original, nil
}

// Undo never fails a change, because the kernel refuses some values that it prints.
func (k Kind) Undo(_ context.Context, name string, original Original) (engine.Step, error) {
	found, err := k.read(name)
	if err != nil || found == nil || original.Value == nil || equal(*found, *original.Value) {
		return engine.Step{Removes: true}, err
	}
	return engine.Step{Message: "differs from its original", Removes: true, Apply: func(context.Context) error {
		if err := k.write(name, *original.Value); err != nil {
			return engine.Notef("keeps its value until a reboot: %v", err)
		}
		return nil
	}}, nil
}

func (k Kind) path(name string) string { return filepath.Join(k.Root, "proc", "sys", name) }

// read returns nil if there is no such parameter.
func (k Kind) read(name string) (*string, error) {
	data, err := os.ReadFile(k.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("it cannot be read, so it could not be put back: %w", err)
	}
	return new(strings.TrimSuffix(string(data), "\n")), nil
}

func (k Kind) write(name, value string) error {
	file, err := os.OpenFile(k.path(name), os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value + "\n")
	if err := errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("the kernel refuses %q: %w", value, err)
	}
	found, err := k.read(name)
	if err == nil && found != nil && !equal(*found, value) {
		return fmt.Errorf("the kernel makes %q of %q; write it as the kernel does", strings.Join(strings.Fields(*found), " "), value)
	}
	return err
}

func equal(a, b string) bool {
	return slices.EqualFunc(strings.Fields(a), strings.Fields(b), func(a, b string) bool {
		x, errA := strconv.ParseInt(a, 0, 64)
		y, errB := strconv.ParseInt(b, 0, 64)
		return a == b || errA == nil && errB == nil && x == y
	})
}

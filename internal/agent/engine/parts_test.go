package engine_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

// partsKind stores the names of the parts that it may have made.
type partsKind struct{ failure error }

func (partsKind) Name() string { return "parts" }

func (k partsKind) Diff(_ context.Context, _ string, want []string, original *[]string) (engine.Step, []string, error) {
	step := engine.Step{Apply: func(context.Context) error { return k.failure }, Remaining: want}
	if original == nil {
		return step, want, nil
	}
	return step, slices.Concat(*original, want), nil
}

func (partsKind) Undo(context.Context, string, []string) (engine.Step, error) {
	return engine.Step{}, nil
}

func TestPartsAreForgottenOnlyAfterASuccess(t *testing.T) {
	dir, err := state.Open(t.TempDir(), "parts")
	require.NoError(t, err)
	defer func() { assert.NoError(t, dir.Close()) }()
	e := engine.New(dir, &engine.Owners{})
	want := func(failure error, parts ...string) engine.Resource {
		return engine.Want(partsKind{failure}, "all", parts, engine.PhaseNetwork)
	}
	apply := func(r engine.Resource) error {
		return e.Apply(t.Context(), handler.Request{}, engine.Plan{Resources: []engine.Resource{r}})
	}
	saved := func() []string {
		parts, _ := engine.OriginalOf[[]string](engine.New(dir, &engine.Owners{}), "parts", "all")
		return parts
	}

	require.NoError(t, apply(want(nil, "a")))
	require.Error(t, apply(want(errors.New("broken"), "b")))
	assert.Equal(t, []string{"a", "b"}, saved())
	require.NoError(t, apply(want(nil, "c")))
	assert.Equal(t, []string{"c"}, saved())

	require.NoError(t, engine.Import(e, want(nil), []string{"d"}))
	assert.Equal(t, []string{"c"}, saved())
	require.NoError(t, engine.SetOriginal(e, want(nil), []string{"d"}))
	assert.Equal(t, []string{"d"}, saved())
}

package validation

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

type differences = []v1alpha1.Difference

func TestDriftAtEveryLimitIsValid(t *testing.T) {
	full := slices.Repeat(differences{{
		Resource: strings.Repeat("r", v1alpha1.MaxDriftResourceBytes),
		Message:  strings.Repeat("m", v1alpha1.MaxDriftMessageBytes),
		Diff:     strings.Repeat("\n", v1alpha1.MaxDriftDiffBytes),
	}}, v1alpha1.MaxDrift)
	assert.Empty(t, validate(report{Name: "a", Drift: &full, Repairs: maxRepairs}, report{Name: "b", Drift: &differences{}}))
}

func TestEachMistakeInDriftIsNamedByItsField(t *testing.T) {
	past := func(limit int) string { return strings.Repeat("é", limit/2+1) }
	for want, drift := range map[string]differences{
		"[0].drift Too many":                   slices.Repeat(differences{{Resource: "a"}}, v1alpha1.MaxDrift+1),
		"[0].drift[1].resource Required value": {{Resource: "a"}, {Message: "differs"}},
		"[0].drift[0].resource Too long":       {{Resource: past(v1alpha1.MaxDriftResourceBytes)}},
		"[0].drift[0].message Too long":        {{Resource: "a", Message: past(v1alpha1.MaxDriftMessageBytes)}},
		"[0].drift[0].diff Too long":           {{Resource: "a", Diff: past(v1alpha1.MaxDriftDiffBytes)}},
	} {
		assert.Equal(t, []string{want}, validate(report{Name: "a", Drift: &drift}))
	}
	for _, repairs := range []int64{-1, maxRepairs + 1} {
		assert.Equal(t, []string{"[0].repairs Invalid value"}, validate(report{Name: "a", Repairs: repairs}))
	}
}

package validation

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

func TestNeedsAndEchoesAreChecked(t *testing.T) {
	for want, report := range map[string]v1alpha1.ComponentStatus{
		"":                   {Needs: &v1alpha1.Need{Hash: "a", Disruption: v1alpha1.DisruptionReboot}, ObservedPermitID: "b"},
		"r.needs.hash":       {Needs: &v1alpha1.Need{Disruption: v1alpha1.DisruptionDrain}},
		"r.needs.disruption": {Needs: &v1alpha1.Need{Hash: "a", Disruption: "None"}},
		"r.observedPermitID": {ObservedPermitID: "a b"},
	} {
		report.Name = "host"
		var got string
		for _, err := range validateReport(&report, field.NewPath("r")) {
			got += err.Field
		}
		assert.Equal(t, want, got)
	}
}

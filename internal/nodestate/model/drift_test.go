package model

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestNodeWithALostAgentIsNotClean(t *testing.T) {
	f := newFixture(2)
	f.establish(f.edit(1500))
	for i := range f.Reports {
		f.Reports[i].Spec.Components[0].SetDifferences(nil)
	}
	f.Reports[1].Spec.Components[0].LostSince = &metav1.Time{}
	snapshot := NewSnapshot(f.Objects)
	components := DriftOf(snapshot, snapshot.Nodes, snapshot.Components()).Components
	require.Len(t, components, 1)
	assert.Equal(t, 1, components[0].Clean)
	assert.Equal(t, []string{"node-01"}, components[0].NoReportNodes)
}

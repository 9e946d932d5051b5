package rendering

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

func TestManagersKeepTheirTimesThoughTheUsualOneIsNotStored(t *testing.T) {
	at := func(seconds int64) *metav1.Time { return new(metav1.Unix(seconds, 0)) }
	config := &nodeconfigv1alpha1.NodeConfig{}
	config.Status.Components = []nodeconfigv1alpha1.ComponentStatus{{LastTransitionTime: at(1)}, {LastTransitionTime: at(2)}, {}}
	for seconds := range int64(3) {
		config.ManagedFields = append(config.ManagedFields, metav1.ManagedFieldsEntry{Time: at(seconds + 1), FieldsV1: metav1.NewFieldsV1("{}")})
	}

	stored := Managers(config)
	assert.Equal(t, []*metav1.Time{at(1), nil, at(3)}, []*metav1.Time{stored[0].Time, stored[1].Time, stored[2].Time})
	served := ManagedFields(&statev1alpha1.NodeReportSpec{Components: config.Status.Components, Managers: stored})
	require.Len(t, served, 3)
	for i, entry := range served {
		assert.Equal(t, config.ManagedFields[i].Time, entry.Time)
	}
}

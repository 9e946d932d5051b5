package view

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
)

func TestALostAgentDoesNotShowThatThereIsNoDrift(t *testing.T) {
	explained := &model.ExplainedComponent{Report: &nodeconfigv1alpha1.ComponentStatus{}}
	explained.Report.SetDifferences(nil)
	assert.True(t, componentOf(explained).ChecksDrift)
	explained.Report.LostSince = &metav1.Time{}
	assert.False(t, componentOf(explained).ChecksDrift)
}

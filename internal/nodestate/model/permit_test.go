package model

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
)

func TestDescriptionOfAPermitHasItsTimeOnce(t *testing.T) {
	until := &metav1.Time{Time: time.Date(2030, 1, 5, 22, 0, 0, 0, time.UTC)}
	for want, status := range map[string]configv1alpha1.NodePermitStatus{
		"holds a permit (Draining): evicting; times out at 2030-01-05T22:00:00Z": {Phase: "Draining", Message: "evicting", Until: until},
		"waits for a permit (Window): opens at 2030-01-05T23:00:00+01:00":        {Reason: "Window", Message: "opens at 2030-01-05T23:00:00+01:00", Until: until},
		"waits for a permit (Budget): used by n1":                                {Reason: "Budget", Message: "used by n1"},
	} {
		assert.Equal(t, want, DescribePermit(status))
	}
}

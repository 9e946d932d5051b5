package preview

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLabelsThatAKubeletCanSet(t *testing.T) {
	for key, want := range map[string]bool{
		"role": true, "example.com/role": true, "kubernetes.io": true, "notkubernetes.io/role": true,
		"kubernetes.io/hostname": true, "topology.kubernetes.io/zone": true, "beta.kubernetes.io/arch": true,
		"node.kubernetes.io/pool": true, "team.kubelet.kubernetes.io/role": true,
		"kubernetes.io/role": false, "node-role.kubernetes.io/edge": false, "team.k8s.io/role": false,
		"node-restriction.kubernetes.io/role": false, "team.node-restriction.kubernetes.io/role": false,
	} {
		assert.Equal(t, want, kubeletCanSet(key), key)
	}
}

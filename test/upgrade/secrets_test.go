package upgrade

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
	"nodeconfig.dev/nodeconfig/test/internal/released"
)

func TestReleasedServerBlocksRevisionsWithSecretsAndAsLeaderDropsThem(t *testing.T) {
	c := start(t, harness.Program(t, server), 2)
	s := scene.In(t, c.Cluster, "secrets", 1)
	c.Kubectl("-n", configv1alpha1.SecretsNamespace, "create", "secret", "generic", "login", "--from-literal=password=one")
	c.Kubectl("-n", configv1alpha1.SecretsNamespace, "label", "secret", "login", configv1alpha1.ComponentLabel+"="+s.Name)
	s.Establish("a", `config: {v: 1}, secrets: {registry: {name: login, key: password}}`)

	// The current replica takes the Lease while the other is stopped.
	require.NoError(t, c.Replica(releasedReplica).Stop(t.Context()))
	leader, err := c.Leader(t.Context())
	require.NoError(t, err)
	require.Equal(t, currentReplica, leader.Index)
	c.restart(t, releasedReplica, released.Program(t, server))
	served := func(replica int) v1alpha1.Component { return s.Component(&list(t, s, replica).Items[0]) }
	assert.Len(t, served(currentReplica).Secrets, 1)
	assert.Equal(t, v1alpha1.BlockedRevisionMissing, served(releasedReplica).Reason)

	require.NoError(t, c.Replica(currentReplica).Stop(t.Context()))
	harness.Eventually(t, func(t *assert.CollectT) {
		component := served(releasedReplica)
		assert.Equal(t, v1alpha1.ComponentPresent, component.State)
		assert.Empty(t, component.Secrets)
		assert.NotEmpty(t, component.AttemptID, "the change meets a canary")
	})
}

package ownnode

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

func TestDeniesOnlyWhatReachesBeyondTheCallersNode(t *testing.T) {
	caller := func(name, group string, nodes ...string) user.Info {
		return &user.DefaultInfo{Name: name, Groups: []string{group}, Extra: map[string][]string{serviceaccount.NodeNameKey: nodes}}
	}
	agent, kubelet, pod := caller("agent", "agents", "a"), caller("system:node:a", user.NodesGroup), caller("dashboard", "apps", "a")

	for _, test := range []struct {
		name         string
		caller       user.Info
		verb, object string
		denial       string
	}{
		{"agent watches its node", agent, "watch", "a", ""},
		{"agent reports on its node", agent, "patch", "a", ""},
		{"agent reads another node", agent, "get", "b", `confined to node "a"`},
		{"agent lists everything", agent, "list", "", "add the field selector metadata.name=a"},
		{"agent reports on another node", agent, "update", "b", `confined to node "a"`},
		{"kubelet reports on its node", kubelet, "patch", "a", ""},
		{"kubelet reads another node", kubelet, "get", "b", `confined to node "a"`},
		{"any pod lists everything", pod, "list", "", ""},
		{"any pod reports on another node", pod, "patch", "b", `confined to node "a"`},
		{"person reports on any node", caller("alice", "people"), "patch", "b", ""},
		{"agent without a node", caller("agent", "agents"), "get", "a", "name none"},
		{"kubelet without a name", caller("system:node:", user.NodesGroup), "list", "", "exactly one node"},
		{"credentials that disagree", caller("system:node:a", user.NodesGroup, "b"), "get", "a", "exactly one node"},
		{"credentials that agree", caller("system:node:a", user.NodesGroup, "a"), "get", "a", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			request := authorizer.AttributesRecord{
				User: test.caller, Verb: test.verb, Name: test.object, ResourceRequest: true, APIGroup: "nodeconfig.dev", Resource: "nodeconfigs",
			}
			decision, reason, err := NewAuthorizer([]string{"agents"}).Authorize(t.Context(), request)
			require.NoError(t, err)
			if test.denial == "" {
				assert.Equal(t, authorizer.DecisionNoOpinion, decision, reason)
			} else {
				assert.Equal(t, authorizer.DecisionDeny, decision)
				assert.Contains(t, reason, test.denial)
			}
		})
	}
}

func TestSecretsAreDeniedToEveryCallerButTheNode(t *testing.T) {
	naming := func(nodes ...string) map[string][]string {
		return map[string][]string{serviceaccount.NodeNameKey: nodes}
	}
	for name, test := range map[string]struct {
		caller user.DefaultInfo
		want   authorizer.Decision
	}{
		"its kubelet":         {user.DefaultInfo{Name: "system:node:a"}, authorizer.DecisionNoOpinion},
		"a pod on it":         {user.DefaultInfo{Name: "pod", Extra: naming("a")}, authorizer.DecisionNoOpinion},
		"a pod elsewhere":     {user.DefaultInfo{Name: "pod", Extra: naming("b")}, authorizer.DecisionDeny},
		"a token naming two":  {user.DefaultInfo{Name: "pod", Extra: naming("a", "b")}, authorizer.DecisionDeny},
		"the cluster's admin": {user.DefaultInfo{Name: "admin", Groups: []string{user.SystemPrivilegedGroup}}, authorizer.DecisionDeny},
	} {
		decision, _, err := NewAuthorizer(nil).Authorize(t.Context(), authorizer.AttributesRecord{
			User: &test.caller, Verb: "get", Name: "a", ResourceRequest: true, APIGroup: "nodeconfig.dev", Resource: "nodeconfigs", Subresource: "secrets",
		})
		require.NoError(t, err)
		assert.Equal(t, test.want, decision, name)
	}
}

func TestLeavesDiscoveryToRBAC(t *testing.T) {
	request := authorizer.AttributesRecord{User: &user.DefaultInfo{Groups: []string{user.NodesGroup}}, Verb: "get", Path: "/apis/nodeconfig.dev"}
	decision, _, err := NewAuthorizer(nil).Authorize(t.Context(), request)
	require.NoError(t, err)
	assert.Equal(t, authorizer.DecisionNoOpinion, decision)
}

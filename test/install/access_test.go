package install

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"nodeconfig.dev/nodeconfig/generated/clientset/versioned"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
)

const serverUser = "system:serviceaccount:nodeconfig-system:nodeconfig-apiserver"

// permits asks the cluster's RBAC about "VERB RESOURCE[/SUBRESOURCE] [NAMESPACE|- [NAME]]".
func permits(t require.TestingT, c *harness.Cluster, user, request string) bool {
	words := append(strings.Fields(request), "", "")
	resource, subresource, _ := strings.Cut(words[1], "/")
	group := map[string]string{
		"nodeconfigs": "nodeconfig.dev", "clusterconfigs": "config.nodeconfig.dev",
		"componentpolicies": "config.nodeconfig.dev", "rolloutapprovals": "config.nodeconfig.dev",
		"maintenancepolicies": "config.nodeconfig.dev", "permitledgers": "internal.nodeconfig.dev", "historyrecords": "internal.nodeconfig.dev",
		"configrevisions": "internal.nodeconfig.dev", "componentreleases": "internal.nodeconfig.dev", "nodereports": "internal.nodeconfig.dev",
		"leases": "coordination.k8s.io", "apiservices": "apiregistration.k8s.io", "customresourcedefinitions": "apiextensions.k8s.io",
		"securitycontextconstraints": "security.openshift.io",
	}[resource]
	review, err := c.Kube.AuthorizationV1().SubjectAccessReviews().Create(context.Background(), &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: words[0], Group: group, Resource: resource, Subresource: subresource, Namespace: strings.TrimPrefix(words[2], "-"), Name: words[3],
		}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	return review.Status.Allowed
}

// grant binds a ClusterRole to a user, and waits until RBAC lets the user read a NodeConfig.
func grant(t *testing.T, c *harness.Cluster, role, user, node string) {
	t.Helper()
	c.Kubectl("create", "clusterrolebinding", user, "--clusterrole="+role, "--user="+user)
	harness.Eventually(t, func(t *assert.CollectT) { assert.True(t, permits(t, c, user, "get nodeconfigs - "+node)) })
}

func userClient(t *testing.T, c *harness.Cluster, user string) versioned.Interface {
	t.Helper()
	config, err := c.UserConfig(user)
	require.NoError(t, err)
	return c.ClientFor(config)
}

func assertForbidden(t *testing.T, err error, what string) {
	t.Helper()
	assert.True(t, apierrors.IsForbidden(err), "%s: want 403, got %v", what, err)
}

func TestShippedRolesGrantWhatTheyNeedAndNoMore(t *testing.T) {
	c := harness.Shared(t)
	reads := []string{"list nodeconfigs", "watch clusterconfigs", "list configrevisions", "list componentreleases", "list nodereports", "list nodes", "list componentpolicies", "list rolloutapprovals"}
	reads = append(reads, "list maintenancepolicies", "list permitledgers", "list historyrecords")
	approvals := []string{"create rolloutapprovals", "delete rolloutapprovals"}
	edits := []string{"create clusterconfigs", "patch clusterconfigs", "delete clusterconfigs"}
	reports := []string{"patch nodeconfigs/status", "update nodeconfigs/status"}
	internals := []string{
		"update componentreleases", "create configrevisions", "update nodereports", "patch clusterconfigs/status", "patch nodes", "get secrets",
		"create componentpolicies", "patch componentpolicies", "delete componentpolicies", "patch rolloutapprovals/status",
		"create maintenancepolicies", "patch maintenancepolicies", "delete maintenancepolicies", "update permitledgers",
		"create historyrecords", "update historyrecords", "delete historyrecords",
	}

	for role, want := range map[string]struct{ may, mayNot []string }{
		"nodeconfig-auditor":  {reads, slices.Concat(edits, approvals, reports, internals)},
		"nodeconfig-editor":   {slices.Concat(reads, edits), slices.Concat(approvals, reports, internals)},
		"nodeconfig-approver": {slices.Concat(reads, approvals), slices.Concat(edits, reports, internals)},
		"nodeconfig-agent":    {slices.Concat(reads[:1], reports), slices.Concat(reads[1:], edits, approvals, internals)},
	} {
		user := "holder-of-" + role
		grant(t, c, role, user, "")
		for _, request := range want.may {
			assert.True(t, permits(t, c, user, request), "%s may %s", role, request)
		}
		for _, request := range want.mayNot {
			assert.False(t, permits(t, c, user, request), "%s may not %s", role, request)
		}
	}
}

// Every other test shows that the role is sufficient, because the sandbox runs the server under it.
func TestServerHasLeastPrivilege(t *testing.T) {
	c := harness.Shared(t)
	require.True(t, permits(t, c, serverUser, "update secrets nodeconfig-system nodeconfig-serving-cert"))
	for _, request := range []string{
		"patch nodes", "update nodes", "delete nodes", "list pods default",
		"create clusterconfigs", "delete clusterconfigs", "delete componentreleases", "delete nodereports",
		"create rolloutapprovals", "patch rolloutapprovals", "create componentpolicies", "delete componentpolicies",
		"list secrets", "get secrets default other", "update secrets nodeconfig-secrets other", "patch secrets nodeconfig-secrets other",
		"list secrets nodeconfig-system", "create secrets nodeconfig-system", "get secrets nodeconfig-system other",
		"get secrets kube-system nodeconfig-serving-cert", "update leases nodeconfig-system other", "create leases kube-system",
		"patch apiservices - v1.apps", "delete apiservices - v1alpha1.nodeconfig.dev", "list customresourcedefinitions",
		"create events kube-system", "create pods/eviction default", "patch nodes/status", "patch maintenancepolicies", "delete permitledgers",
	} {
		assert.False(t, permits(t, c, serverUser, request), request)
	}
}

func TestEditorEditsAuditorReadsAndNeitherReports(t *testing.T) {
	c := harness.Shared(t)
	node := addNodes(c, "roles", 1)[0]
	grant(t, c, "nodeconfig-editor", "edith", node)
	grant(t, c, "nodeconfig-auditor", "audrey", node)

	config := clusterConfig("roles", "roles", "{mtu: 9000}")
	assert.Contains(t, c.TryKubectl(config, "--as=audrey", "apply", "-f", "-").Stderr, "forbidden")
	c.KubectlStdin(config, "--as=edith", "apply", "-f", "-")
	awaitPresent(t, c, node, "roles")
	assert.Contains(t, c.Kubectl("--as=audrey", "get", "nodeconfig", node, "-o", "yaml"), "mtu: 9000")

	for _, user := range []string{"edith", "audrey", "stranger"} {
		_, err := report(t.Context(), userClient(t, c, user), node, "{name: roles}")
		assertForbidden(t, err, user+" reports")
	}
}

func TestReplicaAuthorizesCallersWhoBypassKubeAPIServer(t *testing.T) {
	c := harness.Shared(t)
	stranger, err := c.UserConfig("stranger")
	require.NoError(t, err)
	for name, config := range map[string]*rest.Config{"stranger": stranger, "anonymous": rest.AnonymousClientConfig(stranger)} {
		_, err := c.ClientFor(direct(c, config)).NodeconfigV1alpha1().NodeConfigs().List(t.Context(), metav1.ListOptions{})
		assertForbidden(t, err, name)
	}
}

// direct points a caller's config at a replica.
func direct(c *harness.Cluster, caller *rest.Config) *rest.Config {
	config, replica := rest.CopyConfig(caller), c.Replica(1).Config()
	config.Host, config.ServerName, config.CAData = replica.Host, replica.ServerName, replica.CAData
	return config
}

// assertReadsOnly checks that the client can read one node in every way, and no other node.
func assertReadsOnly(t *testing.T, client versioned.Interface, own, other string) {
	t.Helper()
	ctx, configs := t.Context(), client.NodeconfigV1alpha1().NodeConfigs()

	_, err := configs.Get(ctx, own, metav1.GetOptions{})
	require.NoError(t, err)
	list, err := configs.List(ctx, byName(own))
	require.NoError(t, err)
	require.Len(t, list.Items, 1)
	assert.Equal(t, own, list.Items[0].Name)
	watcher, err := configs.Watch(ctx, byName(own))
	require.NoError(t, err)
	watcher.Stop()

	_, err = configs.Get(ctx, other, metav1.GetOptions{})
	assertForbidden(t, err, "get another node")
	for what, options := range map[string]metav1.ListOptions{
		"everything":      {},
		"another node":    byName(other),
		"all but its own": {FieldSelector: "metadata.name!=" + own},
		"by label":        {LabelSelector: "kubernetes.io/hostname=" + own},
	} {
		_, err = configs.List(ctx, options)
		assertForbidden(t, err, "list "+what)
		_, err = configs.Watch(ctx, options)
		assertForbidden(t, err, "watch "+what)
	}
}

func TestAuditorLimitedByResourceNamesSeesOnlyThoseNodes(t *testing.T) {
	c := harness.Shared(t)
	nodes := addNodes(c, "named", 2)
	c.Apply(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: one-node}
rules: [{apiGroups: [nodeconfig.dev], resources: [nodeconfigs], resourceNames: [named-0], verbs: [get, list, watch]}]`)
	grant(t, c, "one-node", "nina", nodes[0])
	assertReadsOnly(t, userClient(t, c, "nina"), nodes[0], nodes[1])
}

func TestAgentsAndKubeletsAreConfinedToTheirNode(t *testing.T) {
	c := harness.Shared(t)
	nodes := addNodes(c, "confined", 2)
	own, other := nodes[0], nodes[1]
	agent, err := c.AgentConfig(t.Context(), own)
	require.NoError(t, err)
	kubelet, err := c.KubeletConfig(own)
	require.NoError(t, err)
	grant(t, c, "nodeconfig-agent", "system:node:"+own, own)

	for name, config := range map[string]*rest.Config{
		"agent": agent, "kubelet": kubelet, "agent at a replica": direct(c, agent), "kubelet at a replica": direct(c, kubelet),
	} {
		t.Run(name, func(t *testing.T) {
			client := c.For(t).ClientFor(config)
			assertReadsOnly(t, client, own, other)
			_, err := report(t.Context(), client, own, "{name: confined}")
			require.NoError(t, err)
			_, err = report(t.Context(), client, other, "{name: confined}")
			assertForbidden(t, err, "report on another node")
			assert.ErrorContains(t, err, `confined to node "confined-0"`)
		})
	}
	untouched, err := c.Client.NodeconfigV1alpha1().NodeConfigs().Get(t.Context(), other, metav1.GetOptions{})
	require.NoError(t, err)
	assert.Empty(t, untouched.Status.Components)
}

func TestAgentTokenThatNamesNoNodeReachesNone(t *testing.T) {
	c := harness.Shared(t)
	node := addNodes(c, "unbound", 1)[0]
	client := c.AgentClient("")
	_, err := client.NodeconfigV1alpha1().NodeConfigs().Get(t.Context(), node, metav1.GetOptions{})
	assertForbidden(t, err, "get")
	assert.ErrorContains(t, err, "use a pod's token or one bound to a Node")
	_, err = report(t.Context(), client, node, "{name: unbound}")
	assertForbidden(t, err, "report")
}

func TestPodTokenOfAnAgentIsConfinedToThePodsNode(t *testing.T) {
	c := harness.Shared(t)
	nodes := addNodes(c, "pod", 2)
	c.Apply(`
apiVersion: v1
kind: Pod
metadata: {name: agent, namespace: nodeconfig-agents}
spec: {nodeName: pod-0, serviceAccountName: nodeconfig-agent, containers: [{name: agent, image: nodeconfig}]}`)
	config := rest.AnonymousClientConfig(c.Config())
	config.BearerToken = strings.TrimSpace(c.Kubectl("-n", "nodeconfig-agents", "create", "token", "nodeconfig-agent",
		"--bound-object-kind=Pod", "--bound-object-name=agent"))
	assertReadsOnly(t, c.ClientFor(config), nodes[0], nodes[1])
}

func TestOtherWorkloadsReadEveryNodeButReportOnlyOnTheirOwn(t *testing.T) {
	c := harness.Shared(t)
	nodes := addNodes(c, "workload", 2)
	client := workloadClient(t, c, nodes[0])

	_, err := client.NodeconfigV1alpha1().NodeConfigs().List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	_, err = report(t.Context(), client, nodes[0], "{name: workload}")
	require.NoError(t, err)
	_, err = report(t.Context(), client, nodes[1], "{name: workload}")
	assertForbidden(t, err, "report on another node")
}

func TestNodeScopedGroupsFlagConfinesReadsToo(t *testing.T) {
	c := harness.Start(t, sandbox.Options{Nodes: 2, ServerArgs: []string{"--node-scoped-groups=system:serviceaccounts:default"}})
	assertReadsOnly(t, workloadClient(t, c, "node-0"), "node-0", "node-1")
}

// workloadClient has the agent's role and a node-bound token, outside the agents' namespace.
func workloadClient(t *testing.T, c *harness.Cluster, node string) versioned.Interface {
	c.Kubectl("create", "serviceaccount", "workload")
	grant(t, c, "nodeconfig-agent", "system:serviceaccount:default:workload", node)
	config, err := c.ServiceAccountConfig(t.Context(), "default", "workload", node)
	require.NoError(t, err)
	return c.ClientFor(config)
}

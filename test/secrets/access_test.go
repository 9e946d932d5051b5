package secrets

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

func TestValueIsServedOnlyToCredentialsThatNameTheNode(t *testing.T) {
	t.Parallel()
	f := established(t, "access", 2)
	node, id := f.Nodes[0], f.id(f.Nodes[0])
	must := func(config *rest.Config, err error) *rest.Config {
		require.NoError(t, err)
		return config
	}
	f.Kubectl("create", "clusterrolebinding", f.Name, "--clusterrole=nodeconfig-agent", "--user=system:node:"+node, "--user=alice")
	f.Kubectl("create", "serviceaccount", f.Name)
	f.Kubectl("create", "clusterrolebinding", f.Full("editor"), "--clusterrole=nodeconfig-editor", "--serviceaccount=default:"+f.Name)

	f.assertValue("one", node)
	kubelet := must(f.KubeletConfig(node))
	harness.Eventually(t, func(t *assert.CollectT) {
		value, err := f.fetchAs(kubelet, node, id)
		assert.NoError(t, err)
		assert.Equal(t, "one", value)
	})
	for name, caller := range map[string]*rest.Config{
		"the cluster's admin":         f.Config(),
		"the admin, at a replica":     f.Replica(0).Config(),
		"a user with the agent role":  must(f.UserConfig("alice")),
		"an agent that names no node": f.agent(""),
		"another node's agent":        f.agent(f.Nodes[1]),
		"an editor's pod on the node": must(f.ServiceAccountConfig(t.Context(), "default", f.Name, node)),
	} {
		_, err := f.fetchAs(caller, node, id)
		assert.True(t, apierrors.IsForbidden(err), "%s: want 403, got %v", name, err)
	}
	for _, bad := range []string{"", id + "/more"} {
		_, err := f.AgentClient(node).NodeconfigV1alpha1().RESTClient().Get().Resource("nodeconfigs").Name(node).Suffix("secrets", bad).DoRaw(t.Context())
		assert.True(t, apierrors.IsBadRequest(err), "%q: want 400, got %v", bad, err)
	}
}

func TestValueIsServedOnlyWhileTheNodesConfigUsesIt(t *testing.T) {
	t.Parallel()
	f, other := established(t, "selected", 2), established(t, "bystander", 1)
	node, id := f.Nodes[0], f.id(f.Nodes[0])
	assert.NotEqual(t, id, other.id(other.Nodes[0]), "equal values have unrelated IDs")
	refused := func(node, id, why string) {
		t.Helper()
		_, err := f.fetch(node, id)
		assert.True(t, apierrors.IsNotFound(err), "%s: want 404, got %v", why, err)
	}
	refused(other.Nodes[0], id, "a node without the component")
	refused(node, f.Full("login"), "the Secret's name")

	f.store("rival", "two")
	f.Set("b", "nodeSelector: {matchLabels: {rival: 'yes'}}, "+f.uses("rival"))
	f.Await("b", configv1alpha1.ReasonNoNodesSelected)
	f.Relabel("rival", "yes", node)
	refused(node, id, "a blocked node")
	f.Relabel("rival", "no", node)
	f.assertValue("one", node)
	f.Relabel(scene.Label, "none", node)
	refused(node, id, "a node that is no longer selected")
}

func TestValueAppearsInNoObjectOrLog(t *testing.T) {
	t.Parallel()
	const value = "hush-correct-horse"
	f := established(t, "private", 1)
	id := f.id(f.rotate(value))
	f.Play(f.failOn(value), "a", configv1alpha1.ReasonRolledBack)
	f.AwaitEvents("a", configv1alpha1.ReasonRolledBack)

	var logs string
	harness.Eventually(t, func(t *assert.CollectT) {
		logs = ""
		for _, replica := range f.Replicas() {
			content, err := os.ReadFile(replica.LogFile())
			require.NoError(t, err)
			logs += string(content)
		}
		assert.True(t, strings.Contains(logs, "/nodeconfigs/"+f.Nodes[0]+"/secrets/"+id), "the audit log lacks the fetch")
	})
	visible := logs + f.Kubectl("get", "nodeconfigs,clusterconfigs,configrevisions,componentreleases,nodereports,events", "-o", "json", "--show-managed-fields")
	for _, pin := range f.pins(t) {
		visible += pin.ObjectMeta.String()
	}
	digest := sha256.Sum256([]byte(value))
	for _, form := range []string{value, base64.StdEncoding.EncodeToString([]byte(value)), hex.EncodeToString(digest[:5])} {
		assert.False(t, strings.Contains(visible, form), "%s is visible", form)
	}
}

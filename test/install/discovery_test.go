package install

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/kube-openapi/pkg/util/proto"

	"nodeconfig.dev/nodeconfig/test/harness"
)

// Backup tools restore whatever discovery says can be created.
func TestDiscoveryOffersNoWayToCreateANodeConfig(t *testing.T) {
	list, err := harness.Shared(t).Kube.Discovery().ServerResourcesForGroupVersion("nodeconfig.dev/v1alpha1")
	require.NoError(t, err)
	verbs := map[string]metav1.Verbs{}
	for _, resource := range list.APIResources {
		verbs[resource.Name] = resource.Verbs
	}
	assert.Equal(t, map[string]metav1.Verbs{
		"nodeconfigs": {"get", "list", "watch"}, "nodeconfigs/status": {"get", "patch", "update"}, "nodeconfigs/secrets": {"get"},
		"nodeconfigs/heartbeat": {"create"},
	}, verbs)
}

// Argo CD does the same with the whole cluster's document, and stops if one reference is broken.
func TestClustersMergedOpenAPIV2DocumentParses(t *testing.T) {
	c := harness.Shared(t)
	harness.Eventually(t, func(t *assert.CollectT) {
		document, err := c.Kube.Discovery().OpenAPISchema()
		require.NoError(t, err)
		models, err := proto.NewOpenAPIData(document)
		require.NoError(t, err)
		parser, err := managedfields.NewGVKParser(models, false)
		require.NoError(t, err)
		assert.NotNil(t, parser.Type(schema.GroupVersionKind{Group: "nodeconfig.dev", Version: "v1alpha1", Kind: "NodeConfig"}))
		assert.Nil(t, parser.Type(schema.GroupVersionKind{Group: "nodeconfig.dev", Version: runtime.APIVersionInternal, Kind: "NodeConfig"}))
	})
}

func TestKubectlExplainDescribesBothKinds(t *testing.T) {
	c := harness.Shared(t)
	for _, format := range []string{"plaintext", "plaintext-openapiv2"} {
		for field, want := range map[string]string{"nodeconfig.spec.components": "attemptID", "clusterconfig.spec.rollout": "maxUnavailable"} {
			harness.Eventually(t, func(t *assert.CollectT) {
				result := c.TryKubectl("", "explain", field, "--output="+format)
				assert.Contains(t, result.Stdout, want, result.Stderr)
			})
		}
	}
}

func TestProtobufIsRefusedAndClientsFallBackToJSON(t *testing.T) {
	c := harness.Shared(t)
	node := addNodes(c, "protobuf", 1)[0]
	request := func(accept string) ([]byte, error) {
		return c.Client.NodeconfigV1alpha1().RESTClient().Get().Resource("nodeconfigs").Name(node).SetHeader("Accept", accept).DoRaw(t.Context())
	}
	_, err := request(runtime.ContentTypeProtobuf)
	assert.True(t, apierrors.IsNotAcceptable(err), "want 406, got %v", err)
	body, err := request(runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON)
	require.NoError(t, err)
	assert.True(t, json.Valid(body))

	config := c.Config()
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	watcher, err := c.ClientFor(config).NodeconfigV1alpha1().NodeConfigs().Watch(t.Context(), byName(node))
	require.NoError(t, err)
	defer watcher.Stop()
	assert.Equal(t, watch.Added, (<-watcher.ResultChan()).Type)
}

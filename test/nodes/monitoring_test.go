//go:build nodes

package nodes

import (
	"encoding/json"
	"net"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/internal/operatorcrds"
	"nodeconfig.dev/nodeconfig/test/internal/realnodes"
)

// testMonitoring scrapes the Pods as the ServiceMonitor says, in place of the Prometheus
// Operator. Unlike in test/monitoring, real controllers provide the targets and the token.
func testMonitoring(t *testing.T, c *realnodes.Cluster) {
	var monitor operatorcrds.ServiceMonitor
	stored := c.Kubectl("get", "servicemonitor", "nodeconfig", "--namespace="+sandbox.Namespace, "--output=json")
	require.NoError(t, json.Unmarshal([]byte(stored), &monitor))
	require.Len(t, monitor.Spec.Endpoints, 1)
	endpoint := monitor.Spec.Endpoints[0]

	ctx := t.Context()
	realnodes.Eventually(t, func(t *assert.CollectT) {
		secret := func(selector corev1.SecretKeySelector) []byte {
			secret, err := c.Kube.CoreV1().Secrets(sandbox.Namespace).Get(ctx, selector.Name, metav1.GetOptions{})
			require.NoError(t, err)
			require.NotEmpty(t, secret.Data[selector.Key], "%s in %s", selector.Key, selector.Name)
			return secret.Data[selector.Key]
		}
		scraper := rest.Config{
			BearerToken:     string(secret(endpoint.Authorization.Credentials)),
			TLSClientConfig: rest.TLSClientConfig{ServerName: endpoint.TLSConfig.ServerName, CAData: secret(endpoint.TLSConfig.CA.Secret)},
		}
		// An EndpointSlice has the labels of its Service.
		selected, err := c.Kube.DiscoveryV1().EndpointSlices(sandbox.Namespace).List(ctx,
			metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(&monitor.Spec.Selector)})
		require.NoError(t, err)
		targets := addressesOfPort(selected.Items, endpoint.Port)
		require.Len(t, targets, 2, "one target for each replica")

		var metrics string
		for _, target := range targets {
			scraper.Host = endpoint.Scheme + "://" + target
			body, err := kubernetes.NewForConfigOrDie(&scraper).RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
			require.NoError(t, err, target)
			metrics += string(body)
		}
		assert.Contains(t, metrics, "\nnodeconfig_leader 1\n")
		assert.Contains(t, metrics, "\nnodeconfig_leader 0\n")
	})
}

func addressesOfPort(slices []discoveryv1.EndpointSlice, name string) (addresses []string) {
	for _, slice := range slices {
		for _, port := range slice.Ports {
			if *port.Name != name {
				continue
			}
			for _, pod := range slice.Endpoints {
				addresses = append(addresses, net.JoinHostPort(pod.Addresses[0], strconv.Itoa(int(*port.Port))))
			}
		}
	}
	return addresses
}

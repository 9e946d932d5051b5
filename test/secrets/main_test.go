package secrets

import (
	"flag"
	"fmt"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/internal/agent/cluster"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them can run than there are cores.
	if err := flag.Set("test.parallel", "5"); err != nil {
		panic(err)
	}
	harness.Main(m, sandbox.Options{Replicas: 2, ServerArgs: scene.ServerArgs, Overlays: []string{"audit"}})
}

const unavailable = configv1alpha1.ReasonSecretUnavailable

// fleet is a scene whose configs name the key password of its Secrets.
type fleet struct {
	*scene.Scene
	t *testing.T
}

func newFleet(t *testing.T, name string, nodes int) fleet { return fleet{scene.New(t, name, nodes), t} }

// established returns a fleet whose nodes have applied the config "a", with the
// secret "registry" from the Secret "login", whose value is "one".
func established(t *testing.T, name string, nodes int) fleet {
	t.Helper()
	f := newFleet(t, name, nodes)
	f.store("login", "one")
	f.Establish("a", "config: {v: 1}, "+f.uses("login"))
	return f
}

// uses returns the part of a spec that makes the Secret the secret "registry".
func (f fleet) uses(secret string) string {
	return fmt.Sprintf("secrets: {registry: {name: %s, key: password}}", f.Full(secret))
}

func (f fleet) secrets() corev1client.SecretInterface {
	return f.Kube.CoreV1().Secrets(configv1alpha1.SecretsNamespace)
}

// store sets the password of one of the fleet's Secrets.
func (f fleet) store(secret, value string) {
	f.t.Helper()
	f.storeAs(secret, map[string]string{configv1alpha1.ComponentLabel: f.Name}, "password", value)
}

func (f fleet) storeAs(secret string, labels map[string]string, key, value string) {
	f.t.Helper()
	object := corev1apply.Secret(f.Full(secret), configv1alpha1.SecretsNamespace).WithLabels(labels).WithData(map[string][]byte{key: []byte(value)})
	_, err := f.secrets().Apply(f.t.Context(), object, metav1.ApplyOptions{FieldManager: "test"})
	require.NoError(f.t, err)
}

func (f fleet) deleteSecret(fullName string) {
	f.t.Helper()
	require.NoError(f.t, f.secrets().Delete(f.t.Context(), fullName, metav1.DeleteOptions{}))
}

func (f fleet) pins(t require.TestingT) []corev1.Secret {
	list, err := f.secrets().List(f.t.Context(), metav1.ListOptions{LabelSelector: "nodeconfig.dev/pin-of=" + f.Name})
	require.NoError(t, err)
	return list.Items
}

// id returns the ID of the secret "registry" that the node is served.
func (f fleet) id(node string) string { return f.Component(f.Get(node)).Secrets["registry"] }

// fetchAs asks for a node's secret as nodeconfig-agent does.
func (f fleet) fetchAs(caller *rest.Config, node, id string) (string, error) {
	client := cluster.New(func() (*rest.Config, error) { return caller, nil }, node, slog.New(slog.DiscardHandler))
	value, err := client.Secret(f.t.Context(), id)
	return string(value), err
}

func (f fleet) agent(node string) *rest.Config {
	f.t.Helper()
	config, err := f.AgentConfig(f.t.Context(), node)
	require.NoError(f.t, err)
	return config
}

func (f fleet) fetch(node, id string) (string, error) { return f.fetchAs(f.agent(node), node, id) }

// assertValue asserts what the nodes' agents get for the secret "registry".
func (f fleet) assertValue(want string, nodes ...string) {
	f.t.Helper()
	for _, node := range nodes {
		value, err := f.fetch(node, f.id(node))
		assert.NoError(f.t, err, node)
		assert.Equal(f.t, want, value, node)
	}
}

// failOn is an agent that fetches the secret "registry", and fails on one value.
func (f fleet) failOn(bad string) scene.Script {
	return func(node, _ string) v1alpha1.Result {
		switch value, err := f.fetch(node, f.id(node)); {
		case err != nil:
			return "" // The node's config has changed meanwhile.
		case value == bad:
			return v1alpha1.ResultFailed
		}
		return v1alpha1.ResultApplied
	}
}

// rotate stores a new value in the Secret "login", and returns the canary that gets it.
func (f fleet) rotate(value string) string {
	f.t.Helper()
	f.store("login", value)
	return f.AwaitSlots(1)[0]
}

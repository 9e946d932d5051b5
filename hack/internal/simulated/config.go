package simulated

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
)

// Component is the component of every simulated agent and config.
const Component = "network"

// Document describes a network config.
type Document struct {
	// Serial numbers the edits, so that an agent can say which one it has.
	Serial int
	// Bytes is the size of its JSON, to within one entry of about 100 bytes.
	Bytes int
	// Expressions is how many of its values differ from node to node.
	Expressions int
}

// Raw returns the document as a ClusterConfig holds it.
func (d Document) Raw() *runtime.RawExtension {
	text := fmt.Appendf(nil, `{"serial":%d,"gateway":"10.0.0.254","vlan":100,`, d.Serial)
	for i := range d.Expressions {
		text = fmt.Appendf(text, `"peer%d":{"$cel":"node.internalIP + ':%d'"},`, i, 1024+i)
	}
	text = append(text, `"layer2s":{`...)
	for i := 0; len(text) < d.Bytes-50; i++ {
		text = fmt.Appendf(text, `"%d":{"vni":%d,"mtu":9000,"vrf":"tenant-%d","anycastGateways":["10.%d.%d.1/24"],"routeTarget":"64512:%[2]d"},`,
			100+i, 10100+i, i%16, 64+i/256, i%256)
	}
	return &runtime.RawExtension{Raw: append(bytes.TrimSuffix(text, []byte(",")), "}}"...)}
}

// SerialOf finds a Document's serial without decoding it, because the agents
// share their cores with the servers. It is 0 if there is none.
func SerialOf(config *runtime.RawExtension) int {
	if config == nil {
		return 0
	}
	_, rest, _ := bytes.Cut(config.Raw, []byte(`"serial":`))
	serial, _ := strconv.Atoi(string(rest[:max(0, bytes.IndexAny(rest, ",}"))]))
	return serial
}

// NewConfig returns a ClusterConfig for every node.
func NewConfig(name string, config *runtime.RawExtension, rollout configv1alpha1.RolloutPolicy) *configv1alpha1.ClusterConfig {
	return &configv1alpha1.ClusterConfig{
		TypeMeta:   metav1.TypeMeta{APIVersion: configv1alpha1.SchemeGroupVersion.String(), Kind: "ClusterConfig"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       configv1alpha1.ClusterConfigSpec{Content: configv1alpha1.Content{Component: Component, Config: config}, Rollout: rollout},
	}
}

// Apply writes a ClusterConfig as `kubectl apply --server-side` does.
func Apply(ctx context.Context, box *sandbox.Sandbox, config *configv1alpha1.ClusterConfig) error {
	patch, err := json.Marshal(config)
	if err != nil {
		return err
	}
	_, err = box.Client.ConfigV1alpha1().ClusterConfigs().Patch(ctx, config.Name, types.ApplyPatchType, patch, metav1.PatchOptions{FieldManager: "user"})
	return err
}

// AwaitFinished waits until a ClusterConfig's current spec is Ready or Stalled, and
// returns its Ready condition. It keeps waiting through outages of kube-apiserver.
func AwaitFinished(ctx context.Context, box *sandbox.Sandbox, name string) (metav1.Condition, error) {
	var ready metav1.Condition
	for ; ctx.Err() == nil; Pause(ctx, 100*time.Millisecond) {
		// Without a resourceVersion, a watch begins with the current state.
		events, err := box.Client.ConfigV1alpha1().ClusterConfigs().Watch(ctx, metav1.SingleObject(metav1.ObjectMeta{Name: name}))
		if err != nil {
			continue
		}
		for event := range events.ResultChan() {
			config, ok := event.Object.(*configv1alpha1.ClusterConfig)
			if !ok {
				break
			}
			condition := meta.FindStatusCondition(config.Status.Conditions, configv1alpha1.ConditionReady)
			if condition == nil || condition.ObservedGeneration != config.Generation {
				continue
			}
			ready = *condition
			if ready.Status == metav1.ConditionTrue || meta.IsStatusConditionTrue(config.Status.Conditions, configv1alpha1.ConditionStalled) {
				events.Stop()
				return ready, nil
			}
		}
		events.Stop()
	}
	return ready, fmt.Errorf("waiting for the ClusterConfig %s (%s %s): %w", name, ready.Reason, ready.Message, context.Cause(ctx))
}

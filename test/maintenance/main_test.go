package maintenance

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	harness.Main(m, sandbox.Options{Replicas: 2, ServerArgs: scene.ServerArgs, Overlays: []string{"maintenance"}})
}

const (
	permitAnnotation = "nodeconfig.dev/permit"
	scaleDown        = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	doNotDisrupt     = "karpenter.sh/do-not-disrupt"
)

// site is a scene with a MaintenancePolicy of its own, whose nodes run version 1 of the config "a".
type site struct {
	*scene.Scene
	t *testing.T
}

func newSite(t *testing.T, name string, nodes int, policy string) site {
	t.Helper()
	s := site{scene.New(t, name, nodes), t}
	s.setPolicy(policy)
	s.Establish("a", "config: {v: 1}")
	return s
}

func (s site) setPolicy(spec string) {
	s.t.Helper()
	s.Apply(policyManifest(s.Name, "nodeSelector: {matchLabels: {test: "+s.Name+"}}, "+spec))
	s.awaitPolicy(func(*assert.CollectT, *configv1alpha1.MaintenancePolicyStatus) {})
}

func policyManifest(name, spec string) string {
	return fmt.Sprintf("apiVersion: config.nodeconfig.dev/v1alpha1\nkind: MaintenancePolicy\nmetadata: {name: %s}\nspec: {%s}", name, spec)
}

// closedWindow opens in twelve hours.
func closedWindow() string {
	return fmt.Sprintf(`windows: [{start: %q, duration: 1h}]`, time.Now().UTC().Add(12*time.Hour).Format("15:04"))
}

func (s site) awaitPolicy(check func(*assert.CollectT, *configv1alpha1.MaintenancePolicyStatus)) {
	s.t.Helper()
	harness.Eventually(s.t, func(t *assert.CollectT) {
		object, err := s.Dynamic.Resource(configv1alpha1.SchemeGroupVersion.WithResource("maintenancepolicies")).Get(s.t.Context(), s.Name, metav1.GetOptions{})
		require.NoError(t, err)
		var policy configv1alpha1.MaintenancePolicy
		require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &policy))
		require.Equal(t, policy.Generation, policy.Status.ObservedGeneration)
		check(t, &policy.Status)
	})
}

// awaitState waits until the policy lists the node with this reason, and with the texts in its message.
func (s site) awaitState(node, reason string, texts ...string) {
	s.t.Helper()
	s.awaitPolicy(func(t *assert.CollectT, status *configv1alpha1.MaintenancePolicyStatus) {
		listed := slices.Concat(status.PermitNodes, status.WaitingNodes)
		i := slices.IndexFunc(listed, func(n configv1alpha1.MaintenanceNode) bool { return n.Name == node })
		require.GreaterOrEqual(t, i, 0, "%s is not among %v", node, listed)
		require.Equal(t, reason, listed[i].Reason, listed[i].Message)
		for _, text := range texts {
			assert.Contains(t, listed[i].Message, text)
		}
	})
}

// change gives every node a slot for version 2.
func (s site) change() {
	s.t.Helper()
	s.Set("a", "config: {v: 2}, rollout: {canaryNodes: 0, maxUnavailable: 100%}")
	s.AwaitSlots(len(s.Nodes))
}

// ask reports a need for what the node is served. Without a change, that is a repair.
func (s site) ask(node string, disruption v1alpha1.Disruption) {
	s.t.Helper()
	config := s.Get(node)
	report := s.Reported(config)
	report.Needs = &v1alpha1.Need{Hash: s.Component(config).Hash, Disruption: disruption}
	s.Report(node, report)
}

func (s site) awaitPermit(node string) (permit v1alpha1.Permit) {
	s.t.Helper()
	harness.Eventually(s.t, func(t *assert.CollectT) {
		config := s.Get(node)
		served := s.Component(config).Permit
		require.NotNil(t, served)
		require.NotEqual(t, s.Reported(config).ObservedPermitID, served.ID)
		permit = *served
	})
	assert.True(s.t, s.node(node).Spec.Unschedulable, "a permit is served only to a cordoned node")
	return permit
}

// finish waits for a permit, and reports success under it.
func (s site) finish(node string) {
	s.t.Helper()
	permit := s.awaitPermit(node)
	s.Report(node, v1alpha1.ComponentStatus{
		Result: v1alpha1.ResultApplied, ObservedHash: permit.Hash, AppliedHash: permit.Hash,
		ObservedAttemptID: s.Component(s.Get(node)).AttemptID, ObservedPermitID: permit.ID,
	})
}

func (s site) node(name string) *corev1.Node {
	s.t.Helper()
	node, err := s.Kube.CoreV1().Nodes().Get(s.t.Context(), name, metav1.GetOptions{})
	require.NoError(s.t, err)
	return node
}

func (s site) patchNode(name, patch string, subresource ...string) {
	s.t.Helper()
	_, err := s.Kube.CoreV1().Nodes().Patch(s.t.Context(), name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	require.NoError(s.t, err)
}

func conditionTypes(node *corev1.Node) (kinds []string) {
	for _, condition := range node.Status.Conditions {
		kinds = append(kinds, string(condition.Type))
	}
	return kinds
}

// awaitUnmarked waits until nothing of a drain is left on the Node.
func (s site) awaitUnmarked(name string) {
	s.t.Helper()
	harness.Eventually(s.t, func(t *assert.CollectT) {
		node := s.node(name)
		assert.False(t, node.Spec.Unschedulable)
		assert.Empty(t, node.Annotations)
		assert.Equal(t, []string{"Ready"}, conditionTypes(node))
	})
}

func (s site) awaitNodeEvents(node string, reasons ...string) {
	s.t.Helper()
	harness.Eventually(s.t, func(t *assert.CollectT) {
		list, err := s.Kube.CoreV1().Events("").List(s.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.kind=Node,involvedObject.name=" + node})
		require.NoError(t, err)
		seen := map[string]bool{}
		for _, event := range list.Items {
			seen[event.Reason] = true
		}
		assert.Subset(t, slices.Collect(maps.Keys(seen)), reasons)
	})
}

// run creates a Pod that is running and ready, with the label app set to its name.
func (s site) run(node, name string, edits ...func(*corev1.Pod)) *corev1.Pod {
	s.t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: s.Full(name), Labels: map[string]string{"app": s.Full(name)}},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main", Image: "none"}}},
	}
	for _, edit := range edits {
		edit(pod)
	}
	pod, err := s.Kube.CoreV1().Pods(pod.Namespace).Create(s.t.Context(), pod, metav1.CreateOptions{})
	require.NoError(s.t, err)
	s.t.Cleanup(func() { s.remove(pod) })
	pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	pod, err = s.Kube.CoreV1().Pods(pod.Namespace).UpdateStatus(s.t.Context(), pod, metav1.UpdateOptions{})
	require.NoError(s.t, err)
	return pod
}

// remove does what the kubelet does once a Pod has stopped. The Pod may be gone already.
func (s site) remove(pod *corev1.Pod) {
	_ = s.Kube.CoreV1().Pods(pod.Namespace).Delete(context.Background(), pod.Name, *metav1.NewDeleteOptions(0))
}

func (s site) isEvicted(pod *corev1.Pod) bool {
	s.t.Helper()
	pod, err := s.Kube.CoreV1().Pods(pod.Namespace).Get(s.t.Context(), pod.Name, metav1.GetOptions{})
	require.NoError(s.t, err)
	return pod.DeletionTimestamp != nil
}

// protect puts the Pod under a PodDisruptionBudget that allows no eviction, until allow is called.
func (s site) protect(pod *corev1.Pod) (allow func()) {
	s.t.Helper()
	budgets := s.Kube.PolicyV1().PodDisruptionBudgets(pod.Namespace)
	budget, err := budgets.Create(s.t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name + "-budget"},
		Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}},
	}, metav1.CreateOptions{})
	require.NoError(s.t, err)
	setStatus := func(allowed int32) {
		budget.Status = policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 1, DisruptionsAllowed: allowed, CurrentHealthy: 1 + allowed, DesiredHealthy: 1}
		budget, err = budgets.UpdateStatus(s.t.Context(), budget, metav1.UpdateOptions{})
		require.NoError(s.t, err)
	}
	setStatus(0)
	return func() { setStatus(1) }
}

package maintenance

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
)

func TestDrainWaitsForPodsAndBudgetsAndLeavesDaemons(t *testing.T) {
	t.Parallel()
	s := newSite(t, "drain", 1, "waitForPods: {matchLabels: {job: training}}")
	node := s.Nodes[0]
	training := s.run(node, "training", func(pod *corev1.Pod) { pod.Labels["job"] = "training" })
	web := s.run(node, "web")
	daemon := s.run(node, "daemon", func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "d", UID: "1", Controller: new(true)}}
	})
	mirror := s.run(node, "mirror", func(pod *corev1.Pod) { pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "x"} })
	allow := s.protect(web)

	s.ask(node, v1alpha1.DisruptionDrain)
	s.awaitState(node, "Draining", "waiting for Pod default/"+training.Name+" to finish")
	marked := s.node(node)
	assert.True(t, marked.Spec.Unschedulable)
	assert.Subset(t, marked.Annotations, map[string]string{scaleDown: "true", doNotDisrupt: "true"})
	assert.ElementsMatch(t, []string{"Ready", "MaintenanceInProgress", "DrainInProgress"}, conditionTypes(marked))
	ready := s.Get(node).Status.Conditions[0]
	assert.Equal(t, v1alpha1.ReasonPending, ready.Reason)
	assert.Contains(t, ready.Message, "waiting for a permit to drain the node")
	assert.False(t, s.isEvicted(training))

	s.remove(training)
	s.awaitState(node, "Draining", "PodDisruptionBudget", web.Name+"-budget", "default/"+web.Name)
	assert.Contains(t, s.Kubectl("get", "maintenancepolicy", s.Name), web.Name+"-budget")
	assert.False(t, s.isEvicted(web))
	allow()
	s.awaitState(node, "Draining", web.Name+" to terminate")
	assert.Nil(t, s.Component(s.Get(node)).Permit)
	s.remove(web)

	s.awaitPermit(node)
	assert.False(t, s.isEvicted(daemon))
	assert.False(t, s.isEvicted(mirror))
	harness.Eventually(t, func(t *assert.CollectT) {
		assert.ElementsMatch(t, []string{"Ready", "MaintenanceInProgress", "Drained"}, conditionTypes(s.node(node)))
	})
	s.finish(node)
	s.awaitUnmarked(node)
	s.awaitNodeEvents(node, "Draining", "WaitingForPermit", "Drained", "Uncordoned", "MaintenanceFinished")
}

func TestBlockedDrainGivesTheNodeBackAndLetsOthersGo(t *testing.T) {
	t.Parallel()
	s := newSite(t, "blocked", 2, "")
	stuck, other := s.Nodes[0], s.Nodes[1]
	web := s.run(stuck, "web")
	allow := s.protect(web)
	s.ask(stuck, v1alpha1.DisruptionDrain)
	s.awaitState(stuck, "Draining", web.Name+"-budget")
	s.ask(other, v1alpha1.DisruptionDrain)
	s.awaitState(other, "Budget", stuck)

	s.setPolicy("drainTimeoutSeconds: 1")
	s.awaitPermit(other)
	s.awaitUnmarked(stuck)
	s.awaitNodeEvents(stuck, "DrainTimedOut")
	assert.False(t, s.isEvicted(web))

	s.setPolicy("")
	allow()
	s.finish(other)
	s.awaitState(stuck, "Draining", "to terminate")
	s.remove(web)
	s.finish(stuck)
}

func TestOthersCordonAndAnnotationsStay(t *testing.T) {
	t.Parallel()
	s := newSite(t, "foreign", 2, "")
	cordoned, other := s.Nodes[0], s.Nodes[1]
	s.patchNode(cordoned, `{"spec":{"unschedulable":true},"metadata":{"annotations":{"`+scaleDown+`":"true"}}}`)
	s.ask(other, v1alpha1.DisruptionDrain)
	s.awaitState(other, "Budget", cordoned+" (Cordoned)")

	s.ask(cordoned, v1alpha1.DisruptionDrain)
	s.finish(cordoned)
	harness.Eventually(t, func(t *assert.CollectT) {
		assert.Equal(t, map[string]string{scaleDown: "true"}, s.node(cordoned).Annotations)
	})
	assert.True(t, s.node(cordoned).Spec.Unschedulable)

	s.patchNode(cordoned, `{"status":{"conditions":[{"type":"MaintenanceInProgress","status":"True","reason":"Firmware"}]}}`, "status")
	s.patchNode(cordoned, `{"spec":{"unschedulable":false}}`)
	s.awaitState(other, "Budget", cordoned+" (MaintenanceInProgress)")
	s.Leave(cordoned)
	s.finish(other)
}

func TestAcceptedEvictionCountsOnANodeThatIsNotReady(t *testing.T) {
	t.Parallel()
	s := newSite(t, "down", 1, "")
	node := s.Nodes[0]
	web := s.run(node, "web")
	s.SetReady(node, false)
	s.ask(node, v1alpha1.DisruptionDrain)
	s.finish(node)
	assert.True(t, s.isEvicted(web))
	s.awaitState(node, "Applying", "waiting for the Node to be Ready")
	assert.True(t, s.node(node).Spec.Unschedulable)
	s.SetReady(node, true)
	s.awaitUnmarked(node)
}

func TestLastReadyReplicaOfTheServerStays(t *testing.T) {
	t.Parallel()
	s := newSite(t, "replica", 1, "")
	// The shipped budget has no status here, and would refuse every eviction.
	s.Kubectl("delete", "pdb", "-n", sandbox.Namespace, "nodeconfig-apiserver", "--ignore-not-found")
	asServer := func(pod *corev1.Pod) {
		pod.Namespace, pod.Labels["app.kubernetes.io/name"] = sandbox.Namespace, "nodeconfig-apiserver"
		pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{ // the namespace admits only restricted Pods
			AllowPrivilegeEscalation: new(false), RunAsNonRoot: new(true), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		}
	}
	node := s.Nodes[0]
	first, second := s.run(node, "first", asServer), s.run(node, "second", asServer)
	s.ask(node, v1alpha1.DisruptionReboot)
	s.awaitState(node, "Draining", first.Name+" to terminate")
	s.remove(first)
	s.awaitPermit(node)
	assert.False(t, s.isEvicted(second))
}

func TestNewEmptyNodeNeedsNeitherBudgetNorWindow(t *testing.T) {
	t.Parallel()
	s := newSite(t, "fresh", 1, closedWindow())
	s.SetReady(s.Nodes[0], false)
	taint := corev1.Taint{Key: "nodeconfig.dev/unconfigured", Effect: corev1.TaintEffectNoSchedule}
	empty, used := s.Join(s.Full("empty"), nil, taint).Name, s.Join(s.Full("used"), nil, taint).Name
	web := s.run(used, "web")
	for _, node := range []string{used, empty} {
		s.Register(node)
		s.ask(node, v1alpha1.DisruptionReboot)
	}
	s.finish(empty)
	s.awaitUnmarked(empty)
	s.awaitState(used, "Window")
	require.False(t, s.isEvicted(web))
}

package rollout

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

const (
	devStage  = `{name: dev, nodeSelector: {matchLabels: {pool: dev}}}`
	prodStage = `{name: prod, nodeSelector: {matchLabels: {pool: prod}}, approval: true}`
)

func policy(name, spec string) string {
	return fmt.Sprintf("apiVersion: config.nodeconfig.dev/v1alpha1\nkind: ComponentPolicy\nmetadata: {name: %s}\nspec: {%s}\n", name, spec)
}

// awaitReady waits until the Ready condition of an object's current spec has the reason, and returns its message.
func awaitReady(t *testing.T, c *harness.Cluster, object, reason string) (message string) {
	t.Helper()
	harness.Eventually(t, func(t *assert.CollectT) {
		const ready = `{.status.conditions[?(@.type=="Ready")]`
		fields := strings.SplitN(c.Kubectl("get", object, "-o", "jsonpath={.metadata.generation} "+ready+".observedGeneration} "+ready+".reason} "+ready+".message}"), " ", 4)
		require.Len(t, fields, 4)
		require.Equal(t, []string{fields[0], reason}, fields[1:3], fields[3])
		message = fields[3]
	})
	return message
}

// withStages puts half of the scene's nodes in dev and half in prod, under the stages.
func withStages(t *testing.T, s *scene.Scene, stages ...string) (dev, prod []string) {
	t.Helper()
	dev, prod = s.Nodes[:len(s.Nodes)/2], s.Nodes[len(s.Nodes)/2:]
	s.Relabel("pool", "dev", dev...)
	s.Relabel("pool", "prod", prod...)
	s.Spread()
	s.Apply(policy(s.Name, "stages: ["+strings.Join(stages, ", ")+"]"))
	awaitReady(t, s.Cluster, "componentpolicy/"+s.Name, "InForce")
	return dev, prod
}

// approve creates an approval, and returns its kind and name.
func approve(s *scene.Scene, rolloutID, stage string) string {
	return strings.TrimSpace(s.KubectlStdin(fmt.Sprintf(
		"apiVersion: config.nodeconfig.dev/v1alpha1\nkind: RolloutApproval\nmetadata: {generateName: %s-}\nspec: {rolloutID: %s, stage: %s}\n",
		s.Name, rolloutID, stage), "create", "-f", "-", "-o", "name"))
}

func awaitGone(t *testing.T, c *harness.Cluster, object string) {
	t.Helper()
	harness.Eventually(t, func(t *assert.CollectT) { assert.Empty(t, c.Kubectl("get", object, "--ignore-not-found")) })
}

func TestMistakesInAPolicyAreRefusedAtApply(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	window := func(fields string) string { return "stages: [{name: a, windows: [{" + fields + "}]}]" }
	for spec, cause := range map[string]string{
		"nodeChanges: gradual":                                          `"Gradual", "Immediate"`,
		"stages: [" + devStage + ", " + devStage + "]":                  "a name of its own",
		"stages: [{name: dev, nodeSelector: {}}]":                       "must not be empty",
		"stages: [{name: dev, nodeSelector: {matchLabels: {}}}]":        "must not be empty",
		"stages: [{name: dev, nodeSelector: null}, " + prodStage + "]":  "needs a nodeSelector",
		"stages: [{name: dev, nodeSelector: {pool: dev}}]":              `unknown field "spec.stages[0].nodeSelector.pool"`,
		"stages: [{name: Dev}]":                                         "spec.stages[0].name",
		"stages: [{name: dev, waitSeconds: -1}]":                        "waitSeconds",
		"stages: [{name: dev, waitSeconds: 9999999999}]":                "waitSeconds",
		window(`days: [Saturday], start: "23:00", duration: 4h`):        `"Mon", "Tue"`,
		window(`days: [], start: "23:00", duration: 4h`):                "days",
		window(`start: "24:00", duration: 4h`):                          "start",
		window(`start: "23:00"`):                                        "duration: Required",
		window(`start: "23:00", duration: 1d`):                          "such as 4h",
		window(`start: "23:00", duration: 0s`):                          "above zero",
		window(`start: "23:00", duration: -4h`):                         "above zero",
		window(`start: "23:00", duration: 169h`):                        "at most 168h",
		window(`start: "23:00", duration: 999999h999999h999999h`):       "duration",
		window(`start: "23:00", duration: 4`):                           "duration",
		window(`start: "23:00", duration: 4h, timeZone: ""`):            "timeZone",
		window(`start: "23:00", duration: 4h, timezone: Europe/Berlin`): "unknown field",
	} {
		result := c.TryKubectl(policy("refused", spec), "apply", "-f", "-")
		assert.NotZero(t, result.ExitCode, spec)
		assert.Contains(t, result.Stderr, cause, spec)
	}
}

func TestPolicyOfAnUnknownComponentSaysSo(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	c.Apply(policy("misspelt", ""))
	assert.Contains(t, awaitReady(t, c, "componentpolicy/misspelt", "InForce"), "no ClusterConfig has spec.component: misspelt")
	c.Kubectl("delete", "componentpolicy/misspelt", "--timeout="+harness.Timeout.String())
}

func TestUnknownZoneIsShownAndOpensNoWindow(t *testing.T) {
	t.Parallel()
	s := established(t, "zone", 2)
	withWindow := func(start, zone string) string {
		return policy(s.Name, fmt.Sprintf(`stages: [{name: all, windows: [{start: %q, duration: 3h, timeZone: %s}]}]`, start, zone))
	}
	now := time.Now().UTC()
	open, later := now.Add(-time.Hour).Format("15:04"), now.Add(5*time.Hour).Truncate(time.Minute)
	s.Apply(withWindow(open, "Etc/UTX"))
	assert.Contains(t, awaitReady(t, s.Cluster, "componentpolicy/"+s.Name, "InvalidWindow"), `"Etc/UTX" is unknown`)
	change(s, v2, "")
	s.Await("a", "InvalidPolicy", scene.Is("Stalled"), scene.Says("Etc/UTX"))

	s.Apply(withWindow(later.Format("15:04"), "UTC"))
	assert.Contains(t, awaitReady(t, s.Cluster, "componentpolicy/"+s.Name, "InForce"), later.Format(time.RFC3339))
	config := s.Await("a", "WaitingForWindow", scene.Is("Reconciling"), scene.Says(later.Format(time.RFC3339)))
	assert.Equal(t, later, config.Status.WaitingUntil.UTC())
	s.AssertServed(v1)

	s.Apply(withWindow(open, "UTC"))
	s.Play(scene.Healthy, "a", "RolledOut")
}

func TestApprovalServesOneStageOfOneRolloutAndIsPruned(t *testing.T) {
	t.Parallel()
	s := established(t, "approval", 4)
	dev, prod := withStages(t, s, devStage, prodStage)
	change(s, v2, "")
	first := s.Play(scene.Healthy, "a", "WaitingForApproval").Status
	assert.Equal(t, "prod", first.Stage)
	change(s, v3, "")
	second := s.Play(scene.Healthy, "a", "WaitingForApproval").Status
	require.NotEqual(t, first.RolloutID, second.RolloutID)

	for _, mistaken := range []string{approve(s, first.RolloutID, "prod"), approve(s, second.RolloutID, "dev")} {
		awaitReady(t, s.Cluster, mistaken, "NothingToApprove")
		edit := s.TryKubectl("", "patch", mistaken, "--type=merge", "-p", fmt.Sprintf(`{"spec":{"rolloutID":%q,"stage":"prod"}}`, second.RolloutID))
		assert.Contains(t, edit.Stderr, "is immutable")
	}
	checkAfterNextStep(s, "a", "WaitingForApproval")
	s.AssertServed(v3, dev...)
	s.AssertServed(v1, prod...)

	used := approve(s, second.RolloutID, "prod")
	assert.Empty(t, s.Play(scene.Healthy, "a", "RolledOut").Status.RolloutID)
	s.AssertServed(v3)
	awaitGone(t, s.Cluster, used)
}

func TestStagedRolloutSurvivesTheLeadersDeathAtEachStep(t *testing.T) {
	s := established(t, "stagedleader", 6)
	dev, prod := withStages(t, s, devStage, strings.Replace(prodStage, "approval", "waitSeconds: 3600, approval", 1))
	killLeader := func(reason, stage string) configv1alpha1.ClusterConfigStatus {
		t.Helper()
		s.Await("a", reason, func(t *assert.CollectT, config *configv1alpha1.ClusterConfig) {
			assert.Equal(t, stage, config.Status.Stage)
		})
		checkAfterNextStep(s, "a", reason)
		release := func() string {
			return s.Kubectl("get", "componentrelease", s.Name, "-o", "jsonpath={.metadata.resourceVersion} {.spec}")
		}
		before, status := release(), s.Await("a", reason).Status
		leader, err := s.Leader(t.Context())
		require.NoError(t, err)
		leader.Kill()
		require.NoError(t, leader.Start(t.Context()))
		checkAfterNextStep(s, "a", reason)
		after := s.Await("a", reason).Status
		assert.Equal(t, before, release())
		assert.Equal(t, []any{status.RolloutID, stage, status.WaitingUntil}, []any{after.RolloutID, after.Stage, after.WaitingUntil})
		return after
	}
	change(s, v2, "maxUnavailable: 2")
	killLeader("Canary", "dev")
	passOne(s)
	killLeader("RollingOut", "dev")
	s.Play(scene.Healthy, "a", "WaitingForStage")
	killLeader("WaitingForStage", "prod")
	withStages(t, s, devStage, prodStage)
	status := killLeader("WaitingForApproval", "prod")
	assert.ElementsMatch(t, dev, s.Having(v2))
	approve(s, status.RolloutID, "prod")
	killLeader("Canary", "prod")
	passOne(s)
	killLeader("RollingOut", "prod")
	s.Play(scene.Healthy, "a", "RolledOut")
	assert.ElementsMatch(t, prod, s.Order[len(dev):])
	assert.Equal(t, 2, s.PeakSlots)
}

func TestPolicyStaysInForceUntilNothingWaitsOnIt(t *testing.T) {
	t.Parallel()
	s := established(t, "deleted", 2)
	object := "componentpolicy/" + s.Name
	s.Apply(policy(s.Name, ""))
	awaitReady(t, s.Cluster, object, "InForce")
	s.Set("b", `nodeSelector: {matchLabels: {pool: b}}, priority: 1, config: `+v2)
	s.Await("b", "NoNodesSelected")
	s.Relabel("pool", "b", s.Nodes...)
	s.Fail(s.AwaitSlots(1)[0])
	s.Await("b", "NodeChangeHalted", scene.Is("Stalled"))

	t.Log("lost, as in a restore")
	s.Kubectl("delete", object, "--wait=false")
	assert.Contains(t, awaitReady(t, s.Cluster, object, "InUse"), s.Nodes[0])
	s.Kubectl("patch", object, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	checkAfterNextStep(s, "b", "NodeChangeHalted")
	s.AssertServed(scene.Blocked)

	t.Log("deleted")
	s.Apply(policy(s.Name, ""))
	awaitReady(t, s.Cluster, object, "InForce")
	s.Kubectl("delete", object, "--wait=false")
	s.Steer("b", "attempt: 1")
	s.Play(scene.Healthy, "b", "RolledOut")
	awaitGone(t, s.Cluster, object)
	s.Relabel("pool", "a", s.Nodes...)
	s.AssertServed(v1)
}

func TestDeletingThePolicyCRDReleasesNoNode(t *testing.T) {
	t.Parallel()
	s := scene.In(t, harness.Start(t, sandbox.Options{ServerArgs: scene.ServerArgs}), "uninstall", 2)
	s.Establish("a", "config: "+v1)
	_, prod := withStages(t, s, devStage, prodStage)
	change(s, v2, "")
	s.Play(scene.Healthy, "a", "WaitingForApproval")

	s.Kubectl("delete", "crd", "componentpolicies.config.nodeconfig.dev", "--timeout="+harness.Timeout.String())
	s.RestartServers(func() {})
	checkAfterNextStep(s, "a", "WaitingForApproval")
	s.AssertServed(v1, prod...)
}

func TestReleaseOfANewerFormatIsNeitherServedNorRewritten(t *testing.T) {
	t.Parallel()
	s := established(t, "format", 1)
	setFormat := func(version int) string {
		return s.Kubectl("patch", "componentrelease", s.Name, "--type=merge", "-p", fmt.Sprintf(`{"spec":{"formatVersion":%d}}`, version), "-o", "jsonpath={.metadata.resourceVersion}")
	}
	stored := setFormat(statev1alpha1.ReleaseFormatVersion + 1)
	change(s, v2, "")
	s.Await("a", "ReleaseStateMissing", scene.Says("from a newer nodeconfig"))
	assert.Empty(t, s.Component(s.Get(s.Nodes[0])).State)
	assert.Equal(t, stored, setFormat(statev1alpha1.ReleaseFormatVersion+1))

	setFormat(2)
	s.Play(scene.Healthy, "a", "RolledOut")
}

func TestTimeInWhichReportsCannotBeStoredIsNotSilence(t *testing.T) {
	t.Parallel()
	const timeout = 5 * time.Second
	s := established(t, "unstored", 2)
	refusal := fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [internal.nodeconfig.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [nodereports]}]
  validations: [{expression: "!object.spec.nodeName.startsWith('%[1]s-')", message: reports are refused}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`, s.Name)
	change(s, v2, "")
	s.Apply(refusal)
	s.Await("a", "Canary", scene.Says("reports cannot be stored", "reports are refused"))
	s.Steer("a", fmt.Sprint("nodeTimeoutSeconds: ", timeout.Seconds()))
	<-time.After(timeout + time.Second) // the length of the outage
	s.Await("a", "Canary")

	// The node never reports, so it must fail, but no sooner than a full timeout after the outage.
	ended := time.Now()
	s.KubectlStdin(refusal, "delete", "-f", "-")
	config := s.Play(scene.Script(scene.Healthy).Without(s.Slots()[0]), "a", "RolledBack")
	assert.GreaterOrEqual(t, scene.Condition(config, "Stalled").LastTransitionTime.Add(time.Second).Sub(ended), timeout)
}

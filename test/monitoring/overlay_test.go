package monitoring

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
	"nodeconfig.dev/nodeconfig/test/internal/operatorcrds"
)

const firing = `max by (alertname, component, config, reason) (ALERTS{alertstate="firing"})`

// The steps share one sandbox and one Prometheus, and each builds on those before it.
//
// Three waits are shorter than in a real cluster: the intervals, the server's wait for a
// silent agent, and the "for" of NodeconfigConfigHeld. The other two alerts have no
// "for". The promtool tests cover the shipped durations.
func TestPrometheusWatchesTheFleet(t *testing.T) {
	program(t, "prometheus")
	args := slices.Concat(scene.ServerArgs, []string{"--agent-lost-after=9s"})
	c := harness.Start(t, sandbox.Options{Replicas: 2, Overlays: []string{"maintenance"}, ServerArgs: args})
	operatorcrds.Install(t, c)
	c.Kubectl("apply", "--server-side", "--validate=strict", "-k", shipped(t, ""))
	p := startPrometheus(t, c, map[string]string{"NodeconfigConfigHeld": "1s"})

	lost, held, failed := scene.In(t, c, "lost", 1), scene.In(t, c, "held", 2), scene.In(t, c, "failed", 3)
	staged, drained := scene.In(t, c, "staged", 3), scene.In(t, c, "drained", 2)
	for _, s := range []*scene.Scene{held, failed, staged, drained} {
		s.Establish("a", `config: {v: 1}`)
	}
	agent := c.RunAgent(lost.Nodes[0], fmt.Sprintf(
		`{apiVersion: agent.nodeconfig.dev/v1alpha1, kind: AgentConfiguration, components: [{name: %s, command: {apply: ["true"]}}]}`, lost.Name))
	lost.Set("a", `config: {v: 1}`)
	lost.Await("a", "RolledOut")

	step := func(name string, run func(*testing.T)) {
		t.Helper()
		require.True(t, t.Run(name, run))
	}
	step("a healthy fleet raises no alert", func(t *testing.T) {
		p.await(t, `count by (job) (nodeconfig_nodes{state="Applied"} == 11)`, series{"job=nodeconfig": 2})
		p.await(t, `sum(nodeconfig_leader)`, series{"": 1})
		p.await(t, `ALERTS`, series{})
	})

	step("the scraper can read only metrics", func(t *testing.T) {
		direct := c.Replica(0).Config()
		direct.CertData, direct.KeyData, direct.BearerToken = nil, nil, p.scraper.BearerToken
		for _, path := range []string{"/apis/nodeconfig.dev/v1alpha1/nodeconfigs", "/debug/pprof/heap"} {
			err := kubernetes.NewForConfigOrDie(direct).RESTClient().Get().AbsPath(path).Do(t.Context()).Error()
			assert.True(t, apierrors.IsForbidden(err), "%s: %v", path, err)
		}
		_, err := kubernetes.NewForConfigOrDie(p.scraper).CoreV1().Secrets(sandbox.Namespace).Get(t.Context(), "nodeconfig-serving-cert", metav1.GetOptions{})
		assert.True(t, apierrors.IsForbidden(err), "%v", err)
	})

	agent.Kill()
	held.Set("b", `config: {v: 2}`)
	failed.Set("a", `config: {v: 2}`)
	failed.Play(scene.FailOn(`{"v":2}`), "a", "RolledBack")
	step("a stopped agent, a held config and a failed rollout each fire their alert", func(t *testing.T) {
		p.await(t, firing, series{
			"alertname=NodeconfigAgentLost,component=" + lost.Name:                                                          1,
			fmt.Sprintf("alertname=NodeconfigConfigHeld,component=%s,config=%s,reason=Conflict", held.Name, held.Full("b")): 1,
			fmt.Sprintf("alertname=NodeconfigRolloutFailed,component=%s,config=%s", failed.Name, failed.Full("a")):          1,
		})
	})

	step("status gives the time of the loss and of the failure", func(t *testing.T) {
		status := c.For(t).Kubectl("nodeconfig", "status")
		since := lost.Reported(lost.Get(lost.Nodes[0])).LostSince.UTC().Format(time.RFC3339)
		assert.Contains(t, status, fmt.Sprintf("%s has lost its agent on %s at %s\n", lost.Name, lost.Nodes[0], since))
		failure := failed.Check(t, "a", "RolledBack").Status.Failures[0]
		assert.Contains(t, status, fmt.Sprintf("the config %s failed on %s at %s\n    %s: %s\n",
			failed.Full("a"), failure.NodeName, failure.Time.UTC().Format(time.RFC3339), scene.FailureReason, scene.FailureMessage))
	})

	began := time.Now().Truncate(time.Second)
	waitBetweenStages(staged)
	ofStaged := func(metric string) string {
		return fmt.Sprintf(`max(nodeconfig_rollout_%s{config=%q})`, metric, staged.Full("a"))
	}
	var startTime series
	step("a rollout shows its progress, its age and what it waits for", func(t *testing.T) {
		p.await(t, `max by (config, reason, stage) (nodeconfig_rollout_waiting)`, series{"config=" + staged.Full("a") + ",reason=WaitingForStage,stage=rest": 1})
		for metric, want := range map[string]float64{
			"selected_nodes": 3, "updated_nodes": 1, "in_flight_nodes": 0, "failed_nodes": 0,
			"waiting_until_seconds": float64(staged.Check(t, "a", "WaitingForStage").Status.WaitingUntil.Unix()),
		} {
			p.await(t, ofStaged(metric), series{"": want})
		}
		p.await(t, fmt.Sprintf(`max by (state) (nodeconfig_component_nodes{component=%q}) > 0`, staged.Name), series{"state=Applied": 1, "state=Pending": 2})
		harness.Eventually(t, func(t *assert.CollectT) {
			startTime = p.query(t, ofStaged("start_time_seconds"))
			assert.WithinRange(t, time.Unix(int64(startTime[""]), 0), began, time.Now())
		})
	})

	askForPermits(drained)
	step("every query of the dashboard returns data", func(t *testing.T) { p.awaitData(t, dashboardQueries(t, c)) })

	metricName := regexp.MustCompile(`\bnodeconfig_\w+`)
	step("the alerts and the docs name the metrics that exist", func(t *testing.T) {
		p.awaitData(t, metricName.FindAllString(strings.Join(p.rules.fields("expr"), " "), -1))
		var documented []string
		for _, row := range regexp.MustCompile("(?m)^\\| `nodeconfig_[^|]*").FindAllString(read(t, harness.Path(t, "docs", "monitoring.md")), -1) {
			documented = append(documented, metricName.FindAllString(row, -1)...)
		}
		harness.Eventually(t, func(t *assert.CollectT) {
			const names = `count by (name) (label_replace({__name__=~"nodeconfig_.*"}, "name", "$1", "__name__", "(.*?)(_bucket|_count|_sum)?"))`
			assert.ElementsMatch(t, documented, metricName.FindAllString(strings.Join(slices.Collect(maps.Keys(p.query(t, names))), " "), -1))
		})
	})

	step("no series names a node", func(t *testing.T) {
		metrics := fmt.Sprint(p.query(t, `label_replace({__name__=~"nodeconfig_.*"}, "name", "$1", "__name__", "(.*)")`))
		require.Contains(t, metrics, "name=nodeconfig_component_nodes")
		for _, node := range slices.Concat(lost.Nodes, held.Nodes, failed.Nodes, staged.Nodes, drained.Nodes) {
			assert.NotContains(t, metrics, node)
		}
	})

	held.Delete("b")
	held.Delete("a")
	held.Play(scene.Healthy, "a", scene.Gone)
	step("the series of deleted configs vanish", func(t *testing.T) {
		p.await(t, fmt.Sprintf(`count({__name__=~"nodeconfig_.*", component=%q}) or count(up == 0)`, held.Name), series{})
	})

	step("the series of a former leader vanish, and the next one knows a rollout's age", func(t *testing.T) {
		setLeaseHolder(t, c, "another")
		const leaderOnly = `count({__name__=~"nodeconfig_(conflicts|.*_configs|config_not_ready|rollout_.*|permit.*)"})`
		p.await(t, leaderOnly+` or count by (job) (nodeconfig_leader == 0)`, series{"job=nodeconfig": 2})
		setLeaseHolder(t, c, "")
		p.await(t, ofStaged("start_time_seconds"), startTime)
	})

	step("with your own certificate, the ServiceMonitor trusts its CA", func(t *testing.T) {
		dir := t.TempDir()
		artifacts, err := filepath.Rel(dir, harness.Path(t, "artifacts"))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"),
			fmt.Appendf(nil, "resources: [%[1]s/install]\ncomponents: [%[1]s/components/monitoring, %[1]s/components/own-certificate]", artifacts), 0o600))
		monitors := objectsOfKind[operatorcrds.ServiceMonitor](t, c.For(t).Kubectl("kustomize", dir), "ServiceMonitor")
		require.Len(t, monitors, 1)
		assert.Equal(t, "nodeconfig-tls", monitors[0].Spec.Endpoints[0].TLSConfig.CA.Secret.Name)
	})
}

// waitBetweenStages starts a rollout that updates one node, and then waits for an hour.
func waitBetweenStages(s *scene.Scene) {
	s.Relabel("first", "yes", s.Nodes[0])
	s.Apply(fmt.Sprintf(`
apiVersion: config.nodeconfig.dev/v1alpha1
kind: ComponentPolicy
metadata: {name: %s}
spec: {stages: [{name: first, nodeSelector: {matchLabels: {first: "yes"}}, waitSeconds: 3600}, {name: rest}]}`, s.Name))
	s.Kubectl("wait", "--for=condition=Ready", "--timeout="+harness.Timeout.String(), "componentpolicy/"+s.Name)
	s.Set("a", `config: {v: 2}`)
	s.Play(scene.Healthy, "a", "WaitingForStage")
}

// askForPermits has every node report drift that needs a reboot. One gets a permit, and the others wait.
func askForPermits(s *scene.Scene) {
	for _, node := range s.Nodes {
		config := s.Get(node)
		report := s.Reported(config)
		report.SetDifferences([]v1alpha1.Difference{{Resource: "file:/etc/default/grub"}})
		report.Needs = &v1alpha1.Need{Hash: s.Component(config).Hash, Disruption: v1alpha1.DisruptionReboot}
		s.Report(node, report)
	}
}

// setLeaseHolder takes the Lease from the replicas for an hour, or frees it.
func setLeaseHolder(t *testing.T, c *harness.Cluster, holder string) {
	t.Helper()
	patch := fmt.Appendf(nil, `{"spec":{"holderIdentity":%q,"leaseDurationSeconds":3600}}`, holder)
	_, err := c.Kube.CoordinationV1().Leases(sandbox.Namespace).Patch(t.Context(), "nodeconfig-reconciler", types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(t, err)
}

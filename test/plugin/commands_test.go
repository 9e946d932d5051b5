package plugin

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/test/harness"
)

func TestAuditorPreviewsAndExplainsWithoutWriting(t *testing.T) {
	c := harness.Shared(t)
	c.AddNodes("audit", 3, map[string]string{"test": "audit"})
	base := scoped("audit-base", "audit", "config: {mtu: 1500, id: {$cel: node.name}}")
	c.Apply(base, config("audit-one", "audit", "nodeNames: [audit-1], priority: 5, config: {mtu: 9000}"))
	c.Kubectl("create", "clusterrolebinding", "auditor", "--clusterrole=nodeconfig-auditor", "--user=ann")
	t.Cleanup(func() { c.Kubectl("delete", "clusterrolebinding", "auditor") })
	auditor := func(status int, stdin string, args ...string) string {
		return run(t, c, status, stdin, append(args, "--as=ann")...).Stdout
	}
	assert.Contains(t, auditor(0, "", "rollout", "status", "audit-base"), "3 of 3 updated")

	assert.Equal(t, "No node would change.\n", auditor(0, base, "diff", "-f", "-"))
	edited := strings.Replace(base, "1500", "1400", 1)
	assert.Contains(t, auditor(1, edited, "diff", "-f", "-"), "audit changes on 2 nodes: audit-0, audit-2\n- /mtu: 1500\n+ /mtu: 1400\n")
	assert.Contains(t, auditor(1, edited, "diff", "-f", "-", "--server-side"), "+ /mtu: 1400\n")
	assert.Contains(t, auditor(2, scoped("audit-rival", "audit", "config: {mtu: 1}"), "diff", "-f", "-"),
		"audit-base and audit-rival both set /mtu on 2 nodes")
	assert.Contains(t, auditor(1, "", "diff", "--delete", "audit-base"), "audit on 2 nodes: audit-0, audit-2")
	assert.Contains(t, auditor(1, "", "diff", "--label", "audit-0", "a=b", "test-", "--label", "audit-2", "a=c"), "audit on 1 node: audit-0\n")

	dir := t.TempDir()
	write(t, dir, "base.yaml", base)
	write(t, dir, "kustomization.yaml", "resources: [base.yaml]\npatches:\n- target: {name: audit-base}\n  patch: '[{\"op\": \"add\", \"path\": \"/spec/config/new\", \"value\": 1}]'\n")
	assert.Contains(t, auditor(1, "", "diff", "-k", dir), "+ /new: 1\n")

	assert.Contains(t, auditor(0, "", "explain", "audit-1", "audit"), "overrides 1500 from audit-base")
	assert.Contains(t, auditor(0, "", "explain", "node/audit-0"), "audit-one: nodeNames does not list the node")
	assert.Regexp(t, `audit +3 +0 +0 +0 +0 +3\n`, auditor(0, "", "status"))
	for _, args := range [][]string{{"status"}, {"explain", "audit-0"}, {"rollout", "history", "audit-one"}, {"rollout", "status", "audit-one"}} {
		assert.YAMLEq(t, auditor(0, "", append(args, "-o", "json")...), auditor(0, "", append(args, "-o", "yaml")...), args)
	}

	assert.Contains(t, run(t, c, 1, "", "rollout", "pause", "audit-base", "--as=ann").Stderr, "forbidden")
	assert.Contains(t, run(t, c, 2, base, "diff", "-f", "-", "--as=nobody").Stderr, "nodeconfig-auditor")
	assert.Equal(t, "1", c.Kubectl("get", "clusterconfig", "audit-base", "-o", "jsonpath={.metadata.generation}"))
}

func TestDiffRefusesWhatApplyRefuses(t *testing.T) {
	c := harness.Shared(t)
	c.Apply(scoped("refuse", "refuse", "config: {}"))
	for _, test := range []struct{ file, message string }{
		{scoped("refuse", "other", "config: {}"), "is immutable"},
		{config("refuse", "refuse", "nodeSelector: {}, config: {}"), "must not be empty"},
		{config("refuse", "refuse", "nodeSelector: {role: worker}, config: {}"), `unknown field "spec.nodeSelector.role"`},
		{config("refuse-new", "refuse", "priority: 1"), "set spec.config or spec.schema"},
		{config("Refuse", "refuse", "config: {}"), "metadata.name"},
		{config("refuse-new", "refuse", "config: {}, rollout: {maxUnavailable: 0}"), "to stop a rollout, set paused"},
		{config("refuse-new", "refuse", "config: {}, priority: 9999999999"), "spec.priority in body should be less than or equal to 2147483647"},
		{config("refuse-new", "refuse", "config: {}, rollout: {maxUnavailable: 2147483648}"), "spec.rollout.maxUnavailable in body should be less than or equal to 2147483647"},
		{config("refuse-new", "refuse", "config: {}, nodeSelector: {matchLabels: {gpu: yes}}"), "must be of type string"},
		{config("refuse-new", "refuse", "config: {a: "+strings.Repeat("x", 262_100)+"}"), "metadata.annotations: Too long"},
	} {
		assert.Contains(t, c.TryKubectl(test.file, "apply", "--dry-run=server", "-f", "-").Stderr, test.message)
		assert.Contains(t, run(t, c, 2, test.file, "diff", "-f", "-").Stderr, test.message)
	}
}

func TestDiffKnowsWhichFieldsEachKindOfApplyRemoves(t *testing.T) {
	c := harness.Shared(t)
	c.AddNodes("owned", 1, map[string]string{"test": "owned"})
	c.KubectlStdin(scoped("owned", "owned", "config: {a: 1, b: 1}"), "apply", "--server-side", "--field-manager=flux", "-f", "-")
	run(t, c, 0, "", "rollout", "status", "owned")

	fewer := scoped("owned", "owned", "config: {a: 1}")
	assert.Contains(t, run(t, c, 0, fewer, "diff", "-f", "-").Stderr, "keeps fields that its file lacks")
	assert.Contains(t, run(t, c, 1, fewer, "diff", "-f", "-", "--server-side", "--field-manager=flux").Stdout, "- /b: 1\n")
	assert.Contains(t, run(t, c, 2, scoped("owned", "owned", "config: {a: 2}"), "diff", "-f", "-", "--server-side").Stderr, "--force-conflicts")

	null := scoped("owned", "owned", "config: {a: 1, b: 1}, schema: null")
	run(t, c, 0, null, "diff", "-f", "-")
	assert.Contains(t, c.TryKubectl(null, "apply", "-f", "-", "--server-side").Stderr, "spec.schema in body must be of type object")
	assert.Contains(t, run(t, c, 2, null, "diff", "-f", "-", "--server-side").Stderr, "server-side apply keeps a null")
}

func TestPluginSeesThePodsThatTheServerSees(t *testing.T) {
	c := harness.Shared(t)
	c.AddNodes("pods", 2, map[string]string{"test": "pods"})
	c.KubectlStdin("---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}", "apply", "-n", podNamespace, "-f", "-")
	pods := c.Kube.CoreV1().Pods(podNamespace)
	pod, err := pods.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "router"},
		Spec:       corev1.PodSpec{NodeName: "pods-1", Containers: []corev1.Container{{Name: "c", Image: "none"}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() { c.Kubectl("delete", "pod", "router", "-n", podNamespace, "--force") })
	pod.Status.Phase = corev1.PodRunning
	_, err = pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
	require.NoError(t, err)
	file := scoped("pods", "pods", "config: {mtu: 9000, peers: {$cel: 'pods.map(p, p.name)'}}")
	c.Apply(file)
	run(t, c, 0, "", "rollout", "status", "pods")

	assert.Contains(t, run(t, c, 0, "", "explain", "pods-1", "pods").Stdout, `/peers: ["router"]`)
	assert.Contains(t, run(t, c, 0, "", "explain", "pods-1", "pods", "--pod-namespaces=default").Stdout, `/peers: []`)
	assert.Contains(t, run(t, c, 1, strings.Replace(file, "p.name", "p.namespace", 1), "diff", "-f", "-").Stdout, "changes on 1 node: pods-1\n")

	nodes := write(t, t.TempDir(), "nodes.yaml", c.Kubectl("get", "nodes,pods", "-n", podNamespace, "-o", "yaml"))
	var rendered nodeconfigv1alpha1.NodeConfigList
	require.NoError(t, yaml.Unmarshal([]byte(run(t, c, 0, file, "render", "-f", "-", "--nodes", nodes, "pods-0", "pods-1").Stdout), &rendered))
	require.Len(t, rendered.Items, 2)
	for _, offline := range rendered.Items {
		object, err := c.Client.NodeconfigV1alpha1().NodeConfigs().Get(t.Context(), offline.Name, metav1.GetOptions{})
		assert.JSONEq(t, toJSON(t, served(t, object, err, "pods")), toJSON(t, offline.Spec.Components[0]))
	}
}

func toJSON(t require.TestingT, value any) string {
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return string(data)
}

func TestFailedRolloutIsExplainedRetriedAndUndone(t *testing.T) {
	c := harness.Shared(t)
	nodes := c.AddNodes("steer", 3, map[string]string{"test": "steer"})
	version := func(settings string) string {
		return scoped("steer", "steer", "rollout: {canarySeconds: 0, failurePolicy: Halt}, "+settings)
	}
	c.Apply(version("config: {mtu: 1500}"))
	run(t, c, 0, "", "rollout", "status", "clusterconfig/steer")
	assert.Contains(t, run(t, c, 1, "", "rollout", "retry", "steer").Stderr, "no failed rollout")
	assert.Contains(t, run(t, c, 1, "", "rollout", "undo", "steer").Stderr, "no earlier revision")
	for _, node := range nodes {
		register(t, c, node, "steer")
	}

	bad := version("priority: 3, nodeNames: [steer-0, steer-1, steer-2], config: {mtu: 1, extra: true}")
	c.Apply(bad)
	canary, given := awaitSlot(t, c, nodes, "steer")
	other := nodes[0]
	if other == canary {
		other = nodes[1]
	}
	harness.Eventually(t, func(collect *assert.CollectT) {
		assert.Contains(collect, c.Kubectl("nodeconfig", "rollout", "status", "steer", "--watch=false"), "0 of 3 updated, 1 in flight, 0 failed, 2 waiting; Canary")
	})
	assert.Contains(t, run(t, c, 1, "", "rollout", "status", "steer", "--timeout=2s").Stderr, "has not finished after 2s")
	assert.Contains(t, run(t, c, 0, "", "explain", other, "steer").Stdout, "the current spec of steer is not on this node (Canary)")
	assert.Contains(t, run(t, c, 0, bad, "diff", "-f", "-").Stdout, "under way")
	assert.Contains(t, run(t, c, 1, version("config: {mtu: 1500}"), "diff", "-f", "-").Stdout, "changes on 1 node: "+canary+"\n")

	const hostile = "link down\x1b]0;title\a\x1b[2J\u009b31m\r\nforged"
	// A merge patch, because server-side apply parses YAML, which cannot carry all of these.
	failure := toJSON(t, answer(given, nodeconfigv1alpha1.ResultFailed).WithReason("HealthCheckFailed").WithMessage(hostile))
	_, err := c.Client.NodeconfigV1alpha1().NodeConfigs().Patch(t.Context(), canary, types.MergePatchType,
		[]byte(`{"status":{"components":[`+failure+`]}}`), metav1.PatchOptions{}, "status")
	require.NoError(t, err)
	failed := run(t, c, 1, "", "rollout", "status", "steer")
	assert.Contains(t, failed.Stderr, "(Halted)")
	for _, text := range []string{
		failed.Stdout,
		run(t, c, 0, "", "explain", canary).Stdout,
		run(t, c, 0, "", "explain", canary, "-o", "json").Stdout,
		run(t, c, 0, "", "status", "-o", "yaml").Stdout,
	} {
		assert.Contains(t, text, "link down")
		assert.NotRegexp(t, "[\x1b\a\r\u009b]|\nforged", text)
	}
	assert.Regexp(t, "steer failed on "+canary+` at \d{4}-\S+Z\n +\w+`, run(t, c, 0, "", "status").Stdout)

	// With the aggregated API cut off, kube-apiserver's discovery fails too.
	c.BlockAPI()
	t.Cleanup(func() { assert.NoError(t, c.UnblockAPI(context.Background())) })
	assert.Contains(t, run(t, c, 1, "", "status").Stderr, "nodeconfig-apiserver is down")
	assert.Regexp(t, `1 +steer-\w+ +\w+ +stable\n2 +steer-\w+ +\w+ +present\n`, run(t, c, 0, "", "rollout", "history", "steer").Stdout)
	assert.Contains(t, run(t, c, 0, "", "rollout", "history", "steer", "--revision=2").Stdout, "extra: true")
	assert.Contains(t, run(t, c, 0, "", "rollout", "retry", "steer").Stdout, "attempt 1")
	harness.Eventually(t, func(collect *assert.CollectT) {
		assert.Contains(collect, c.TryKubectl("", "nodeconfig", "rollout", "status", "steer", "--watch=false").Stdout, "1 in flight")
	})
	live := func() *configv1alpha1.ClusterConfig {
		object, err := c.Client.ConfigV1alpha1().ClusterConfigs().Get(t.Context(), "steer", metav1.GetOptions{})
		require.NoError(t, err)
		return object
	}
	run(t, c, 0, "", "rollout", "pause", "steer")
	assert.True(t, live().Spec.Rollout.Paused)
	assert.Contains(t, run(t, c, 1, version("config: {mtu: 7}"), "diff", "-f", "-").Stdout, "No node would change now, and 3 nodes on resuming.")
	run(t, c, 0, "", "rollout", "resume", "steer")
	assert.False(t, live().Spec.Rollout.Paused)

	assert.Contains(t, run(t, c, 0, "", "rollout", "undo", "steer").Stderr, "GitOps")
	assert.JSONEq(t, `{"component":"steer","nodeSelector":{"matchLabels":{"test":"steer"}},"config":{"mtu":1500}}`, toJSON(t, live().Spec.Content))
	assert.Contains(t, run(t, c, 1, "", "rollout", "undo", "steer", "--to-revision=9").Stderr, "has no revision")
	run(t, c, 0, "", "rollout", "undo", "steer", "--to-revision=2")
	assert.JSONEq(t, `{"mtu":1,"extra":true}`, string(live().Spec.Config.Raw))
	assert.Equal(t, configv1alpha1.FailurePolicyHalt, live().Spec.Rollout.FailurePolicy)
}

func TestNodesThatWaitOnAHaltedFirstRolloutArePending(t *testing.T) {
	c := harness.Shared(t)
	nodes := c.AddNodes("halt", 4, map[string]string{"test": "halt"})
	for _, node := range nodes {
		register(t, c, node, "halt")
	}
	c.Apply(scoped("halt", "halt", "config: {a: 1}, rollout: {failurePolicy: Halt}"))
	canary, given := awaitSlot(t, c, nodes, "halt")
	report(t, c, canary, answer(given, nodeconfigv1alpha1.ResultFailed))
	run(t, c, 1, "", "rollout", "status", "halt")

	assert.Regexp(t, `halt +4 +0 +3 +1 +0 +0\n`, run(t, c, 0, "", "status").Stdout)
	for _, node := range nodes {
		if node != canary {
			assert.Contains(t, run(t, c, 0, "", "explain", node, "halt").Stdout, "halt on "+node+": pending")
		}
	}
}

func TestRolloutStatusFollowsADeletionToItsEnd(t *testing.T) {
	c := harness.Shared(t)
	nodes := c.AddNodes("gone", 1, map[string]string{"test": "gone"})
	c.Apply(scoped("gone", "gone", "config: {a: 1}, rollout: {canarySeconds: 0}"))
	run(t, c, 0, "", "rollout", "status", "gone")
	register(t, c, nodes[0], "gone")
	c.Kubectl("delete", "clusterconfig", "gone", "--wait=false")
	_, given := awaitSlot(t, c, nodes, "gone")

	command := c.KubectlCommand(t.Context(), "nodeconfig", "rollout", "status", "gone", "--timeout="+harness.Timeout.String())
	pipe, err := command.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, command.Start())
	output := bufio.NewReader(pipe)
	_, err = output.ReadString('\n')
	require.NoError(t, err)
	report(t, c, nodes[0], answer(given, nodeconfigv1alpha1.ResultApplied))
	rest, err := io.ReadAll(output)
	require.NoError(t, err)
	require.NoError(t, command.Wait())
	assert.Contains(t, string(rest), "Withdrawn: the config is deleted\n")
}

func TestKubectlCompletesNamesThroughALink(t *testing.T) {
	c := harness.Shared(t)
	c.AddNodes("complete", 2, nil)
	c.Apply(scoped("complete", "complete", "config: {}"))
	dir := t.TempDir()
	require.NoError(t, os.Symlink(harness.Program(t, "kubectl-nodeconfig"), filepath.Join(dir, "kubectl_complete-nodeconfig")))
	complete := func(words ...string) string {
		command := c.KubectlCommand(t.Context(), append([]string{"__complete", "nodeconfig"}, words...)...)
		prependPath(command, dir)
		output, err := command.Output()
		require.NoError(t, err)
		return string(output)
	}
	assert.Contains(t, complete("explain", "compl"), "complete-0\ncomplete-1\n")
	assert.Contains(t, complete("explain", "complete-0", "compl"), "complete\n")
	assert.Contains(t, complete("rollout", "undo", "compl"), "complete\n")
}

func prependPath(command *exec.Cmd, dir string) {
	for i, variable := range command.Env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			command.Env[i] = "PATH=" + dir + string(os.PathListSeparator) + path
		}
	}
}

package plugin

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/utils/ptr"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/display"
	"nodeconfig.dev/nodeconfig/internal/plugin/manifest"
	"nodeconfig.dev/nodeconfig/internal/plugin/preview"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
	"nodeconfig.dev/nodeconfig/internal/rollout"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// golden compares what write prints at 80 columns with a file.
func golden(t *testing.T, name string, write func(*terminal.Printer)) {
	t.Helper()
	var out strings.Builder
	write(terminal.NewWrapping(&out, 80))
	path := filepath.Join("testdata", name+".golden")
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(out.String()), 0o600))
	}
	want, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, string(want), out.String(), path)
}

// fixture is a cluster's stored objects: the files of testdata, rolled out to eight nodes.
type fixture struct {
	model.Objects
	t *testing.T
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t}
	for i := range 8 {
		name := fmt.Sprintf("node-%d", i)
		f.Nodes = append(f.Nodes, corev1.Node{ObjectMeta: metav1.ObjectMeta{
			Name: name, UID: types.UID(name), Labels: map[string]string{"role": "worker", "zone": string(rune('a' + i%2))},
		}})
	}
	release := statev1alpha1.ComponentRelease{ObjectMeta: metav1.ObjectMeta{Name: "network"}}
	release.Spec.Established, release.Spec.Stable = true, statev1alpha1.Revisions{}
	for _, config := range f.read(manifest.Input{Paths: []string{"testdata/configs.yaml"}}) {
		f.store(config)
		release.Spec.Stable[config.Name] = config.Source.Revision
	}
	f.Releases = append(f.Releases, release)
	return f
}

func (f *fixture) read(in manifest.Input) (configs []model.Config) {
	files, err := manifest.Read(in)
	require.NoError(f.t, err)
	for _, file := range files.Configs {
		config, err := file.Apply(f.t.Context(), manifest.Replace, nil)
		require.NoError(f.t, err)
		configs = append(configs, model.Compile(config))
	}
	return configs
}

// edit returns the configs of testdata with pairs of texts replaced.
func (f *fixture) edit(pairs ...string) []model.Config {
	data, err := os.ReadFile("testdata/configs.yaml")
	require.NoError(f.t, err)
	return f.read(manifest.Input{Paths: []string{"-"}, Stdin: strings.NewReader(strings.NewReplacer(pairs...).Replace(string(data)))})
}

func (f *fixture) store(config model.Config) {
	f.Configs = append(f.Configs, *config.ClusterConfig) // the later one of a name counts
	f.Revisions = append(f.Revisions, statev1alpha1.ConfigRevision{
		ObjectMeta: metav1.ObjectMeta{Name: config.Source.Revision}, Sequence: int64(len(f.Revisions) + 1),
		Spec: statev1alpha1.ConfigRevisionSpec{ConfigName: config.Name, Content: config.Spec.Content},
	})
}

// startRollout gives base a new DNS server, so far on node-0 alone.
func (f *fixture) startRollout() model.Config {
	base := f.edit("10.0.0.53", "10.0.0.54")[0]
	base.Status = configv1alpha1.ClusterConfigStatus{
		UpdateRevision: base.Source.Revision, Nodes: &configv1alpha1.NodeCounts{Selected: 8, Updated: 1, InFlight: 2},
	}
	for _, kind := range []string{configv1alpha1.ConditionReady, configv1alpha1.ConditionReconciling} {
		condition := metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: "RollingOut", Message: "waiting for 2 nodes (node-1, node-2) to report"}
		if kind == configv1alpha1.ConditionReconciling {
			condition.Status = metav1.ConditionTrue
		}
		base.Status.Conditions = append(base.Status.Conditions, condition)
	}
	f.store(base)
	f.Releases[0].Spec.Rollouts = []statev1alpha1.Rollout{{
		Phase: statev1alpha1.RolloutAdvancing, Target: statev1alpha1.Revisions{"base": base.Source.Revision},
		Ahead: []statev1alpha1.NodeID{rollout.NodeFrom(&f.Nodes[0]).ID},
	}}
	return base
}

func TestDiffOutput(t *testing.T) {
	label := func(node, key string, value *string) preview.LabelChange {
		return preview.LabelChange{Node: node, Key: key, Value: value}
	}
	for name, commit := range map[string]func(*fixture) preview.Commit{
		"unchanged": func(f *fixture) preview.Commit { return preview.Commit{Apply: f.edit()} },
		"values": func(f *fixture) preview.Commit {
			return preview.Commit{Apply: f.edit("1500", "1400", "[10.0.0.53]", "[10.0.0.1, 10.0.0.53]", "staff", "guests",
				"vni: 10100}", "vni: 10100}\n      300: {vni: 10300, description: a network with a long description}")}
		},
		"per-node": func(f *fixture) preview.Commit {
			return preview.Commit{Apply: f.edit("node.name", `node.name + ".net"`)}
		},
		"conflict": func(f *fixture) preview.Commit { return preview.Commit{Apply: f.edit("priority: 10", "priority: 0")} },
		"delete":   func(*fixture) preview.Commit { return preview.Commit{Delete: []string{"base"}} },
		"label": func(*fixture) preview.Commit {
			return preview.Commit{Labels: []preview.LabelChange{label("node-1", "role", nil), label("node-2", "edge", ptr.To("true")), label("node-3", "zone", ptr.To("a"))}}
		},
		"paused": func(f *fixture) preview.Commit {
			return preview.Commit{Apply: f.edit("9000", "8000", "priority: 10\n", "priority: 10\n  rollout: {paused: true}\n")}
		},
		"beside-a-rollout": func(f *fixture) preview.Commit {
			f.startRollout()
			return preview.Commit{Apply: f.edit("9000", "8000")[1:]}
		},
		"revert-in-mid-rollout": func(f *fixture) preview.Commit {
			f.startRollout()
			return preview.Commit{Apply: f.edit()}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			commit := commit(f)
			result, err := preview.Predict(model.NewSnapshot(f.Objects), &commit)
			require.NoError(t, err)
			golden(t, "diff-"+name, func(out *terminal.Printer) { result.Print(out, false) })
			if name == "paused" {
				golden(t, "diff-paused.yaml", func(out *terminal.Printer) { out.Data(terminal.YAML, result) })
			}
		})
	}
}

func TestExplainAndStatusOutput(t *testing.T) {
	f := newFixture(t)
	base := f.startRollout()
	f.Nodes[2].Labels["edge"] = "true"
	explain := func(node string) *model.Explanation {
		snapshot := model.NewSnapshot(f.Objects)
		return model.Explain(snapshot, snapshot.Node(node), []string{"network"})
	}
	for node, result := range map[string]nodeconfigv1alpha1.Result{"node-0": "Applied", "node-1": "Failed", "node-3": "Applied"} {
		report := nodeconfigv1alpha1.ComponentStatus{Name: "network", ObservedHash: explain(node).Components[0].Hash, Result: result}
		if result == nodeconfigv1alpha1.ResultFailed {
			report.Reason, report.Message = "HealthCheckFailed", "no route\x1b[2J\nto the gateway"
			report.LastTransitionTime = new(metav1.Date(2030, 1, 5, 22, 0, 1, 0, time.UTC))
		}
		f.Reports = append(f.Reports, statev1alpha1.NodeReport{
			ObjectMeta: metav1.ObjectMeta{Name: node}, Spec: statev1alpha1.NodeReportSpec{Components: []nodeconfigv1alpha1.ComponentStatus{report}},
		})
	}
	for name, node := range map[string]string{"in-step": "node-0", "failed": "node-1", "blocked": "node-2", "waiting": "node-3"} {
		golden(t, "explain-"+name, func(out *terminal.Printer) { display.Explanation(out, explain(node)) })
	}

	var served []nodeconfigv1alpha1.NodeConfig
	snapshot := model.NewSnapshot(f.Objects)
	for _, node := range snapshot.Nodes {
		object := nodeconfigv1alpha1.NodeConfig{ObjectMeta: metav1.ObjectMeta{Name: node.Facts.Name}}
		object.Spec.Components = append(object.Spec.Components, explain(node.Facts.Name).Components[0].Component)
		object.Status.Components = node.Reports
		served = append(served, object)
	}
	golden(t, "status", func(out *terminal.Printer) { display.Fleet(out, model.Summarize(snapshot, served)) })

	progress := model.ProgressOf(base.ClusterConfig)
	golden(t, "rollout-status-terminal", func(out *terminal.Printer) { display.ProgressBar(out, progress) })
	golden(t, "rollout-status-plain", func(out *terminal.Printer) { display.ProgressLine(out, progress) })
	history := model.HistoryOf(base.ClusterConfig, []statev1alpha1.ConfigRevision{f.Revisions[len(f.Revisions)-1], f.Revisions[0]}, &f.Releases[0])
	golden(t, "rollout-history", func(out *terminal.Printer) { display.History(out, history, time.Time{}.Add(time.Hour)) })
}

// runMain runs the program without a cluster.
func runMain(t *testing.T, stdin string, args ...string) (stdout, stderr string, status int) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	var out, errOut strings.Builder
	status = Main(t.Context(), append([]string{"kubectl-nodeconfig"}, args...), genericiooptions.IOStreams{In: strings.NewReader(stdin), Out: &out, ErrOut: &errOut})
	return out.String(), errOut.String(), status
}

func TestRenderNeedsNoClusterAndFailsOnABlockedNode(t *testing.T) {
	const node = "{apiVersion: v1, kind: Node, metadata: {name: one, labels: {role: worker, zone: a}}}"
	args := []string{"render", "-f", "testdata/configs.yaml", "--nodes", "-"}
	stdout, stderr, status := runMain(t, node, args...)
	require.Zero(t, status, stderr)
	golden(t, "render", func(out *terminal.Printer) {
		for line := range strings.Lines(stdout) {
			out.Line(terminal.Plain, strings.TrimSuffix(line, "\n"))
		}
	})

	stdout, stderr, status = runMain(t, strings.Replace(node, "zone: a", "zone: a, edge: 'true'", 1), args...)
	assert.Equal(t, 1, status)
	assert.Contains(t, stdout, "state: Blocked")
	assert.Contains(t, stderr, "blocked on one: edge and jumbo")
}

func TestOutOfRangeIntegersInAManifestNameTheField(t *testing.T) {
	for field, spec := range map[string]string{
		"spec.priority":               "priority: %s",
		"spec.rollout.canaryNodes":    "rollout: {canaryNodes: %s}",
		"spec.rollout.attempt":        "rollout: {attempt: %s}",
		"spec.rollout.maxUnavailable": "rollout: {maxUnavailable: %s}",
		"spec.rollout.maxFailures":    "rollout: {maxFailures: %s}",
	} {
		for value, limit := range map[string]string{"2147483648": "less than or equal to 2147483647", "-9999999999": "greater than", "1.0e+30": "less than"} {
			path := filepath.Join(t.TempDir(), "big.yaml")
			file := "apiVersion: config.nodeconfig.dev/v1alpha1\nkind: ClusterConfig\nmetadata: {name: big}\nspec: {component: a, config: {}, " + spec + "}"
			require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, file, value), 0o600))
			_, stderr, status := runMain(t, "{apiVersion: v1, kind: Node, metadata: {name: one}}", "render", "-f", path, "--nodes", "-")
			assert.Equal(t, 1, status)
			assert.Contains(t, stderr, "big.yaml:1: ClusterConfig big: "+field+": Invalid value")
			assert.Contains(t, stderr, field+" in body should be "+limit)
		}
	}
}

func TestErrorsOnTheCommandLineSayWhatToWrite(t *testing.T) {
	for _, test := range []struct {
		args, message string
		status        int
	}{
		{"diff", "give -f, -k, --delete or --label", 2},
		{"diff --bogus", "see kubectl nodeconfig diff --help", 2},
		{"diff configs.yaml", "a file goes after -f", 2},
		{"diff -f missing.yaml", "missing.yaml does not exist", 2},
		{"diff -f a -k b", "use one of them", 2},
		{"diff --label node-0", "write --label NODE KEY=VALUE", 2},
		{"diff --label node-0 role", "write KEY=VALUE", 2},
		{"diff --label node-0 role=a/b", "not a valid label", 2},
		{"render -f testdata/configs.yaml", "kubectl get nodes -o yaml", 1},
		{"explain", "explain NODE [COMPONENT]", 1},
		{"status -o wide", "use json or yaml", 1},
		{"rollout stop a", `unknown command "stop"`, 1},
	} {
		_, stderr, status := runMain(t, "", strings.Fields(test.args)...)
		assert.Equal(t, test.status, status, test.args)
		assert.Contains(t, stderr, test.message, test.args)
	}
}

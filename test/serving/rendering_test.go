package serving

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

func TestConfigsMergeByPriority(t *testing.T) {
	t.Parallel()
	s := scene.New(t, "layers", 3)
	s.Relabel("class", "fast", s.Nodes[1:]...)
	s.Apply(
		s.Manifest("base", `config: {mtu: 1500, dns: [a, b], vlans: {"100": {vni: 1}, "200": {vni: 2}}}`),
		s.Manifest("fast", `priority: 10, nodeSelector: {matchLabels: {class: fast}}, config: {mtu: 9000, dns: [c], vlans: {"200": {$delete: true}}}`),
		s.Manifest("one", fmt.Sprintf(`priority: 20, nodeNames: [%s], config: {mtu: null, vlans: {"100": {up: false}}}`, s.Nodes[2])),
	)
	base, fast := s.Await("base", "NoAgents", scene.Is("Ready")), s.Await("fast", "NoAgents")
	one := s.Await("one", "NoAgents", scene.Counts(counts{Selected: 1, Updated: 1, Unreported: 1}))

	s.AssertServed(`{"dns":["a","b"],"mtu":1500,"vlans":{"100":{"vni":1},"200":{"vni":2}}}`, s.Nodes[0])
	s.AssertServed(`{"dns":["c"],"mtu":9000,"vlans":{"100":{"vni":1}}}`, s.Nodes[1])
	var shown v1alpha1.NodeConfig
	require.NoError(t, json.Unmarshal([]byte(s.Kubectl("get", "ncfg", s.Nodes[2], "-o", "json")), &shown))
	assert.JSONEq(t, `{"dns":["c"],"mtu":9000,"vlans":{"100":{"up":false,"vni":1}}}`, s.Served(&shown))
	assert.Equal(t, []v1alpha1.Source{
		{Name: base.Name, Revision: base.Status.StableRevision},
		{Name: fast.Name, Revision: fast.Status.StableRevision, Priority: 10},
		{Name: one.Name, Revision: one.Status.StableRevision, Priority: 20},
	}, s.Component(&shown).Sources)
}

func TestNodeConfigLivesAsLongAsItsNode(t *testing.T) {
	t.Parallel()
	s := scene.New(t, "join", 1)
	release(s, "a", `config: {id: {$cel: node.name}}`)
	name := s.Full("new")

	node := s.Join(name, map[string]string{"rack": "7"})
	first := s.Report(name, v1alpha1.ComponentStatus{})
	assert.Equal(t, node.Labels, first.Labels)
	assert.Equal(t, fmt.Sprintf(`{"id":%q}`, name), s.Served(first))
	assert.NotContains(t, []types.UID{"", node.UID}, first.UID)
	for i := range s.Replicas() {
		config, err := onReplica(s, i).Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		assert.Equal(t, first.UID, config.UID)
	}
	s.Await("a", "RolledOut", scene.Counts(counts{Selected: 2, Updated: 2, Unreported: 1}))

	s.Leave(name)
	_, err := nodeConfigs(s.Client).Get(t.Context(), name, metav1.GetOptions{})
	assert.True(t, apierrors.IsNotFound(err), "got %v", err)
	s.Await("a", "NoAgents", scene.Counts(counts{Selected: 1, Updated: 1, Unreported: 1}))

	s.Join(name, nil)
	second := s.Get(name)
	assert.NotEqual(t, first.UID, second.UID)
	assert.Empty(t, second.Status.Components, "a new Node inherits no report")
}

func TestNodeThatStopsMatchingIsToldToRemoveItsConfig(t *testing.T) {
	t.Parallel()
	s := scene.New(t, "relabel", 3)
	s.Establish("a", `nodeSelector: {matchLabels: {role: worker}}, config: {v: 1}`)
	s.Steer("a", "paused: true") // A change to a node does not start a rollout.
	s.Await("a", "RolledOut")
	seen := s.Record()

	s.Relabel("role", "spare", s.Nodes[0])
	absent := s.Component(s.Get(s.Nodes[0]))
	assert.Equal(t, v1alpha1.Component{Name: s.Name, State: v1alpha1.ComponentAbsent, Hash: absent.Hash}, absent)
	assert.NotEmpty(t, absent.Hash)
	s.Await("a", "RolledOut", scene.Counts(counts{Selected: 2, Updated: 2}))

	s.Relabel("role", "worker", s.Nodes[0])
	seen.Assert(s.Nodes[:1], `{"v":1}`, scene.Absent, `{"v":1}`)
	seen.Assert(s.Nodes[1:], `{"v":1}`)
}

func TestHashDependsOnlyOnTheFinalConfig(t *testing.T) {
	t.Parallel()
	s := scene.New(t, "hash", 1)
	hash := func() string { return s.Component(s.Get(s.Nodes[0])).Hash }
	release(s, "a", `config: {mtu: 1500, name: eth0}`)
	// A release that changed this value would make every fleet apply its config again.
	const golden = "071a93b13ba17870"
	assert.Equal(t, golden, hash())

	for _, spec := range []string{
		`priority: 5, config: {name: "eth0", mtu: 0x5dc, unset: null}`,
		`config: {name: {$cel: "'eth' + '0'"}, mtu: 1500}`,
		`config: {name: eth0}, schema: {type: object, properties: {name: {type: string}, mtu: {type: integer, default: 1500}}}`,
	} {
		release(s, "a", spec)
		assert.Equal(t, golden, hash(), spec)
	}
	release(s, "a", `config: {mtu: 1501, name: eth0}`)
	assert.NotEqual(t, golden, hash())
}

func TestNodeIsReadyOnceItsConfigIsAppliedInThisBoot(t *testing.T) {
	t.Parallel()
	s := scene.New(t, "ready", 1)
	node := s.Nodes[0]
	is := func(status metav1.ConditionStatus, reason string) {
		t.Helper()
		condition := ready(s.Get(node))
		assert.Equal(t, []string{string(status), reason}, []string{string(condition.Status), condition.Reason})
	}
	boot := func(id string) {
		t.Helper()
		_, err := s.Kube.CoreV1().Nodes().PatchStatus(t.Context(), node, fmt.Appendf(nil, `{"status":{"nodeInfo":{"bootID":%q}}}`, id))
		require.NoError(t, err)
	}
	boot("first")
	is("True", "NoConfig")
	release(s, "a", `config: {v: 1}`)
	is("False", "NoAgent")
	s.Register(node)
	is("False", "Pending")

	hash := s.Component(s.Get(node)).Hash
	s.Report(node, v1alpha1.ComponentStatus{Result: "Applied", ObservedHash: "older", AppliedHash: "older", BootID: "first"})
	is("False", "Pending")
	s.Report(node, v1alpha1.ComponentStatus{Result: "Applied", ObservedHash: hash, AppliedHash: hash, BootID: "first"})
	is("True", "Applied")
	boot("second")
	is("False", "Pending")

	s.Fail(node)
	is("False", "Failed")
	s.Await("a", "NodesFailing", scene.Says(node), scene.Counts(counts{Selected: 1, Updated: 1, Failed: 1}))
	s.AssertServed(`{"v":1}`)
	s.Report(node, v1alpha1.ComponentStatus{Result: "Applied", ObservedHash: hash, AppliedHash: hash, BootID: "second"})
	is("True", "Applied")
	s.Await("a", "RolledOut", scene.Is("Ready"))
}

// table returns kubectl's header and rows, each with single spaces.
func table(output string) (lines []string) {
	for line := range strings.Lines(output) {
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	return lines
}

func TestDefaultTableFitsAHundredColumnsWithTenComponents(t *testing.T) {
	t.Parallel()
	s := scene.New(t, "narrow", 2)
	// It is on the last page, and the rows of earlier pages must leave room for it.
	s.Join("narrow-10-120-133-201.eu-central-1.compute.internal", nil)
	var names []string
	for i := range 10 {
		component := scene.In(t, s.Cluster, fmt.Sprint("narrow-component", i), 0)
		component.Set("defaults", `nodeSelector: {matchLabels: {test: `+s.Name+`}}, config: {a: 1}`)
		names = append(names, component.Name+"="+component.Full("defaults"))
	}
	s.Report(s.Nodes[0], v1alpha1.ComponentStatus{Result: "Failed", ObservedHash: "h", Reason: "LinkDown", Message: strings.Repeat("long ", 100)})
	get := []string{"get", "nodeconfigs", "--chunk-size=1", "-l", s.Selection().LabelSelector}
	harness.Eventually(t, func(t *assert.CollectT) {
		assert.Subset(t, strings.Fields(s.Kubectl(append(get, "-o", "wide")...)), names)
	})

	lines := strings.Split(strings.TrimSpace(s.Kubectl(get...)), "\n")
	require.Len(t, lines, 4)
	for _, line := range lines {
		assert.LessOrEqual(t, len(line), 100, line)
	}
	assert.Regexp(t, `False +Failed +\w+ +narr.*\.\.\.$`, lines[1])
}

func TestDefaultTablesSayWhatIsConfiguredAndWhatIsInTheWay(t *testing.T) {
	t.Parallel()
	s := scene.New(t, "table", 4)
	a, b := s.Full("a"), s.Full("b")
	release(s, "a", `config: {mtu: 1500}`)
	s.Set("b", `nodeSelector: {matchLabels: {jumbo: "yes"}}, config: {mtu: 9000}`)
	s.Await("b", "NoNodesSelected")
	s.Succeed(s.Nodes[0])
	s.Report(s.Nodes[1], v1alpha1.ComponentStatus{Result: "Failed", ObservedHash: "h", Reason: "LinkDown", Message: "eth0\n\x1b[2Jis down"})
	s.Relabel("jumbo", "yes", s.Nodes[2])
	s.Await("a", "NodesBlocked", scene.Counts(counts{Selected: 4, Updated: 4, Failed: 1, Blocked: 1, Unreported: 2}))

	output := s.Kubectl("get", "nodeconfigs", "-l", s.Selection().LabelSelector)
	assert.NotContains(t, output, "\x1b")
	rows := table(output)
	require.Len(t, rows, 5, output)
	assert.Equal(t, "NAME READY REASON AGE MESSAGE", rows[0])
	assert.Regexp(t, fmt.Sprintf(`^%s True Applied \w+$`, s.Nodes[0]), rows[1])

	output = s.Kubectl("get", "nodeconfigs", "-l", s.Selection().LabelSelector, "-o", "wide")
	assert.NotContains(t, output, "\x1b")
	rows = table(output)
	require.Len(t, rows, 5, output)
	assert.Equal(t, "NAME READY REASON AGE MESSAGE CONFIGS HASHES DETAILS", rows[0])
	assert.Regexp(t, fmt.Sprintf(`^%s True Applied \w+ %s=%s `, s.Nodes[0], s.Name, a), rows[1])
	assert.Regexp(t, `False Failed .*LinkDown: eth0 .*is down$`, rows[2])
	assert.Regexp(t, fmt.Sprintf(`False Blocked .* %s and %s .*/mtu`, a, b), rows[3])
	assert.Regexp(t, `False NoAgent `, rows[4])
	assert.Contains(t, s.Kubectl("get", "ncfg", s.Nodes[0], "-o", "wide"), s.Component(s.Get(s.Nodes[0])).Hash)

	rows = table(s.Kubectl("get", "ccfg", a))
	assert.Equal(t, "NAME COMPONENT NODES UPDATED READY REASON AGE MESSAGE", rows[0])
	assert.Regexp(t, fmt.Sprintf(`^%s %s 4 4 False NodesBlocked \w+ .*%s.*/mtu`, a, s.Name, s.Nodes[2]), rows[1])
}

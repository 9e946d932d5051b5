package plugin

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/display"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

type differences = []nodeconfigv1alpha1.Difference

// reportDrift stores a node's report that it runs its config. drift is nil for an agent that does not compare.
func (f *fixture) reportDrift(node string, repairs int64, drift *differences) {
	snapshot := model.NewSnapshot(f.Objects)
	report := nodeconfigv1alpha1.ComponentStatus{
		Name: "network", ObservedHash: model.Explain(snapshot, snapshot.Node(node), []string{"network"}).Components[0].Hash,
		Result: nodeconfigv1alpha1.ResultApplied, Repairs: repairs, Drift: drift,
	}
	f.Reports = append(f.Reports, statev1alpha1.NodeReport{
		ObjectMeta: metav1.ObjectMeta{Name: node}, Spec: statev1alpha1.NodeReportSpec{Components: []nodeconfigv1alpha1.ComponentStatus{report}},
	})
}

func (f *fixture) drift() *model.Drift {
	snapshot := model.NewSnapshot(f.Objects)
	return model.DriftOf(snapshot, snapshot.Nodes, snapshot.Components())
}

func TestDriftOutput(t *testing.T) {
	f := newFixture(t)
	f.reportDrift("node-4", 2, &differences{})
	f.reportDrift("node-5", 0, nil)
	golden(t, "drift-none-reported", func(out *terminal.Printer) { display.Drift(out, f.drift(), false) })

	motd := nodeconfigv1alpha1.Difference{Resource: "file:/etc/motd", Message: "content differs", Diff: "@@ -1,2 +1,2 @@\n Welcome\n-Managed\n+Edited\n"}
	forwarding := nodeconfigv1alpha1.Difference{Resource: "sysctl:net.ipv4.ip_forward", Message: "is 0, not 1"}
	f.reportDrift("node-0", 0, &differences{{Resource: "file:/a\x1b[2J", Message: "one\nNo drift.", Diff: "+\x1b]0;title\a\r\n\nNo drift.\u202e"}})
	f.reportDrift("node-1", 7, &differences{motd, forwarding})
	f.reportDrift("node-2", 0, &differences{forwarding, motd})
	f.reportDrift("node-3", 0, &differences{{Resource: "unit:chrony.service"}})
	golden(t, "drift", func(out *terminal.Printer) { display.Drift(out, f.drift(), false) })
	golden(t, "drift.json", func(out *terminal.Printer) { out.Data(terminal.JSON, f.drift()) })

	snapshot := model.NewSnapshot(f.Objects)
	explain := func(node *model.Node) *model.Explanation { return model.Explain(snapshot, node, []string{"network"}) }
	golden(t, "explain-drifted", func(out *terminal.Printer) { display.Explanation(out, explain(snapshot.Node("node-1"))) })
	var served []nodeconfigv1alpha1.NodeConfig
	for _, node := range snapshot.Nodes {
		object := nodeconfigv1alpha1.NodeConfig{ObjectMeta: metav1.ObjectMeta{Name: node.Facts.Name}}
		object.Spec.Components = append(object.Spec.Components, explain(node).Components[0].Component)
		object.Status.Components = node.Reports
		served = append(served, object)
	}
	fleet := model.Summarize(snapshot, served)
	fleet.Configs = nil // The fixture's configs have no status.
	golden(t, "status-drifted", func(out *terminal.Printer) { display.Fleet(out, fleet) })
}

func TestDriftShowsEveryGroupAndNodeOnlyWithAll(t *testing.T) {
	f := newFixture(t)
	for i := range 12 {
		name := fmt.Sprintf("own-%02d", i)
		f.Nodes = append(f.Nodes, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}})
		f.reportDrift(name, 0, &differences{{Resource: "file:/etc/hostname", Diff: "+" + name}})
	}
	text := func(all bool) string {
		var out strings.Builder
		display.Drift(terminal.NewWrapping(&out, 0), f.drift(), all)
		return out.String()
	}
	assert.Equal(t, 10, strings.Count(text(false), "differs on"))
	assert.Contains(t, text(false), "And 2 more groups; --all shows every group.")
	assert.Contains(t, text(false), "node-5 and 2 more")
	assert.Equal(t, 12, strings.Count(text(true), "differs on"))
	assert.Contains(t, text(true), "node-6, node-7")
}

func TestDriftExitsWith2OnAMistakeInItsArguments(t *testing.T) {
	for args, message := range map[string]string{
		"drift node-0 -l a=b": "use one of them",
		"drift -l a=(":        "is not a label selector",
		"drift -o wide":       "use json or yaml",
	} {
		_, stderr, status := runMain(t, "", strings.Fields(args)...)
		assert.Equal(t, 2, status, args)
		assert.Contains(t, stderr, message, args)
	}
}

package history

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodeconfig.dev/nodeconfig/internal/history"
	"nodeconfig.dev/nodeconfig/internal/tolerant"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

const recordsPrefix = "/registry/internal.nodeconfig.dev/historyrecords/"

// historyFields are what the history adds to reports and revisions.
var historyFields = regexp.MustCompile(`"changes":\{[^}]*\},|"annotations":\{"nodeconfig.dev/edits":"[^\]]*\]"\},|"f:annotations":\{".":\{\},"f:nodeconfig.dev/edits":\{\}\},`)

// awaitChanges waits until the records have this many changes of the component.
func (a audit) awaitChanges(want int) {
	a.t.Helper()
	harness.Eventually(a.t, func(t *assert.CollectT) {
		records, err := tolerant.HistoryRecords(a.Client).List(a.t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		var count int
		for _, record := range records.Items {
			changes, err := history.Decode(&record)
			require.NoError(t, err)
			for _, change := range changes {
				if change.Component == a.Name {
					count++
				}
			}
		}
		assert.Equal(t, want, count)
	})
}

// The test is not parallel, because it counts every write.
func TestHistoryAddsUnderATenthToTheBytesOfAChange(t *testing.T) {
	const nodes, atOnce = 200, ", rollout: {canaryNodes: 0, maxUnavailable: 100%}"
	a := newAudit(t, "network", nodes)
	a.Establish("a", value(1))
	a.Set("few", `nodeNames: [`+strings.Join(a.Nodes[:3], ", ")+`], config: {}`)
	a.Await("few", "RolledOut")
	recorded := nodes
	a.awaitChanges(recorded)

	measure := func(what string, changed int, name, spec string) (added, base int) {
		start := a.EtcdRevision()
		a.Set(name, spec)
		a.Play(scene.Healthy, name, "RolledOut")
		recorded += changed
		a.awaitChanges(recorded)
		writes, err := a.EtcdWritesSince(t.Context(), start)
		require.NoError(t, err)
		var total, records, fields int
		for _, write := range writes {
			switch size := len(write.Key) + write.Bytes; {
			case strings.Contains(write.Key, "leases/"):
			case strings.HasPrefix(write.Key, recordsPrefix):
				total, records = total+size, records+size
			default:
				total, fields = total+size, fields+len(strings.Join(historyFields.FindAllString(write.Value, -1), ""))
			}
		}
		added = records + fields
		base = total - added
		t.Logf("%s: %d bytes without the history, which adds %d (%.1f%%); for each node %d, %d in records and %d in fields",
			what, base, added, 100*float64(added)/float64(base), base/changed, records/changed, fields/changed)
		assert.Greater(t, fields, 20*changed, "the count misses the reports' field")
		return added, base
	}
	underATenth := func(added, base int) {
		t.Helper()
		assert.Less(t, 10*added, base)
	}
	underATenth(measure("one hash", nodes, "a", value(2)+atOnce))
	underATenth(measure("a hash for each node", nodes, "a", `config: {v: {$cel: node.name}}`+atOnce))
	underATenth(measure("slow waves of one node", 3, "few", `nodeNames: [`+strings.Join(a.Nodes[:3], ", ")+`], config: {w: 1}, rollout: {maxUnavailable: 1, minReadySeconds: 2}`))
	// How often the status is written varies too much for a share of so small a change.
	added, _ := measure("one node", 1, "one", `nodeNames: [`+a.Nodes[0]+`], config: {x: 1}`)
	assert.Less(t, added, 1300)
}

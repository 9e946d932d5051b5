//go:build nodes

package nodes

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/internal/realnodes"
)

func shippedAgentFile(t *testing.T) string {
	text, err := os.ReadFile(harness.Path(t, "artifacts", "agent", "agent.yaml"))
	require.NoError(t, err)
	return string(text)
}

// describeHost prints a line for everything that the host handler can change. It leaves
// out the sysctls that are counters, random, tuned by the kernel, or a Pod's.
const describeHost = `find /etc -printf 'path %p %y %m %U:%G %l\n'
find /etc -type f -exec md5sum {} + | sed 's/^/content /'
sysctl --all 2>/dev/null | sed 's/^/sysctl /' |
	grep -Ev '^sysctl (fs.(dentry-state|file-nr|inode-|quota|aio-nr)|kernel.(random|ns_last_pid|pty.nr|perf_))|nf_conntrack_count|\.veth'
cut -d ' ' -f 1 /proc/modules | sed 's/^/module /'
systemctl list-units --type=service --state=running,failed --plain --no-legend | awk '{print "unit", $1, $3}'`

// hostState is the output of describeHost, sorted.
type hostState []string

func stateOf(n *realnodes.Node) hostState {
	return slices.Sorted(strings.SplitSeq(n.Run(describeHost), "\n"))
}

// changesSince returns the lines that have gone, with a minus, and those that have come, with a plus.
func (s hostState) changesSince(before hostState) (changes []string) {
	for _, side := range []struct {
		sign        string
		from, other hostState
	}{{"-", before, s}, {"+", s, before}} {
		for _, line := range side.from {
			if _, found := slices.BinarySearch(side.other, line); !found {
				changes = append(changes, side.sign+line)
			}
		}
	}
	return changes
}

// acrossBoots drops the sysctls and modules that do not match kept. A boot derives
// sysctls from its free memory, and does not load the modules of earlier tests.
func (s hostState) acrossBoots(kept *regexp.Regexp) hostState {
	return slices.DeleteFunc(slices.Clone(s), func(line string) bool {
		return (strings.HasPrefix(line, "sysctl ") || strings.HasPrefix(line, "module ")) && !kept.MatchString(line)
	})
}

// invocation changes whenever one of the units starts.
func invocation(n *realnodes.Node, units string) string {
	return n.Run("systemctl show --value --property=InvocationID " + units)
}

// hostLayer returns a config of the component host, above those of the example.
func hostLayer(name, node, config string) string {
	return fmt.Sprintf(`
apiVersion: config.nodeconfig.dev/v1alpha1
kind: ClusterConfig
metadata: {name: %s}
spec: {component: host, nodeNames: [%s], priority: 100, rollout: {canarySeconds: 1}, config: {%s}}`, name, node, strings.ReplaceAll(config, "\t", " "))
}

// refuseLayer applies a config that must fail with this reason and text, and deletes it again.
func refuseLayer(t *testing.T, c *realnodes.Cluster, n *realnodes.Node, config, reason, text string) {
	t.Helper()
	before := stateOf(n)
	c.Apply(hostLayer("host-bad", n.Name, config))
	failures := c.Await("host-bad", "RolledBack").Status.Failures
	require.Len(t, failures, 1)
	assert.Equal(t, reason, failures[0].Reason, failures[0].Message)
	assert.Contains(t, failures[0].Message, text)
	c.Kubectl("delete", "clusterconfig", "host-bad")
	c.AwaitApplied("host")
	assert.Empty(t, stateOf(n).changesSince(before))
}

// awaitRepairs waits until the node has no drift, and has counted at least so many repairs.
func awaitRepairs(t *testing.T, c *realnodes.Cluster, n *realnodes.Node, repairs int64) {
	t.Helper()
	realnodes.Eventually(t, func(t *assert.CollectT) {
		_, report := c.TryComponent(t, n.Name, "host")
		assert.GreaterOrEqual(t, report.Repairs, repairs)
		assert.Empty(t, report.Drift)
		assert.Equal(t, v1alpha1.ResultApplied, report.Result, report.Message)
	})
}

func repairsOf(c *realnodes.Cluster, n *realnodes.Node) int64 {
	_, report := c.Component(n.Name, "host")
	return report.Repairs
}

package ui

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
)

func TestThreeClicksNameTheFailingNodeItsErrorTheChangeAndTheUndo(t *testing.T) {
	takeTurn(t)
	d := startDemo(t, 2*harness.Timeout, "--nodes=120", "--real-agents=2")
	assert.Contains(t, sandbox.Tail(d.output, 50), "kubectl nodeconfig ui")
	p := startPlugin(t, "", "--kubeconfig", d.kubeconfig, "--context", "sandbox")
	b := openTab(t, p.address)
	b.sees("#attention", "Nothing needs attention", "120 nodes")
	assert.Len(t, p.data(t, "/?group=rack").Fleet.Groups, 6)
	assert.Len(t, p.data(t, "/?group=pool").Fleet.Groups, 3)

	const cause, message = "Free memory for the cache", "no worker is running"
	d.change("web-workers", cause, `{"config":{"workers":0}}`)
	b.sees("#attention", "web-workers failed and was rolled back")
	node := d.kubectl("get", "clusterconfig", "web-workers", "-o=jsonpath={.status.failures[0].nodeName}")
	// The alert came late: the node is back in step, and only the rollout remembers.
	b.seesCells(`a.cell[data-state="InStep"][data-marked]`, node)
	b.open(p.origin)
	b.sees("#attention", node, message)

	// Whichever of these the user clicks first, a second click copies the command.
	var commands []string
	for _, first := range []string{"#attention a.title", "#attention a.name", "a.cell"} {
		b.open(p.origin)
		b.click(first)
		b.sees("main", node, message, cause, "web-workers")
		assert.Equal(t, "- workers: 8", b.text(t, ".diff .removed"), first)
		assert.Equal(t, "+ workers: 0", b.text(t, ".diff .added"), first)
		commands = append(commands, b.copy(`[data-verb="Undo"] button`))
	}
	undo := commands[0]
	assert.Equal(t, []string{undo, undo, undo}, commands)
	require.True(t, strings.HasPrefix(undo, "kubectl nodeconfig rollout undo web-workers "), undo)
	assert.Contains(t, undo, " --context=sandbox")

	b.click("a.brand")
	assert.Contains(t, d.paste(undo), "set back to revision 1")
	b.sees("#attention", "Nothing needs attention")
	assert.Contains(t, d.paste(undo), "is already at", "a second run must not bring the bad change back")
	assert.Equal(t, "8", d.kubectl("get", "clusterconfig", "web-workers", "-o=jsonpath={.spec.config.workers}"))
}

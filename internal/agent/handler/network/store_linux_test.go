package network

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
)

// fillDisk makes every write of the store fail, by blocking the name of its staged file.
func (n *node) fillDisk() (free func()) {
	staged := n.handler.dir.Path(".nodeconfig-new." + engine.StoreFile)
	require.NoError(n.t, os.MkdirAll(staged+"/full", 0o700))
	return func() { require.NoError(n.t, os.RemoveAll(staged)) }
}

// writeOldFiles describes first, and the ports of portsInABridge.
func (n *node) writeOldFiles(files ...string) {
	for _, file := range files {
		if file == originalsFile {
			require.NoError(n.t, n.handler.dir.Write(file, json.RawMessage(`{"eth1": {"up": false, "mtu": 1500}, "eth2": {"up": true, "mtu": 1300}}`)))
			continue
		}
		released, err := os.ReadFile("testdata/state-v1/network/" + file)
		require.NoError(n.t, err)
		require.NoError(n.t, os.WriteFile(n.handler.dir.Path(file), released, 0o600))
	}
}

// upgradedNode has addresses, peers and ports that only the files of an earlier agent list.
func upgradedNode(t *testing.T) (n *node, assertUndone func()) {
	n, _ = newNodeWithCards(t)
	cards := n.cards("eth1", "eth2")
	require.NoError(t, n.apply(`{"vtep": {"address": "192.0.2.1", "peers": ["192.0.2.3"]},
		"layer2s": {"100": {"vni": 100, "mtu": 9000, "ports": ["eth1", "eth2"], "addresses": ["10.1.0.11/24"]}}}`))
	require.NoError(t, n.handler.dir.Remove(engine.StoreFile))
	n.writeOldFiles(entriesFile, originalsFile)
	n.start(n.handler.dir)
	return n, func() {
		t.Helper()
		assert.Equal(t, cards, n.cards("eth1", "eth2"))
		assert.NotRegexp(t, `10\.1\.0\.11|dst 192\.0\.2\.3`, n.snapshot())
	}
}

func TestMigrationCanBeInterruptedAtAnyStep(t *testing.T) {
	for name, remaining := range map[string][]string{
		"before it starts":     nil,
		"after the store":      {entriesFile, originalsFile},
		"after the first file": {originalsFile},
		"after both files":     {},
	} {
		t.Run(name, func(t *testing.T) {
			n, assertUndone := upgradedNode(t)
			if remaining != nil {
				require.NoError(t, n.handler.open(false))
				n.writeOldFiles(remaining...)
				n.start(n.handler.dir)
			}
			require.NoError(t, n.apply(second))
			assertUndone()
			assert.NoFileExists(t, n.handler.dir.Path(entriesFile))
			assert.NoFileExists(t, n.handler.dir.Path(originalsFile))
		})
	}
}

func TestWhatADowngradedAgentAddedJoinsTheRecord(t *testing.T) {
	n, _ := newPair(t)
	require.NoError(t, n.apply(withAddresses("10.2.0.1/24")))
	n.sh("ip addr add 10.1.0.11/24 dev l2.100")
	n.writeOldFiles(entriesFile)
	require.NoError(t, n.apply(withAddresses("10.3.0.1/24")))
	assert.NotRegexp(t, `10\.1\.0\.11|10\.2\.0\.1`, n.snapshot())
}

func TestFullDiskStopsAChangeButNotARollback(t *testing.T) {
	for name, request := range map[string]handler.Request{
		"rollback":             {Repair: true, Cause: handler.CauseRollback},
		"change that restores": {Repair: true},
		"drift":                {Cause: handler.CauseDrift},
	} {
		for _, migrated := range []bool{false, true} {
			n, assertUndone := upgradedNode(t)
			if migrated {
				require.NoError(t, n.handler.open(false))
			}
			free := n.fillDisk()
			n.assertRefuses(second, "cannot write to the agent's state directory")
			require.NoError(t, n.request(second, request), name)
			assertUndone()
			assert.Equal(t, !migrated, n.handler.dir.Has(entriesFile), "it goes only once the store has it")

			// The next comparison saves what the rollback has added.
			free()
			assert.Empty(t, n.diff(second))
			n.start(n.handler.dir)
			require.NoError(t, n.apply(withAddresses("10.3.0.1/24")))
			assert.NotContains(t, n.snapshot(), "10.1.0.1/24", name)
		}
	}
}

func TestRemovalNeedsNoRecord(t *testing.T) {
	n, _ := newPair(t)
	bare := n.snapshot()
	require.NoError(t, n.apply(first))
	require.NoError(t, n.handler.dir.Remove(engine.StoreFile))
	n.remove()
	assert.Equal(t, bare, n.snapshot())
	assert.True(t, n.handler.engine.Empty())
}

func TestAddressThatLeftTheConfigIsForgotten(t *testing.T) {
	n := newNode(t, "a")
	require.NoError(t, n.apply(withAddresses("10.1.0.1/24")))
	require.NoError(t, n.apply(withAddresses("10.2.0.1/24")))
	n.sh("ip addr add 10.1.0.1/24 dev l2.100")
	require.NoError(t, n.apply(withAddresses("10.2.0.1/24")))
	assert.Contains(t, n.snapshot(), "10.1.0.1/24")
}

func TestRestoreSaysWhetherItTouchedTheNode(t *testing.T) {
	n := newNode(t, "a")
	n.sh("ip link add l2.1 type bridge; ip link add theirs type vxlan id 2 dstport 4789")
	var failure *handler.Failure
	require.ErrorAs(t, n.restore(`{"layer2s": {"1": {"vni": 1}}}`), &failure)
	assert.True(t, failure.Untouched)

	// One link that fails does not keep the others out.
	require.ErrorAs(t, n.restore(`{"layer2s": {"2": {"vni": 2}, "3": {"vni": 3, "addresses": ["10.3.0.1/24"]}}}`), &failure)
	assert.ErrorContains(t, failure, "cannot add link vx.2")
	assert.False(t, failure.Untouched)
	assert.Regexp(t, `(?s)10\.3\.0\.1/24.*vx\.3`, n.sh("ip addr"))
}

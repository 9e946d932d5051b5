package main

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/test/harness"
)

const smallFleet = 20

// runProgram runs the benchmark once.
func runProgram(t *testing.T, args ...string) (r results) {
	t.Helper()
	harness.Program(t, "nodeconfig-apiserver")
	command := exec.CommandContext(t.Context(), harness.Program(t, "bench"),
		append(args, fmt.Sprint("--nodes=", smallFleet), "--runs=1", "--configs=5", "--json", "--timeout=10m")...)
	var progress bytes.Buffer
	command.Stderr = &progress
	output, err := command.Output()
	require.NoError(t, err, "%s", &progress)
	require.NoError(t, json.Unmarshal(output, &r), "stdout has nothing but JSON")
	return r
}

func TestBothDesignsPayOnlyForWhatTheyStore(t *testing.T) {
	chart := filepath.Join(t.TempDir(), "chart.svg")
	r := runProgram(t, "--measure=none", "--chart="+chart)
	require.NotNil(t, r.Stored)
	require.NotNil(t, r.Computed)
	assert.EqualValues(t, 2*smallFleet+2, r.Stored.EtcdWrites, "a copy and a report for each node, the edit and its status")
	assert.Greater(t, r.Stored.EtcdBytesByResource["nodeconfigs"], 2*smallFleet*3600.0)
	assert.NotContains(t, r.Computed.EtcdBytesByResource, "nodeconfigs")
	assert.Positive(t, r.Computed.EtcdBytesByResource["nodereports"])
	for _, design := range []*result{r.Stored, r.Computed} {
		assert.Positive(t, design.DeliverSeconds)
		assert.Greater(t, design.ConvergeSeconds, design.DeliverSeconds)
	}

	drawn, err := os.ReadFile(chart)
	require.NoError(t, err)
	var svg struct {
		Texts []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal(drawn, &svg))
	assert.Contains(t, svg.Texts, "Written to etcd")
}

func TestVariationsOfTheWorkloadWorkTogether(t *testing.T) {
	variations := []string{"--designs=computed", "--policy", "--components=3", "--replicas=2"}
	usual := runProgram(t, append(variations, "--measure=relabel")...).Computed
	assert.Contains(t, usual.CPUSeconds, "second replica")
	require.NotNil(t, usual.Relabel)
	assert.Greater(t, usual.Relabel.ConvergeSeconds, usual.Relabel.LabelSeconds)

	quiet := runProgram(t, append(variations, "--measure=none", "--no-heartbeats=agents,kubelets")...).Computed
	assert.Zero(t, quiet.HeartbeatsPerSecond)
	const promises = smallFleet * 3 * len(`"heartbeats":true,`)
	saved := usual.EtcdBytesByResource["nodereports"] - quiet.EtcdBytesByResource["nodereports"]
	assert.Greater(t, saved, float64(promises), "no component's report promises heartbeats")
}

func TestFiguresAreMediansOfTheRuns(t *testing.T) {
	runs := []change{
		{DeliverSeconds: 9, EtcdBytes: 1, CPUSeconds: map[string]float64{server: 4}},
		{DeliverSeconds: 1, EtcdBytes: 2, CPUSeconds: map[string]float64{server: 5}},
		{DeliverSeconds: 2, EtcdBytes: 30, CPUSeconds: map[string]float64{server: 3}},
	}
	got := medianChange(runs)
	assert.Equal(t, []float64{2, 2, 4}, []float64{got.DeliverSeconds, got.EtcdBytes, got.CPUSeconds[server]})
	assert.EqualValues(t, 5, medianChange(runs[:2]).DeliverSeconds)
}

func TestEveryConfigSelectsNodes(t *testing.T) {
	for _, count := range []int{1, 2, 3, 50} {
		w := workload{Nodes: 100, Configs: count, ConfigBytes: 3600}
		nodes, configs := w.nodes(), w.configs()
		require.Len(t, configs, count)
		for _, config := range configs {
			selected := false
			for _, node := range nodes {
				selected = selected || selects(config.Spec.NodeSelector, node.Labels)
			}
			assert.True(t, selected, config.Name)
		}
		merged, err := merge(configs)
		require.NoError(t, err)
		assert.InDelta(t, w.ConfigBytes, len(merged.Config.Raw), 60)
	}
}

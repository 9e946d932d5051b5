package main

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/test/harness"
)

func TestBothDesignsPayOnlyForWhatTheyStore(t *testing.T) {
	harness.Program(t, "nodeconfig-apiserver")
	const nodes = 20
	chart := filepath.Join(t.TempDir(), "chart.svg")
	command := exec.CommandContext(t.Context(), harness.Program(t, "bench"),
		"--nodes=20", "--runs=1", "--configs=5", "--measure=none", "--json", "--chart="+chart, "--timeout=10m")
	var progress bytes.Buffer
	command.Stderr = &progress
	output, err := command.Output()
	require.NoError(t, err, "%s", &progress)

	var r results
	require.NoError(t, json.Unmarshal(output, &r), "stdout has nothing but JSON")
	require.NotNil(t, r.Stored)
	require.NotNil(t, r.Computed)
	assert.EqualValues(t, 2*nodes+2, r.Stored.EtcdWrites, "a copy and a report for each node, the edit and its status")
	assert.Greater(t, r.Stored.EtcdBytesByResource["nodeconfigs"], 2*nodes*3600.0)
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
	harness.Program(t, "nodeconfig-apiserver")
	command := exec.CommandContext(t.Context(), harness.Program(t, "bench"), "--nodes=20", "--runs=1", "--configs=5",
		"--designs=computed", "--policy", "--components=3", "--replicas=2", "--no-heartbeats=agents,kubelets", "--measure=relabel", "--json", "--timeout=10m")
	var progress bytes.Buffer
	command.Stderr = &progress
	output, err := command.Output()
	require.NoError(t, err, "%s", &progress)

	var r results
	require.NoError(t, json.Unmarshal(output, &r))
	assert.Contains(t, r.Computed.CPUSeconds, "second replica")
	assert.Zero(t, r.Computed.HeartbeatsPerSecond)
	require.NotNil(t, r.Computed.Relabel)
	assert.Greater(t, r.Computed.Relabel.ConvergeSeconds, r.Computed.Relabel.LabelSeconds)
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

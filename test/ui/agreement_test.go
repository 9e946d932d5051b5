package ui

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/ui/view"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

// troubled returns a scene with a node in each state that an agent can bring about. In
// order, they are in step, drifted, failed, pending, blocked, and without an agent.
func troubled(t *testing.T, name string) *scene.Scene {
	s := scene.New(t, name, 5)
	s.Set("base", `config: {mtu: 1500, id: 12345678901234567, host: {$cel: node.name}}`)
	s.Set("jumbo", `priority: 5, config: {mtu: 9000}`)
	s.Set("rival", `priority: 5, config: {mtu: 1400}, nodeSelector: {matchLabels: {rival: "yes"}}`)
	s.Await("base", configv1alpha1.ReasonNoAgents)
	s.Await("jumbo", configv1alpha1.ReasonNoAgents)
	s.Await("rival", configv1alpha1.ReasonNoNodesSelected)
	s.Succeed(s.Nodes[0], s.Nodes[1], s.Nodes[4])
	drifted := s.Reported(s.Get(s.Nodes[1]))
	drifted.SetDifferences([]v1alpha1.Difference{{Resource: "link:eth0", Message: "has another MTU", Diff: "-mtu 9000\n+mtu 1280\n"}})
	s.Report(s.Nodes[1], drifted)
	s.Fail(s.Nodes[2])
	s.Register(s.Nodes[3])
	s.Relabel("rival", "yes", s.Nodes[4])
	s.Nodes = append(s.Nodes, s.Join(s.Full("10"), nil).Name)
	s.Await("jumbo", configv1alpha1.ReasonNodesBlocked)
	return s
}

// lose makes the node's agent promise heartbeats, of which it sends none.
func lose(s *scene.Scene, node string) {
	report := s.Reported(s.Get(node))
	report.Heartbeats = true
	s.Report(node, report)
}

func output[T any](t require.TestingT, s *scene.Scene, args ...string) (value T) {
	result := s.TryKubectl("", slices.Concat([]string{"nodeconfig"}, args, []string{"-o=json"})...)
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &value), "%s", result.Stderr)
	return value
}

func TestThePageAgreesWithTheCommands(t *testing.T) {
	takeTurn(t)
	s := troubled(t, "agree")
	// This edit waits for one node, and leaves the others as they are.
	s.Set("late", `config: {more: true}, rollout: {paused: true}, nodeNames: [`+s.Nodes[3]+`]`)
	s.Await("late", configv1alpha1.ReasonPaused)
	s.Nodes = append(s.Nodes, s.Join(s.Full("lost"), nil).Name)
	lose(s, s.Full("lost"))
	p := startPlugin(t, s.Kubeconfig())

	t.Run("status", func(t *testing.T) {
		harness.Eventually(t, func(t *assert.CollectT) {
			status := output[model.Fleet](t, s, "status")
			assert.Equal(t, status.Nodes, p.data(t, "/").Fleet.Total)
			i := slices.IndexFunc(status.Components, func(c model.ComponentCounts) bool { return c.Name == s.Name })
			want := status.Components[i]
			require.Positive(t, want.InStep*want.Pending*want.Failed*want.Blocked*want.NoAgent*want.Lost*want.Drifted)
			assert.Subset(t, p.data(t, "/?component="+s.Name).Fleet.Counts, []view.Count{
				{State: "InStep", Nodes: want.InStep}, {State: "Pending", Nodes: want.Pending}, {State: "Failed", Nodes: want.Failed},
				{State: "Blocked", Nodes: want.Blocked}, {State: "NoAgent", Nodes: want.NoAgent}, {State: "Lost", Nodes: want.Lost},
				{State: "Drifted", Nodes: want.Drifted},
			})
			for state, nodes := range map[string][]string{"Failed": want.FailedNodes, "Blocked": want.BlockedNodes, "Lost": want.LostNodes, "Drifted": want.DriftedNodes} {
				var shown []string
				for _, group := range p.data(t, "/?component="+s.Name+"&state="+state).Fleet.Groups {
					for _, cell := range group.Cells {
						shown = append(shown, cell.Name)
					}
				}
				assert.ElementsMatch(t, nodes, shown, state)
			}
		})
	})

	t.Run("explain and history", func(t *testing.T) {
		for _, node := range s.Nodes {
			harness.Eventually(t, func(t *assert.CollectT) {
				want, page := output[model.Explanation](t, s, "explain", node, s.Name).Components[0], p.data(t, "/nodes/"+node).Node
				got := page.Components[slices.IndexFunc(page.Components, func(c view.Component) bool { return c.Name == s.Name })]
				assert.Equal(t, want.NodeState, got.State)
				assert.Equal(t, want.Causes, got.Causes)
				assert.Equal(t, want.Sources, got.Sources)
				assert.Equal(t, want.NotSelecting, got.NotSelecting)
				assert.Equal(t, want.Report.Differences(), got.Differences)
				require.NotEmpty(t, want.Values)
				require.Len(t, got.Values, len(want.Values))
				for i, entry := range want.Values {
					value := got.Values[i]
					assert.Equal(t, fmt.Sprint(entry.Path, string(entry.Value), entry.SetBy[0].Config, len(entry.Overrode), entry.Conflict),
						fmt.Sprint(value.Path, value.Value, value.SetBy[0].Config, len(value.Overrode), value.Conflict))
				}
				assert.EqualValues(t, want.NodeState, p.data(t, "/?component="+s.Name+"&selector=kubernetes.io/hostname="+node).Fleet.Groups[0].Cells[0].State)

				entries := output[model.NodeHistory](t, s, "history", node).Entries
				require.Len(t, page.History.Events, len(entries))
				for i, entry := range entries {
					event := page.History.Events[len(entries)-1-i]
					assert.Equal(t, []any{entry.From, entry.Result, entry.Config}, []any{event.From, event.Result, event.Config})
				}
			}, node)
		}
	})

	t.Run("rollout status and history", func(t *testing.T) {
		for _, config := range []string{s.Full("base"), s.Full("jumbo"), s.Full("late")} {
			harness.Eventually(t, func(t *assert.CollectT) {
				page := p.data(t, "/rollouts/"+config).Rollout
				assert.Equal(t, output[model.Progress](t, s, "rollout", "status", config, "--watch=false"), page.Progress)
				revisions := output[model.History](t, s, "rollout", "history", config).Revisions
				require.Len(t, page.Revisions, len(revisions))
				for _, revision := range revisions {
					change := p.data(t, "/rollouts/"+config+"?revision="+revision.Name).Rollout.Change
					assert.Equal(t, []any{revision.Number, revision.Diff.Unified}, []any{change.Number, change.Diff})
				}
			}, config)
		}
	})
}

package preview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
	"nodeconfig.dev/nodeconfig/internal/rollout"
	"nodeconfig.dev/nodeconfig/internal/window"
)

// policyOf returns the commit's policy of the component, or nil if it has none.
func (p *predictor) policyOf(component string) *rollout.Policy {
	for _, policy := range slices.Backward(p.policies) {
		if policy.Name == component {
			return rollout.PolicyFrom(policy, nil)
		}
	}
	return nil
}

// notePolicy records a change of the component's policy, and its mistakes.
func (p *predictor) notePolicy(component string, policy *rollout.Policy) {
	if policy == nil {
		return
	}
	switch live := p.live.Releases[component]; {
	case policy.Deleting:
		p.result.Policies = append(p.result.Policies, PolicyChange{component, Deleted})
		return
	case live == nil || live.Spec.Policy == nil:
		p.result.Policies = append(p.result.Policies, PolicyChange{component, Created})
	case !equality.Semantic.DeepEqual(live.Spec.Policy, &policy.Spec):
		p.result.Policies = append(p.result.Policies, PolicyChange{component, Changed})
	}
	for _, stage := range policy.Spec.Stages {
		if _, err := window.Compile(stage.Windows); err != nil {
			p.warn("in stage %s of the ComponentPolicy %s, %v", stage.Name, component, err)
		}
	}
}

// noteGates records the stages of the rollouts that the commit modifies, and the
// configs that would finish with no node having tried them.
func (p *predictor) noteGates(after *finalState, modified sets.Set[string]) {
	for _, plan := range after.stages {
		if modified.HasAny(plan.Configs...) {
			p.result.Stages = append(p.result.Stages, Stage{
				Configs: plan.Configs, Name: plan.Name, Nodes: plan.Nodes,
				WaitSeconds: int64(plan.Wait / time.Second), Approval: plan.Approval, Windows: plan.Windows,
			})
		}
	}
	for _, name := range sets.List(modified) {
		if status := after.statuses[name]; status != nil && status.Reason == configv1alpha1.ReasonNoAgents && !p.offline {
			p.result.Warnings = append(p.result.Warnings, NoAgentsWarning(name, after.Component, after.gradual()))
		}
	}
}

func (r *finalState) gradual() bool {
	return r.release != nil && r.release.Spec.Policy != nil && r.release.Spec.Policy.NodeChanges != configv1alpha1.NodeChangesImmediate
}

func (p *predictor) warn(format string, args ...any) {
	p.result.Warnings = append(p.result.Warnings, fmt.Sprintf(format, args...))
}

func (p *predictor) warnOfEmptyStages(after *finalState) {
	for _, stage := range after.emptyStages {
		p.warn("stage %s of the ComponentPolicy %s has no node; nodes that no stage selects come last, with no window", stage, after.Component)
	}
}

// warnOfNodeChanges covers what a comparison of final states cannot show: nodes that
// still wait for a slot, and nodes that change with none.
func (p *predictor) warnOfNodeChanges(live rollout.Input, after *finalState) {
	now := &finalState{Input: live, release: live.Release}
	var waiting, relabelled []string
	for i, node := range live.Nodes {
		report, moved := node.Report(live.Component), after.Nodes[i] != node
		if report == nil || live.Release == nil || !now.gradual() && !moved {
			continue
		}
		hash := now.render(p.cache, i).Hash
		if now.gradual() && hash != "" && !nodestate.Runs(report, hash) {
			waiting = append(waiting, node.Facts.Name)
		}
		if moved && p.cache.Render(live.Release.Assign(after.Nodes[i]).Sources, after.Nodes[i].Facts).Hash != hash {
			relabelled = append(relabelled, node.Facts.Name)
		}
	}
	describe := func(nodes []string) string {
		return fmt.Sprintf("%s (%s)", terminal.Count(len(nodes), "node"), terminal.Sample(nodes, len(nodes)))
	}
	switch {
	case len(waiting) == 0:
	case after.gradual():
		p.warn("%s is still to change on %s; this diff starts from what they wait for, not from what they run", live.Component, describe(waiting))
	default:
		p.warn("%s is held back on %s, which would all change at once under nodeChanges: Immediate", live.Component, describe(waiting))
	}
	if len(relabelled) > 1 && !after.gradual() {
		p.warn("the labels change %s on %s at once, with no canary; a ComponentPolicy makes that gradual", live.Component, describe(relabelled))
	}
}

// NoAgentsWarning says what it means that none of a config's nodes has an agent.
func NoAgentsWarning(config, component string, gradual bool) string {
	problem := fmt.Sprintf("no node of %s has an agent for %s, so none tries it", config, component)
	if gradual {
		return problem + "; agents that start later go through a canary"
	}
	return problem + ", and agents that start later all apply it at once; start the agents first, or create a ComponentPolicy for " + component
}

func (p printer) stages(stages []Stage) {
	for len(stages) > 0 {
		configs := stages[0].Configs
		p.Heading("Stages of %s:", strings.Join(configs, ", "))
		for ; len(stages) > 0 && slices.Equal(stages[0].Configs, configs); stages = stages[1:] {
			p.Text(terminal.Plain, "  ", "%s", stages[0].describe())
		}
	}
}

func (s *Stage) describe() string {
	parts := []string{cmp.Or(s.Name, "all other nodes") + ": " + terminal.Count(s.Nodes, "node")}
	if s.WaitSeconds > 0 {
		parts = append(parts, fmt.Sprintf("after a wait of %s", shortDuration(time.Duration(s.WaitSeconds)*time.Second)))
	}
	if s.Approval {
		parts = append(parts, "needs an approval")
	}
	var windows []string
	for _, w := range s.Windows {
		days := "daily"
		if len(w.Days) > 0 {
			days = strings.Trim(fmt.Sprint(w.Days), "[]")
		}
		windows = append(windows, fmt.Sprintf("%s from %s %s for %s", days, w.Start, w.TimeZone, shortDuration(w.Duration.Duration)))
	}
	if len(windows) > 0 {
		parts = append(parts, "only "+strings.Join(windows, " or "))
	}
	return strings.Join(parts, ", ")
}

// shortDuration writes 4h for 4h0m0s.
func shortDuration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

package doctor

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"nodeconfig.dev/nodeconfig/internal/nodestate"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/installed"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

// checkAgents reads the stored reports, so it works while the server is down.
func (e *exam) checkAgents(ctx context.Context, f *findings) {
	switch err := e.snapshot.err; {
	case apierrors.IsForbidden(err):
		f.add(Skipped, "ask for the ClusterRole nodeconfig-auditor", "you may not read the configs, the Nodes and their reports")
	case err != nil:
		f.add(Problem, "fix what the check of versions names, or else check kube-apiserver", "cannot read the agents' reports: %v", err)
	default:
		checkReports(f, e.snapshot.value)
	}
	e.checkPods(ctx, f, Warning, installed.AgentsNamespace, "")
}

func checkReports(f *findings, snapshot *model.Snapshot) {
	components, withAgent := sets.New(snapshot.Components()...), 0
	for _, node := range snapshot.Nodes {
		withAgent += min(1, len(node.Reports))
		for i := range node.Reports {
			components.Insert(node.Reports[i].Name)
		}
	}
	for _, component := range sets.List(components) {
		checkComponent(f, snapshot, component)
	}
	switch {
	case len(f.all) > 0:
	case withAgent == 0:
		f.add(Warning, "run the agent, from artifacts/agent or with the chart's agent.enabled=true", "no agent has registered on any node")
	default:
		f.ok("%d of %s have agents, and none is missing, lost or failing", withAgent, terminal.Count(len(snapshot.Nodes), "node"))
	}
}

func checkComponent(f *findings, snapshot *model.Snapshot, component string) {
	configs := snapshot.ConfigsOf(component)
	var missing, lost, down []string
	failing := map[string][]string{}
	for _, node := range snapshot.Nodes {
		report, name := node.Report(component), node.Facts.Name
		isMissing := report == nil && slices.ContainsFunc(configs, func(config model.Config) bool { return config.Source.Selects(node.Facts) })
		switch {
		case (isMissing || nodestate.IsLost(report)) && !node.Ready:
			down = append(down, name)
		case isMissing:
			missing = append(missing, name)
		case nodestate.IsLost(report):
			lost = append(lost, name)
		case nodestate.IsFailure(report):
			reason := nodestate.FailureText(report.Reason, "")
			failing[reason] = append(failing[reason], name)
		}
	}
	if len(lost) > 0 {
		f.add(Problem, "start the agent there, or restore its credentials and its connection to kube-apiserver; its log says which",
			"the agent of %s is lost on %s", component, sample(lost))
	}
	if len(missing) > 0 {
		f.add(Problem, "run an agent there whose file lists the component, or correct spec.component or the selector",
			"%s has configs but no agent on %s", component, sample(missing))
	}
	if len(down) > 0 {
		f.add(Warning, "bring the node back, or delete its Node", "%s has no running agent on nodes that are not ready: %s", component, sample(down))
	}
	for _, reason := range slices.Sorted(maps.Keys(failing)) {
		f.add(Warning, "fix what kubectl nodeconfig explain "+failing[reason][0]+" names", "the agent of %s reports %s on %s", component, reason, sample(failing[reason]))
	}
}

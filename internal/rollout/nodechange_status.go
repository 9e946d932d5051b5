package rollout

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// nodeChangeView is what a config's status says about the nodes that gain or lose it outside a rollout.
type nodeChangeView struct {
	byWait [nodeWaits]nodeSet
	// failing are those that have failed their change, and failures describe the first of them.
	failing  nodeSet
	failures []statev1alpha1.NodeFailure
	// notUpdated counts those that would otherwise count as updated.
	notUpdated int32
	trials     sets.Set[statev1alpha1.RevisionSet]
}

func nodeChangesByConfig(p *plan, changes []nodeChange) map[string]*nodeChangeView {
	views := map[string]*nodeChangeView{}
	for name := range p.configs {
		views[name] = &nodeChangeView{trials: sets.New[statev1alpha1.RevisionSet]()}
	}
	all := configNames(nil).resolve(p.fleet)
	for _, c := range changes {
		names := c.configs
		if len(names) == 0 {
			names = all
		}
		for _, name := range names {
			if view := views[name]; view != nil {
				view.add(p, p.configs[name], c)
			}
		}
	}
	return views
}

func (v *nodeChangeView) add(p *plan, config Config, c nodeChange) {
	node := c.node
	if !node.Ready && c.wait != halted && c.wait != failedItself {
		c.wait = notReady // as in a rollout, such a node keeps no config from being Ready
	}
	v.byWait[c.wait].add(node.index)
	if p.assigned(node).set.revisions[config.Source.Name] == config.wanted() && config.Source.Selects(node.Facts) {
		v.notUpdated++
	}
	if trial := p.evidence().trial(c.set); len(trial.Failures) > 0 && !v.trials.Has(c.set) {
		v.trials.Insert(c.set)
		v.failures = slices.Concat(trial.Failures, v.failures)
	}
	if c.wait != failedItself {
		return
	}
	v.failing.add(node.index)
	failure := statev1alpha1.NodeFailure{NodeName: node.Facts.Name, Reason: configv1alpha1.ReasonNodeTimeout, Message: "the agent has not reported on its change"}
	for _, wave := range p.nodeChanges.Waves {
		if _, ok := wave.Nodes[node.ID]; ok && wave.Overdue {
			failure.Time = &metav1.Time{Time: wave.Since.Truncate(time.Second)}
		}
	}
	switch {
	case node.failing():
		failure = node.reportedFailure()
	case !node.Ready:
		failure.Reason, failure.Message = node.notReadyFailure()
	}
	v.failures = append(v.failures, failure)
}

func (v *nodeChangeView) nodes(waits ...nodeWait) nodeSet {
	var nodes nodeSet
	for _, wait := range waits {
		nodes.addAll(v.byWait[wait])
	}
	return nodes
}

// moving reports whether nodes are changing, or will without any fix.
func (v *nodeChangeView) moving() bool {
	return v.nodes(inSlot, forBudget, forCanaries, forRollout, forPermit, paused).len() > 0
}

func (v *nodeChangeView) describeWait(p *plan) wait {
	var parts []string
	for _, part := range []struct {
		wait   nodeWait
		format string
	}{
		{inSlot, "changing %s"},
		{forCanaries, "no slot for %s until the canaries have passed"},
		{forBudget, "waiting for a free slot for %s"},
		{forRollout, "no slot for %s until an unfinished or failed rollout has moved on"},
		{paused, "no slot for %s while spec.rollout.paused is set on a config that comes or goes there"},
	} {
		if nodes := v.byWait[part.wait]; nodes.len() > 0 {
			parts = append(parts, fmt.Sprintf(part.format, p.describeNodes(nodes)))
		}
	}
	if p.reportError != "" {
		parts = append(parts, timersStopped+p.reportError)
	}
	w := wait{reason: configv1alpha1.ReasonWaitingForSlot}
	if parked := v.byWait[forPermit]; parked.len() > 0 {
		permits := waitForPermits(p, parked)
		parts = append(parts, permits.message)
		if v.byWait[inSlot].len() == 0 {
			w = permits
		}
	}
	if v.byWait[paused].len() > 0 {
		w = wait{reason: configv1alpha1.ReasonPaused}
	}
	w.message = strings.Join(parts, "; ")
	return w
}

func (v *nodeChangeView) describeHalt(p *plan) string {
	cause := "failed"
	if len(v.failures) > 0 {
		cause = fmt.Sprintf("failed on %s (%s)", v.failures[0].NodeName, v.failures[0].Reason)
	}
	return fmt.Sprintf("a change outside any rollout %s and halted, for %s; edit the config, raise spec.rollout.attempt to try again, or undo any change to the nodes",
		cause, p.describeNodes(v.byWait[halted]))
}

// describeFailures takes the config's selected nodes that report a failure.
func (v *nodeChangeView) describeFailures(p *plan, selected nodeSet) string {
	var parts []string
	failing := slices.Clone(selected)
	failing.addAll(v.failing)
	if failing.len() > 0 {
		parts = append(parts, fmt.Sprintf("failing on %s; see status.failures", p.describeNodes(failing)))
	}
	if behind := v.byWait[behindFailures]; behind.len() > 0 {
		parts = append(parts, fmt.Sprintf("no slot for %s while failing nodes use up maxUnavailable; fix those, or raise spec.rollout.attempt", p.describeNodes(behind)))
	}
	return strings.Join(parts, "; ")
}

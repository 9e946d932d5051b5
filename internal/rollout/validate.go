package rollout

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// maxOpenEnds is how many other rollouts on one node are tried in every
// combination. Those further back in the queue are taken as they are now, which
// is safe because each is validated again before it moves.
const maxOpenEnds = 5

// hold is why a change may not go out.
type hold struct {
	reason string
	// message is for status. summary says the same without any config's values,
	// for Events and logs.
	message, summary string
	conflicts        conflictNodes
}

func newHold(reason, format string, args ...any) *hold {
	message := fmt.Sprintf(format, args...)
	return &hold{reason: reason, message: message, summary: message}
}

func blockedHold(result *render.Result) *hold {
	return &hold{reason: string(result.Reason), message: result.Message, summary: result.Summary}
}

// forNodes returns the hold with the nodes named in front of its message.
func (h hold) forNodes(f *fleet, nodes nodeSet) *hold {
	where := "held: "
	if nodes.len() > 0 {
		where = "held for " + f.describeNodes(nodes) + ": "
	}
	h.message, h.summary = where+h.message, where+h.summary
	return &h
}

// validateAlone returns what is wrong with an edit whatever is released with it, or nil.
func validateAlone(p *plan, e *edit) *hold {
	for _, config := range slices.Sorted(maps.Keys(e.target)) {
		revision := e.target[config]
		if revision == "" || revision == p.stable[config] {
			continue
		}
		if source := p.renderer.sources[revision]; source.Err() != nil {
			why := blockedHold(render.Render([]*render.Source{source}, &render.Node{}))
			why.reason = configv1alpha1.ReasonInvalid
			return why.forNodes(p.fleet, p.nodesWhere(func(node *nodeState) bool { return source.Selects(node.Facts) }))
		}
		if cause := p.configs[config].SecretError; cause != "" {
			return newHold(configv1alpha1.ReasonSecretUnavailable, "held: %s", cause)
		}
		if cause := p.configs[config].StoreError; cause != "" {
			return newHold(configv1alpha1.ReasonNotStored, "held: %s cannot be released: %s", config, cause)
		}
		selectedSome := p.selectsSome[p.stable[config]]
		if r := e.takesOver; r != nil && r.Phase != statev1alpha1.RolloutRolledBack {
			selectedSome = selectedSome || p.selectsSome[r.index.destination.revisions[config]]
		}
		if selectedSome && !p.selectsSome[revision] {
			return newHold(configv1alpha1.ReasonNoNodesSelected,
				"held: the edit leaves %s selecting no node; correct nodeSelector or nodeNames, or delete the config to withdraw it", config)
		}
	}
	return nil
}

// candidate is a change to be validated against a plan.
type candidate struct {
	plan     *plan
	target   overlay
	affected classSet
	// others are the unfinished rollouts that the change does not take over.
	others []*rolloutState
	// intended is the current specs. It is nil for a change that has been released
	// already, which is not checked again for lost paths or for its cost.
	intended *revisionSet
}

func newCandidate(p *plan, target statev1alpha1.Revisions, intended *revisionSet) *candidate {
	c := &candidate{plan: p, target: newOverlay(target), affected: p.affectedClasses(target), intended: intended}
	for _, r := range p.rollouts {
		takenOver := slices.ContainsFunc(r.configs, func(config string) bool {
			_, ok := target[config]
			return ok
		})
		if !takenOver && r.Phase != statev1alpha1.RolloutRolledBack {
			c.others = append(c.others, r)
		}
	}
	return c
}

// violation is what a candidate would do wrong to one group of nodes. Exactly
// one of the fields after group is set.
type violation struct {
	group    *nodeGroup
	blocked  *render.Result
	lostPath string
	// overLimit is about the whole fleet. The group is one that adds to the cost.
	overLimit string
}

func (v *violation) describe() *hold {
	if v.blocked != nil {
		return blockedHold(v.blocked)
	}
	return newHold(configv1alpha1.ReasonWouldLosePath,
		"%s would be lost until another config that sets it has rolled out; fix that config, or keep the path here", v.lostPath)
}

func isBlocked(result *render.Result) bool {
	return result.State == nodeconfigv1alpha1.ComponentBlocked
}

func (c *candidate) valid() bool { return c.firstViolation() == nil }

func (c *candidate) firstViolation() *violation {
	for v := range c.violations() {
		return v
	}
	return nil
}

// validate returns why the candidate is not valid, or nil if it is.
func (c *candidate) validate() *hold {
	var first *hold
	var nodes nodeSet
	conflicts := conflictNodes{}
	for v := range c.violations() {
		if v.overLimit != "" {
			return newHold(configv1alpha1.ReasonInvalid, "held: merged with the other configs, the change %s", v.overLimit)
		}
		why := v.describe()
		if first == nil {
			first = why
		}
		if why.summary == first.summary {
			v.group.addTo(&nodes)
		}
		if v.blocked != nil {
			conflicts.add(v.group, v.blocked.Conflicts)
		}
	}
	if first == nil {
		return nil
	}
	first.conflicts = conflicts
	return first.forNodes(c.plan.fleet, nodes)
}

// violations yields one violation for each group that has any. It stops
// rendering as soon as the candidate is known to pass the fleet's cost limit.
func (c *candidate) violations() iter.Seq[*violation] {
	return func(yield func(*violation) bool) {
		groups := slices.DeleteFunc(slices.Clone(c.plan.assignment().groups), func(g *nodeGroup) bool { return !c.affected.has(g.classIndex) })
		// A revert must always be possible, however much the fleet has grown.
		limited := c.intended != nil && !c.plan.goesBack(c.target.revisions)
		var now, total render.Cost
		if limited {
			now, total = c.plan.costOf(c.plan.assignment().groups), c.plan.costOf(c.unaffectedGroups())
			if problem := overFleetLimit(estimateTotal(groups, c.addedCost)); problem != "" {
				yield(&violation{group: groups[0], overLimit: problem})
				return
			}
		}
		for _, g := range groups {
			if limited {
				total = total.Plus(c.costAfter(g))
			}
			if problem := overFleetLimit(whereAbove(total, now)); problem != "" {
				yield(&violation{group: g, overLimit: problem})
				return
			}
			if v := c.violationOn(g); v != nil && !yield(v) {
				return
			}
		}
	}
}

func (c *candidate) unaffectedGroups() []*nodeGroup {
	return slices.DeleteFunc(slices.Clone(c.plan.assignment().groups), func(g *nodeGroup) bool { return c.affected.has(g.classIndex) })
}

// costAfter returns what it takes to render the group with the candidate.
func (c *candidate) costAfter(g *nodeGroup) render.Cost {
	r := c.plan.renderer
	return r.render(g.class, r.with(g.set, c.target)).Cost
}

// addedCost returns how much more that is than now.
func (c *candidate) addedCost(g *nodeGroup) render.Cost {
	before, after := c.plan.renderer.render(g.class, g.set).Cost, c.costAfter(g)
	return render.Cost{Work: after.Work - min(before.Work, after.Work), Bytes: after.Bytes - min(before.Bytes, after.Bytes)}
}

// violationOn returns what the candidate does wrong to the group, in any way
// that the other rollouts can end, or nil.
func (c *candidate) violationOn(g *nodeGroup) *violation {
	if !c.affected.has(g.classIndex) {
		return nil
	}
	r := c.plan.renderer
	blockedNow := isBlocked(c.plan.rendered(g))
	var lost *violation
	for _, setBefore := range c.endings(g) {
		setAfter := r.with(setBefore, c.target)
		before, after := r.render(g.class, setBefore), r.render(g.class, setAfter)
		switch {
		case after.Reason == nodeconfigv1alpha1.BlockedRevisionMissing && setBefore == g.set:
			// The change's effect is unknown, and would reach all nodes at once when
			// the revision returns.
			return &violation{group: g, blocked: after}
		case isBlocked(after) && !isBlocked(before) && !blockedNow:
			return &violation{group: g, blocked: after}
		case lost == nil && c.intended != nil && !isBlocked(after) && before.Hash != after.Hash:
			if path := r.lostPath(g.class, setBefore, setAfter, c.intended); path != "" {
				lost = &violation{group: g, lostPath: path}
			}
		}
	}
	return lost
}

// endings returns the group's current revision set, and those to which the other rollouts can lead.
func (c *candidate) endings(g *nodeGroup) []*revisionSet {
	sets, open := []*revisionSet{g.set}, 0
	for _, r := range c.others {
		if !r.affected.has(g.classIndex) || open == maxOpenEnds {
			continue
		}
		open++
		for _, set := range sets {
			for _, end := range []overlay{r.index.stable, r.index.destination} {
				if next := c.plan.renderer.with(set, end); !slices.Contains(sets, next) {
					sets = append(sets, next)
				}
			}
		}
	}
	return sets
}

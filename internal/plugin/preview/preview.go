package preview

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/hostpreview"
	"nodeconfig.dev/nodeconfig/internal/render"
	"nodeconfig.dev/nodeconfig/internal/rollout"
)

// settleTime stands in for the server's --settle. The whole commit is assumed to arrive within it.
const settleTime = time.Second

// Commit is what the user is about to do.
type Commit struct {
	// Apply has each config as kube-apiserver would store it, in the order of applying.
	Apply []model.Config
	// Delete follows Apply. Labels and Policies come before either.
	Delete   []string
	Policies []*configv1alpha1.ComponentPolicy
	Labels   []LabelChange
	// Hosts are the components whose resources are compared too.
	Hosts hostpreview.Selection
	// Offline means that the snapshot comes from files, so nothing is known of agents.
	Offline bool
}

// Components returns the components on which the commit may have an effect, sorted.
func (c *Commit) Components(live *model.Snapshot) []string {
	components := sets.New[string]()
	if len(c.Labels) > 0 {
		components.Insert(live.Components()...)
	}
	for _, config := range c.Apply {
		components.Insert(config.Spec.Component)
	}
	for _, policy := range c.Policies {
		components.Insert(policy.Name)
	}
	for _, name := range c.Delete {
		if config, ok := live.Configs[name]; ok {
			components.Insert(config.Spec.Component)
		}
	}
	return sets.List(components)
}

// Predict returns the effect of the commit, if every node succeeds.
func Predict(live *model.Snapshot, commit *Commit) (*Result, error) {
	p := &predictor{live: live, cache: render.NewCache(), committed: slices.Clone(commit.Apply), policies: commit.Policies, hosts: commit.Hosts, offline: commit.Offline}
	for _, name := range commit.Delete {
		config, ok := live.Configs[name]
		switch {
		case !ok:
			return nil, fmt.Errorf("there is no ClusterConfig %q to delete; kubectl get clusterconfigs lists them", name)
		case slices.ContainsFunc(commit.Apply, func(applied model.Config) bool { return applied.Name == name }):
			return nil, fmt.Errorf("%s is both applied and deleted; take it out of the files, or drop --delete", name)
		case slices.ContainsFunc(p.committed, func(deleted model.Config) bool { return deleted.Name == name }):
			continue
		}
		config.ClusterConfig = config.DeepCopy()
		config.DeletionTimestamp = &metav1.Time{}
		p.committed = append(p.committed, config)
	}
	if err := p.relabel(commit.Labels); err != nil {
		return nil, err
	}
	for _, config := range commit.Apply {
		p.noteSecrets(config)
	}
	for _, component := range commit.Components(live) {
		if err := live.ReleaseError(component); err != nil {
			p.holdAll(component, err)
		} else {
			p.predict(component)
		}
	}
	return &p.result, nil
}

type predictor struct {
	live      *model.Snapshot
	cache     *render.Cache
	committed []model.Config
	policies  []*configv1alpha1.ComponentPolicy
	hosts     hostpreview.Selection
	offline   bool
	// nodes and relabelled are the same nodes, before and after the commit.
	nodes, relabelled []*rollout.Node
	result            Result
}

// bySingleNode replaces each change that has a selector with one for each node that it selects now.
func (p *predictor) bySingleNode(changes []LabelChange) (single []LabelChange, err error) {
	for _, change := range changes {
		selector, before := change.Selector, len(single)
		if selector == nil {
			single = append(single, change)
			continue
		}
		for _, node := range p.live.Nodes {
			if selector.Matches(labels.Set(node.Facts.Labels)) {
				single = append(single, LabelChange{Node: node.Facts.Name, Key: change.Key, Value: change.Value})
			}
		}
		if len(single) == before {
			return nil, fmt.Errorf("no Node matches the selector %q; kubectl get nodes --show-labels lists their labels", selector)
		}
	}
	return single, nil
}

func (p *predictor) relabel(changes []LabelChange) error {
	changes, err := p.bySingleNode(changes)
	if err != nil {
		return err
	}
	changed := map[string]*rollout.Node{}
	for _, change := range changes {
		live := p.live.Node(change.Node)
		if live == nil {
			return fmt.Errorf("there is no Node %q to label; kubectl get nodes lists them", change.Node)
		}
		node := *cmp.Or(changed[change.Node], &live.Node)
		facts := *node.Facts
		facts.Labels = map[string]string{}
		maps.Copy(facts.Labels, node.Facts.Labels)
		delete(facts.Labels, change.Key)
		if change.Value != nil {
			facts.Labels[change.Key] = *change.Value
		}
		if !maps.Equal(facts.Labels, node.Facts.Labels) {
			node.Facts = &facts
			changed[change.Node] = &node
			p.result.Labels = append(p.result.Labels, change)
		}
	}
	for _, node := range p.live.Nodes {
		p.nodes = append(p.nodes, &node.Node)
		p.relabelled = append(p.relabelled, cmp.Or(changed[node.Facts.Name], &node.Node))
	}
	return nil
}

// holdAll holds the commit's configs of a component whose release cannot be decoded.
func (p *predictor) holdAll(component string, cause error) {
	for _, next := range p.committed {
		if next.Spec.Component == component {
			p.noteChange(p.live.Configs[next.Name], next)
			p.result.Held = append(p.result.Held, Remark{
				Config:  next.Name,
				Reason:  configv1alpha1.ReasonReleaseStateMissing,
				Message: fmt.Sprintf("held: %v; correct it, or restore it from a backup", cause),
			})
		}
	}
}

// predict compares the component's final state with and without the commit. Other
// rollouts therefore finish on both sides, and cancel out. A rollout that the commit
// replaces, pauses, resumes or retries will not finish as planned, so on the side
// without the commit it stays where it is now.
func (p *predictor) predict(component string) {
	without := rollout.Input{Component: component, Release: p.live.Releases[component], Configs: map[string]rollout.Config{}, Nodes: p.nodes, Settle: settleTime}
	var latest time.Time
	for _, live := range p.live.ConfigsOf(component) {
		config := live.Rollout()
		config.ChangedAt = changedAt(live.ClusterConfig)
		if config.ChangedAt.After(latest) {
			latest = config.ChangedAt
		}
		without.Configs[live.Name] = config
	}
	without.Now = latest.Add(2 * settleTime)
	planner := rollout.NewPlanner(p.cache)
	with := without
	with.Configs, with.Nodes, with.Policy = maps.Clone(without.Configs), p.relabelled, p.policyOf(component)
	p.notePolicy(component, with.Policy)
	if len(p.result.Labels) > 0 {
		// A label has no settle time, so a held edit that it frees starts before the commit's edits arrive.
		with.Release = releaseOf(with, planner.Step(with))
	}

	// named are the configs in the commit, and modified those whose rollout it changes.
	named, modified := sets.New[string](), sets.New[string]()
	for i, next := range p.committed {
		if next.Spec.Component != component {
			continue
		}
		named.Insert(next.Name)
		live, exists := p.live.Configs[next.Name]
		p.noteChange(live, next)
		old, config := without.Configs[next.Name], next.Rollout()
		edited := !exists || live.Wanted() != next.Wanted() || live.Source.Revision != next.Source.Revision
		config.ChangedAt = old.ChangedAt
		if edited {
			// The edits come last and in order, because the earlier of two conflicting edits is released.
			config.ChangedAt = with.Now.Add(time.Duration(i))
		}
		with.Configs[next.Name] = config
		if edited || old.Policy.Paused != config.Policy.Paused || old.Policy.Attempt < config.Policy.Attempt {
			modified.Insert(next.Name)
		}
	}

	before := runToEnd(planner, setPaused(without, modified, true))
	// During the settle time, the new edits may already free a held one.
	with.Release = releaseOf(with, planner.Step(with))
	after := runToEnd(planner, with)

	p.result.add(p.cache, before, after)
	p.result.addHosts(p.hosts, p.cache, before, after)
	p.noteConflicts(before, after, named)
	p.noteStatuses(before, after, named, modified)
	p.noteGates(after, modified)
	p.warnOfEmptyStages(after)
	p.warnOfNodeChanges(without, after)
	p.warnOfLostAgents(before, after)
	if paused := after.pausedConfigs(modified); paused.Len() > 0 {
		if p.result.Paused == nil {
			p.result.Paused = &Paused{}
		}
		p.result.Paused.Configs = append(p.result.Paused.Configs, sets.List(paused)...)
		resumed := runToEnd(planner, setPaused(with, paused, false))
		p.result.Paused.add(p.cache, after, resumed)
		p.result.Paused.addHosts(p.hosts, p.cache, after, resumed)
		p.noteGates(resumed, paused)
	}
}

// changedAt estimates from the stored object when its spec last changed.
func changedAt(config *configv1alpha1.ClusterConfig) time.Time {
	if config.DeletionTimestamp != nil {
		return config.DeletionTimestamp.Time
	}
	at := config.CreationTimestamp.Time
	for _, entry := range config.ManagedFields {
		if entry.Subresource == "" && entry.Time != nil && entry.Time.After(at) {
			at = entry.Time.Time
		}
	}
	return at
}

func setPaused(in rollout.Input, names sets.Set[string], paused bool) rollout.Input {
	in.Configs = maps.Clone(in.Configs)
	for name, config := range in.Configs {
		if names.Has(name) {
			config.Policy.Paused = paused
			in.Configs[name] = config
		}
	}
	return in
}

// finalState is a component after its rollouts have advanced as far as they can.
type finalState struct {
	rollout.Input
	// release is nil if there would be none.
	release  *rollout.Release
	statuses map[string]*rollout.Status
	stages   []rollout.StagePlan
	// emptyStages are those of the policy that have no node.
	emptyStages []string
}

func runToEnd(planner *rollout.Planner, in rollout.Input) *finalState {
	outcome := planner.Preview(in)
	return &finalState{Input: in, release: releaseOf(in, outcome), statuses: outcome.Statuses, stages: outcome.Stages, emptyStages: outcome.EmptyStages}
}

func releaseOf(in rollout.Input, outcome rollout.Outcome) *rollout.Release {
	if outcome.Release == nil {
		return nil
	}
	sources := map[string]*render.Source{}
	if in.Release != nil {
		maps.Copy(sources, in.Release.Sources)
	}
	for _, config := range in.Configs {
		sources[config.Source.Revision] = config.Source
	}
	return rollout.NewRelease(outcome.Release, func(revision string) *render.Source { return sources[revision] })
}

// pausedConfigs returns the paused configs of the unfinished rollouts that include one of names.
func (r *finalState) pausedConfigs(names sets.Set[string]) sets.Set[string] {
	paused := sets.New[string]()
	if r.release == nil {
		return paused
	}
	for _, spec := range r.release.Spec.Rollouts {
		if !unfinished(spec) || names.Intersection(sets.KeySet(spec.Target)).Len() == 0 {
			continue
		}
		for name := range spec.Target {
			if r.Configs[name].Policy.Paused {
				paused.Insert(name)
			}
		}
	}
	return paused
}

func unfinished(spec statev1alpha1.Rollout) bool {
	return spec.Phase == statev1alpha1.RolloutAdvancing || spec.Phase == statev1alpha1.RolloutRollingBack
}

func (p *predictor) noteChange(live, next model.Config) {
	change := ConfigChange{Name: next.Name, Component: next.Spec.Component, Action: Changed, Revision: next.Wanted()}
	switch {
	case live.ClusterConfig == nil:
		change.Action = Created
	case live.Wanted() == next.Wanted() && equality.Semantic.DeepEqual(live.Spec.Rollout, next.Spec.Rollout):
		return
	case next.Wanted() == "" && live.Wanted() != "":
		change.Action = Deleted
	}
	p.result.Configs = append(p.result.Configs, change)
}

package rollout

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/maintenance"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// Config is a ClusterConfig as a step sees it.
type Config struct {
	// Source is the current spec, compiled.
	Source   *render.Source
	Policy   configv1alpha1.RolloutPolicy
	Deleting bool
	// ChangedAt is when the current spec, or the deletion, was first seen.
	ChangedAt time.Time
	// WasStable is true if its status names a stable revision.
	WasStable bool
	// Unprepared is true while its revision or finalizer is not stored yet. Its
	// edit then waits, and so do the other edits of the same commit.
	Unprepared bool
	// StoreError says why they cannot be stored, once that has gone on for a while.
	// Its edit is then held like an invalid one, and the others go on.
	StoreError string
	// SecretError says which secret has no value, and why. Its edit is held in the same way.
	SecretError string
}

// ConfigFrom returns the Config of a ClusterConfig, given its compiled spec.
func ConfigFrom(config *configv1alpha1.ClusterConfig, source *render.Source) Config {
	return Config{
		Source: source, Policy: config.Spec.Rollout,
		Deleting: config.DeletionTimestamp != nil, WasStable: config.Status.StableRevision != "",
	}
}

// wanted returns the revision that the config's spec asks for.
func (c Config) wanted() string {
	if c.Deleting {
		return ""
	}
	return c.Source.Revision
}

// Input is all that a step depends on. A step changes none of it.
type Input struct {
	Component string
	// Release is nil if the component has no release state.
	Release *Release
	// Configs are the component's configs, by name.
	Configs map[string]Config
	// Policy is nil if there is no ComponentPolicy. The release then keeps its copy.
	Policy    *Policy
	Approvals sets.Set[configv1alpha1.RolloutApprovalSpec]
	// Nodes are all nodes, sorted by name.
	Nodes []*Node
	// OverdueAgents names the nodes whose agent has missed a heartbeat, but is not marked lost yet.
	OverdueAgents sets.Set[string]
	// Outlooks says which nodes hold a permit, and what the others would wait for.
	Outlooks maintenance.Outlooks
	// StartupTaintKey names the taint of nodes that have no workloads yet.
	StartupTaintKey string
	Settle          time.Duration
	Now             time.Time
	// AvailableSince is the time since which agents have been able to report. It is
	// zero while they cannot. InterruptedAt is the end of the last outage that was
	// too short to restart every wait.
	AvailableSince, InterruptedAt time.Time
	// ReportError says why reports cannot be stored, while they cannot.
	ReportError string
}

// Outcome is what a step decided.
type Outcome struct {
	// Release is the next release state, or nil if there should be none yet.
	Release *statev1alpha1.ComponentReleaseSpec
	// Statuses has one entry for each config. They hold once Release is stored.
	Statuses map[string]*Status
	// PolicyInUse says what still waits on a policy that is being deleted.
	PolicyInUse string
	// EmptyStages are the stages of the policy whose selectors get no node.
	EmptyStages []string
	// Stages has the stages that each staged rollout passes. Only Preview sets it.
	Stages []StagePlan
	// WakeAt is when the passing of time alone may change the outcome. It is zero
	// if it cannot.
	WakeAt time.Time
}

// Planner steps one component. It keeps renderings and costs from step to step
// for speed only, and is not safe for concurrent use.
type Planner struct {
	cache    *render.Cache
	renderer *renderer
	costs    costCache
}

// NewPlanner returns a Planner that renders through cache.
func NewPlanner(cache *render.Cache) *Planner { return &Planner{cache: cache} }

// Step returns the release that should follow the one in the input. Equal
// inputs give equal outcomes.
func (pl *Planner) Step(in Input) Outcome {
	now := newClock(in)
	p := observeNodeChanges(observe(adoptPolicy(pl.load(in, now), in.Policy), now), now)
	p, held, waits := admitAndMove(takeBackNodeChanges(retire(p, now)), now, gates, advance)
	// The rollouts have had the first pick of the budget, and may have changed what nodes wait for.
	p, changes := startNodeChanges(takeBackNodeChanges(observeNodeChanges(p, now)), now)
	p, inUse := dropDeletedPolicy(p, in.Policy, held, changes)
	return Outcome{Release: p.spec(), Statuses: describe(p, held, waits, changes), PolicyInUse: inUse, EmptyStages: emptyStages(p), WakeAt: now.wakeAt}
}

// Preview returns where steps would come to rest if every node succeeded at once,
// and no stage had to wait.
func (pl *Planner) Preview(in Input) Outcome {
	for _, config := range in.Configs {
		if settled := config.ChangedAt.Add(in.Settle); settled.After(in.Now) {
			in.Now = settled
		}
	}
	in.Outlooks = nil
	now := newClock(in)
	p := adoptPolicy(pl.load(in, now), in.Policy).with(func(next *release) { next.nodeChanges = nil })
	for _, r := range p.rollouts {
		next := r.draft()
		next.Ahead, next.Waves = sets.List(r.index.ahead), nil
		p, _ = p.replace(r, next)
	}
	var stages []StagePlan
	p, held, waits := admitAndMove(p, now, userGates, func(p *plan, r *rolloutState, _ *clock) (*plan, bool) {
		stages = append(stages, planStages(p, r)...)
		return finish(p, r), true
	})
	return Outcome{Release: p.spec(), Statuses: describe(p, held, waits, nil), Stages: stages, EmptyStages: emptyStages(p)}
}

// admitAndMove runs the phases admit and advance. It repeats them whenever a rollout
// or a stage ends, because that may release a held edit or give another rollout its turn.
func admitAndMove(p *plan, now *clock, gates func(holds) gateList, move mover) (*plan, holds, map[rolloutKey]*wait) {
	for {
		admitted, held := admit(p, now)
		admitted = takeBackSlots(admitted, gates(held), now)
		moved, waits, ended := moveAll(noteEmptyStages(noteAgents(admitted), now), gates(held), now, move)
		if !ended {
			return dropAnsweredSilence(moved), held, waits
		}
		p = moved
	}
}

// load returns the plan for the input's release.
func (pl *Planner) load(in Input, now *clock) *plan {
	configs := pl.costs.refuseTooCostly(in)
	sources := map[string]*render.Source{}
	if in.Release != nil {
		maps.Copy(sources, in.Release.Sources)
	}
	for _, config := range configs {
		sources[config.Source.Revision] = config.Source
	}
	if pl.renderer == nil || !pl.renderer.reusableFor(sources) {
		pl.renderer = newRenderer(pl.cache, sources)
	}
	pl.renderer.forgetOtherNodes(in.Nodes)
	return newPlan(newFleet(in, configs, pl.renderer, now), in.Release)
}

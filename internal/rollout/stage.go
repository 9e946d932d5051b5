package rollout

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// stageIndex tells which stage of one rollout a node is in. A rollout without
// stages has all nodes in stage 0.
type stageIndex struct {
	// selectors has one entry for each stage but the last, which has all other nodes.
	selectors []render.LabelSelector
	recorded  map[statev1alpha1.NodeID]int
	current   int
	// lastStarted is the latest stage that has started, or -1.
	lastStarted int
	// untried are the revisions, old and new, that selected no node of a started stage.
	untried []*render.Source
}

func newStageIndex(rollout *statev1alpha1.Rollout, stable statev1alpha1.Revisions, sources map[string]*render.Source) stageIndex {
	if len(rollout.Stages) == 0 {
		return stageIndex{}
	}
	index := stageIndex{recorded: map[statev1alpha1.NodeID]int{}, current: int(rollout.Stage), lastStarted: -1}
	tried := sets.New[string]()
	for i, stage := range rollout.Stages {
		if i < len(rollout.Stages)-1 {
			// CheckFormat and PolicyFrom have refused a selector that does not compile.
			selector, _ := render.CompileLabelSelector(stage.Spec.NodeSelector)
			index.selectors = append(index.selectors, selector)
		}
		for _, id := range stage.Nodes {
			index.recorded[id] = i
		}
		if stage.Started {
			index.lastStarted = i
			tried.Insert(stage.Revisions...)
		}
	}
	index.untried = sourcesOf(sources, sets.List(revisionsOf(rollout.Target, stable).Difference(tried))...)
	return index
}

// revisionsOf returns the old and new revisions of the configs that target changes.
func revisionsOf(target, stable statev1alpha1.Revisions) sets.Set[string] {
	revisions := sets.New[string]()
	for config, revision := range target {
		if revision != stable[config] {
			revisions.Insert(revision, stable[config])
		}
	}
	return revisions.Delete("")
}

// sourcesOf returns the compiled revisions.
func sourcesOf(sources map[string]*render.Source, revisions ...string) []*render.Source {
	var found []*render.Source
	for _, revision := range revisions {
		if source := sources[revision]; source != nil {
			found = append(found, source)
		}
	}
	return found
}

func selectsNode(sources []*render.Source, node *Node) bool {
	return slices.ContainsFunc(sources, func(source *render.Source) bool { return source.Selects(node.Facts) })
}

// of returns the later of the stage that the node was in at the start, and the one
// that selects it now. So no relabel gets a node a revision early.
func (s *stageIndex) of(node *Node) int {
	stage := slices.IndexFunc(s.selectors, func(selector render.LabelSelector) bool { return selector.Selects(node.Facts) })
	if stage < 0 {
		return len(s.selectors)
	}
	return max(stage, s.recorded[node.ID])
}

// mayKeep reports whether a node that has been given the revisions keeps them. After
// a relabel to a stage that has not started it does, unless that would bring it a
// change that is meant for this stage alone.
func (s *stageIndex) mayKeep(node *Node) bool {
	return s.of(node) <= s.lastStarted || !selectsNode(s.untried, node)
}

// newStages divides the nodes by the policy's stages, for a rollout that starts now.
func newStages(p *plan, target statev1alpha1.Revisions) []statev1alpha1.RolloutStage {
	if p.policy == nil || len(p.policy.Stages) == 0 {
		return nil
	}
	var stages []statev1alpha1.RolloutStage
	for _, spec := range p.policy.Stages {
		stages = append(stages, statev1alpha1.RolloutStage{Spec: spec})
	}
	if stages[len(stages)-1].Spec.NodeSelector != nil {
		stages = append(stages, statev1alpha1.RolloutStage{})
	}
	index := newStageIndex(&statev1alpha1.Rollout{Stages: stages}, nil, nil)
	changed, selecting := revisionsOf(target, p.stable), make([]sets.Set[string], len(stages))
	for i := range selecting {
		selecting[i] = sets.New[string]()
	}
	for _, node := range p.nodes {
		i := index.of(node.Node)
		stages[i].Nodes = append(stages[i].Nodes, node.ID)
		for _, source := range node.class.selected {
			selecting[i].Insert(source.Revision)
		}
	}
	for i := range stages {
		stages[i].Revisions = sets.List(selecting[i].Intersection(changed))
	}
	return stages
}

// currentStage returns the rollout's current stage, or a stand-in if it has none.
func currentStage(rollout *statev1alpha1.Rollout) *statev1alpha1.RolloutStage {
	if len(rollout.Stages) == 0 {
		return &statev1alpha1.RolloutStage{}
	}
	return &rollout.Stages[rollout.Stage]
}

func (r *rolloutState) inStage(node *nodeState) bool {
	return r.index.stages.of(node.Node) == int(r.Stage)
}

func (r *rolloutState) hasLaterStage() bool { return int(r.Stage) < len(r.Stages)-1 }

// progress is the counts of a rollout's current stage, or of all of it if it has no stages.
type progress struct {
	affected, succeeded, failed int
	sawAgent                    bool
}

func progressOf(rollout *statev1alpha1.Rollout) progress {
	if len(rollout.Stages) == 0 {
		return progress{int(rollout.Affected), int(rollout.Succeeded), len(rollout.Failed), rollout.SawAgent}
	}
	stage := currentStage(rollout)
	return progress{int(stage.Affected), int(stage.Succeeded), int(stage.Failed), stage.SawAgent}
}

// finishStage moves on to the next stage, or ends the rollout after the last.
func finishStage(p *plan, r *rolloutState, now *clock) *plan {
	if !r.hasLaterStage() {
		return finish(p, r)
	}
	draft := r.draft()
	if stage := currentStage(&draft); stage.Affected+stage.Succeeded > 0 {
		stage.FinishedAt = new(now.stamp())
	}
	draft.Stage, draft.Watermark, draft.Deferred = draft.Stage+1, "", nil
	p, _ = p.replace(r, draft)
	return p
}

func describeStage(stage *statev1alpha1.RolloutStage) string {
	if stage.Spec.Name == "" {
		return "the final stage (all other nodes)"
	}
	return "stage " + stage.Spec.Name
}

// NeedsApproval returns the stages of the rollout that have not started and ask for an approval.
func NeedsApproval(rollout *statev1alpha1.Rollout) []configv1alpha1.RolloutApprovalSpec {
	var needed []configv1alpha1.RolloutApprovalSpec
	for _, stage := range rollout.Stages {
		if stage.Spec.Approval && !stage.Started {
			needed = append(needed, configv1alpha1.RolloutApprovalSpec{RolloutID: rollout.ID, Stage: stage.Spec.Name})
		}
	}
	return needed
}

// emptyStages returns the stages of the policy that have a selector and no node. That
// may be a misspelt selector, whose nodes then miss the stage's gates.
func emptyStages(p *plan) []string {
	if p.policy == nil {
		return nil
	}
	var empty []string
	left := slices.Clone(p.nodes)
	for _, stage := range p.policy.Stages {
		selector, _ := render.CompileLabelSelector(stage.NodeSelector) // PolicyFrom has checked it
		before := len(left)
		left = slices.DeleteFunc(left, func(node *nodeState) bool { return selector.Selects(node.Facts) })
		if stage.NodeSelector != nil && len(left) == before {
			empty = append(empty, stage.Name)
		}
	}
	return empty
}

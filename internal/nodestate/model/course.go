package model

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/rollout"
)

// Course is an unfinished or failed rollout, node by node.
type Course struct {
	// Together are the other configs of the rollout.
	Together []string
	// Stages has one stage with no name if the rollout has none.
	Stages []CourseStage
	// Canaries are those that hold a slot now.
	Canaries []string
	// CanariesHealthySince is zero until all of them have succeeded.
	CanariesHealthySince time.Time
}

// StageState says where a rollout is, seen from one stage.
type StageState string

// The states of a stage.
const (
	StageDone    StageState = "Done"
	StageCurrent StageState = "Current"
	// StageWaiting is the next stage, until its wait, approval and window are behind it.
	StageWaiting StageState = "Waiting"
	// StageStopped is the stage in which the rollout failed.
	StageStopped StageState = "Stopped"
	StageAhead   StageState = "Ahead"
)

// CourseStage is one stage, with the nodes that get or lose the config in it.
type CourseStage struct {
	configv1alpha1.Stage
	State StageState
	Nodes []CourseNode
}

// Position says how far a config's current spec has come on one node.
type Position string

// A node has the first of these positions that applies.
const (
	PositionFailed     Position = "Failed"
	PositionInFlight   Position = "InFlight"
	PositionNotUpdated Position = "NotUpdated"
	PositionUpdated    Position = "Updated"
)

// CourseNode is one node of a stage.
type CourseNode struct {
	Name     string
	Position Position
}

// CourseOf returns the course of the config's rollout, or nil if it has none.
func CourseOf(s *Snapshot, config Config) *Course {
	release := s.Releases[config.Spec.Component]
	if release == nil {
		return nil
	}
	i := slices.IndexFunc(release.Spec.Rollouts, func(r statev1alpha1.Rollout) bool {
		_, member := r.Target[config.Name]
		return member
	})
	if i < 0 {
		return nil
	}
	r := &release.Spec.Rollouts[i]
	course := &Course{Together: sets.List(sets.KeySet(r.Target).Delete(config.Name)), Stages: stagesOf(r)}

	failed, inFlight, canaries := sets.New(r.Failed...), sets.New[statev1alpha1.NodeID](), sets.New[statev1alpha1.NodeID]()
	unproved := false
	for _, wave := range r.Waves {
		ids := slices.Collect(maps.Keys(wave.Nodes))
		inFlight.Insert(ids...)
		if wave.Canary && !wave.Inherited {
			canaries.Insert(ids...)
			unproved = unproved || !wave.Succeeded
			if wave.Since.After(course.CanariesHealthySince) {
				course.CanariesHealthySince = wave.Since.Time
			}
		}
	}
	if unproved {
		course.CanariesHealthySince = time.Time{}
	}

	for _, node := range s.Nodes {
		if canaries.Has(node.ID) {
			course.Canaries = append(course.Canaries, node.Facts.Name)
		}
		if !config.Source.Selects(node.Facts) && !changes(release, r, config.Name, node) {
			continue
		}
		position := PositionUpdated
		switch {
		case failed.Has(node.ID):
			position = PositionFailed
		case inFlight.Has(node.ID):
			position = PositionInFlight
		case givenRevision(release, config.Name, node) != wantedOn(config, node):
			position = PositionNotUpdated
		}
		name, _ := release.StageOf(config.Name, &node.Node)
		stage := &course.Stages[slices.IndexFunc(course.Stages, func(stage CourseStage) bool { return stage.Name == name })]
		stage.Nodes = append(stage.Nodes, CourseNode{node.Facts.Name, position})
	}
	return course
}

func stagesOf(r *statev1alpha1.Rollout) []CourseStage {
	stored := r.Stages
	if len(stored) == 0 {
		stored = []statev1alpha1.RolloutStage{{Started: true}}
	}
	stages := make([]CourseStage, len(stored))
	for i, stage := range stored {
		stages[i].Stage = stage.Spec
		switch {
		case i < int(r.Stage):
			stages[i].State = StageDone
		case i > int(r.Stage):
			stages[i].State = StageAhead
		case r.Phase != statev1alpha1.RolloutAdvancing:
			stages[i].State = StageStopped
		case stage.Started:
			stages[i].State = StageCurrent
		default:
			stages[i].State = StageWaiting
		}
	}
	return stages
}

// givenRevision returns the revision of the config that the node has been given, or "".
func givenRevision(release *rollout.Release, config string, node *Node) string {
	for _, source := range release.Assign(&node.Node).Sources {
		if source.Name == config {
			return source.Revision
		}
	}
	return ""
}

func wantedOn(config Config, node *Node) string {
	if !config.Source.Selects(node.Facts) {
		return ""
	}
	return config.Wanted()
}

// changes reports whether the rollout gives the node another revision of the config than the stable one.
func changes(release *rollout.Release, r *statev1alpha1.Rollout, config string, node *Node) bool {
	selects := func(revision string) bool { return revision != "" && release.Sources[revision].Selects(node.Facts) }
	from, to := release.Spec.Stable[config], r.Target[config]
	return from != to && (selects(from) || selects(to))
}

// FailedChanges returns the revisions, by config, that the node failed in a rollout of the
// component. The revision is empty for a deletion. It is empty once those rollouts are gone.
func FailedChanges(s *Snapshot, node *Node, component string) statev1alpha1.Revisions {
	failed, release := statev1alpha1.Revisions{}, s.Releases[component]
	if release == nil {
		return failed
	}
	for i := range release.Spec.Rollouts {
		r := &release.Spec.Rollouts[i]
		for config, revision := range r.Target {
			if slices.Contains(r.Failed, node.ID) && changes(release, r, config, node) {
				failed[config] = revision
			}
		}
	}
	return failed
}

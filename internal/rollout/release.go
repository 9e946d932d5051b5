package rollout

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// RevisionsInUse yields the config and name of every revision that a node has or may yet get.
func RevisionsInUse(spec *statev1alpha1.ComponentReleaseSpec) iter.Seq2[string, string] {
	all := []statev1alpha1.Revisions{spec.Stable}
	for _, rollout := range spec.Rollouts {
		all = append(all, rollout.Target)
		for _, l := range rollout.Layers {
			all = append(all, l.Revisions)
		}
	}
	return func(yield func(config, revision string) bool) {
		for _, revisions := range all {
			for config, revision := range revisions {
				if revision != "" && !yield(config, revision) {
					return
				}
			}
		}
	}
}

// Release is a component's release state, ready to answer for single nodes. It
// is immutable and safe for concurrent use.
type Release struct {
	Spec *statev1alpha1.ComponentReleaseSpec
	// Sources has every revision in use, by name.
	Sources map[string]*render.Source

	// base identifies what all nodes have in common.
	base     string
	stable   []*render.Source
	rollouts []rolloutIndex
	// nodeChanges has the slots that belong to no rollout.
	nodeChanges map[statev1alpha1.NodeID]slot
}

// NewRelease indexes spec. lookup returns a compiled revision, or nil if it is gone.
func NewRelease(spec *statev1alpha1.ComponentReleaseSpec, lookup func(revision string) *render.Source) *Release {
	r := &Release{Spec: spec, Sources: map[string]*render.Source{}}
	for config, revision := range RevisionsInUse(spec) {
		if r.Sources[revision] = lookup(revision); r.Sources[revision] == nil {
			r.Sources[revision] = render.Missing(config, revision)
		}
	}
	r.base = newOverlay(spec.Stable).key + strings.Join(r.Missing(), ",")
	for _, revision := range spec.Stable {
		if revision != "" {
			r.stable = append(r.stable, r.Sources[revision])
		}
	}
	for i := range spec.Rollouts {
		r.rollouts = append(r.rollouts, newRolloutIndex(&spec.Rollouts[i], spec.Stable, r.Sources))
	}
	if spec.NodeChanges != nil {
		r.nodeChanges = map[statev1alpha1.NodeID]slot{}
		for _, wave := range spec.NodeChanges.Waves {
			for id := range wave.Nodes {
				r.nodeChanges[id] = slot{wave.AttemptID, wave.RevisionSet}
			}
		}
	}
	return r
}

// slot is a node's slot, or the zero value if it holds none.
type slot struct {
	attemptID string
	set       statev1alpha1.RevisionSet
}

// Gradual reports whether a node needs a slot for every change.
func (r *Release) Gradual() bool { return r.nodeChanges != nil }

// digestOf identifies a set of revisions. Releases store it, so it may never change.
func digestOf(sources []*render.Source) statev1alpha1.RevisionSet {
	revisions := make([]string, len(sources))
	for i, source := range sources {
		revisions[i] = source.Revision
	}
	slices.Sort(revisions)
	sum := sha256.Sum256([]byte(strings.Join(revisions, ",")))
	return statev1alpha1.RevisionSet(base64.RawURLEncoding.EncodeToString(sum[:])[:10])
}

// Waves yields the waves, of rollouts and of node changes, whose timers run.
func Waves(spec *statev1alpha1.ComponentReleaseSpec) iter.Seq[statev1alpha1.Wave] {
	var waves []statev1alpha1.Wave
	for _, rollout := range spec.Rollouts {
		waves = append(waves, rollout.Waves...)
	}
	if spec.NodeChanges != nil {
		for _, wave := range spec.NodeChanges.Waves {
			if !wave.Overdue {
				waves = append(waves, wave.Wave)
			}
		}
	}
	return slices.Values(waves)
}

// Missing returns the revisions that are in use but gone, sorted.
func (r *Release) Missing() []string {
	var missing []string
	for revision, source := range r.Sources {
		if source.IsMissing() {
			missing = append(missing, revision)
		}
	}
	slices.Sort(missing)
	return missing
}

// Assignment is what a release gives one node.
type Assignment struct {
	// Listed is false until the component's first rollout has reached the node, and while Withheld.
	Listed bool
	// Withheld is true if the component would be Absent, but the node is uninitialized.
	Withheld bool
	// Sources are the node's revisions that select it, in no particular order.
	Sources   []*render.Source
	AttemptID string
	// NeedsSlot is true if the node may only be shown the config that it runs already.
	NeedsSlot bool
}

// Assign returns what the node has been given.
func (r *Release) Assign(node *Node) Assignment {
	overlays, held := r.overlays(node)
	result := Assignment{Listed: r.Spec.Established || len(overlays) > 0, AttemptID: held.attemptID}
	result.Sources = r.sourcesOf(node, overlays)
	if result.Listed && len(result.Sources) == 0 && node.Uninitialized {
		return Assignment{Withheld: true}
	}
	if r.Gradual() {
		// A slot is good only for the revisions that it was given for.
		held = cmp.Or(held, r.nodeChanges[node.ID])
		if held.attemptID != "" && held.set != digestOf(result.Sources) {
			held = slot{}
		}
		result.AttemptID, result.NeedsSlot = held.attemptID, held.attemptID == ""
	}
	return result
}

// sourcesOf returns the revisions that select the node, with the overlays on the stable ones.
func (r *Release) sourcesOf(node *Node, overlays []overlay) []*render.Source {
	var sources []*render.Source
	replaced := statev1alpha1.Revisions{}
	for _, o := range overlays {
		maps.Copy(replaced, o.revisions)
	}
	for _, source := range r.stable {
		if _, ok := replaced[source.Name]; !ok && source.Selects(node.Facts) {
			sources = append(sources, source)
		}
	}
	for _, revision := range replaced {
		if source := r.Sources[revision]; source != nil && source.Selects(node.Facts) {
			sources = append(sources, source)
		}
	}
	return sources
}

// AssignsSame reports whether other is sure to give the node the same. It is
// much cheaper than Assign, and true for most nodes when a rollout advances.
func (r *Release) AssignsSame(other *Release, node *Node) bool {
	if other == nil || r.base != other.base || r.Spec.Established != other.Spec.Established || r.Gradual() != other.Gradual() {
		return false
	}
	ours, ourSlot := r.overlays(node)
	theirs, theirSlot := other.overlays(node)
	return ourSlot == theirSlot && r.Spec.Permits[node.ID] == other.Spec.Permits[node.ID] && r.nodeChanges[node.ID] == other.nodeChanges[node.ID] &&
		slices.EqualFunc(ours, theirs, func(a, b overlay) bool { return a.key == b.key })
}

// overlays returns what the rollouts have given the node, and its slot in one of them.
func (r *Release) overlays(node *Node) (overlays []overlay, held slot) {
	for i := range r.rollouts {
		index := &r.rollouts[i]
		overlays = index.appendOverlays(overlays, node)
		if id, ok := index.attempts[node.ID]; ok {
			held = slot{id, index.slotSets[node.ID]}
		}
	}
	return overlays, held
}

// StageOf returns the name of the node's stage in the config's rollout, which is
// empty after the last stage. It reports false if the rollout has no stages.
func (r *Release) StageOf(config string, node *Node) (name string, staged bool) {
	for i, rollout := range r.Spec.Rollouts {
		if _, ok := rollout.Target[config]; ok && len(rollout.Stages) > 0 {
			return rollout.Stages[r.rollouts[i].stages.of(node)].Spec.Name, true
		}
	}
	return "", false
}

// CheckFormat returns why this version cannot use the stored release, or nil.
func CheckFormat(spec *statev1alpha1.ComponentReleaseSpec) error {
	if spec.FormatVersion > statev1alpha1.ReleaseFormatVersion {
		return fmt.Errorf("spec.formatVersion: %d is from a newer nodeconfig, and this one knows up to %d, so upgrade it", spec.FormatVersion, statev1alpha1.ReleaseFormatVersion)
	}
	if spec.Policy != nil {
		if err := checkStages(spec.Policy.Stages); err != nil {
			return fmt.Errorf("spec.policy.%w", err)
		}
	}
	for i, rollout := range spec.Rollouts {
		if rollout.Stage < 0 || int(rollout.Stage) >= max(1, len(rollout.Stages)) {
			return fmt.Errorf("spec.rollouts[%d].stage: there is no stage %d", i, rollout.Stage)
		}
		for j, stage := range rollout.Stages {
			if _, err := render.CompileLabelSelector(stage.Spec.NodeSelector); err != nil {
				return fmt.Errorf("spec.rollouts[%d].stages[%d]: %w", i, j, err)
			}
		}
	}
	return nil
}

// CompileRevision compiles a stored revision. It returns nil if the content is
// not what the name stands for, so that a damaged revision counts as missing.
func CompileRevision(revision *statev1alpha1.ConfigRevision) *render.Source {
	source := render.Compile(revision.Spec.ConfigName, revision.Spec.Content).Pinned(revision.Spec.Pins)
	if source.Revision == revision.Name && !source.NeedsPins() {
		return source
	}
	return nil
}

// Awaits reports whether an unfinished rollout, paused or halted ones included,
// has other revisions for the node than it has been given so far.
func (r *Release) Awaits(node *Node) bool {
	for i := range r.rollouts {
		if r.awaitsIn(i, node) {
			return true
		}
	}
	return false
}

func (r *Release) awaitsIn(rollout int, node *Node) bool {
	selects := func(revision string) bool { return revision != "" && r.Sources[revision].Selects(node.Facts) }
	index := &r.rollouts[rollout]
	if r.Spec.Rollouts[rollout].Phase == statev1alpha1.RolloutRolledBack || index.reached(node) {
		return false
	}
	layers := index.appendLayers(nil, node)
	for config, wanted := range index.destination.revisions {
		given := r.Spec.Stable[config]
		for _, l := range layers {
			if revision, ok := l.revisions[config]; ok {
				given = revision
			}
		}
		if given != wanted && (selects(given) || selects(wanted)) {
			return true
		}
	}
	return false
}

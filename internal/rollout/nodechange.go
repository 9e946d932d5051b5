package rollout

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// nodeChange is a node with an agent that has to change outside any rollout, under
// a Gradual policy.
type nodeChange struct {
	node *nodeState
	set  statev1alpha1.RevisionSet
	// configs are those whose settings apply.
	configs configNames
	wait    nodeWait
}

// nodeWait is what a node change waits for.
type nodeWait int

const (
	forBudget      nodeWait = iota // a free slot
	inSlot                         // its agent, or the end of its soak
	forCanaries                    // the canaries of its revision set
	forRollout                     // a rollout whose revisions it has, and which has not proved them
	forPermit                      // the chance of a permit, which the change needs
	paused                         // a config that is paused
	notReady                       // the node itself, which is NotReady
	failedItself                   // a retry, because it has failed this change
	behindFailures                 // failing nodes, which have used up the budget
	halted                         // a retry, because its revision set has failed
	nodeWaits                      // the number of waits
)

// configNames are sorted names of configs. Empty stands for all configs of the component.
type configNames []string

func (c configNames) overlaps(other configNames) bool {
	return len(c) == 0 || len(other) == 0 || slices.ContainsFunc(c, func(name string) bool {
		_, found := slices.BinarySearch(other, name)
		return found
	})
}

func (c configNames) key() string { return strings.Join(c, ",") }

func (c configNames) resolve(f *fleet) []string {
	if len(c) == 0 {
		return slices.Sorted(maps.Keys(f.configs))
	}
	return c
}

// isWaiting reports whether the node has an agent, and neither runs its config nor holds a slot.
func (p *plan) isWaiting(node *nodeState) bool {
	if node.report == nil || !p.assigned(node).listed || p.evidence().inSlot.Has(node.ID) {
		return false
	}
	hash := p.hash(node)
	return hash != "" && !nodestate.Runs(node.report, hash)
}

// changedConfigs returns the configs that the node gains or loses. If there are none,
// as after a new address, it returns those that the node has.
func (p *plan) changedConfigs(node *nodeState) configNames {
	before, known := node.AppliedConfigs[p.component]
	if node.applied() == render.AbsentHash {
		before, known = nil, true
	}
	// A config that is gone may have been renamed, so it does not say what the node loses.
	if !known || slices.ContainsFunc(before, func(name string) bool { return p.configs[name].Source == nil }) {
		return nil
	}
	after := sets.New[string]()
	for _, source := range node.class.sources(p.assigned(node).set) {
		after.Insert(source.Name)
	}
	if changed := after.SymmetricDifference(sets.New(before...)); len(changed) > 0 {
		return sets.List(changed)
	}
	return sets.List(after)
}

// nodeChangeSettings returns a function that gives the settings of a node change.
// Percentages are of the nodes that have the component.
func (p *plan) nodeChangeSettings() func(configNames) *settings {
	nodes := p.nodesWhere(func(node *nodeState) bool {
		return p.revisionSet(node) != noRevisions || node.applied() != render.AbsentHash
	}).len()
	known := map[string]*settings{}
	return func(configs configNames) *settings {
		key := configs.key()
		if known[key] == nil {
			known[key] = new(p.strictest(configs.resolve(p.fleet), nodes))
		}
		return known[key]
	}
}

// nodeChangeSlots counts the slots of node changes that count against the configs' budget.
func (p *plan) nodeChangeSlots(configs configNames) int {
	if !p.gradual() {
		return 0
	}
	slots := 0
	for _, wave := range p.nodeChanges.Waves {
		if countsAgainst(&wave, configs) {
			slots += len(wave.Nodes)
		}
	}
	return slots
}

func countsAgainst(wave *statev1alpha1.NodeChangeWave, configs configNames) bool {
	return !wave.Unbudgeted && !wave.Overdue && configs.overlaps(wave.Configs)
}

// raisedAttempts returns the attempts that are not 0, by config.
func (f *fleet) raisedAttempts() map[string]int32 {
	attempts := map[string]int32{}
	for name, config := range f.configs {
		if config.Policy.Attempt != 0 {
			attempts[name] = config.Policy.Attempt
		}
	}
	return attempts
}

func (p *plan) withNodeChanges(changes *statev1alpha1.NodeChanges) *plan {
	return p.with(func(next *release) { next.nodeChanges = changes })
}

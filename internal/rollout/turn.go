package rollout

import (
	"slices"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
)

// mover moves one rollout, and reports whether it or one of its stages has ended.
type mover func(p *plan, r *rolloutState, now *clock) (next *plan, ended bool)

// moveAll is the advance phase. It moves each rollout that has its turn and waits
// at no gate, and says why the others wait. It stops when one has ended.
func moveAll(p *plan, gates gateList, now *clock, move mover) (next *plan, waits map[rolloutKey]*wait, ended bool) {
	waits = map[rolloutKey]*wait{}
	wantsTurn := map[rolloutKey]bool{}
	for _, r := range p.rollouts {
		if r.unfinished() {
			waits[r.key()] = gates.check(p, r, now)
			wantsTurn[r.key()] = waits[r.key()] == nil
		}
	}
	for _, r := range p.rollouts {
		if !wantsTurn[r.key()] {
			continue
		}
		position, blocker := placeInQueue(p, r, wantsTurn)
		if blocker != nil {
			waits[r.key()] = &wait{
				reason:  configv1alpha1.ReasonWaitingForTurn,
				message: "waiting for the rollout of " + shortList(blocker.configs) + ", which shares nodes with this one",
			}
			continue
		}
		p, ended = move(p.reorder(r, position), r, now)
		if ended {
			break
		}
	}
	return p, waits, ended
}

// placeInQueue returns the rollout that goes first on shared nodes, if there is
// one. Otherwise it returns r's new position: ahead of those that yield to it,
// so that they wait for it when their gates open.
func placeInQueue(p *plan, r *rolloutState, wantsTurn map[rolloutKey]bool) (position int, blocker *rolloutState) {
	own := slices.Index(p.rollouts, r)
	position = own
	for i, other := range p.rollouts {
		if other == r || !other.affected.overlaps(r.affected) {
			continue
		}
		if len(other.Waves) > 0 || i < own && wantsTurn[other.key()] {
			return own, other
		}
		if other.unfinished() {
			position = min(position, i)
		}
	}
	return position, nil
}

package rollout

import "nodeconfig.dev/nodeconfig/internal/render"

// RevertOf returns the stable revision if spec takes back an unfinished or failed
// edit of its config, and otherwise nil. The stable revision has its values pinned,
// so the revert can go ahead although a Secret is unavailable. The release may be nil.
func (r *Release) RevertOf(spec *render.Source) *render.Source {
	if r == nil {
		return nil
	}
	stable := r.Sources[r.Spec.Stable[spec.Name]]
	if stable == nil || !stable.SameSpec(spec) {
		return nil
	}
	for _, rollout := range r.Spec.Rollouts {
		revision, ok := rollout.Target[spec.Name]
		// A target with the same spec and other values is a rotation, which nobody has taken back.
		if target := r.Sources[revision]; ok && (target == nil || target == stable || !target.SameSpec(spec)) {
			return stable
		}
	}
	return nil
}

package view

import (
	"fmt"
	"strings"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/ui/live"
)

// Action is something that the user can do about a rollout.
type Action struct {
	Verb   string `json:"verb"`
	Effect string `json:"effect"`
	// Command is empty if no command does it. Effect then says what does.
	Command string `json:"command,omitempty"`
}

// actions returns those that would have an effect now.
func (w *World) actions(config model.Config, history *model.History) (actions []Action) {
	add := func(verb, effect string, flags ...string) {
		args := append([]string{"nodeconfig", "rollout", strings.ToLower(verb), config.Name}, flags...)
		actions = append(actions, Action{verb, effect, w.session.command(args...)})
	}
	progress := model.ProgressOf(config.ClusterConfig)
	if release := w.release(config.Spec.Component); release != nil {
		if _, approval, err := model.ApprovalFor(config.ClusterConfig, release, ""); err == nil {
			effect := fmt.Sprintf("lets stage %s start.", approval.Stage)
			if progress.Reason != configv1alpha1.ReasonWaitingForApproval {
				effect = fmt.Sprintf("in advance lets stage %s start when its time comes.", approval.Stage)
			}
			add("Approve", effect, "--stage="+approval.Stage)
		}
	}
	switch {
	case config.Spec.Rollout.Paused:
		add("Resume", "lets more nodes change.")
	case progress.Phase == model.Progressing:
		add("Pause", "stops more nodes from changing.")
	}
	if undo := w.undo(config, history); undo != nil {
		actions = append(actions, *undo)
	}
	if failedTitles[progress.Reason] != "" {
		add("Retry", "tries the same change again.")
	}
	return actions
}

// undo returns nil if there is nothing to go back to.
func (w *World) undo(config model.Config, history *model.History) *Action {
	const gitOps = " If a GitOps tool manages it, revert the commit too."
	args := []string{"nodeconfig", "rollout", "undo", config.Name}
	good, err := history.LastGood()
	switch {
	case config.DeletionTimestamp != nil:
		return &Action{Verb: "Undo", Effect: "is not possible for a deletion. Pause it, or apply the config again once it is gone."}
	case err == nil && good.SameSpec:
		return &Action{Verb: "Undo", Effect: "by putting the earlier value of " + strings.Join(history.ChangedSecrets(good), ", ") + " back into its Secret."}
	case err == nil:
		// With the revision's name, the command does no more if it is run twice.
		effect := fmt.Sprintf("sets %s back to revision %d.", config.Name, good.Number)
		return &Action{"Undo", effect + gitOps, w.session.command(append(args, "--to-revision="+good.Name)...)}
	case config.Status.UpdateRevision == "" || model.ProgressOf(config.ClusterConfig).Reason == configv1alpha1.ReasonReleaseStateMissing:
		return nil // After a restore, nodes may run a config whose status names no stable revision.
	case config.Status.StableRevision == "":
		return &Action{"Undo", "deletes " + config.Name + ", which has never finished a rollout." + gitOps, w.session.command("delete", "clusterconfig", config.Name)}
	case !w.hasAll(live.Releases, live.Revisions):
		return &Action{"Undo", "sets " + config.Name + " back to the last other revision that finished rolling out." + gitOps, w.session.command(args...)}
	}
	return nil
}

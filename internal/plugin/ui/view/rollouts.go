package view

import (
	"cmp"
	"slices"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
)

// Summary is what `rollout status` says about a config.
type Summary struct {
	model.Progress
	Component string `json:"component"`
	Look      Look   `json:"look"`
}

func summarize(config model.Config) Summary {
	s := Summary{Progress: model.ProgressOf(config.ClusterConfig), Component: config.Spec.Component, Look: Progressing}
	switch {
	case s.Phase == model.Complete:
		s.Look = Complete
	case s.Reason == configv1alpha1.ReasonNodesBlocked:
		s.Look = blocked
	case s.Phase == model.Degraded, failedTitles[s.Reason] != "":
		s.Look = Failed
	case s.Phase == model.Stalled, s.Reason == configv1alpha1.ReasonPaused, s.Reason == configv1alpha1.ReasonWaitingForApproval:
		s.Look = Held
	}
	return s
}

// Rollouts returns the view of all configs, with the stalled ones first.
func (w *World) Rollouts() *Page {
	page, more := w.page()
	if !more {
		return page
	}
	page.Advice = w.noConfigs()
	for _, config := range w.snapshot.Configs {
		page.Rollouts = append(page.Rollouts, summarize(config))
	}
	order := []model.Phase{model.Stalled, model.Degraded, model.Progressing, model.Complete}
	slices.SortFunc(page.Rollouts, func(a, b Summary) int {
		return cmp.Or(cmp.Compare(slices.Index(order, a.Phase), slices.Index(order, b.Phase)), compareNames(a.Name, b.Name))
	})
	return page
}

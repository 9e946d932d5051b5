package simulated

import (
	"context"
	"slices"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// noteOthers records what the NodeConfig asks of the other components. The caller holds mu.
func (a *Agent) noteOthers(config *v1alpha1.NodeConfig) {
	for _, component := range config.Spec.Components {
		i := slices.Index(a.options.Others, component.Name)
		if i < 0 || component.Hash == "" {
			continue
		}
		report := &a.others[i].wanted
		if report.ObservedHash != component.Hash || component.AttemptID != "" {
			report.Result, report.BootID = v1alpha1.ResultApplied, a.bootID
			report.ObservedHash, report.AppliedHash, report.ObservedAttemptID = component.Hash, component.Hash, component.AttemptID
		}
	}
	a.state.OthersReported = a.nextOther() == nil
}

// other is a component besides Component. Its configs apply at once and need no permit.
type other struct{ wanted, acknowledged v1alpha1.ComponentStatus }

// nextOther returns a component that has something to report, or nil. The caller holds mu.
func (a *Agent) nextOther() *other {
	if i := slices.IndexFunc(a.others, func(o other) bool { return o.wanted != o.acknowledged }); i >= 0 {
		return &a.others[i]
	}
	return nil
}

// reportOther sends one report of another component, if there is one to send.
func (a *Agent) reportOther(ctx context.Context) error {
	a.mu.Lock()
	next, uid := a.nextOther(), a.state.UID
	if next == nil {
		a.mu.Unlock()
		return nil
	}
	report := next.wanted
	a.mu.Unlock()
	if err := a.write(ctx, uid, report); err != nil {
		return err
	}
	a.update(func(s *State) {
		next.acknowledged = report
		s.OthersReported = a.nextOther() == nil
	})
	return nil
}

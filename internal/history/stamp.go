package history

import (
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// A ChangeLog keeps the start of up to maxEarlierStates states that ended in the
// last recentSeconds. They tell when a gap began.
const (
	maxEarlierStates = 6
	recentSeconds    = 600
)

// changeLog is a decoded ChangeLog.
type changeLog struct {
	// count is 0 for a state that an older server stored.
	count int64
	// starts has the start of the current state, and then those of earlier ones.
	starts []int64
}

func changeLogOf(spec *statev1alpha1.NodeReportSpec, report *nodeconfigv1alpha1.ComponentStatus) changeLog {
	stored := spec.Changes[report.Name]
	if len(stored) < 2 {
		return changeLog{starts: []int64{transitionOf(report)}}
	}
	log := changeLog{count: stored[0], starts: []int64{transitionOf(report) + stored[1]}}
	for i, lasted := range stored[2:] {
		log.starts = append(log.starts, log.starts[i]-lasted)
	}
	return log
}

func transitionOf(report *nodeconfigv1alpha1.ComponentStatus) int64 {
	if report.LastTransitionTime == nil {
		return 0
	}
	return report.LastTransitionTime.Unix()
}

func (l changeLog) encode(report *nodeconfigv1alpha1.ComponentStatus) statev1alpha1.ChangeLog {
	stored := statev1alpha1.ChangeLog{l.count, l.starts[0] - transitionOf(report)}
	for i, start := range l.starts[1:] {
		stored = append(stored, l.starts[i]-start)
	}
	return stored
}

// next never goes back in time, although the replicas' clocks may differ.
func (l changeLog) next(now int64) changeLog {
	next := changeLog{count: l.count + 1, starts: []int64{max(now, l.starts[0])}}
	for i, start := range l.starts[:min(len(l.starts), maxEarlierStates)] {
		if ended := next.starts[i]; ended >= now-recentSeconds {
			next.starts = append(next.starts, start)
		} else {
			break
		}
	}
	return next
}

// Stamp returns the ChangeLogs of the report that replaces old, which may be nil.
func Stamp(old *statev1alpha1.NodeReportSpec, reports []nodeconfigv1alpha1.ComponentStatus, now int64) map[string]statev1alpha1.ChangeLog {
	var logs map[string]statev1alpha1.ChangeLog
	for i := range reports {
		name, state := reports[i].Name, stateOf(&reports[i])
		if !state.reported() {
			continue
		}
		log := changeLog{count: 1, starts: []int64{now}}
		if before := reportOf(old, name); stateOf(before).reported() {
			if log = changeLogOf(old, before); stateOf(before) != state {
				log = log.next(now)
			}
		}
		if logs == nil {
			logs = map[string]statev1alpha1.ChangeLog{}
		}
		logs[name] = log.encode(&reports[i])
	}
	return logs
}

func reportOf(spec *statev1alpha1.NodeReportSpec, component string) *nodeconfigv1alpha1.ComponentStatus {
	if spec != nil {
		for i := range spec.Components {
			if spec.Components[i].Name == component {
				return &spec.Components[i]
			}
		}
	}
	return nil
}

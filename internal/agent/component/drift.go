package component

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

const (
	// touchDelay lets an editor finish writing, and minSpacing is the least time between
	// two comparisons that changes of files cause.
	touchDelay = 200 * time.Millisecond
	minSpacing = time.Second

	// A resource gets promptRepairs at once. Then the wait for the next one doubles, from
	// firstRepairWait up to maxRepairWait, until it has needed none for calmAfter beyond that wait.
	promptRepairs   = 5
	firstRepairWait = 10 * time.Second
	maxRepairWait   = 30 * time.Minute
	calmAfter       = 10 * time.Minute
)

// FileWatcher tells of changes to files.
type FileWatcher interface {
	// Watch replaces the paths, which are as handler.Watcher returns them.
	Watch(paths []string)
	// Touched receives a value after any of them may have changed.
	Touched() <-chan struct{}
}

// driftState is kept only in memory, so a restart compares and repairs at once.
type driftState struct {
	dueAt, comparedAt time.Time
	// spacing grows while each comparison has another result, so that a file which
	// keeps changing causes no stream of reports.
	spacing time.Duration
	// needsPermit is set if a repair is due that disrupts the node.
	needsPermit bool
	// repeats has the resources that have been repaired recently.
	repeats map[string]repeat
}

type repeat struct {
	count int
	// nextAt is the earliest time for another repair.
	nextAt time.Time
	// failure is the first error of the current series.
	failure string
}

func (d *driftState) dueBy(at time.Time) {
	if at.Before(d.dueAt) {
		d.dueAt = at
	}
}

func (d *driftState) touched(now time.Time) {
	d.dueBy(now.Add(max(touchDelay, d.comparedAt.Add(d.spacing).Sub(now))))
}

func (r *Runner) filesTouched() <-chan struct{} {
	if r.Files == nil {
		return nil
	}
	return r.Files.Touched()
}

// compares reports whether the node should be as the last good config says.
func (r *Runner) compares() bool {
	return r.ReportDrift && r.stateErr == nil && r.state.LastGood.Present() && r.runs(r.state.LastGood.Hash)
}

// restartDrift follows an apply, so that its report already has what is only observed.
func (r *Runner) restartDrift(ctx context.Context) {
	r.drift = driftState{}
	r.state.Drift, r.state.Compared = nil, false
	if r.compares() {
		r.recordDrift(r.compare(ctx))
	} else if r.Files != nil {
		r.Files.Watch(nil)
	}
}

// refreshDrift compares the node with the last good config, and repairs what is due.
func (r *Runner) refreshDrift(ctx context.Context) {
	if !r.compares() {
		if !r.ReportDrift {
			r.state.Drift, r.state.Compared = nil, false
		}
		return
	}
	differences := r.compare(ctx)
	due, disruptive := r.dueForRepair(differences)
	r.drift.needsPermit = len(disruptive) > 0
	if permit := r.permitFor(r.repairNeed()); permit != nil && r.drift.needsPermit && !r.state.Permit.Open {
		r.takePermit(permit, r.repairNeed())
		r.trySave()
		due, r.drift.needsPermit = append(due, disruptive...), false
	}
	if len(due) > 0 && ctx.Err() == nil {
		r.inTurn(func() { r.repair(context.WithoutCancel(ctx), due) })
		differences = r.compare(ctx)
	}
	if ctx.Err() == nil {
		r.recordDrift(differences)
	}
}

func (r *Runner) compare(ctx context.Context) []handler.Difference {
	differences, err := r.Handler.(handler.Differ).Diff(ctx, r.request(r.state.LastGood, false))
	if watcher, ok := r.Handler.(handler.Watcher); ok && r.Files != nil {
		r.Files.Watch(watcher.Watched())
	}
	if err == nil {
		return differences
	}
	unknown := handler.Difference{Resource: "component:" + r.Name, Message: "cannot be compared: " + err.Error(), ReportOnly: true}
	// The first message stays, so that varying output does not cause a stream of reports.
	if earlier := r.state.Drift; len(earlier) == 1 && earlier[0].Resource == unknown.Resource {
		unknown.Message = earlier[0].Message
	}
	return []handler.Difference{unknown}
}

// dueForRepair returns the resources to repair now, and those that need a permit for it.
func (r *Runner) dueForRepair(differences []handler.Difference) (free, disruptive []string) {
	now := time.Now()
	maps.DeleteFunc(r.drift.repeats, func(_ string, earlier repeat) bool { return now.Sub(earlier.nextAt) > calmAfter })
	for _, difference := range differences {
		switch {
		case !r.RepairDrift || difference.ReportOnly || now.Before(r.drift.repeats[difference.Resource].nextAt):
		case difference.Disruptive || r.Disruption != "":
			disruptive = append(disruptive, difference.Resource)
		default:
			free = append(free, difference.Resource)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(free))), slices.Compact(slices.Sorted(slices.Values(disruptive)))
}

// repair never fails the config. What it cannot correct is still reported as drift.
func (r *Runner) repair(ctx context.Context, resources []string) {
	request := r.request(r.state.LastGood, false)
	request.Cause, request.Drifted = handler.CauseDrift, resources
	_, err := r.Handler.Apply(ctx, request)
	r.recordNotes(request.Cause)
	if err == nil {
		r.Log.Info("Repaired drift", "resources", len(resources))
		r.state.Repairs += int64(len(resources))
	} else {
		r.Log.Warn("Cannot repair drift", "reason", asFailure(err).Reason, "cause", asFailure(err).Summary)
	}
	if r.drift.repeats == nil {
		r.drift.repeats = map[string]repeat{}
	}
	for _, resource := range resources {
		next := r.drift.repeats[resource]
		next.count++
		switch {
		case err == nil:
			next.failure = ""
		case next.failure == "":
			next.count, next.failure = max(next.count, promptRepairs), r.reportable(err.Error(), maxNote)
		}
		next.nextAt = time.Now()
		if extra := next.count - promptRepairs; extra >= 0 {
			next.nextAt = next.nextAt.Add(min(firstRepairWait<<min(extra, 20), maxRepairWait))
		}
		r.drift.repeats[resource] = next
	}
	// The checks may pass again.
	r.checkedAt = time.Time{}
}

// recordDrift puts the differences into the state, and sets the time of the next comparison.
func (r *Runner) recordDrift(differences []handler.Difference) {
	now := time.Now()
	r.drift.dueAt = now.Add(time.Duration(float64(r.RefreshInterval) * r.jitter))
	var listed []state.Difference
	for i, difference := range differences {
		if earlier, repaired := r.drift.repeats[difference.Resource]; repaired && !difference.ReportOnly {
			if !r.drift.needsPermit {
				r.drift.dueBy(now.Add(max(minSpacing, earlier.nextAt.Sub(now))))
			}
			switch {
			case earlier.failure != "":
				difference.Message += "; the repair failed: " + earlier.failure
			case earlier.count >= promptRepairs:
				difference.Message += "; something keeps undoing the repair, so the agent waits longer each time"
			}
		}
		switch {
		case i < v1alpha1.MaxDrift-1 || len(differences) == v1alpha1.MaxDrift:
			listed = append(listed, state.Difference{
				Resource: r.reportable(difference.Resource, v1alpha1.MaxDriftResourceBytes),
				Message:  r.reportable(difference.Message, v1alpha1.MaxDriftMessageBytes),
				Diff:     shortDiff(r.mask(difference.Diff)),
			})
		case i == v1alpha1.MaxDrift-1:
			listed = append(listed, state.Difference{Resource: "more", Message: fmt.Sprintf("%d more differences are not listed", len(differences)-i)})
		}
	}
	if !slices.Equal(listed, r.state.Drift) && now.Sub(r.drift.comparedAt) < 2*r.drift.spacing {
		r.drift.spacing = min(2*r.drift.spacing, r.RefreshInterval)
	} else {
		r.drift.spacing = minSpacing
	}
	r.state.Drift, r.state.Compared, r.drift.comparedAt = listed, true, now
}

// shortDiff keeps line breaks and tabs, and no other control character.
func shortDiff(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) || r == '\n' || r == '\t' {
			return r
		}
		return '?'
	}, strings.ToValidUTF8(text, "?"))
	if len(text) > v1alpha1.MaxDriftDiffBytes {
		const cut = "\n...\n"
		text = strings.ToValidUTF8(text[:v1alpha1.MaxDriftDiffBytes-len(cut)], "") + cut
	}
	return text
}

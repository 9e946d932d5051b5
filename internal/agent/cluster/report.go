package cluster

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// echoWait is how long the watch may take to show a report that the server has
// acknowledged. Jitter can double it. It also slows down two agents that have been
// given the same component and overwrite each other.
const echoWait = 2 * time.Second

// Reporter keeps one component's entry in the status equal to the agent's
// latest report, and writes only when the two differ.
type Reporter struct {
	client    *Client
	component string
	version   string
	// offerExtras is set until the version, the drift and the need have been sent, and again for each
	// new watch. An older server or CRD refuses or drops them, which must cause no stream of writes.
	offerExtras bool
	// offerPromise is the same for the field heartbeats. It is also set after each heartbeat,
	// because others can remove the field, unless promiseDropped says that the CRD lacks it.
	offerPromise, promiseDropped bool

	latest  atomic.Pointer[v1alpha1.ComponentStatus]
	changed signal

	pending          atomic.Bool
	writes, failures atomic.Uint64
}

// delivery is a report that the server has acknowledged.
type delivery struct {
	uid  types.UID
	sent *v1alpha1.ComponentStatus
	// stored is the report as the server stored it. Comparing with it too prevents
	// endless writes when the server normalizes a value.
	stored *v1alpha1.ComponentStatus
	// seen is what the watch showed before the write.
	seen *v1alpha1.NodeConfig
}

// Reporter returns a reporter that only registers the component until Set is called.
// It adds version to each report, if the server takes it.
func (c *Client) Reporter(component, version string) *Reporter {
	reporter := &Reporter{client: c, component: component, version: version, offerExtras: true, offerPromise: true}
	reporter.latest.Store(&v1alpha1.ComponentStatus{Name: component})
	return reporter
}

// Set replaces the report to deliver. It never blocks.
func (r *Reporter) Set(report v1alpha1.ComponentStatus) {
	previous := r.latest.Swap(&report)
	if !sameReport(previous, &report) {
		r.pending.Store(true)
		r.changed.fire()
	}
}

// Stats is a reporter's part of the metrics.
type Stats struct {
	Latest           v1alpha1.ComponentStatus
	Pending          bool
	Writes, Failures uint64
}

// Stats returns the current values. It is safe for concurrent use.
func (r *Reporter) Stats() Stats {
	return Stats{Latest: *r.latest.Load(), Pending: r.pending.Load(), Writes: r.writes.Load(), Failures: r.failures.Load()}
}

// Run delivers reports until ctx ends.
func (r *Reporter) Run(ctx context.Context) {
	backoff := NewBackoff()
	var last delivery
	var echoDeadline <-chan time.Time
	overdue := false
	rewatched, answered := r.client.rewatched.next(), r.client.heartbeatAnswered.next()
	for ctx.Err() == nil {
		newReport := r.changed.next()
		view, newView := r.client.View()
		report := r.latest.Load()

		var err error
		switch {
		case view.NodeConfig == nil:
		case r.offerExtras && r.lacksOnlyExtras(view, report):
			err = r.write(ctx, view.NodeConfig.UID, report, &last)
		case r.offerPromise && r.lacksOnlyPromise(view, report, last):
			err = r.write(ctx, view.NodeConfig.UID, restated(view.Entry(r.component), report), &last)
		case r.isDelivered(view, report, last):
			r.pending.Store(false)
			echoDeadline, overdue = nil, false
		case last.uid != view.NodeConfig.UID || !sameReport(last.sent, report):
			err = r.write(ctx, view.NodeConfig.UID, report, &last)
			echoDeadline, overdue = time.After(wait.Jitter(echoWait, 1)), false
		case overdue:
			// The watch may only be behind, so read the object before writing again.
			err = r.writeIfLost(ctx, report, &last)
			if err == nil {
				echoDeadline, overdue = nil, false
			}
		case echoDeadline == nil:
			echoDeadline = time.After(wait.Jitter(echoWait, 1))
		}
		if err != nil && ctx.Err() == nil {
			r.failures.Add(1)
			// A validation error may quote the report, which must stay out of the log.
			if apierrors.IsInvalid(err) {
				err = apierrors.NewBadRequest("the server found the report invalid")
			}
			r.client.log.Warn("Cannot deliver the report; keeping it", "component", r.component, "err", err)
			sleep(ctx, backoff.Step(), r.client.reconnected.next())
			continue
		}
		backoff = NewBackoff()

		select {
		case <-ctx.Done():
		case <-newReport:
		case <-newView:
		case <-rewatched:
			r.offerExtras, r.offerPromise, rewatched = true, true, r.client.rewatched.next()
		case <-answered:
			r.offerPromise, answered = r.offerPromise || !r.promiseDropped, r.client.heartbeatAnswered.next()
		case <-echoDeadline:
			overdue = true
		}
	}
}

// isDelivered reports whether view already has the report, so that no write is needed.
func (r *Reporter) isDelivered(view View, report *v1alpha1.ComponentStatus, last delivery) bool {
	entry := view.Entry(r.component)
	if entry == nil {
		return false
	}
	return wouldErase(entry, report) || sameReport(entry, report) || (sameReport(last.sent, report) && sameReport(last.stored, entry))
}

// wouldErase reports whether report only registers, and entry has the result of an earlier run of the agent.
func wouldErase(entry, report *v1alpha1.ComponentStatus) bool {
	registration := &v1alpha1.ComponentStatus{Name: report.Name}
	return sameResult(report, registration) && !sameResult(entry, registration)
}

func (r *Reporter) lacksOnlyPromise(view View, report *v1alpha1.ComponentStatus, last delivery) bool {
	promise := r.client.promisesHeartbeats.Load()
	watchIsBehind := last.stored != nil && last.stored.Heartbeats == promise && last.seen == view.NodeConfig
	return r.isDelivered(view, report, last) && view.Entry(r.component).Heartbeats != promise && !watchIsBehind
}

// restated returns the report to send in order to change only the promise of heartbeats.
func restated(entry, report *v1alpha1.ComponentStatus) *v1alpha1.ComponentStatus {
	if !wouldErase(entry, report) {
		return report
	}
	earlier := *entry
	earlier.LastTransitionTime, earlier.ReportedBy, earlier.LostSince = nil, "", nil
	return &earlier
}

func (r *Reporter) lacksOnlyExtras(view View, report *v1alpha1.ComponentStatus) bool {
	entry := view.Entry(r.component)
	if entry == nil {
		return false
	}
	lacksPermitFields := entry.Needs == nil && entry.ObservedPermitID == "" && (report.Needs != nil || report.ObservedPermitID != "")
	return lacksPermitFields || sameResult(entry, report) && (entry.AgentVersion != r.version || !sameDrift(entry, report))
}

func (r *Reporter) writeIfLost(ctx context.Context, report *v1alpha1.ComponentStatus, last *delivery) error {
	getCtx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	object := new(v1alpha1.NodeConfig)
	err := r.client.api.do(func(api rest.Interface) error {
		return api.Get().Resource(resource).Name(r.client.nodeName).Do(getCtx).Into(object)
	})
	if err != nil || r.isDelivered(View{NodeConfig: object}, report, *last) {
		return err
	}
	return r.write(ctx, last.uid, report, last)
}

func (r *Reporter) write(ctx context.Context, uid types.UID, report *v1alpha1.ComponentStatus, last *delivery) error {
	r.pending.Store(true)
	offered := *report
	offered.AgentVersion, offered.Heartbeats = r.version, r.client.promisesHeartbeats.Load()
	before, _ := r.client.View()
	object, err := r.apply(ctx, uid, offered)
	for statusCode(err) != 0 {
		reduced := withoutRefusedExtras(offered, err)
		if reduced == offered {
			break
		}
		if apierrors.IsInvalid(err) && reduced.Drift != offered.Drift {
			r.client.log.Warn("The server found the drift invalid; reporting without it", "component", r.component)
		}
		offered = reduced
		object, err = r.apply(ctx, uid, offered)
	}
	if err != nil {
		// The write may have succeeded, so the previous delivery may be out of date.
		*last = delivery{}
		return err
	}
	*last = delivery{uid: uid, sent: report, stored: View{NodeConfig: object}.Entry(r.component), seen: before.NodeConfig}
	r.offerExtras, r.offerPromise = false, false
	r.promiseDropped = offered.Heartbeats && last.stored != nil && !last.stored.Heartbeats
	r.writes.Add(1)
	r.pending.Store(false)
	return nil
}

// withoutRefusedExtras clears the newer fields that refusal names, so that the
// result gets through. A server that does not know a field refuses the whole report.
func withoutRefusedExtras(report v1alpha1.ComponentStatus, refusal error) v1alpha1.ComponentStatus {
	names := func(field string) bool { return strings.Contains(refusal.Error(), "]."+field) }
	if names("agentVersion") {
		report.AgentVersion = ""
	}
	if names("heartbeats") {
		report.Heartbeats = false
	}
	// Such a server serves no permit either, so the node keeps what it runs.
	if !apierrors.IsInvalid(refusal) && (names("needs") || names("observedPermitID")) {
		report.Needs, report.ObservedPermitID = nil, ""
	}
	if names("drift") || names("repairs") {
		report.Drift, report.Repairs = nil, 0
	}
	return report
}

func (r *Reporter) apply(ctx context.Context, uid types.UID, report v1alpha1.ComponentStatus) (*v1alpha1.NodeConfig, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// With the UID, the write fails if the Node has been re-created under the same name.
	patch, err := json.Marshal(v1alpha1.NodeConfig{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "NodeConfig"},
		ObjectMeta: metav1.ObjectMeta{Name: r.client.nodeName, UID: uid},
		Status:     v1alpha1.NodeConfigStatus{Components: []v1alpha1.ComponentStatus{report}},
	})
	if err != nil {
		return nil, err
	}
	object := new(v1alpha1.NodeConfig)
	return object, r.client.api.do(func(api rest.Interface) error {
		write := api.Patch(types.ApplyPatchType).Resource(resource).Name(r.client.nodeName).SubResource("status").
			Param("fieldManager", "nodeconfig-agent/"+r.component).Param("force", "true").Body(patch)
		return r.client.carrier.Report(ctx, write).Into(object)
	})
}

// sameReport compares what two reports say about the node. It ignores the agent's
// version, its promise of heartbeats, and the fields that the server adds.
func sameReport(a, b *v1alpha1.ComponentStatus) bool {
	return sameResult(a, b) && sameDrift(a, b)
}

func sameDrift(a, b *v1alpha1.ComponentStatus) bool {
	return a.Repairs == b.Repairs && (a.Drift == nil) == (b.Drift == nil) && slices.Equal(a.Differences(), b.Differences())
}

// sameResult is sameReport without the drift and the repairs.
func sameResult(a, b *v1alpha1.ComponentStatus) bool {
	if a == nil || b == nil {
		return false
	}
	own := func(report v1alpha1.ComponentStatus) v1alpha1.ComponentStatus {
		report.Details, report.LastTransitionTime, report.ReportedBy, report.AgentVersion = nil, nil, "", ""
		report.Drift, report.Repairs, report.Needs = nil, 0, nil
		report.Heartbeats, report.LostSince = false, nil
		return report
	}
	return own(*a) == own(*b) && reflect.DeepEqual(a.Needs, b.Needs) && reflect.DeepEqual(decoded(a.Details), decoded(b.Details))
}

func decoded(details *runtime.RawExtension) any {
	var value any
	if details != nil && json.Unmarshal(details.Raw, &value) != nil {
		return details.Raw
	}
	return value
}

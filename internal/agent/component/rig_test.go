package component

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/runtime"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/agent/check"
	"nodeconfig.dev/nodeconfig/internal/agent/cluster"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
)

const absent = "absent"

// fakeNode is a node, its disk and its server, in memory. A config's hash is its
// name, and the name says how it behaves: "sick" ones fail the health check, "cut"
// ones the API check, "broken" ones fail in mid-apply and "invalid" ones before it.
type fakeNode struct {
	running string
	calls   []string
	reports []v1alpha1.ComponentStatus
	logs    string

	unhealthy, apiDown, handlerDown, irreversible bool
	// needed, if set, is the only config with which the node reaches kube-apiserver.
	needed string
	output string
	// edited is drift that an apply corrects, and undoing is drift that comes back at once.
	edited, undoing bool
	differences     []handler.Difference

	disk []byte
	// removed names the other files that were deleted.
	removed []string
	// writesLeft counts down to a full disk; negative is no limit.
	writesLeft int
	// crashes has the disk and the node at each point where the agent could be killed.
	crashes []crash

	view    cluster.View
	changed chan struct{}
}

type crash struct {
	disk    []byte
	running string
}

// rig runs a Runner on a fakeNode, on the fake clock of a synctest bubble.
type rig struct {
	t       *testing.T
	options Options
	stop    func()

	mu sync.Mutex // guards fakeNode against the runner
	fakeNode
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, stop: func() {}, fakeNode: fakeNode{writesLeft: -1, changed: make(chan struct{})}}
	probe := func(prefix string, failing *bool) check.Probe {
		return func(context.Context, handler.Request) error {
			r.mu.Lock()
			defer r.mu.Unlock()
			if *failing || strings.HasPrefix(r.running, prefix) || (prefix == "cut" && r.needed != "" && r.running != r.needed) {
				return fmt.Errorf("secret text at %s", time.Now())
			}
			return nil
		}
	}
	r.options = Options{
		Name: "web", NodeName: "node", BootID: "boot-1", Fingerprint: "handler-1", ApplyOnBoot: true,
		SoakInterval: 2 * time.Second, RefreshInterval: time.Minute,
		Checks: []check.Check{
			{Name: "health", Probe: probe("sick", &r.unhealthy)},
			{Name: "apiServer", APIServer: true, Probe: probe("cut", &r.apiDown)},
		},
		Turn: NewTurn(), Rebooter: &Rebooter{}, Handler: (*rigHandler)(r), Store: (*rigDisk)(r), View: r.readView, Report: r.takeReport,
		Log: slog.New(slog.NewTextHandler((*rigLog)(r), nil)),
	}
	return r
}

func withRig(t *testing.T, test func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		defer func() {
			r.stop()
			assert.NotContains(t, r.logs, "secret", "configs and commands' output must stay out of the log")
		}()
		test(t, r)
	})
}

// start starts an agent that has received nothing from the server yet.
func (r *rig) start() {
	r.stop()
	r.view = cluster.View{}
	ctx, cancel := context.WithCancel(r.t.Context())
	runner := New(r.options)
	runner.Recover(ctx)
	var running sync.WaitGroup
	running.Go(func() { runner.Run(ctx) })
	r.stop = func() { cancel(); running.Wait() }
	synctest.Wait()
}

// startOn starts an agent that has applied hash, and clears the recorded calls and reports.
func (r *rig) startOn(hash string) {
	r.start()
	r.desire(hash, "")
	r.set(func() { r.calls, r.crashes, r.reports = nil, nil, r.reports[len(r.reports)-1:] })
}

func (r *rig) reboot() {
	r.stop()
	r.running = ""
	r.options.BootID += "+"
	r.start()
}

func (r *rig) desire(hash, attemptID string) {
	component := v1alpha1.Component{Name: "web", State: v1alpha1.ComponentAbsent, Hash: hash, AttemptID: attemptID}
	if hash != absent {
		component.State = v1alpha1.ComponentPresent
		component.Config = &runtime.RawExtension{Raw: fmt.Appendf(nil, `{"secret":%q}`, hash)}
	}
	r.serve(component)
}

func (r *rig) serve(components ...v1alpha1.Component) {
	r.set(func() {
		r.view = cluster.View{Synced: true, NodeConfig: &v1alpha1.NodeConfig{Spec: v1alpha1.NodeConfigSpec{Components: components}}}
		close(r.changed)
		r.changed = make(chan struct{})
	})
}

// set changes the fakeNode, and returns once the runner has nothing left to do.
func (r *rig) set(change func()) {
	r.mu.Lock()
	change()
	r.mu.Unlock()
	synctest.Wait()
}

// advance moves the fake clock. The race detector sees no ordering in a sleep, so
// advance first takes the lock. That orders the test's earlier reads before the
// writes of the runner's timers.
func (r *rig) advance(d time.Duration) {
	r.set(func() {})
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) latest() v1alpha1.ComponentStatus { return r.reports[len(r.reports)-1] }

// summary is the latest report in short: result, hash@attempt, applied hash, reason.
func (r *rig) summary() string {
	s := r.latest()
	return strings.TrimSpace(fmt.Sprintf("%s %s@%s runs=%s %s", s.Result, s.ObservedHash, s.ObservedAttemptID, s.AppliedHash, s.Reason))
}

func (r *rig) readView() (cluster.View, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.view, r.changed
}

func (r *rig) takeReport(report v1alpha1.ComponentStatus) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.reports) == 0 || !reflect.DeepEqual(report, r.latest()) {
		r.reports = append(r.reports, report)
	}
	if report.AppliedHash != "" && report.BootID == r.options.BootID && r.options.ApplyOnBoot {
		assert.Equal(r.t, strings.TrimPrefix(report.AppliedHash, absent), r.running, "a report must not run ahead of the node")
	}
}

type rigHandler rig

func (h *rigHandler) Reversible() bool { return !h.irreversible }

func (h *rigHandler) Apply(_ context.Context, request handler.Request) ([]byte, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls = append(h.calls, "apply "+request.Hash)
	failure := &handler.Failure{Reason: handler.ReasonApplyFailed, Summary: "it failed", Cause: errors.New(string(request.Config))}
	failure.Untouched = h.handlerDown || strings.HasPrefix(request.Hash, "invalid")
	if failure.Untouched {
		return nil, failure
	}
	h.running, h.edited = request.Hash, false
	h.crashes = append(h.crashes, crash{h.disk, h.running})
	if strings.Contains(request.Hash, "broken") {
		return nil, failure
	}
	return []byte(h.output), nil
}

func (h *rigHandler) Remove(_ context.Context, request handler.Request) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls = append(h.calls, "remove "+request.Hash)
	if h.handlerDown {
		return &handler.Failure{Reason: handler.ReasonRemoveFailed, Summary: "it failed"}
	}
	h.running = ""
	h.crashes = append(h.crashes, crash{h.disk, h.running})
	return nil
}

type rigDiscoverer struct{ *rigHandler }

func (h rigDiscoverer) Discover(context.Context, handler.Request) ([]byte, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.handlerDown {
		return nil, fmt.Errorf("secret text at %s", time.Now())
	}
	return []byte(h.output), nil
}

type rigDisk rig

func (d *rigDisk) Read(_ string, value any) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.disk == nil {
		return nil
	}
	return json.Unmarshal(d.disk, value)
}

func (d *rigDisk) Write(_ string, value any) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.writesLeft == 0 {
		return errors.New("no space left on device")
	}
	d.writesLeft--
	d.disk, err = json.Marshal(value)
	d.crashes = append(d.crashes, crash{d.disk, d.running})
	return err
}

func (d *rigDisk) Remove(name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.removed = append(d.removed, name)
	return nil
}

type rigLog rig

func (l *rigLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.logs += string(line)
	return len(line), nil
}

package records

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/fleet/rendering"
	"nodeconfig.dev/nodeconfig/internal/history"
	"nodeconfig.dev/nodeconfig/internal/rollout"
)

// rig is a store of records and a view of one node, on virtual time. It is for the
// races that a real control plane cannot be made to show.
type rig struct {
	Client
	t *testing.T

	mu      sync.Mutex
	records []statev1alpha1.HistoryRecord
	node    *rendering.Object
	writers []*Writer
	// loseAnswer makes the next write fail after it has been stored.
	loseAnswer bool
}

func (r *rig) List(context.Context, metav1.ListOptions) (*statev1alpha1.HistoryRecordList, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return &statev1alpha1.HistoryRecordList{Items: slices.Clone(r.records)}, nil
}

func (r *rig) find(name string) int {
	return slices.IndexFunc(r.records, func(record statev1alpha1.HistoryRecord) bool { return record.Name == name })
}

func (r *rig) Get(_ context.Context, name string, _ metav1.GetOptions) (*statev1alpha1.HistoryRecord, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.records[r.find(name)].DeepCopy(), nil
}

func (r *rig) Create(_ context.Context, record *statev1alpha1.HistoryRecord, _ metav1.CreateOptions) (*statev1alpha1.HistoryRecord, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.find(record.Name) >= 0 {
		return nil, apierrors.NewAlreadyExists(statev1alpha1.Resource("historyrecords"), record.Name)
	}
	r.records = append(r.records, *record.DeepCopy())
	if r.loseAnswer {
		r.loseAnswer = false
		return nil, errors.New("connection reset")
	}
	return record, nil
}

func (*rig) CatchUp(context.Context) error { return nil }

func (r *rig) Objects() []*rendering.Object {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.node == nil {
		return nil
	}
	return []*rendering.Object{r.node}
}

// lead starts a term, and returns the function that ends it.
func (r *rig) lead(changing bool) (stop func()) {
	w := NewWriter(r, r, Options{
		Limits: history.Limits{Retention: time.Hour, MaxBytes: 1 << 20}, Changing: func(string) bool { return changing }, Stored: func() {},
	})
	r.writers = append(r.writers, w)
	ctx, cancel := context.WithCancel(r.t.Context())
	var group wait.Group
	group.StartWithContext(ctx, w.Run)
	synctest.Wait()
	return func() {
		cancel()
		group.Wait()
	}
}

// report has the node apply each hash in turn.
func (r *rig) report(hashes ...string) {
	for _, hash := range hashes {
		report := &statev1alpha1.NodeReport{}
		report.Spec.Components = []nodeconfigv1alpha1.ComponentStatus{{Name: "net", Result: nodeconfigv1alpha1.ResultApplied, ObservedHash: hash}}
		var old *statev1alpha1.NodeReportSpec
		if r.node != nil {
			old = &r.node.Report.Spec
		}
		report.Spec.Changes = history.Stamp(old, report.Spec.Components, time.Now().Unix())
		node := &rendering.Object{Inputs: rendering.Inputs{Node: rollout.NodeFrom(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}), Report: report}}
		r.mu.Lock()
		r.node = node
		r.mu.Unlock()
		for _, w := range r.writers {
			w.Notice(map[string]*rendering.Object{"n": node})
		}
	}
	synctest.Wait()
}

// hashesAfter lets virtual time go by, and returns the hashes in the records.
func (r *rig) hashesAfter(d time.Duration) (hashes []string) {
	<-time.After(d)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, record := range r.records {
		changes, err := history.Decode(&record)
		require.NoError(r.t, err)
		for _, change := range changes {
			hashes = append(hashes, change.Hash)
		}
	}
	return hashes
}

func TestWriteWhoseAnswerIsLostIsNotRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, loseAnswer: true}
		defer r.lead(false)()
		r.report("a")
		require.Equal(t, []string{"a"}, r.hashesAfter(2*time.Second))
		r.report("b", "c")
		assert.Equal(t, []string{"a", "b", "c"}, r.hashesAfter(time.Minute))
	})
}

func TestTwoLeadersRecordEachChangeOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t}
		stopPrompt := r.lead(false)
		defer r.lead(true)()
		r.report("a", "b")
		require.Equal(t, []string{"a", "b"}, r.hashesAfter(time.Minute))
		stopPrompt()
		r.report("c", "d")
		assert.Equal(t, []string{"a", "b", "c", "d"}, r.hashesAfter(time.Minute))
	})
}

func TestEndOfATermWritesOnlyWhatWouldBeLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t}
		stop := r.lead(true)
		r.report("a")
		stop()
		require.Empty(t, r.hashesAfter(0))

		stop = r.lead(true)
		r.report("b")
		stop()
		assert.Equal(t, []string{"a", "b"}, r.hashesAfter(0))
	})
}

package component

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/apis/nodeconfig/validation"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
)

// rigDiffer finds the node's extra differences, and one more if it is edited.
type rigDiffer struct{ *rigHandler }

func (h rigDiffer) Diff(_ context.Context, request handler.Request) ([]handler.Difference, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.edited || h.undoing || h.running != request.Hash {
		return append([]handler.Difference{{Resource: "file:/a", Message: "content differs"}}, h.differences...), nil
	}
	return h.differences, nil
}

type rigFiles chan struct{}

func (rigFiles) Watch([]string)             {}
func (f rigFiles) Touched() <-chan struct{} { return f }

func (r *rig) compareDrift(repair bool) rigFiles {
	files := make(rigFiles)
	r.options.Handler, r.options.Files = rigDiffer{(*rigHandler)(r)}, files
	r.options.Compares, r.options.ReportDrift, r.options.RepairDrift = true, true, repair
	return files
}

func (r *rig) drift() []v1alpha1.Difference { return new(r.latest()).Differences() }

func TestReportListsDriftAndChangesNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.compareDrift(false)
		r.startOn("a")
		require.NotNil(t, r.latest().Drift)
		r.set(func() { r.edited = true })
		r.advance(time.Hour)
		r.start()
		r.desire("a", "")
		assert.Empty(t, r.calls)
		assert.Equal(t, "Applied a@ runs=a", r.summary())
		assert.Equal(t, []v1alpha1.Difference{{Resource: "file:/a", Message: "content differs"}}, r.drift())
		assert.Len(t, r.reports, 2)
	})
}

func TestRepairFollowsAnEditSoonAndIsCounted(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		files := r.compareDrift(true)
		r.startOn("a")
		r.serve(v1alpha1.Component{Name: "web", State: v1alpha1.ComponentBlocked})
		r.set(func() { r.edited = true })
		files <- struct{}{}
		r.advance(2 * time.Second)
		assert.Equal(t, []string{"apply a"}, r.calls)
		assert.Empty(t, r.drift())
		assert.EqualValues(t, 1, r.latest().Repairs)
	})
}

func TestObservedDifferenceIsNeverRepaired(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.compareDrift(true)
		r.differences = []handler.Difference{{Resource: "file:/b", ReportOnly: true}}
		r.startOn("a")
		assert.Len(t, r.drift(), 1, "the first report has it")
		r.advance(time.Hour)
		assert.Empty(t, r.calls)
	})
}

func TestRepairBacksOffAndSaysWhy(t *testing.T) {
	for want, cause := range map[string]func(*rig){
		"something keeps undoing the repair": func(r *rig) { r.undoing = true },
		"the repair failed: it failed":       func(r *rig) { r.edited, r.handlerDown = true, true },
	} {
		withRig(t, func(t *testing.T, r *rig) {
			r.compareDrift(true)
			r.startOn("a")
			r.set(func() { cause(r) })
			r.advance(time.Hour)
			assert.InDelta(t, 11, len(r.calls), 3)
			assert.Contains(t, r.drift()[0].Message, want)
			assert.Equal(t, "Applied a@ runs=a", r.summary())

			r.set(func() { r.undoing, r.handlerDown = false, false })
			r.advance(time.Hour)
			assert.Empty(t, r.drift())
		})
	}
}

func TestFileThatKeepsChangingCausesFewReports(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		files := r.compareDrift(false)
		r.startOn("a")
		for i := range 600 {
			r.set(func() { r.differences = []handler.Difference{{Resource: "file:/b", Diff: fmt.Sprint(i)}} })
			files <- struct{}{}
			r.advance(time.Second)
		}
		assert.InDelta(t, 16, len(r.reports), 4)
	})
}

func TestAnyDriftFitsAReport(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.compareDrift(false)
		long := strings.Repeat("é\x1b\xff\n", 2000)
		for range 50 {
			r.differences = append(r.differences, handler.Difference{Resource: long, Message: long, Diff: long})
		}
		r.startOn("a")
		assert.Empty(t, validation.ValidateStatus(&v1alpha1.NodeConfigStatus{Components: r.reports}, field.NewPath("status")))
		require.Len(t, r.drift(), v1alpha1.MaxDrift)
		assert.NotContains(t, r.drift()[0].Diff, "\x1b")
		assert.Equal(t, "31 more differences are not listed", r.drift()[v1alpha1.MaxDrift-1].Message)
	})
}

// slowHandler calls during in the middle of each apply.
type slowHandler struct {
	handler.Handler
	during func()
}

func (h slowHandler) Apply(ctx context.Context, request handler.Request) ([]byte, error) {
	h.during()
	return h.Handler.Apply(ctx, request)
}

func TestChangesOfTwoComponentsDoNotOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turn := NewTurn()
		var changing sync.Mutex
		rigs := []*rig{newRig(t), newRig(t)}
		for _, r := range rigs {
			r.options.Turn = turn
			r.options.Handler = slowHandler{r.options.Handler, func() {
				if assert.True(t, changing.TryLock()) {
					time.Sleep(time.Second)
					changing.Unlock()
				}
			}}
			r.start()
			defer func() { r.stop() }()
			r.desire("sick", "1")
		}
		for _, r := range rigs {
			r.advance(time.Minute)
			assert.Contains(t, r.summary(), "HealthCheckFailed")
		}
	})
}

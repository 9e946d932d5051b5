package inputs

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
	"nodeconfig.dev/nodeconfig/internal/tolerant"
)

type recorder []Batch

func (r *recorder) Commit(batch Batch) { *r = append(*r, batch) }

func node(name, resourceVersion string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: resourceVersion}}
}

func decode[T runtime.Object](t *testing.T, into T, document string) T {
	require.NoError(t, tolerant.Unmarshal([]byte(document), into))
	return into
}

func TestListDeliversOnlyWhatChangedDuringTheGap(t *testing.T) {
	var batches recorder
	s := store{t.Context(), newStream(nodeStream, "nodes", nodeKind{}, &batches)}
	require.NoError(t, s.Replace([]any{node("kept", "1"), node("changed", "2"), node("deleted", "3")}, "5"))
	require.NoError(t, s.Replace([]any{node("kept", "1"), node("changed", "2"), node("deleted", "3")}, "7"))
	require.Len(t, batches, 1, "a list with nothing new")

	require.NoError(t, s.Replace([]any{node("kept", "1"), node("changed", "8")}, "9"))
	last := batches[1]
	assert.Equal(t, map[string]*corev1.Node{"changed": node("changed", "8"), "deleted": nil}, last.Nodes)
	assert.ElementsMatch(t, []uint64{2, 3}, last.Removed)
	assert.Equal(t, []uint64{8}, last.Added)
	assert.True(t, last.Listed)
}

func TestWaiterReturnsOnceTheSinkHasItsVersion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStream(nodeStream, "nodes", nodeKind{}, &recorder{})
		var returned atomic.Bool
		go func() { returned.Store(s.awaitVersion(t.Context(), "4") == nil) }()
		for version, want := range []bool{false, false, false, true} {
			require.NoError(t, store{t.Context(), s}.Update(node("a", fmt.Sprint(version+1))))
			synctest.Wait()
			assert.Equal(t, want, returned.Load())
		}
	})
}

func TestUndecodableReportIsEmptyButCanBeReplaced(t *testing.T) {
	var batches recorder
	report := decode(t, &statev1alpha1.NodeReport{}, `{"metadata":{"name":"uid","resourceVersion":"3"},
		"spec":{"nodeName":"a","components":[{"name":"net","lastTransitionTime":"yesterday"}]}}`)
	require.NoError(t, store{t.Context(), newStream(reportStream, "nodereports", reportKind{}, &batches)}.Update(report))
	assert.Equal(t, statev1alpha1.NodeReportSpec{NodeName: "a"}, batches[0].Reports["uid"].Spec)
	assert.Equal(t, "3", batches[0].Reports["uid"].ResourceVersion)
}

// revisions answers from a map, and counts the requests.
type revisions struct {
	stored map[string]*statev1alpha1.ConfigRevision
	gets   atomic.Int32
}

func (r *revisions) Get(_ context.Context, name string, _ metav1.GetOptions) (*statev1alpha1.ConfigRevision, error) {
	r.gets.Add(1)
	if revision := r.stored[name]; revision != nil {
		return revision, nil
	}
	return nil, apierrors.NewNotFound(schema.GroupResource{}, name)
}

func TestReleaseComesWithItsRevisionsAndUndecodableOnesAreMissing(t *testing.T) {
	content := configv1alpha1.Content{Component: "net", Config: &runtime.RawExtension{Raw: []byte(`{}`)}}
	good, bad := render.RevisionName("good", content), render.RevisionName("bad", content)
	source := &revisions{stored: map[string]*statev1alpha1.ConfigRevision{
		good: {ObjectMeta: metav1.ObjectMeta{Name: good}, Spec: statev1alpha1.ConfigRevisionSpec{ConfigName: "good", Content: content}},
		bad: decode(t, &statev1alpha1.ConfigRevision{},
			`{"metadata":{"name":"`+bad+`"},"spec":{"configName":"bad","component":"net","config":{},"priority":9999999999}}`),
	}}
	var batches recorder
	s := store{t.Context(), newStream(releaseStream, "componentreleases", newReleaseResolver(source), &batches)}
	release := func(version int, more string) *statev1alpha1.ComponentRelease {
		return decode(t, &statev1alpha1.ComponentRelease{}, fmt.Sprintf(
			`{"metadata":{"name":"net","resourceVersion":"%d"},"spec":{"stable":{"good":%q,"bad":%q,"gone":"gone-1"}%s}}`, version, good, bad, more))
	}
	require.NoError(t, s.Update(release(1, "")))
	require.NoError(t, s.Update(release(2, "")))
	assert.Equal(t, []string{bad, "gone-1"}, batches[1].Releases["net"].Missing())
	assert.EqualValues(t, 5, source.gets.Load(), "a revision that was found is fetched once")

	require.NoError(t, s.Update(release(3, `,"rollouts":[{"affected":9999999999}]`)))
	assert.Nil(t, batches[2].Releases["net"].Release)
	assert.NotNil(t, batches[2].Releases["net"].Stored)
}

func TestCallersShareOnlyARunThatBeganAfterTheirCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f sharedRuns
		var runs atomic.Int32
		run := func() error {
			n := runs.Add(1)
			<-time.After(time.Second)
			return fmt.Errorf("run %d", n)
		}
		var group sync.WaitGroup
		group.Go(func() { assert.EqualError(t, f.join(run).wait(t.Context()), "run 1") })
		synctest.Wait()
		for range 10 {
			group.Go(func() { assert.EqualError(t, f.join(run).wait(t.Context()), "run 2") })
		}
		group.Wait()
	})
}

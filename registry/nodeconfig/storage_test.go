package nodeconfig

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/fleet/watchcache"
)

func TestSelectorsAreHonouredOrRefused(t *testing.T) {
	byName, err := selection(&internalversion.ListOptions{
		FieldSelector: fields.ParseSelectorOrDie("metadata.name=a"), LabelSelector: labels.SelectorFromSet(labels.Set{"role": "x"}),
	})
	require.NoError(t, err)
	assert.Equal(t, "a", byName.Name)
	assert.True(t, byName.Matches("a", labels.Set{"role": "x"}))
	assert.False(t, byName.Matches("a", labels.Set{"role": "y"}))
	assert.False(t, byName.Matches("b", labels.Set{"role": "x"}))

	others, err := selection(&internalversion.ListOptions{FieldSelector: fields.ParseSelectorOrDie("metadata.name!=a")})
	require.NoError(t, err)
	assert.Empty(t, others.Name)
	assert.False(t, others.Matches("a", labels.Set{}))

	for _, options := range []internalversion.ListOptions{
		{FieldSelector: fields.ParseSelectorOrDie("metadata.name=a,spec.x=1")},
		{ShardSelector: "any"},
		{Continue: "token", ResourceVersion: "v1.x"},
	} {
		_, err := (&storage{}).List(t.Context(), &options)
		assert.True(t, apierrors.IsBadRequest(err), "%+v: %v", options, err)
	}
}

// watchRecorder keeps the start of the last watch.
type watchRecorder struct {
	reader
	start watchcache.Start
}

func (r *watchRecorder) Watch(_ context.Context, _ watchcache.Selection, start watchcache.Start) (watch.Interface, error) {
	r.start = start
	return watch.NewEmptyWatch(), nil
}

func TestWatchSendsInitialEventsAsKubeAPIServerDoes(t *testing.T) {
	for _, test := range []struct {
		options internalversion.ListOptions
		want    bool
	}{
		{internalversion.ListOptions{}, true},
		{internalversion.ListOptions{ResourceVersion: "0"}, true},
		{internalversion.ListOptions{ResourceVersion: "v1.x"}, false},
		{internalversion.ListOptions{ResourceVersion: "v1.x", SendInitialEvents: new(true)}, true},
		{internalversion.ListOptions{SendInitialEvents: new(false)}, false},
	} {
		recorder := &watchRecorder{}
		_, err := (&storage{getter{reader: recorder}}).Watch(t.Context(), &test.options)
		require.NoError(t, err)
		assert.Equal(t, test.want, recorder.start.InitialEvents, "%+v", test.options)
	}
}

func TestTableRowIsOneShortLine(t *testing.T) {
	config := &v1alpha1.NodeConfig{
		Spec: v1alpha1.NodeConfigSpec{Components: []v1alpha1.Component{
			{Name: "dns", State: v1alpha1.ComponentAbsent},
			{Name: "net", State: v1alpha1.ComponentBlocked, Sources: []v1alpha1.Source{{Name: "a"}, {Name: "b"}, {Name: "c"}, {Name: "d"}, {Name: "e"}, {Name: "f"}}},
		}},
		Status: v1alpha1.NodeConfigStatus{Conditions: []metav1.Condition{{Type: "Ready", Message: "one\n\x1b[2Jtwo" + strings.Repeat("!", 200)}}},
	}
	cells := row(config, 0).Cells
	assert.Equal(t, []any{"net=a,b,c,d,+2", "net=<blocked>"}, cells[5:7])
	assert.Equal(t, "one  [2Jtwo"+strings.Repeat("!", 106)+"...", cells[7])
}

package nodeconfig

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/registry/rest"
	"pgregory.net/rapid"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/fleet/reports"
)

// withLargestDrift adds drift at every limit, in a character that takes six bytes to store.
func withLargestDrift(entry report) report {
	var differences []v1alpha1.Difference
	for i := range v1alpha1.MaxDrift {
		differences = append(differences, v1alpha1.Difference{
			Resource: fmt.Sprint(i%10) + strings.Repeat("<", v1alpha1.MaxDriftResourceBytes-1),
			Message:  strings.Repeat("<", v1alpha1.MaxDriftMessageBytes),
			Diff:     strings.Repeat("<", v1alpha1.MaxDriftDiffBytes),
		})
	}
	entry.SetDifferences(differences)
	return entry
}

func TestShortenedDriftFitsAndDoesNotDependOnEarlierShortening(t *testing.T) {
	text := rapid.StringOfN(rapid.RuneFrom([]rune("a<é\n")), 0, 100, -1)
	difference := rapid.Custom(func(t *rapid.T) v1alpha1.Difference {
		return v1alpha1.Difference{Resource: "r" + text.Draw(t, "resource"), Message: text.Draw(t, "message"), Diff: text.Draw(t, "diff")}
	})
	rapid.Check(t, func(t *rapid.T) {
		differences := rapid.SliceOfN(difference, 1, v1alpha1.MaxDrift).Draw(t, "differences")
		larger := rapid.IntRange(0, 3000).Draw(t, "larger")
		room := rapid.IntRange(-1, larger).Draw(t, "room")
		kept := shortened(differences, room)
		encoded, err := json.Marshal(kept)
		require.NoError(t, err)
		require.NotEmpty(t, kept)
		require.LessOrEqual(t, len(kept), len(differences))
		require.LessOrEqual(t, len(encoded), max(room, differenceSize(omitted))+1)
		require.Equal(t, kept, shortened(shortened(differences, larger), room))
	})
}

func TestDiffsAreLeftOutBeforeDifferences(t *testing.T) {
	sent := withLargestDrift(applied)
	result, err := storeWith().patch(t.Context(), set(sent))
	require.NoError(t, err)
	kept := find(result, "net").Differences()
	require.Len(t, kept, v1alpha1.MaxDrift)
	assert.Equal(t, sent.Differences()[0], kept[0])
	assert.Empty(t, kept[v1alpha1.MaxDrift-1].Diff)
	assert.Equal(t, sent.Differences()[v1alpha1.MaxDrift-1].Resource, kept[v1alpha1.MaxDrift-1].Resource)
}

func TestDriftGivesWayToAnotherAgentsDetails(t *testing.T) {
	store := storeWith(append(escaped(9), withLargestDrift(applied))...)
	result, err := store.patch(t.Context(), set(escaped(10)[9]))
	require.NoError(t, err)
	kept := find(result, "net")
	assert.Equal(t, omitted, kept.Differences()[len(kept.Differences())-1])
	assert.Equal(t, "earlier", kept.ReportedBy)
}

func TestNodePastTheLimitTakesItsFirstReportWithDrift(t *testing.T) {
	own := func(fields string) func(*v1alpha1.NodeConfig) {
		return func(config *v1alpha1.NodeConfig) {
			entry := metav1.ManagedFieldsEntry{Manager: "m", Operation: metav1.ManagedFieldsOperationApply, FieldsV1: &metav1.FieldsV1{}}
			entry.FieldsV1.SetRawBytes([]byte(`{"f:status":{"f:components":{"k:{\"name\":\"net\"}":{` + fields + `}}}}`))
			config.ManagedFields = []metav1.ManagedFieldsEntry{entry}
		}
	}
	store := storeWith(append(escaped(12), applied)...)
	own(`"f:name":{},"f:result":{}`)(store.latest.NodeConfig)
	result, err := store.patch(t.Context(), func(config *v1alpha1.NodeConfig) {
		set(withLargestDrift(failed))(config)
		find(config, "net").Details = applied.Details
		own(`"f:drift":{},"f:name":{},"f:repairs":{},"f:result":{}`)(config)
	})
	require.NoError(t, err)
	assert.Equal(t, v1alpha1.ResultFailed, find(result, "net").Result)
	assert.Equal(t, []v1alpha1.Difference{omitted}, find(result, "net").Differences())
}

// smallStore is the store of a cluster whose etcd takes less than the default.
type smallStore struct {
	*laggingStore
	maxBytes int
}

func (s smallStore) Write(ctx context.Context, current reports.Current, updated *v1alpha1.NodeConfig) (*v1alpha1.NodeConfig, error) {
	if encoded, _ := json.Marshal(updated); len(encoded) > s.maxBytes {
		return nil, apierrors.NewRequestEntityTooLargeError("too large")
	}
	return s.laggingStore.Write(ctx, current, updated)
}

func TestResultIsStoredWithoutDriftThatEtcdRefuses(t *testing.T) {
	update := func(maxBytes int) (*v1alpha1.NodeConfig, error) {
		sent := &v1alpha1.NodeConfig{Status: v1alpha1.NodeConfigStatus{Components: []report{withLargestDrift(failed)}}}
		storage := &statusStorage{store: smallStore{storeWith(), maxBytes}}
		result, _, err := storage.Update(t.Context(), "n", rest.DefaultUpdatedObjectInfo(sent), nil, nil, false, &metav1.UpdateOptions{})
		config, _ := result.(*v1alpha1.NodeConfig)
		return config, err
	}
	result, err := update(1000)
	require.NoError(t, err)
	assert.Equal(t, v1alpha1.ResultFailed, find(result, "net").Result)
	assert.Equal(t, []v1alpha1.Difference{omitted}, find(result, "net").Differences())

	_, err = update(10)
	assert.True(t, apierrors.IsRequestEntityTooLargeError(err), "%v", err)
}

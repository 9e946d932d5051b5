package plugin

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/history"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/display"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
	"nodeconfig.dev/nodeconfig/internal/render"
)

func contentOf(config string) configv1alpha1.Content {
	return configv1alpha1.Content{Component: "network", Config: &runtime.RawExtension{Raw: []byte(config)}}
}

func TestNodeHistoryShowsEveryKindOfEntry(t *testing.T) {
	const start, hour = 1772355600, 3600
	source := render.Compile("base", contentOf(`{"mtu":1500}`))
	good, revisions := render.Render([]*render.Source{source}, &render.Node{}).Hash, []string{source.Revision}
	var periods []history.Period
	for i, change := range []*history.Change{
		{State: history.State{Result: history.Failed, Reason: "ApplyFailed", Hash: "bad"}, Revisions: []string{"base-bad", "rack-7"}},
		{State: history.State{Result: history.Applied, Hash: good, Running: good}, Revisions: revisions, RunningRevisions: revisions},
		{State: history.State{Result: history.Failed, Reason: "HealthCheckFailed", Hash: "bad", Running: good}, RunningRevisions: revisions},
		nil,
		{State: history.State{Result: history.Applied, Hash: "stray", Running: "stray"}},
		{State: history.State{Result: history.Applied, Hash: render.AbsentHash, Running: render.AbsentHash}},
		{State: history.State{Result: history.Unreported}},
		{State: history.State{Result: history.NodeDeleted}},
	} {
		periods = append(periods, history.Period{From: start + int64(i)*hour, Until: start + int64(i+1)*hour, Change: change})
		if change != nil {
			change.Since = periods[i].From
		}
	}
	h := model.NodeHistoryOf("worker-1", false, history.Timeline{Components: map[string][]history.Period{"network": periods}, PrunedBefore: start},
		map[string]history.Edits{source.Revision: {{ChangeCause: "First\nversion"}}, "rack-7": nil})
	golden(t, "history", func(out *terminal.Printer) { display.NodeHistory(out, h) })
	golden(t, "history-at", func(out *terminal.Printer) {
		for i := -1; i < len(periods); i++ {
			past := h.At(time.Unix(start+int64(i)*hour, 0), h.Components())
			if c := &past.Components[0]; c.NeedsRendering() {
				c.Render([]*render.Source{source}, model.PresentInputs{})
			}
			out.Gap()
			display.PastNode(out, past)
		}
	})
}

func TestPastConfigIsShownOnlyWithItsRecordedHash(t *testing.T) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{UID: "uid"}}
	for want, test := range map[model.UnavailableReason]struct {
		config string
		inputs model.PresentInputs
	}{
		model.UnavailableHashMismatch:  {`{"n":1}`, model.PresentInputs{Node: node}},
		model.UnavailableInputsChanged: {`{"n":{"$cel":"size(pods)"}}`, model.PresentInputs{Node: node}},
		model.UnavailableInputsNotKept: {`{"n":{"$cel":"size(pods)"}}`, model.PresentInputs{Node: node, PodsErr: errors.New("forbidden")}},
	} {
		past := model.PastConfig{Entry: &model.HistoryEntry{NodeUID: "uid", Running: &model.RecordedConfig{Hash: "another"}}}
		past.Render([]*render.Source{render.Compile("base", contentOf(test.config))}, test.inputs)
		assert.Nil(t, past.Config)
		require.NotNil(t, past.Unavailable)
		assert.Equal(t, want, past.Unavailable.Reason)
	}
}

func TestRevisionIsComparedWithTheOneThatItReplaced(t *testing.T) {
	h := &model.History{Revisions: []model.Revision{
		{Number: 1, Name: "by-older-server", Spec: contentOf(`{"mtu":1500}`)},
		{Number: 2, Name: "next", Spec: contentOf(`{"mtu":9000,"id":9007199254740993}`)},
		{Number: 4, Name: "after-pruned", Spec: contentOf(`{"motd":"a\nb\n"}`), Edits: history.Edits{{From: "pruned"}}},
		{Number: 5, Name: "rotated", Spec: contentOf(`{"motd":"a\nb\n"}`), Pins: render.Pins{"login": "1f"}, Edits: history.Edits{{From: "after-pruned"}}},
	}}
	require.NoError(t, h.AddDiffs())
	golden(t, "rollout-history-diffs", func(out *terminal.Printer) { display.RevisionDiffs(out, h) })
}

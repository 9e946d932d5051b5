package quickapply

import (
	"encoding/json"
	"errors"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	openapinamer "k8s.io/apiserver/pkg/endpoints/openapi"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/kube-openapi/pkg/builder3"
	"pgregory.net/rapid"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/yaml"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/generated/openapi"
)

func TestMain(m *testing.M) {
	// The command line is parsed later, and may ask for another seed.
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var kind = v1alpha1.SchemeGroupVersion.WithKind("NodeConfig")

// newFieldManager returns the one that k8s.io/apiserver makes for nodeconfigs/status.
func newFieldManager(t testing.TB) *managedfields.FieldManager {
	scheme := runtime.NewScheme()
	require.NoError(t, v1alpha1.AddToScheme(scheme))
	config := genericapiserver.DefaultOpenAPIV3Config(openapi.GetOpenAPIDefinitions, openapinamer.NewDefinitionNamer(scheme))
	models, err := builder3.BuildOpenAPIDefinitionsForResources(config, v1alpha1.NodeConfig{}.OpenAPIModelName())
	require.NoError(t, err)
	converter, err := managedfields.NewTypeConverter(models, false)
	require.NoError(t, err)
	reset := fieldpath.NewExcludeFilterSetMap(map[fieldpath.APIVersion]*fieldpath.Set{fieldpath.APIVersion(kind.GroupVersion().String()): fieldpath.NewSet(
		fieldpath.MakePathOrDie("metadata"), fieldpath.MakePathOrDie("spec"), fieldpath.MakePathOrDie("status", "conditions"),
	)})
	manager, err := managedfields.NewDefaultFieldManager(converter, runtime.UnsafeObjectConvertor(scheme), scheme, scheme, kind, kind.GroupVersion(), "status", reset)
	require.NoError(t, err)
	return manager
}

func bodyOf(t require.TestingT, uid types.UID, entries ...v1alpha1.ComponentStatus) []byte {
	body, err := json.Marshal(v1alpha1.NodeConfig{
		TypeMeta:   metav1.TypeMeta{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: "n", UID: uid}, Status: v1alpha1.NodeConfigStatus{Components: entries},
	})
	require.NoError(t, err)
	return body
}

func genericApply(generic *managedfields.FieldManager, live *v1alpha1.NodeConfig, body []byte, manager string, force bool) (*v1alpha1.NodeConfig, error) {
	patch := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(body, &patch.Object); err != nil {
		return nil, err
	}
	result, err := generic.Apply(live.DeepCopy(), patch, manager, force)
	if err != nil {
		return nil, err
	}
	return result.(*v1alpha1.NodeConfig), nil
}

func emptyNodeConfig() *v1alpha1.NodeConfig {
	return &v1alpha1.NodeConfig{ObjectMeta: metav1.ObjectMeta{Name: "n", UID: "uid"}}
}

func drawEntry(t *rapid.T, name string) v1alpha1.ComponentStatus {
	text := func(label string) string {
		return rapid.SampledFrom([]string{"", "", "a", "a", "b", "no", "0123", `<"x": {y}> \ #`, "\x01\n"}).Draw(t, label)
	}
	entry := v1alpha1.ComponentStatus{
		Name: name, ObservedHash: text("hash"), ObservedAttemptID: text("attempt"), Message: text("message"), AgentVersion: text("version"),
		Repairs: rapid.SampledFrom([]int64{0, 0, 1, 1 << 40}).Draw(t, "repairs"), Heartbeats: rapid.Bool().Draw(t, "heartbeats"),
	}
	switch rapid.IntRange(0, 30).Draw(t, "extra") {
	case 10, 11, 12:
		entry.SetDifferences(nil)
	case 13, 14, 15:
		entry.SetDifferences([]v1alpha1.Difference{{Resource: "file:/a", Message: text("difference")}})
	case 16:
		entry.Details = &runtime.RawExtension{Raw: []byte(rapid.SampledFrom([]string{`{}`, `{"a":1}`, `{"a":{"b":2}}`}).Draw(t, "details"))}
	case 17:
		entry.Needs = &v1alpha1.Need{Hash: "a", Disruption: v1alpha1.DisruptionDrain}
	case 18:
		entry.Message = "\u0085é"
	case 19:
		entry.ReportedBy = "someone else"
	}
	return entry
}

// longAgo is the time of every earlier write, so that a comparison shows which write is the latest.
var longAgo = metav1.NewTime(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC))

// outcome is what a status write uses of an object.
func outcome(t require.TestingT, config *v1alpha1.NodeConfig) string {
	managers := slices.Clone(config.ManagedFields)
	for i := range managers {
		if !managers[i].Time.Equal(&longAgo) {
			managers[i].Time = nil
		}
	}
	text, err := json.Marshal(v1alpha1.NodeConfig{ObjectMeta: metav1.ObjectMeta{Name: config.Name, UID: config.UID, ManagedFields: managers}, Status: config.Status})
	require.NoError(t, err)
	return string(text)
}

// Agents, other appliers and people with kubectl edit write in any order.
func TestResultIsThatOfTheFieldManager(t *testing.T) {
	generic, quick, left := newFieldManager(t), 0, 0
	rapid.Check(t, func(t *rapid.T) {
		live := emptyNodeConfig()
		for range 30 {
			component := rapid.SampledFrom([]string{"web", "web-2", "bgp"}).Draw(t, "component")
			manager, entries := "agent/"+component, []v1alpha1.ComponentStatus{drawEntry(t, component)}
			switch rapid.IntRange(0, 60).Draw(t, "writer") {
			case 20:
				manager = "agent/bgp"
			case 21:
				entries = append(entries, drawEntry(t, "other"))
			case 22:
				entries = nil
			case 23:
				live.ManagedFields = nil
			case 24, 25:
				edited := live.DeepCopy()
				edited.Status.Components = append(slices.DeleteFunc(edited.Status.Components, func(s v1alpha1.ComponentStatus) bool { return s.Name == component }), entries...)
				live = generic.UpdateNoErrors(live, edited, rapid.SampledFrom([]string{"kubectl", manager}).Draw(t, "editor")).(*v1alpha1.NodeConfig)
			}
			// The server sets this field, so nobody owns it.
			for i := range live.Status.Components {
				live.Status.Components[i].LastTransitionTime = &longAgo
			}
			for i := range live.ManagedFields {
				live.ManagedFields[i].Time = &longAgo
			}

			live.UID = "uid"
			body, before := bodyOf(t, rapid.SampledFrom([]types.UID{"", "uid", "other"}).Draw(t, "uid"), entries...), live.DeepCopy()
			want, err := genericApply(generic, live, body, manager, rapid.IntRange(0, 3).Draw(t, "force") > 0)
			if got := parse(body, manager).Apply(live, time.Now()); got != nil {
				quick++
				require.NoError(t, err)
				require.Equal(t, outcome(t, want), outcome(t, got))
				require.Equal(t, before, live)
			} else {
				left++
			}
			if err == nil {
				live = want
			}
		}
	})
	assert.Greater(t, quick, left/4, "a good share of the writes are usual ones")
	assert.Greater(t, left, quick/10, "and so are not all")
}

func TestOnlyTheUsualSpellingIsRecognized(t *testing.T) {
	usual := string(bodyOf(t, "uid", v1alpha1.ComponentStatus{Name: "web", Reason: "A"}))
	live, err := genericApply(newFieldManager(t), emptyNodeConfig(), []byte(usual), "agent", true)
	require.NoError(t, err)
	isQuick := func(contentType types.PatchType, body string) (quick bool) {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPatch, "/?fieldManager=agent", strings.NewReader(body))
		request.Header.Set("Content-Type", string(contentType))
		Recognize(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			passedOn, err := io.ReadAll(r.Body)
			assert.NoError(t, err)
			assert.Equal(t, body, string(passedOn))
			quick = From(r.Context()).Apply(live, time.Now()) != nil
		})).ServeHTTP(httptest.NewRecorder(), request)
		return quick
	}
	assert.True(t, isQuick(types.ApplyYAMLPatchType, usual))
	assert.False(t, isQuick(types.MergePatchType, usual))
	assert.False(t, isQuick(types.ApplyYAMLPatchType, usual+strings.Repeat(" ", maxBodyBytes)))
	for _, change := range [][2]string{
		{`"reason":"A"`, `"reason":""`}, {`"reason":"A"`, `"reason":null`}, {`"reason":"A"`, `"Reason":"A"`}, {`"reason":"A"`, `"reason":"B","reason":"A"`},
		{`"reason":"A"`, `"reason":"A","unknown":1`}, {`"reason":"A"`, `"reason":1`}, {`"reason":"A"`, `reason: A`}, {`"name":"n"`, `"name":"other"`},
		{`"uid":"uid"`, `"uid":"uid","resourceVersion":"1"`}, {`v1alpha1`, `v1`},
	} {
		require.Contains(t, usual, change[0])
		assert.False(t, isQuick(types.ApplyYAMLPatchType, strings.Replace(usual, change[0], change[1], 1)), change[1])
	}
}

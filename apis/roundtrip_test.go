package apis

import (
	"encoding/json"
	"math/rand"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	"k8s.io/apimachinery/pkg/api/apitesting/roundtrip"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"sigs.k8s.io/randfill"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// fillers make values that JSON can represent, for the types where random bytes would not.
func fillers(serializer.CodecFactory) []any {
	return []any{
		func(raw *runtime.RawExtension, c randfill.Continue) {
			data, err := json.Marshal(map[string]any{c.String(0): c.String(0), "list": []any{c.Int63(), c.Bool(), nil}})
			if err != nil {
				panic(err)
			}
			*raw = runtime.RawExtension{Raw: data}
		},
		// A pointer to a nil slice is encoded as null, which decodes to a nil pointer.
		func(report *nodeconfigv1alpha1.ComponentStatus, c randfill.Continue) {
			c.FillNoCustom(report)
			if report.Drift != nil {
				report.SetDifferences(*report.Drift)
			}
		},
		func(t *metav1.MicroTime, c randfill.Continue) {
			*t = metav1.NewMicroTime(time.UnixMicro(c.Int63n(1 << 52)))
		},
	}
}

func TestEveryKindSurvivesEncodingAndDeepCopy(t *testing.T) {
	for groupVersion, addToScheme := range map[schema.GroupVersion]func(*runtime.Scheme) error{
		configv1alpha1.SchemeGroupVersion:     configv1alpha1.AddToScheme,
		nodeconfigv1alpha1.SchemeGroupVersion: nodeconfigv1alpha1.AddToScheme,
		statev1alpha1.SchemeGroupVersion:      statev1alpha1.AddToScheme,
	} {
		t.Run(groupVersion.Group, func(t *testing.T) {
			scheme := runtime.NewScheme()
			require.NoError(t, addToScheme(scheme))
			require.NotEmpty(t, scheme.KnownTypes(groupVersion))
			codecs := serializer.NewCodecFactory(scheme)
			seed := rand.Int63()
			t.Logf("seed %d", seed)
			filler := fuzzer.FuzzerFor(fuzzer.MergeFuzzerFuncs(metafuzzer.Funcs, fillers), rand.NewSource(seed), codecs)
			// The default leaves half of all fields nil, so that deep ones are rarely filled.
			filler.NilChance(0.1).NumElements(0, 3)
			roundtrip.RoundTripExternalTypesWithoutProtobuf(t, scheme, codecs, filler, nil)
		})
	}
}

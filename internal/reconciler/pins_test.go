package reconciler

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	corev1fake "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	clienttesting "k8s.io/client-go/testing"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
)

const (
	createPin  = "create secrets nodeconfig"
	withSecret = `"secrets":{"password":{"name":"login","key":"password"}}`
)

// fakeSecrets is the namespace of Secrets. Its writes are recorded, and fail, like the rig's others.
type fakeSecrets struct {
	corev1client.SecretInterface
	tracker clienttesting.ObjectTracker
}

func (fakeSecrets) IsWatchListSemanticsUnSupported() bool { return true }

func newFakeSecrets(r *rig) fakeSecrets {
	scheme := runtime.NewScheme()
	require.NoError(r.t, corev1.AddToScheme(scheme))
	fake, tracker := &clienttesting.Fake{}, clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())
	fake.AddReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		if create, ok := action.(clienttesting.CreateAction); ok {
			create.GetObject().(metav1.Object).SetCreationTimestamp(metav1.Now())
		}
		if err := r.record(action); err != nil {
			return true, nil, err
		}
		return clienttesting.ObjectReaction(tracker)(action)
	})
	fake.AddWatchReactor("*", func(action clienttesting.Action) (bool, watch.Interface, error) {
		w, err := tracker.Watch(action.GetResource(), action.GetNamespace())
		return true, w, err
	})
	return fakeSecrets{(&corev1fake.FakeCoreV1{Fake: fake}).Secrets(configv1alpha1.SecretsNamespace), tracker}
}

var secretResource = corev1.SchemeGroupVersion.WithResource("secrets")

func (r *rig) setPassword(value string) {
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "login", Namespace: configv1alpha1.SecretsNamespace, Labels: map[string]string{configv1alpha1.ComponentLabel: "net"}},
		Data:       map[string][]byte{"password": []byte(value)},
	}
	if r.secrets.tracker.Update(secretResource, secret, secret.Namespace) != nil {
		require.NoError(r.t, r.secrets.tracker.Add(secret))
	}
}

func (r *rig) pins() []corev1.Secret {
	list, err := r.secrets.List(r.t.Context(), metav1.ListOptions{LabelSelector: "nodeconfig.dev/pin-of=net"})
	require.NoError(r.t, err)
	return list.Items
}

func (r *rig) pinnedValues() (values []string) {
	for _, pin := range r.pins() {
		values = append(values, string(pin.Data["value"]))
	}
	return values
}

// handOver ends the term, calls between and starts another.
func (r *rig) handOver(between func()) {
	r.stop()
	between()
	r.stop = r.lead()
}

func TestNewLeaderReusesThePinOfOneThatStoredNoRevision(t *testing.T) {
	withRig(t, func(r *rig) {
		r.fail("create configrevisions a", errors.New("the leader dies here"))
		r.setPassword("one")
		r.set("a", withSecret)
		r.pass(time.Second)
		pins := r.pins()
		require.Len(t, pins, 1)

		r.handOver(func() { r.fail("create configrevisions a", nil) })
		r.pass(time.Minute)
		assert.Equal(t, []string{"a"}, r.stable())
		assert.Equal(t, pins, r.pins())

		r.handOver(func() { r.takeWrites() })
		r.pass(time.Hour)
		assert.Empty(t, r.takeWrites())
	})
}

func TestPinThatCannotBeStoredHoldsOnlyItsConfigAndRewritesNoStatus(t *testing.T) {
	withRig(t, func(r *rig) {
		r.set("b", `"config":{}`)
		r.pass(time.Minute)
		r.fail(createPin, errors.New("exceeded quota"))
		r.setPassword("one")
		r.set("a", withSecret)
		r.set("c", `"config":{}`)
		r.pass(time.Minute)
		assert.Equal(t, "NotStored: held: a cannot be released: copying key password of the Secret nodeconfig-secrets/login: exceeded quota", r.ready("a"))
		assert.Equal(t, []string{"b", "c"}, r.stable())

		r.takeWrites()
		r.pass(time.Minute)
		assert.Equal(t, []string{createPin}, slices.Compact(r.takeWrites()))

		r.fail(createPin, nil)
		r.pass(time.Minute)
		assert.Equal(t, []string{"a", "b", "c"}, r.stable())
	})
}

func TestSecondPinOfAValueIsPrunedAndStartsNoRollout(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setPassword("one")
		r.set("a", withSecret)
		r.pass(time.Minute)
		pins, stable := r.pins(), maps.Clone(r.Release("net").Stored.Spec.Stable)

		r.handOver(func() {
			for _, id := range []string{"00000000000000000000000000000000", "ffffffffffffffffffffffffffffffff"} {
				twin := pins[0].DeepCopy()
				twin.Name = "nodeconfig-pin-" + id
				require.NoError(t, r.secrets.tracker.Add(twin))
			}
		})
		r.pass(time.Minute)
		assert.Equal(t, pins, r.pins())
		assert.Equal(t, stable, r.Release("net").Stored.Spec.Stable)
	})
}

func TestPinsArePrunedWithTheirRevisions(t *testing.T) {
	withRig(t, func(r *rig) {
		r.set("a", withSecret)
		values := []string{"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l", "m", "n"}
		for _, value := range values {
			r.setPassword(value)
			r.pass(time.Minute)
		}
		assert.ElementsMatch(t, values[len(values)-keptRevisions-1:], r.pinnedValues())
	})
}

func TestRestoredPinWaitsForItsReleaseState(t *testing.T) {
	withRig(t, func(r *rig) {
		require.NoError(t, r.secrets.tracker.Add(&corev1.Secret{Type: "nodeconfig.dev/pin", ObjectMeta: metav1.ObjectMeta{
			Name: "nodeconfig-pin-00000000000000000000000000000000", Namespace: configv1alpha1.SecretsNamespace,
			Labels: map[string]string{"nodeconfig.dev/pin-of": "net"}, CreationTimestamp: metav1.Now(),
		}}))
		r.pass(restoreGrace - time.Minute)
		assert.Len(t, r.pins(), 1)
		r.pass(2 * time.Minute)
		assert.Empty(t, r.pins())
	})
}

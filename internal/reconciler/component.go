package reconciler

import (
	"cmp"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
	"nodeconfig.dev/nodeconfig/internal/rollout"
	"nodeconfig.dev/nodeconfig/internal/tolerant"
)

// component is what the leader remembers about one component between steps.
// Losing it costs time, and changes no decision.
type component struct {
	name    string
	planner *rollout.Planner
	configs map[types.UID]*tracked
	// policy is the newer of the informer's copy and the answer to the last write, or nil.
	policy  *configv1alpha1.ComponentPolicy
	storage reportStorage
	// notBefore paces the steps, so that a flood of reports is taken in batches.
	notBefore time.Time
	// releasedAt is when this leader last wrote the ComponentRelease, and
	// releaseFailure tracks those writes.
	releasedAt     time.Time
	releaseFailure writeFailure

	// mu guards arrivals, which the informer writes. It has the time at which
	// each config's latest generation arrived, which a busy worker would only see later.
	mu       sync.Mutex
	arrivals map[types.UID]arrival
}

type arrival struct {
	generation int64
	at         time.Time
}

// tracked is one ClusterConfig.
type tracked struct {
	// object is the newer of the informer's copy and the answer to the last write.
	object *configv1alpha1.ClusterConfig
	// spec is the compiled spec, and source is that with the pins of its secrets.
	spec, source *render.Source
	// secretsRead is true once the spec's secrets have been looked up, and
	// secretError says which of them has no value.
	secretsRead bool
	secretError string
	changedAt   time.Time
	pace        progressPace
	// stored is the revision that was last found or made the newest of the config,
	// storedAt is when it was made, and sequence is the highest number given out.
	stored   string
	storedAt time.Time
	sequence int64
	// prepareFailure tracks the writes of its finalizer and revision, and pinFailure those of its pins.
	prepareFailure, pinFailure, statusFailure writeFailure
}

// rolloutConfig returns the config as a step sees it.
func (t *tracked) rolloutConfig() rollout.Config {
	config := rollout.ConfigFrom(t.object, t.source)
	config.ChangedAt, config.SecretError = t.changedAt, t.secretError
	if !t.withdrawing() && !t.releasable() {
		config.Unprepared, config.StoreError = true, cmp.Or(t.pinFailure.persistent(), t.prepareFailure.persistent())
	}
	return config
}

func newComponent(name string, cache *render.Cache) *component {
	return &component{name: name, planner: rollout.NewPlanner(cache), arrivals: map[types.UID]arrival{}}
}

func (m *component) arrived(config *configv1alpha1.ClusterConfig) time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.arrivals[config.UID].generation < config.Generation {
		m.arrivals[config.UID] = arrival{config.Generation, time.Now()}
	}
	return m.arrivals[config.UID].at
}

// track brings the component's configs up to date with the informer's objects.
func (m *component) track(objects []any) {
	configs := make(map[types.UID]*tracked, len(objects))
	for _, obj := range objects {
		config := obj.(*configv1alpha1.ClusterConfig)
		t := m.configs[config.UID]
		if t == nil {
			t = &tracked{}
		}
		configs[config.UID] = t
		m.see(t, config)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for uid := range m.configs {
		if configs[uid] == nil {
			delete(m.arrivals, uid)
		}
	}
	m.configs = configs
}

// see takes config as the tracked object, unless that is newer.
func (m *component) see(t *tracked, config *configv1alpha1.ClusterConfig) {
	old := t.object
	if old != nil && isOutdated(config, old) {
		return
	}
	t.object = config
	decodeErr := tolerant.DecodeError(config)
	if old != nil && old.Generation == config.Generation && (decodeErr == nil) == (tolerant.DecodeError(old) == nil) {
		return
	}
	// An undecodable config is held like any invalid one, so that its paths still
	// count and its status says what to correct.
	var source *render.Source
	if decodeErr != nil {
		source = render.Undecodable(config.Name, config.Spec.Content, decodeErr)
	} else {
		source = render.Compile(config.Name, config.Spec.Content)
	}
	t.prepareFailure, t.pinFailure, t.statusFailure = writeFailure{}, writeFailure{}, writeFailure{}
	if t.spec == nil || t.spec.Revision != source.Revision {
		t.spec, t.source, t.changedAt = source, source, m.arrived(config)
		t.secretsRead, t.secretError = false, ""
	} else if config.DeletionTimestamp != nil && old.DeletionTimestamp == nil {
		t.changedAt = m.arrived(config)
	}
	// An edit that an earlier leader has seen does not settle again. That would rewrite its status.
	ready := meta.FindStatusCondition(config.Status.Conditions, configv1alpha1.ConditionReady)
	if old == nil && ready != nil && ready.ObservedGeneration == config.Generation && ready.Reason != configv1alpha1.ReasonSettling {
		t.changedAt = time.Time{}
	}
}

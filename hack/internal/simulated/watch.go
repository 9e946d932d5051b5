package simulated

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/agent/cluster"
)

// event is a watch event. client-go would scan its text several times, which is too
// slow for thousands of agents that share the servers' cores.
type event struct {
	Type   watch.EventType `json:"type"`
	Object struct {
		Metadata metav1.ObjectMeta       `json:"metadata"`
		Spec     v1alpha1.NodeConfigSpec `json:"spec"`
		// An error event has these fields instead.
		Code    int32               `json:"code"`
		Reason  metav1.StatusReason `json:"reason"`
		Message string              `json:"message"`
	} `json:"object"`
}

func (a *Agent) watch(ctx context.Context) {
	backoff := a.newBackoff()
	var resourceVersion string
	for ctx.Err() == nil {
		began := time.Now()
		err := a.watchOnce(ctx, &resourceVersion)
		if err != nil {
			a.update(func(s *State) { s.LastError = err })
		} else if time.Since(began) > cluster.SteadyAfter {
			backoff = a.newBackoff()
		}
		if cluster.RefusesVersion(err) {
			resourceVersion = ""
		}
		delay := backoff.Step()
		if cluster.WasCut(time.Since(began), err) {
			delay += rand.N(min(cluster.ReconnectSpread, a.options.MaxBackoff))
		}
		Pause(ctx, delay)
	}
}

// watchOnce follows one watch to its end, and advances resourceVersion.
func (a *Agent) watchOnce(ctx context.Context, resourceVersion *string) error {
	options := &metav1.ListOptions{
		Watch:               true,
		FieldSelector:       fields.OneTermEqualSelector(metav1.ObjectNameField, a.Name).String(),
		ResourceVersion:     *resourceVersion,
		AllowWatchBookmarks: true,
		TimeoutSeconds:      new(int64(wait.Jitter(cluster.WatchLifetime, 1).Seconds())),
		SendInitialEvents:   new(true), ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
	}
	stream, err := a.client.Get().Resource("nodeconfigs").SetHeader("Authorization", a.authorization).
		SpecificallyVersionedParams(options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Param(v1alpha1.HeartbeatsParameter, "true").Stream(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	defer a.update(func(s *State) { s.Watching = false })

	var latest *v1alpha1.NodeConfig
	initial := true
	for decoder := json.NewDecoder(stream); ; {
		var e event
		if broken := decoder.Decode(&e) != nil; broken {
			return nil
		}
		switch e.Type {
		case watch.Error:
			return &apierrors.StatusError{ErrStatus: metav1.Status{Code: e.Object.Code, Reason: e.Object.Reason, Message: e.Object.Message}}
		case watch.Added, watch.Modified:
			latest = &v1alpha1.NodeConfig{ObjectMeta: e.Object.Metadata, Spec: e.Object.Spec}
		case watch.Deleted:
			latest = nil
		}
		switch {
		case initial && e.Object.Metadata.Annotations[metav1.InitialEventsAnnotationKey] != "true":
			continue // A watch cannot be resumed from the middle of its initial events.
		case initial:
			initial = false
			a.receive(ctx, latest)
			a.update(func(s *State) { s.Watching, s.ConnectedAt = true, time.Now() })
		case e.Type != watch.Bookmark:
			a.receive(ctx, latest)
		}
		*resourceVersion = e.Object.Metadata.ResourceVersion
	}
}

func (a *Agent) receive(ctx context.Context, config *v1alpha1.NodeConfig) {
	if a.options.Received != nil {
		a.options.Received(ctx, a.Name, config)
	}
	if config == nil {
		return
	}
	a.update(func(s *State) {
		s.UID = config.UID
		a.noteOthers(config)
		if component := entryOf(config, a.options.Component); component.Hash != "" {
			s.AttemptID, s.Permit = component.AttemptID, ptr.Deref(component.Permit, v1alpha1.Permit{})
			if s.Hash != component.Hash {
				s.Hash, s.Serial, s.ReceivedAt = component.Hash, SerialOf(component.Config), time.Now()
				s.CheckError = nil
				if a.options.Check != nil && component.Config != nil {
					s.CheckError = a.options.Check(component.Config.Raw)
				}
			}
		}
	})
	select {
	case a.changed <- struct{}{}:
	default:
	}
}

// ComponentOf returns a NodeConfig's entry for Component, which is empty if it is not listed.
func ComponentOf(config *v1alpha1.NodeConfig) v1alpha1.Component { return entryOf(config, Component) }

func entryOf(config *v1alpha1.NodeConfig, name string) v1alpha1.Component {
	for _, component := range config.Spec.Components {
		if component.Name == name {
			return component
		}
	}
	return v1alpha1.Component{}
}

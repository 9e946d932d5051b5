package cluster

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// View is the latest NodeConfig that the agent has received. It is never modified.
type View struct {
	// Synced is false until the server has answered once.
	Synced bool
	// NodeConfig is nil while the Node does not exist.
	NodeConfig *v1alpha1.NodeConfig
}

// Component returns what the node should run for a component, or nil if it is not listed.
func (v View) Component(name string) *v1alpha1.Component {
	if v.NodeConfig != nil {
		for i, component := range v.NodeConfig.Spec.Components {
			if component.Name == name {
				return &v.NodeConfig.Spec.Components[i]
			}
		}
	}
	return nil
}

// Entry returns the report that the server has for a component, or nil.
func (v View) Entry(name string) *v1alpha1.ComponentStatus {
	if v.NodeConfig != nil {
		for i, entry := range v.NodeConfig.Status.Components {
			if entry.Name == name {
				return &v.NodeConfig.Status.Components[i]
			}
		}
	}
	return nil
}

// View returns the latest view, and a channel that is closed when there is a newer one.
func (c *Client) View() (View, <-chan struct{}) {
	changed := c.changed.next()
	if view := c.view.Load(); view != nil {
		return *view, changed
	}
	return View{}, changed
}

// Watching reports whether a watch is open.
func (c *Client) Watching() bool { return c.watching.Load() }

// Watch keeps View up to date until ctx ends. It does not use a reflector,
// because it must reconnect at once when Ping finds kube-apiserver reachable again.
func (c *Client) Watch(ctx context.Context) {
	backoff := NewBackoff()
	var resourceVersion, lastError string
	for ctx.Err() == nil {
		began, reconnected := time.Now(), c.reconnected.next()
		err := c.api.do(func(api rest.Interface) error { return c.watchOnce(ctx, api, &resourceVersion) })
		startOver := resourceVersion != "" && RefusesVersion(err)
		if (err == nil || startOver) && time.Since(began) > SteadyAfter {
			backoff, lastError = NewBackoff(), ""
		}
		if startOver {
			resourceVersion = ""
		} else if err != nil && ctx.Err() == nil && err.Error() != lastError {
			lastError = err.Error()
			c.log.Warn("Cannot watch the NodeConfig; the node keeps its config, and the agent keeps trying", "err", err)
		}
		delay := backoff.Step()
		if WasCut(time.Since(began), err) {
			delay += rand.N(ReconnectSpread)
		}
		sleep(ctx, delay, reconnected)
	}
}

// watchOnce follows one watch to its end, and advances resourceVersion. A stream
// that breaks is not an error, because that happens whenever a replica or a proxy restarts.
func (c *Client) watchOnce(ctx context.Context, api rest.Interface, resourceVersion *string) error {
	lifetime := wait.Jitter(WatchLifetime, 1)
	ctx, cancel := context.WithTimeout(ctx, lifetime+requestTimeout)
	defer cancel()

	options := metav1.ListOptions{
		FieldSelector:       fields.OneTermEqualSelector(metav1.ObjectNameField, c.nodeName).String(),
		ResourceVersion:     *resourceVersion,
		Watch:               true,
		AllowWatchBookmarks: true,
		TimeoutSeconds:      new(int64(lifetime.Seconds())),
		// The agent needs the current state and not the changes that it has missed, so it
		// asks for any state as new as its own. A replica can give that without a history.
		SendInitialEvents:    new(true),
		ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
	}
	watcher, err := api.Get().Resource(resource).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).
		Param(v1alpha1.HeartbeatsParameter, "true").Watch(ctx)
	if err != nil {
		return err
	}
	defer watcher.Stop()
	defer c.watching.Store(false)
	if c.serverIsOlder.Load() {
		// It may have been upgraded. The promise then shares one write with the other new fields.
		c.promisesHeartbeats.Store(true)
	}
	c.rewatched.fire()

	var latest *v1alpha1.NodeConfig
	initial := true
	for event := range watcher.ResultChan() {
		if event.Type == watch.Error {
			if err := apierrors.FromObject(event.Object); !apierrors.IsInternalError(err) {
				return err
			}
			// This is how the client library presents a broken stream.
			return nil
		}
		object, ok := event.Object.(*v1alpha1.NodeConfig)
		if !ok {
			return fmt.Errorf("the watch sent a %T", event.Object)
		}
		switch event.Type {
		case watch.Added, watch.Modified:
			latest = object
		case watch.Deleted:
			latest = nil
		}
		endsInitial := initial && object.Annotations[metav1.InitialEventsAnnotationKey] == "true" && event.Type == watch.Bookmark
		if initial && !endsInitial {
			// A watch cannot be resumed from the middle of its initial events.
			continue
		}
		initial, *resourceVersion = false, object.ResourceVersion
		if endsInitial || event.Type != watch.Bookmark {
			c.publish(latest)
		}
	}
	return nil
}

func (c *Client) publish(object *v1alpha1.NodeConfig) {
	if object == nil {
		c.log.Warn("The cluster has no Node of this name; waiting for it. Check --node-name if it should exist")
	}
	c.view.Store(&View{Synced: true, NodeConfig: object})
	c.watching.Store(true)
	c.changed.fire()
}

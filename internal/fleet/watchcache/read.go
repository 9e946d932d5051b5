package watchcache

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/storage"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/fleet/rendering"
)

const (
	// aheadTimeout is how long a replica waits to reach a version that another gave out.
	aheadTimeout = 3 * time.Second
	// reportRenderTimeout is how long each read that a status write makes waits for renderings.
	reportRenderTimeout = time.Second
)

var resource = nodeconfigv1alpha1.Resource("nodeconfigs")

func expired(what string) *apierrors.StatusError {
	return apierrors.NewResourceExpired(what + " is too old, or not one of a NodeConfig; list again without it")
}

// Unavailable wraps an error from kube-apiserver, so that a 403 or 404 for this
// server's own request does not read as the answer to the client's request.
func Unavailable(err error) error {
	if err == nil {
		return nil
	}
	return apierrors.NewServiceUnavailable(fmt.Sprintf("this replica cannot get in step with kube-apiserver; try again: %v", err))
}

// waitUntilFresh returns once the cache is as new as resourceVersion asks: "" for
// kube-apiserver's current state, "0" for any state, and otherwise at least that
// version, which it returns. If name is set, only that node matters.
func (c *Cache) waitUntilFresh(ctx context.Context, resourceVersion, name string) (version, error) {
	if err := c.source.Synced(); err != nil {
		return version{}, Unavailable(err)
	}
	switch {
	case resourceVersion == "0":
		return version{}, nil
	case resourceVersion == "" && name == "":
		return version{}, Unavailable(c.source.CatchUp(ctx))
	case resourceVersion == "" && len(validation.IsDNS1123Subdomain(name)) > 0:
		return version{}, nil // no Node can have this name
	case resourceVersion == "":
		return version{}, Unavailable(c.source.CatchUpOnNode(ctx, name))
	}
	wanted, err := parseVersion(resourceVersion)
	if err != nil || len(wanted.to.offsets) != c.streams {
		return version{}, expired("the resourceVersion")
	}
	return wanted, c.waitForVector(ctx, wanted.to)
}

func (c *Cache) waitForVector(ctx context.Context, wanted vector) error {
	ctx, cancel := context.WithTimeout(ctx, aheadTimeout)
	defer cancel()
	for {
		c.mu.RLock()
		current, committed := c.vector, c.committed
		c.mu.RUnlock()
		if current.covers(wanted) {
			return nil
		}
		select {
		case <-committed:
		case <-ctx.Done():
			return storage.NewTooLargeResourceVersionError(wanted.newest(), current.newest(), 1)
		}
	}
}

// newest returns the highest resourceVersion of any stream.
func (v vector) newest() uint64 {
	return slices.MaxFunc(v.offsets, func(a, b offset) int { return cmp.Compare(a.resourceVersion, b.resourceVersion) }).resourceVersion
}

// Get returns a node's NodeConfig, as new as resourceVersion asks. Like all that
// the cache returns, it shares memory and must be copied before it is changed.
func (c *Cache) Get(ctx context.Context, name, resourceVersion string) (*nodeconfigv1alpha1.NodeConfig, error) {
	e, err := c.freshEntry(ctx, name, resourceVersion)
	if err != nil {
		return nil, err
	}
	e.Render(rendering.Urgent)
	return e.NodeConfig(e.version().String()), nil
}

// GetForReport is like Get, but does not wait long for a rendering, so that one
// component's config cannot hold up another's reports. It also returns the inputs.
func (c *Cache) GetForReport(ctx context.Context, name, resourceVersion string) (*nodeconfigv1alpha1.NodeConfig, *rendering.Inputs, error) {
	e, err := c.freshEntry(ctx, name, resourceVersion)
	if err != nil {
		return nil, nil, err
	}
	if !e.Rendered() {
		e = &entry{Object: e.RenderUntil(time.After(reportRenderTimeout)), committedAt: e.committedAt, previous: e.previous}
	}
	return e.NodeConfig(e.version().String()), &e.Inputs, nil
}

// Object returns a node as this replica has it, or nil. It never renders or waits.
func (c *Cache) Object(name string) (*rendering.Object, error) {
	if err := c.source.Synced(); err != nil {
		return nil, Unavailable(err)
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.entries[name].object(), nil
}

func (c *Cache) freshEntry(ctx context.Context, name, resourceVersion string) (*entry, error) {
	if _, err := c.waitUntilFresh(ctx, resourceVersion, name); err != nil {
		return nil, err
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	if e := c.entries[name]; e != nil {
		return e, nil
	}
	return nil, apierrors.NewNotFound(resource, name)
}

// Page says which part of a list to return.
type Page struct {
	ResourceVersion string
	// Exact asks for the state at ResourceVersion, and not for any that is as new.
	Exact    bool
	Limit    int64
	Continue string
}

// continueSeparator is in neither a resourceVersion nor a node's name.
const continueSeparator = "~"

// List returns the selected NodeConfigs, sorted by name. All pages of a list
// show the same moment, whichever replicas serve them.
func (c *Cache) List(ctx context.Context, selection Selection, page Page) (*nodeconfigv1alpha1.NodeConfigList, error) {
	after, what := "", "the resourceVersion"
	if page.Continue != "" {
		var ok bool
		page.ResourceVersion, after, ok = strings.Cut(page.Continue, continueSeparator)
		if !ok || !strings.HasPrefix(page.ResourceVersion, versionPrefix) {
			return nil, apierrors.NewBadRequest("the continue token is not one that a list of NodeConfigs gave out")
		}
		page.Exact, what = true, "the continue token"
	}
	if page.Exact && (page.ResourceVersion == "" || page.ResourceVersion == "0") {
		return nil, apierrors.NewBadRequest("an exact match needs a resourceVersion that this server gave out")
	}
	wanted, err := c.waitUntilFresh(ctx, page.ResourceVersion, selection.Name)
	if err != nil {
		return nil, err
	}

	c.mu.RLock()
	at, ok := c.vector, true
	var earlier map[string]*entry
	var unknown map[string]bool
	if page.Exact {
		at, ok = wanted.to, c.history.includes(wanted.to)
		if ok {
			earlier, unknown = c.history.snapshot(at)
		}
	}
	objects := c.selected(selection, earlier, after)
	c.mu.RUnlock()

	list := &nodeconfigv1alpha1.NodeConfigList{ListMeta: metav1.ListMeta{ResourceVersion: versionAt(at).String()}}
	last := ""
	if remaining := int64(len(objects)) - page.Limit; page.Limit > 0 && remaining > 0 {
		objects = objects[:page.Limit]
		last = objects[len(objects)-1].Name()
		list.Continue = fmt.Sprint(list.ResourceVersion, continueSeparator, last)
		if selection.Matches == nil {
			list.RemainingItemCount = &remaining
		}
	}
	for name := range unknown {
		ok = ok && (name <= after || last != "" && name > last)
	}
	if !ok {
		return nil, expired(what)
	}
	list.Items = make([]nodeconfigv1alpha1.NodeConfig, len(objects))
	for i, o := range objects {
		if ctx.Err() != nil && !o.Rendered() {
			return nil, apierrors.NewTimeoutError("the NodeConfigs are still being rendered", 1)
		}
		if selection.Name != "" {
			o.Render(rendering.Urgent)
		}
		list.Items[i] = *o.ListItem(o.version().String())
	}
	return list, nil
}

// selected returns the objects after a name that pass the filter, taking those
// in earlier from there. The caller holds mu.
func (c *Cache) selected(f Selection, earlier map[string]*entry, after string) []*entry {
	names := c.names
	if f.Name != "" {
		names = []string{f.Name}
	} else if len(earlier) > 0 {
		names = slices.AppendSeq(slices.Clone(names), maps.Keys(earlier))
		slices.Sort(names)
		names = slices.Compact(names)
	}
	var objects []*entry
	for _, name := range names {
		o, ok := earlier[name]
		if !ok {
			o = c.entries[name]
		}
		if name > after && f.uid(o) != "" {
			objects = append(objects, o)
		}
	}
	return objects
}

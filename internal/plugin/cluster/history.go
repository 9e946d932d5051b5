package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/history"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/render"
	"nodeconfig.dev/nodeconfig/internal/tolerant"
)

const (
	parallelGets = 8
	// servedTimeout limits the one request to the aggregated server, which may be down.
	servedTimeout = 5 * time.Second
)

// NodeHistory returns what the Nodes of this name have run, whether or not one exists
// now. It holds one page of records at a time.
func (c *Client) NodeHistory(ctx context.Context, name string) (*model.NodeHistory, error) {
	node, err := c.currentState(ctx, name)
	if err != nil {
		return nil, withRole(err)
	}
	reader := history.NewReader(name)
	err = tolerant.EachRecord(ctx, tolerant.HistoryRecords(c), func(record *statev1alpha1.HistoryRecord) (bool, error) {
		reader.Load(record)
		return true, nil
	})
	if apierrors.IsNotFound(err) {
		return nil, errors.New("the cluster has no historyrecords; check the context, or apply the manifests of this version of nodeconfig")
	} else if err != nil {
		return nil, withRole(err)
	}
	timeline := reader.Finish(node, time.Now().Unix())
	edits := map[string]history.Edits{}
	err = c.eachRevision(ctx, model.RevisionsIn(timeline), func(revision *statev1alpha1.ConfigRevision) { edits[revision.Name] = history.EditsOf(revision) })
	if err != nil {
		return nil, withRole(err)
	}
	return model.NodeHistoryOf(name, node != nil, timeline, edits), nil
}

func withRole(err error) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("%w; the ClusterRole nodeconfig-auditor allows it", err)
	}
	return err
}

// nodeOrNil returns nil if there is no such Node.
func (c *Client) nodeOrNil(ctx context.Context, name string) (*corev1.Node, error) {
	node, err := c.core.Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return node, err
}

// currentState returns nil if there is no such Node.
func (c *Client) currentState(ctx context.Context, name string) (*history.Node, error) {
	stored, err := c.nodeOrNil(ctx, name)
	if stored == nil || err != nil {
		return nil, err
	}
	node := &history.Node{UID: stored.UID, Created: stored.CreationTimestamp.Unix()}
	switch report, err := c.StateV1alpha1().NodeReports().Get(ctx, string(stored.UID), metav1.GetOptions{}); {
	case apierrors.IsNotFound(err):
		return node, nil
	case err != nil:
		return nil, err
	case tolerant.DecodeError(report) == nil:
		node.Report = &report.Spec
	}
	// Without the NodeConfig, only an entry that is not recorded yet lacks its revisions.
	ctx, cancel := context.WithTimeout(ctx, servedTimeout)
	defer cancel()
	if served, err := c.NodeconfigV1alpha1().NodeConfigs().Get(ctx, name, metav1.GetOptions{}); err == nil {
		node.Served = served.Spec.Components
	}
	return node, nil
}

// eachRevision visits those of the revisions that exist, one at a time.
func (c *Client) eachRevision(ctx context.Context, names []string, visit func(*statev1alpha1.ConfigRevision)) error {
	var mu sync.Mutex // guards visit
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelGets)
	for _, name := range names {
		group.Go(func() error {
			revision, err := c.StateV1alpha1().ConfigRevisions().Get(ctx, name, metav1.GetOptions{})
			if apierrors.IsNotFound(err) {
				return nil
			} else if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			visit(revision)
			return nil
		})
	}
	return group.Wait()
}

// PastNode returns the configs that the node ran at a time, for the given components.
func (c *Client) PastNode(ctx context.Context, h *model.NodeHistory, at time.Time, components []string) (*model.PastNode, error) {
	node, err := c.nodeOrNil(ctx, h.Node)
	if err != nil {
		return nil, withRole(err)
	}
	past := h.At(at, components)
	for i := range past.Components {
		if config := &past.Components[i]; config.NeedsRendering() {
			if err := c.renderPast(ctx, config, model.PresentInputs{Name: h.Node, Node: node}); err != nil {
				return nil, withRole(err)
			}
		}
	}
	return past, nil
}

func (c *Client) renderPast(ctx context.Context, config *model.PastConfig, inputs model.PresentInputs) error {
	var names []string
	for _, revision := range config.Entry.Running.Revisions {
		names = append(names, revision.Name)
	}
	revisions := map[string]*statev1alpha1.ConfigRevision{}
	if err := c.eachRevision(ctx, names, func(revision *statev1alpha1.ConfigRevision) { revisions[revision.Name] = revision }); err != nil {
		return err
	}
	sources := config.Compile(revisions)
	if sources == nil {
		return nil
	}
	if inputs.Node != nil && slices.ContainsFunc(sources, (*render.Source).UsesPods) {
		inputs.Pods, inputs.PodsErr = c.visiblePods(ctx, config.Component, inputs.Name)
	}
	config.Render(sources, inputs)
	return nil
}

// visiblePods returns the node's Pods in the namespaces that the server watches.
func (c *Client) visiblePods(ctx context.Context, component, node string) ([]corev1.Pod, error) {
	release, err := c.StateV1alpha1().ComponentReleases().Get(ctx, component, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	namespaces := strings.FieldsFunc(release.Annotations[statev1alpha1.PodNamespacesAnnotation], func(r rune) bool { return r == ',' })
	return c.Pods(ctx, namespaces, node)
}

package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/maintenance"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
	"nodeconfig.dev/nodeconfig/internal/render"
	"nodeconfig.dev/nodeconfig/internal/rollout"
	"nodeconfig.dev/nodeconfig/internal/tolerant"
)

// Objects are the stored objects, in any order.
type Objects struct {
	Nodes     []corev1.Node
	Configs   []configv1alpha1.ClusterConfig
	Releases  []statev1alpha1.ComponentRelease
	Revisions []statev1alpha1.ConfigRevision
	Reports   []statev1alpha1.NodeReport
}

// Config is a ClusterConfig with its current spec compiled.
type Config struct {
	*configv1alpha1.ClusterConfig
	Source *render.Source
	// SecretError says which of its secrets the server has found unavailable.
	SecretError string
}

// Rollout returns the config as a step sees it.
func (c Config) Rollout() rollout.Config {
	config := rollout.ConfigFrom(c.ClusterConfig, c.Source)
	config.SecretError = c.SecretError
	return config
}

// Compile returns the Config of a ClusterConfig. The source of an undecodable one is invalid.
// Its secrets have placeholder IDs.
func Compile(config *configv1alpha1.ClusterConfig) Config {
	if err := tolerant.DecodeError(config); err != nil {
		return Config{ClusterConfig: config, Source: render.Undecodable(config.Name, config.Spec.Content, err)}
	}
	return Config{ClusterConfig: config, Source: render.Compile(config.Name, config.Spec.Content)}
}

// Wanted returns the revision that nodes should get, or "" if the config is being deleted.
func (c Config) Wanted() string {
	if c.DeletionTimestamp != nil {
		return ""
	}
	return c.Source.Revision
}

// Node is a node with its reports.
type Node struct {
	rollout.Node
	BootID string
	Marks  maintenance.Marks
}

// Snapshot is the stored objects, compiled and indexed.
type Snapshot struct {
	// Nodes are sorted by name.
	Nodes []*Node
	// Configs are by name, and Releases by component.
	Configs  map[string]Config
	Releases map[string]*rollout.Release
	// PodNamespaces are those that the server watches, as recorded in the releases.
	PodNamespaces []string
	// Undecodable are the objects that could not be decoded. Of these, only the
	// ClusterConfigs are in the fields above.
	Undecodable []Undecodable

	pins knownPins
}

// NewSnapshot returns a snapshot that shares maps and slices with objects.
func NewSnapshot(objects Objects) *Snapshot {
	s := &Snapshot{Configs: map[string]Config{}, Releases: map[string]*rollout.Release{}, Undecodable: objects.Undecodable()}
	reports := map[string]statev1alpha1.NodeReportSpec{}
	for i := range objects.Reports {
		if report := &objects.Reports[i]; tolerant.DecodeError(report) == nil {
			reports[report.Name] = report.Spec
		}
	}
	for i := range objects.Nodes {
		stored := &objects.Nodes[i]
		node := &Node{Node: rollout.NodeFrom(stored), BootID: stored.Status.NodeInfo.BootID, Marks: maintenance.MarksOf(stored)}
		report := reports[string(stored.UID)]
		node.Reports, node.AppliedConfigs = report.Components, report.Applied
		s.Nodes = append(s.Nodes, node)
	}
	slices.SortFunc(s.Nodes, func(a, b *Node) int { return cmp.Compare(a.Facts.Name, b.Facts.Name) })

	revisions := map[string]*statev1alpha1.ConfigRevision{}
	for i := range objects.Revisions {
		if revision := &objects.Revisions[i]; tolerant.DecodeError(revision) == nil {
			revisions[revision.Name] = revision
		}
	}
	for i := range objects.Releases {
		release := &objects.Releases[i]
		if namespaces := release.Annotations[statev1alpha1.PodNamespacesAnnotation]; namespaces != "" {
			s.PodNamespaces = strings.Split(namespaces, ",")
		}
		if decodeError(release) != nil {
			continue
		}
		s.Releases[release.Name] = rollout.NewRelease(&release.Spec, func(name string) *render.Source {
			if revisions[name] == nil {
				return nil
			}
			return rollout.CompileRevision(revisions[name])
		})
	}
	s.pins = newKnownPins(objects.Configs, revisions)
	for i := range objects.Configs {
		s.Configs[objects.Configs[i].Name] = s.Compile(&objects.Configs[i])
	}
	return s
}

// stateOf returns the state of one component on a node, and its cause if there is
// one. served has only a name if the node is not served the component.
func (s *Snapshot) stateOf(node *Node, served nodeconfigv1alpha1.Component) (nodestate.State, string) {
	release := s.Releases[served.Name]
	return nodestate.Of(nodestate.Component{
		Served:  served,
		Report:  node.Report(served.Name),
		BootID:  node.BootID,
		Awaited: release != nil && release.Awaits(&node.Node),
	})
}

// Node returns the node of that name, or nil.
func (s *Snapshot) Node(name string) *Node {
	i, found := slices.BinarySearchFunc(s.Nodes, name, func(node *Node, name string) int { return cmp.Compare(node.Facts.Name, name) })
	if !found {
		return nil
	}
	return s.Nodes[i]
}

// Components returns the components that have a config or are listed on a node, sorted.
func (s *Snapshot) Components() []string {
	names := sets.New[string]()
	for name, release := range s.Releases {
		if release.Spec.Established || len(release.Spec.Rollouts) > 0 {
			names.Insert(name)
		}
	}
	for _, config := range s.Configs {
		names.Insert(config.Spec.Component)
	}
	return sets.List(names)
}

// ConfigsOf returns a component's configs, sorted by name.
func (s *Snapshot) ConfigsOf(component string) []Config {
	var configs []Config
	for _, config := range s.Configs {
		if config.Spec.Component == component {
			configs = append(configs, config)
		}
	}
	slices.SortFunc(configs, func(a, b Config) int { return cmp.Compare(a.Name, b.Name) })
	return configs
}

// UsesPods reports whether a current spec or a released revision of the component reads Pods.
func (s *Snapshot) UsesPods(component string) bool {
	if release := s.Releases[component]; release != nil && slices.ContainsFunc(slices.Collect(maps.Values(release.Sources)), (*render.Source).UsesPods) {
		return true
	}
	return slices.ContainsFunc(s.ConfigsOf(component), func(config Config) bool { return config.Source.UsesPods() })
}

// SetPods makes pods visible to expressions. Like the server, it skips malformed
// ones, and it returns an error for each of those.
func (s *Snapshot) SetPods(pods []corev1.Pod) (skipped []error) {
	byNode := map[string][]render.Pod{}
	for i := range pods {
		switch pod, visible, err := render.PodFrom(&pods[i]); {
		case err != nil:
			skipped = append(skipped, fmt.Errorf("the Pod %s/%s is skipped: %w", pods[i].Namespace, pods[i].Name, err))
		case visible:
			byNode[pods[i].Spec.NodeName] = append(byNode[pods[i].Spec.NodeName], pod)
		}
	}
	for _, node := range s.Nodes {
		facts := *node.Facts
		facts.Pods, facts.PodsEnabled = byNode[facts.Name], true
		render.SortPods(facts.Pods)
		node.Facts = &facts
	}
	return skipped
}

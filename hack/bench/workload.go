package main

import (
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/internal/simulated"
)

// fleetName names the config that selects every node, and that each run edits.
const fleetName = "fleet"

// workload is what both designs are given. Besides the fleet's config, half of
// the configs select a rack and half a pool. Racks cut across pools, so each node
// merges three configs, and few nodes merge the same three.
type workload struct {
	Nodes       int `json:"nodes"`
	Configs     int `json:"configs"`
	ConfigBytes int `json:"configBytes"`
	Expressions int `json:"expressions"`
	// Components counts those on each node. The edits change one, and each of the others has one small config.
	Components int `json:"components"`
	// Policy is whether that component has a Gradual ComponentPolicy.
	Policy bool `json:"policy"`
	// NoHeartbeats names the senders that stay silent.
	NoHeartbeats []string `json:"noHeartbeats,omitempty"`
}

func (w workload) silent(sender string) bool { return slices.Contains(w.NoHeartbeats, sender) }

func (w workload) racks() int { return w.Configs / 2 }
func (w workload) pools() int { return w.Configs - 1 - w.racks() }

func (w workload) nodes() []*corev1.Node {
	nodes := make([]*corev1.Node, w.Nodes)
	for i := range nodes {
		nodes[i] = simulated.NewNode(i)
		nodes[i].Labels["rack"] = strconv.Itoa(i * w.racks() / w.Nodes)
		nodes[i].Labels["pool"] = strconv.Itoa(i % max(1, w.pools()))
	}
	return nodes
}

func (w workload) fleetConfig(serial int, rollout configv1alpha1.RolloutPolicy) *configv1alpha1.ClusterConfig {
	return simulated.NewConfig(fleetName, simulated.Document{Serial: serial, Bytes: w.ConfigBytes, Expressions: w.Expressions}.Raw(), rollout)
}

// configs returns the configs of serial 1. The overrides replace values of the
// fleet's config, so a node's config has the same size however many there are.
func (w workload) configs() []*configv1alpha1.ClusterConfig {
	configs := []*configv1alpha1.ClusterConfig{w.fleetConfig(1, allAtOnce())}
	for i := range w.racks() {
		configs = append(configs, override("rack", i, fmt.Sprintf(`{"gateway":"10.%d.%d.254"}`, i/256, i%256)))
	}
	for i := range w.pools() {
		configs = append(configs, override("pool", i, fmt.Sprintf(`{"vlan":%d}`, 101+i)))
	}
	for _, component := range w.otherComponents() {
		config := simulated.NewConfig(component, simulated.Document{Bytes: otherConfigBytes}.Raw(), allAtOnce())
		config.Spec.Component = component
		configs = append(configs, config)
	}
	return configs
}

const otherConfigBytes = 400

func (w workload) otherComponents() (names []string) {
	for i := 1; i < w.Components; i++ {
		names = append(names, fmt.Sprint("other-", i))
	}
	return names
}

func override(label string, value int, config string) *configv1alpha1.ClusterConfig {
	object := simulated.NewConfig(fmt.Sprintf("%s-%d", label, value), &runtime.RawExtension{Raw: []byte(config)}, allAtOnce())
	object.Spec.Priority = 10
	object.Spec.NodeSelector = &configv1alpha1.NodeSelector{
		MatchLabels: map[string]configv1alpha1.LabelValue{label: configv1alpha1.LabelValue(strconv.Itoa(value))},
	}
	return object
}

func allAtOnce() configv1alpha1.RolloutPolicy {
	return configv1alpha1.RolloutPolicy{CanaryNodes: new(int32(0)), MaxUnavailable: new(intstr.FromString("100%"))}
}

// gradually is the default policy, without the canary's wait.
func gradually() configv1alpha1.RolloutPolicy {
	return configv1alpha1.RolloutPolicy{CanarySeconds: new(int32(0))}
}

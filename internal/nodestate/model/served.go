package model

import (
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
)

// ServedComponent is one component of a node, as its NodeConfig shows it.
type ServedComponent struct {
	// Entry has only a name if the node is not served the component.
	Entry nodeconfigv1alpha1.Component
	// Report is nil if no agent has registered.
	Report *nodeconfigv1alpha1.ComponentStatus
	State  nodestate.State
	Cause  string
}

// Served returns a component of a NodeConfig with its state. It reports false if the
// snapshot lacks the Node, which was then created or deleted between two reads.
func (s *Snapshot) Served(object *nodeconfigv1alpha1.NodeConfig, component string) (ServedComponent, bool) {
	stored := s.Node(object.Name)
	if stored == nil {
		return ServedComponent{}, false
	}
	node := *stored
	node.Reports = object.Status.Components
	c := ServedComponent{Entry: nodeconfigv1alpha1.Component{Name: component}, Report: node.Report(component)}
	for _, candidate := range object.Spec.Components {
		if candidate.Name == component {
			c.Entry = candidate
		}
	}
	c.State, c.Cause = s.stateOf(&node, c.Entry)
	return c, true
}

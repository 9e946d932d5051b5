package hostpreview

import (
	"slices"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

const (
	// DefaultComponent is the host component of a new install.
	DefaultComponent = "host"
	// schemaConfig is the ClusterConfig that is shipped with its schema.
	schemaConfig = "host-schema"
)

// Selection says which components have the host handler. Only the agents' files record that.
type Selection struct {
	// Names always count.
	Names []string
	// NoDefault keeps DefaultComponent from counting unless it is among Names.
	NoDefault bool
}

// has reports whether a Present entry is a host config. DefaultComponent may be the name
// of a component with another handler, so it needs the shipped schema or the right outline.
func (s Selection) has(entry nodeconfigv1alpha1.Component, resembles bool) bool {
	switch {
	case slices.Contains(s.Names, entry.Name):
		return true
	case s.NoDefault || entry.Name != DefaultComponent:
		return false
	}
	return slices.ContainsFunc(entry.Sources, func(source nodeconfigv1alpha1.Source) bool { return source.Name == schemaConfig }) || resembles
}

// May reports whether a component with this name can be a host component.
func (s Selection) May(component string) bool {
	return s.has(nodeconfigv1alpha1.Component{Name: component}, true)
}

package hostpreview

import (
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/hostconfig"
)

// maxShared is how many configs have their rendering kept.
const maxShared = 100

// Renderer renders each config once, unless it depends on the node's name.
type Renderer struct {
	selection Selection
	configs   map[configKey]*config
}

type configKey struct{ component, hash string }

type config struct {
	resembles, usesNodeName bool
	// shared is the rendering for every node, once there is one.
	shared *Rendering
}

// Rendering is what a node makes of a host config. It has one of Host and Err.
type Rendering struct {
	Host *hostconfig.Host
	Err  error
	// Shared is set if other nodes with the same hash get this same Rendering.
	Shared bool
	// secrets has the ID of each secret.
	secrets map[string]string
}

// NewRenderer returns a Renderer for the components of a selection.
func NewRenderer(selection Selection) *Renderer {
	return &Renderer{selection: selection, configs: map[configKey]*config{}}
}

// Render returns nil unless the entry is Present and is a host config.
func (r *Renderer) Render(node string, entry nodeconfigv1alpha1.Component) *Rendering {
	if entry.State != nodeconfigv1alpha1.ComponentPresent || entry.Config == nil || !r.selection.May(entry.Name) {
		return nil
	}
	key := configKey{entry.Name, entry.Hash}
	c := r.configs[key]
	if c == nil {
		c = &config{resembles: hostconfig.Resembles(entry.Config.Raw), usesNodeName: hostconfig.UsesNodeName(entry.Config.Raw)}
		r.configs[key] = c
	}
	switch {
	case !r.selection.has(entry, c.resembles):
		return nil
	case c.shared != nil:
		return c.shared
	}
	in := hostconfig.Inputs{NodeName: node, Component: entry.Name, Secrets: map[string][]byte{}}
	for name := range entry.Secrets {
		in.Secrets[name] = []byte("<secret:" + name + ">")
	}
	// With a value from the node in the config, each node has its own hash, and keeping
	// all their renderings would only fill the memory.
	rendering := &Rendering{Shared: !c.usesNodeName && len(r.configs) <= maxShared, secrets: entry.Secrets}
	rendering.Host, rendering.Err = hostconfig.Render(entry.Config.Raw, in)
	if rendering.Shared {
		c.shared = rendering
	}
	return rendering
}

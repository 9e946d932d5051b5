package model

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// knownPins has the ID that the server gave last to each key of a Secret. It
// stands in for the Secrets, which the plugin does not read.
type knownPins map[pinKey]statev1alpha1.PinID

type pinKey struct {
	component string
	reference configv1alpha1.SecretReference
}

// newKnownPins prefers the revisions of current specs, and then the later ones.
func newKnownPins(configs []configv1alpha1.ClusterConfig, revisions map[string]*statev1alpha1.ConfigRevision) knownPins {
	ordered := slices.SortedFunc(maps.Values(revisions), func(a, b *statev1alpha1.ConfigRevision) int {
		return cmp.Or(cmp.Compare(a.Sequence, b.Sequence), cmp.Compare(a.Name, b.Name))
	})
	for i := range configs {
		if current := revisions[configs[i].Status.UpdateRevision]; current != nil && configs[i].DeletionTimestamp == nil {
			ordered = append(ordered, current)
		}
	}
	known := knownPins{}
	for _, revision := range ordered {
		for name, id := range revision.Spec.Pins {
			known[pinKey{revision.Spec.Component, revision.Spec.Secrets[name]}] = id
		}
	}
	return known
}

// Compile is like the function Compile, but gives the config's secrets the IDs that
// the server is expected to give them. A key that no revision has keeps its placeholder.
// The config may be an edit of one in the snapshot.
func (s *Snapshot) Compile(config *configv1alpha1.ClusterConfig) Config {
	c := Compile(config)
	if !c.Source.NeedsPins() || c.Source.Err() != nil {
		return c
	}
	if live, ok := s.Configs[c.Name]; ok && live.SecretError != "" && maps.Equal(live.Spec.Secrets, c.Spec.Secrets) {
		c.SecretError = live.SecretError
	} else {
		c.SecretError = secretErrorOf(c)
	}
	if c.SecretError != "" {
		if stable := s.Releases[c.Spec.Component].RevertOf(c.Source); stable != nil {
			c.Source, c.SecretError = stable, ""
		}
		return c
	}
	pins := render.Pins{}
	for name, reference := range c.Source.SecretReferences() {
		pins[name] = s.pins[pinKey{c.Spec.Component, reference}]
	}
	c.Source = c.Source.Pinned(pins)
	return c
}

// secretErrorOf returns why the server could not pin this very spec, or "". Its status
// then names the revision without pins, unlike that of a config that waits for it.
func secretErrorOf(c Config) string {
	progress := ProgressOf(c.ClusterConfig)
	if progress.Reason != configv1alpha1.ReasonSecretUnavailable || progress.Revision != c.Source.Revision {
		return ""
	}
	return strings.TrimPrefix(progress.Message, "held: ")
}

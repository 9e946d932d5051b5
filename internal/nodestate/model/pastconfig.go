package model

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
	"nodeconfig.dev/nodeconfig/internal/rollout"
	"nodeconfig.dev/nodeconfig/internal/tolerant"
)

// PastNode is what a node ran at one time.
type PastNode struct {
	Node       string       `json:"node"`
	At         metav1.Time  `json:"at"`
	Components []PastConfig `json:"components"`
}

// PastConfig is what one component of a node ran at one time.
type PastConfig struct {
	Component string `json:"component"`
	// Entry is nil if the history does not reach back to the time.
	Entry *HistoryEntry `json:"entry,omitempty"`
	// Config has been checked against the recorded hash. It is nil if the component was
	// absent, or if Unavailable is set.
	Config *runtime.RawExtension `json:"config,omitempty"`
	// Secrets has the ID of each secret's value.
	Secrets     map[string]string `json:"secrets,omitempty"`
	Unavailable *Unavailable      `json:"unavailable,omitempty"`
}

// UnavailableReason says why a past config cannot be shown.
type UnavailableReason string

// The reasons of an Unavailable.
const (
	UnavailableBeforeHistory    UnavailableReason = "BeforeHistory"
	UnavailablePruned           UnavailableReason = "Pruned"
	UnavailableGap              UnavailableReason = "Gap"
	UnavailableNodeDeleted      UnavailableReason = "NodeDeleted"
	UnavailableUnreported       UnavailableReason = "Unreported"
	UnavailableNothingApplied   UnavailableReason = "NothingApplied"
	UnavailableRevisionsUnknown UnavailableReason = "RevisionsUnknown"
	UnavailableRevisionGone     UnavailableReason = "RevisionGone"
	UnavailableInputsChanged    UnavailableReason = "InputsChanged"
	UnavailableInputsNotKept    UnavailableReason = "InputsNotKept"
	UnavailableHashMismatch     UnavailableReason = "HashMismatch"
)

// Unavailable says why a past config cannot be shown.
type Unavailable struct {
	Reason  UnavailableReason `json:"reason"`
	Message string            `json:"message"`
}

func unavailable(reason UnavailableReason, format string, args ...any) *Unavailable {
	return &Unavailable{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Timestamp spells a time as the history does, which --at takes too.
func Timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// Answered reports whether some component is shown, and all others had no history at the time.
func (p *PastNode) Answered() bool {
	var shown bool
	for _, c := range p.Components {
		switch {
		case c.Unavailable == nil:
			shown = true
		case c.Unavailable.Reason != UnavailableBeforeHistory && c.Unavailable.Reason != UnavailableNodeDeleted:
			return false
		}
	}
	return shown
}

// At returns what the history alone says about a time. A component that NeedsRendering
// has no config yet.
func (h *NodeHistory) At(at time.Time, components []string) *PastNode {
	past := &PastNode{Node: h.Node, At: metav1.NewTime(at.UTC()), Components: []PastConfig{}}
	for _, component := range components {
		c := PastConfig{Component: component, Entry: h.EntryAt(component, at)}
		if c.Entry == nil {
			c.Unavailable = h.whyNoEntry(component, at)
		} else {
			c.Unavailable = whyNoConfig(c.Entry)
		}
		past.Components = append(past.Components, c)
	}
	return past
}

func (h *NodeHistory) whyNoEntry(component string, at time.Time) *Unavailable {
	begins := "there is no entry for " + component + " on this node"
	if first := slices.IndexFunc(h.Entries, func(e HistoryEntry) bool { return e.Component == component }); first >= 0 {
		begins = "the first entry is from " + Timestamp(h.Entries[first].From.Time)
	}
	switch {
	case h.PrunedBefore != nil && at.Before(h.PrunedBefore.Time):
		return unavailable(UnavailablePruned, "the history before %s has been pruned; %s", Timestamp(h.PrunedBefore.Time), begins)
	case len(h.Damage) > 0:
		return unavailable(UnavailableGap, "%s, but earlier ones may be lost (%s)", begins, h.Damage[0])
	}
	return unavailable(UnavailableBeforeHistory, "that is before the history begins; %s", begins)
}

// whyNoConfig returns nil if the entry says what the node ran.
func whyNoConfig(e *HistoryEntry) *Unavailable {
	from := Timestamp(e.From.Time)
	switch {
	case e.Result == HistoryGap:
		return unavailable(UnavailableGap, "the history has a gap from %s to %s, in which changes may not have been recorded", from, Timestamp(e.Until.Time))
	case e.Result == HistoryNodeDeleted:
		return unavailable(UnavailableNodeDeleted, "the Node had been deleted by %s, and the history has no later report up to that time", from)
	case e.Result == HistoryUnreported:
		return unavailable(UnavailableUnreported, "the agent's report was removed at %s, and the history has no later one up to that time", from)
	case e.Running == nil:
		return unavailable(UnavailableNothingApplied, "the agent reported a failure at %s, and named no config that the node ran", from)
	case !e.Running.Absent && len(e.Running.Revisions) == 0:
		return unavailable(UnavailableRevisionsUnknown, "the node ran the hash %s, but was no longer served it when that was recorded, so its revisions are not known", e.Running.Hash)
	}
	return nil
}

// NeedsRendering reports whether Render has work to do.
func (c *PastConfig) NeedsRendering() bool {
	return c.Unavailable == nil && c.Config == nil && !c.Entry.Running.Absent
}

// Compile returns the sources of the config, from the revisions that exist. If one is
// gone, it sets Unavailable and returns nil.
func (c *PastConfig) Compile(revisions map[string]*statev1alpha1.ConfigRevision) []*render.Source {
	var sources []*render.Source
	var gone []string
	for _, recorded := range c.Entry.Running.Revisions {
		var source *render.Source
		if revision := revisions[recorded.Name]; revision != nil && tolerant.DecodeError(revision) == nil {
			source = rollout.CompileRevision(revision)
		}
		if sources = append(sources, source); source == nil {
			gone = append(gone, recorded.Name)
		}
	}
	if len(gone) > 0 {
		c.Unavailable = unavailable(UnavailableRevisionGone, "the node ran the hash %s, but the ConfigRevision %s is gone or damaged; restore it from a backup",
			c.Entry.Running.Hash, strings.Join(gone, ", "))
		return nil
	}
	return sources
}

// PresentInputs are what expressions would see now. The history does not keep what they saw.
type PresentInputs struct {
	Name string
	// Node is nil if it has been deleted.
	Node *corev1.Node
	// Pods are those on the node, and PodsErr says why they could not be read.
	Pods    []corev1.Pod
	PodsErr error
}

func (in PresentInputs) facts() *render.Node {
	facts := render.Node{Name: in.Name}
	if in.Node != nil {
		facts = *rollout.NodeFrom(in.Node).Facts
	}
	facts.PodsEnabled = true
	for i := range in.Pods {
		if pod, visible, _ := render.PodFrom(&in.Pods[i]); visible {
			facts.Pods = append(facts.Pods, pod)
		}
	}
	render.SortPods(facts.Pods)
	return &facts
}

// Render sets Config if the sources give the recorded hash, and Unavailable if not.
func (c *PastConfig) Render(sources []*render.Source, in PresentInputs) {
	hash, result := c.Entry.Running.Hash, render.Render(sources, in.facts())
	if result.Hash == hash {
		c.Config, c.Secrets = &runtime.RawExtension{Raw: result.Config.Bytes()}, result.SecretIDs
		return
	}
	var users []string
	for _, source := range sources {
		if source.UsesNode() {
			users = append(users, source.Revision)
		}
	}
	depends := fmt.Sprintf("the node ran the hash %s, which depends on expressions in %s", hash, strings.Join(users, ", "))
	switch {
	case len(users) == 0:
		c.Unavailable = unavailable(UnavailableHashMismatch, "the node ran the hash %s, but this plugin renders its revisions otherwise; use the plugin of the server's version", hash)
	case in.Node == nil || !strings.HasPrefix(string(in.Node.UID), c.Entry.NodeUID):
		c.Unavailable = unavailable(UnavailableInputsNotKept, "%s; that Node has been deleted, and the history does not keep what they read", depends)
	case in.PodsErr != nil:
		c.Unavailable = unavailable(UnavailableInputsNotKept, "%s; the history does not keep Pods, and the current ones cannot be read: %v", depends, in.PodsErr)
	default:
		c.Unavailable = unavailable(UnavailableInputsChanged, "%s; what they read has changed since, and the history does not keep the earlier values", depends)
	}
}

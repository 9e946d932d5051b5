package rendering

import (
	"unsafe"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// What structures take beyond their texts, rounded up.
const (
	entryBytes  = 64  // an entry of a map or a short list
	reportBytes = 512 // one agent's report, or its field manager
	resultBytes = 512 // a lazyResult with its Result
)

// Meter adds up the memory that replaced Objects keep alive, beyond what their
// successors hold anyway and the Objects' own fields. The zero value is ready for use.
type Meter struct {
	Bytes int
	// Incomplete is true if a replaced config had not been rendered. Bytes is too
	// low if somebody renders it later.
	Incomplete bool
	// counted has the revisions whose shared memory is in Bytes.
	counted map[sourcesKey]bool
}

// Add counts old, which next replaces. next is nil if the node was deleted.
func (m *Meter) Add(old, next *Object) {
	if next == nil {
		next = &Object{}
	}
	if old.Node.Facts != next.Node.Facts {
		m.Bytes += factsSize(old.Node.Facts)
	}
	if old.Report != nil && old.Report != next.Report {
		m.Bytes += reportSize(old.Report)
	}
	if unsafe.SliceData(old.components) == unsafe.SliceData(next.components) {
		return
	}
	m.Bytes += cap(old.components) * int(unsafe.Sizeof(component{}))
	for _, c := range old.components {
		i, found := next.findComponent(c.name)
		if !found {
			m.addResult(c.lazy, false)
		} else if kept := next.components[i].lazy; kept != c.lazy {
			m.addResult(c.lazy, kept.key == c.lazy.key)
		}
	}
}

// addResult counts the part that all nodes share once, unless the same revisions stay in use.
func (m *Meter) addResult(lazy *lazyResult, revisionsStay bool) {
	result := lazy.result.Load()
	first := !revisionsStay && !m.counted[lazy.key]
	if lazy.facts != nil || first {
		m.Bytes += resultBytes
	}
	if result == nil {
		m.Incomplete = true
		return
	}
	if lazy.facts != nil || first {
		m.Bytes += result.Config.OwnBytes() + len(result.Message) + len(result.Summary) +
			len(result.Sources)*int(unsafe.Sizeof(nodeconfigv1alpha1.Source{})) + (len(result.Conflicts)+2*len(result.Secrets))*entryBytes
	}
	if first {
		if m.counted == nil {
			m.counted = map[sourcesKey]bool{}
		}
		m.counted[lazy.key] = true
		m.Bytes += max(0, result.Config.Len()-result.Config.OwnBytes())
	}
}

func factsSize(facts *render.Node) int {
	size := mapSize(facts.Labels) + mapSize(facts.Annotations) + (len(facts.Addresses)+len(facts.PodCIDRs))*entryBytes
	// The Pods' labels and networks are shared with the node's other versions.
	return size + len(facts.Pods)*int(unsafe.Sizeof(render.Pod{}))
}

func mapSize(entries map[string]string) int {
	size := 0
	for key, value := range entries {
		size += entryBytes + len(key) + len(value)
	}
	return size
}

func reportSize(report *statev1alpha1.NodeReport) int {
	size := 0
	for _, c := range report.Spec.Components {
		size += reportBytes + len(c.Message)
		if c.Details != nil {
			size += len(c.Details.Raw)
		}
		for _, difference := range c.Differences() {
			size += entryBytes + len(difference.Resource) + len(difference.Message) + len(difference.Diff)
		}
	}
	for _, manager := range report.Spec.Managers {
		size += reportBytes + len(manager.Fields.Raw)
	}
	return size
}

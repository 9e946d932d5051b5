package nodeconfig

import (
	"encoding/json"
	"slices"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// maxStoredDriftBytes limits the drift of all of a node's reports, as it is stored.
const maxStoredDriftBytes = 256 << 10

// omitted ends a list that has lost differences, so a drifted node never looks clean.
var omitted = v1alpha1.Difference{Resource: "(omitted)", Message: "this node's reports are too large to store every difference"}

// fitDrift shortens the drift to at most limit bytes, and to the room that the details
// leave, so that drift never causes a write to be refused. Each drifted component gets
// an equal share. A share does not depend on the size of another component's drift,
// so a repeated report is shortened in the same way and writes nothing.
func fitDrift(config *v1alpha1.NodeConfig, limit int) {
	var drifted []*v1alpha1.ComponentStatus
	for i := range config.Status.Components {
		if report := &config.Status.Components[i]; len(report.Differences()) > 0 {
			drifted = append(drifted, report)
		}
	}
	if len(drifted) == 0 {
		return
	}
	share := min(limit, maxStoredBytes-storedSize(config)) / len(drifted)
	for _, report := range drifted {
		report.SetDifferences(shortened(report.Differences(), share))
	}
}

// shortened drops diffs and then differences, the last first, until the rest fit.
// It keeps omitted even if that does not fit.
func shortened(differences []v1alpha1.Difference, maxBytes int) []v1alpha1.Difference {
	kept, size := slices.Clone(differences), 0
	for _, difference := range kept {
		size += differenceSize(difference)
	}
	for i := len(kept) - 1; i >= 0 && size > maxBytes; i-- {
		size -= differenceSize(kept[i])
		kept[i].Diff = ""
		size += differenceSize(kept[i])
	}
	if size <= maxBytes {
		return kept
	}
	// This also drops the omitted of an earlier call, which is the last.
	for len(kept) > 0 && size+differenceSize(omitted) > maxBytes {
		size -= differenceSize(kept[len(kept)-1])
		kept = kept[:len(kept)-1]
	}
	return append(kept, omitted)
}

// differenceSize includes the comma that follows the difference in a list.
func differenceSize(difference v1alpha1.Difference) int {
	encoded, _ := json.Marshal(difference) // Strings always encode.
	return len(encoded) + 1
}

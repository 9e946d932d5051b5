package reports

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/fleet/rendering"
	"nodeconfig.dev/nodeconfig/internal/history"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
)

// Current is the state that a status write builds on.
type Current struct {
	NodeConfig *nodeconfigv1alpha1.NodeConfig
	Inputs     *rendering.Inputs
}

// report returns the NodeReport that stores the status of updated.
func (c Current) report(updated *nodeconfigv1alpha1.NodeConfig) *statev1alpha1.NodeReport {
	name := c.NodeConfig.Name
	report := &statev1alpha1.NodeReport{Spec: statev1alpha1.NodeReportSpec{NodeName: name, Components: updated.Status.Components}}
	var old *statev1alpha1.NodeReportSpec
	if stored := c.Inputs.Report; stored != nil {
		report.ObjectMeta, old = stored.ObjectMeta, &stored.Spec
	} else {
		report.Name = string(c.Inputs.NodeUID)
		report.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: name, UID: c.Inputs.NodeUID}}
	}
	report.Spec.Changes = history.Stamp(old, report.Spec.Components, time.Now().Unix())
	for i := range report.Spec.Components {
		entry := &report.Spec.Components[i]
		if configs := c.appliedConfigs(entry); len(configs) > 0 && len(configs) <= maxAppliedConfigs {
			if report.Spec.Applied == nil {
				report.Spec.Applied = map[string][]string{}
			}
			report.Spec.Applied[entry.Name] = configs
		}
	}
	for _, entry := range updated.ManagedFields {
		if entry.FieldsV1 != nil {
			report.Spec.Managers = append(report.Spec.Managers, statev1alpha1.FieldManager{
				Name: entry.Manager, Operation: entry.Operation, Time: entry.Time, Fields: runtime.RawExtension{Raw: entry.FieldsV1.GetRawBytes()},
			})
		}
	}
	return report
}

// maxAppliedConfigs bounds what the names of configs add to a report.
const maxAppliedConfigs = 64

// appliedConfigs returns the configs behind the hash that the entry says the node
// runs, or nil if they are not known.
func (c Current) appliedConfigs(entry *nodeconfigv1alpha1.ComponentStatus) []string {
	applied := nodestate.AppliedHash(entry)
	for _, served := range c.NodeConfig.Spec.Components {
		if served.Name == entry.Name && cmp.Or(served.Hash, served.PendingHash) == applied {
			var configs []string
			for _, source := range served.Sources {
				configs = append(configs, source.Name)
			}
			return configs
		}
	}
	if nodestate.Runs(c.Inputs.Node.Report(entry.Name), applied) {
		return c.Inputs.Node.AppliedConfigs[entry.Name]
	}
	return nil
}

// Unchanged reports whether the status of updated is stored already, with the same field managers.
func (c Current) Unchanged(updated *nodeconfigv1alpha1.NodeConfig) bool {
	var stored statev1alpha1.NodeReportSpec
	if c.Inputs.Report != nil {
		stored = c.Inputs.Report.Spec
	}
	next := c.report(updated).Spec
	return equality.Semantic.DeepEqual(stored.Components, next.Components) && len(stored.Managers) == len(next.Managers) &&
		!slices.ContainsFunc(next.Managers, func(m statev1alpha1.FieldManager) bool {
			return !slices.ContainsFunc(stored.Managers, func(old statev1alpha1.FieldManager) bool {
				return old.Name == m.Name && old.Operation == m.Operation && SameJSON(&old.Fields, &m.Fields)
			})
		})
}

// DryRun returns the NodeConfig that writing the status of updated would give.
func (c Current) DryRun(updated *nodeconfigv1alpha1.NodeConfig) *nodeconfigv1alpha1.NodeConfig {
	result, report := *c.NodeConfig, c.report(updated)
	state := nodestate.Node{Served: result.Spec.Components, Reports: report.Spec.Components, BootID: c.Inputs.BootID}
	result.ManagedFields = rendering.ManagedFields(report.Spec.Managers)
	result.Status = nodeconfigv1alpha1.NodeConfigStatus{Components: state.Reports, Conditions: state.Conditions(c.Inputs.Created)}
	return &result
}

// SameJSON reports whether two documents have the same value, however they are written.
func SameJSON(a, b *runtime.RawExtension) bool {
	if a == nil || b == nil {
		return a == b
	}
	if bytes.Equal(a.Raw, b.Raw) {
		return true
	}
	canonical := func(raw []byte) []byte {
		var value any
		if json.Unmarshal(raw, &value) != nil {
			return raw
		}
		if data, err := json.Marshal(value); err == nil {
			return data
		}
		return raw
	}
	return bytes.Equal(canonical(a.Raw), canonical(b.Raw))
}

package tolerant

import (
	"k8s.io/client-go/gentype"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/generated/clientset/versioned"
	"nodeconfig.dev/nodeconfig/generated/clientset/versioned/scheme"
)

// These kinds are not in the generated clientset, because a new method would break
// the programs that implement its released interfaces.

// Policies returns a client for ComponentPolicies that shares the clientset's connection and decoding.
func Policies(c versioned.Interface) *gentype.ClientWithList[*configv1alpha1.ComponentPolicy, *configv1alpha1.ComponentPolicyList] {
	return gentype.NewClientWithList("componentpolicies", c.ConfigV1alpha1().RESTClient(), scheme.ParameterCodec, "",
		func() *configv1alpha1.ComponentPolicy { return &configv1alpha1.ComponentPolicy{} },
		func() *configv1alpha1.ComponentPolicyList { return &configv1alpha1.ComponentPolicyList{} })
}

// Approvals is like Policies, for RolloutApprovals.
func Approvals(c versioned.Interface) *gentype.ClientWithList[*configv1alpha1.RolloutApproval, *configv1alpha1.RolloutApprovalList] {
	return gentype.NewClientWithList("rolloutapprovals", c.ConfigV1alpha1().RESTClient(), scheme.ParameterCodec, "",
		func() *configv1alpha1.RolloutApproval { return &configv1alpha1.RolloutApproval{} },
		func() *configv1alpha1.RolloutApprovalList { return &configv1alpha1.RolloutApprovalList{} })
}

// MaintenancePolicies is like Policies, for MaintenancePolicies.
func MaintenancePolicies(c versioned.Interface) *gentype.ClientWithList[*configv1alpha1.MaintenancePolicy, *configv1alpha1.MaintenancePolicyList] {
	return gentype.NewClientWithList("maintenancepolicies", c.ConfigV1alpha1().RESTClient(), scheme.ParameterCodec, "",
		func() *configv1alpha1.MaintenancePolicy { return &configv1alpha1.MaintenancePolicy{} },
		func() *configv1alpha1.MaintenancePolicyList { return &configv1alpha1.MaintenancePolicyList{} })
}

// Ledgers is like Policies, for PermitLedgers.
func Ledgers(c versioned.Interface) *gentype.ClientWithList[*statev1alpha1.PermitLedger, *statev1alpha1.PermitLedgerList] {
	return gentype.NewClientWithList("permitledgers", c.StateV1alpha1().RESTClient(), scheme.ParameterCodec, "",
		func() *statev1alpha1.PermitLedger { return &statev1alpha1.PermitLedger{} },
		func() *statev1alpha1.PermitLedgerList { return &statev1alpha1.PermitLedgerList{} })
}

// HistoryRecords is like Policies, for HistoryRecords.
func HistoryRecords(c versioned.Interface) *gentype.ClientWithList[*statev1alpha1.HistoryRecord, *statev1alpha1.HistoryRecordList] {
	return gentype.NewClientWithList("historyrecords", c.StateV1alpha1().RESTClient(), scheme.ParameterCodec, "",
		func() *statev1alpha1.HistoryRecord { return &statev1alpha1.HistoryRecord{} },
		func() *statev1alpha1.HistoryRecordList { return &statev1alpha1.HistoryRecordList{} })
}

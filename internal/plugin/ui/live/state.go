package live

import (
	"time"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
)

// Resource is the name of a resource in the API.
type Resource string

// The resources that are watched.
const (
	NodeConfigs Resource = "nodeconfigs"
	Nodes       Resource = "nodes"
	Configs     Resource = "clusterconfigs"
	Releases    Resource = "componentreleases"
	Revisions   Resource = "configrevisions"
	Reports     Resource = "nodereports"
	Policies    Resource = "maintenancepolicies"
	Ledgers     Resource = "permitledgers"
)

// Resources lists them, with the most important first.
var Resources = []Resource{NodeConfigs, Nodes, Configs, Releases, Revisions, Reports, Policies, Ledgers}

// Access says how much of a resource has been read.
type Access int

const (
	// Unread means that no read has been answered yet.
	Unread Access = iota
	// All means every object.
	All
	// Some means the objects that the user's roles name.
	Some
	// Forbidden means that the user may read none.
	Forbidden
	// NotInstalled means that the cluster has no such resource.
	NotInstalled
)

// Outage is a failure that has not ended.
type Outage struct {
	Since time.Time
	// Err is the latest error.
	Err error
}

// after returns the outage that follows o, which may be nil, when a request ends with err.
func (o *Outage) after(err error) *Outage {
	switch {
	case err == nil:
		return nil
	case o == nil:
		return &Outage{time.Now(), err}
	}
	return &Outage{o.Since, err}
}

// Status describes the copy of one resource.
type Status struct {
	Access Access
	// Outage is set while the copy is not kept current.
	Outage *Outage
}

// State is the copy at one moment. Its objects are sorted by name, and must not be changed.
type State struct {
	model.Objects
	// Served lack the components' configs, which can be large. Details has them.
	Served   []nodeconfigv1alpha1.NodeConfig
	Policies []configv1alpha1.MaintenancePolicy
	Ledgers  []statev1alpha1.PermitLedger

	Status map[Resource]Status
	// Unreachable is set while kube-apiserver does not answer.
	Unreachable *Outage
}

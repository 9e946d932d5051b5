package model

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/maintenance"
	"nodeconfig.dev/nodeconfig/internal/render"
	"nodeconfig.dev/nodeconfig/internal/tolerant"
)

// Maintenance is who holds a permit, and who waits for one.
type Maintenance struct {
	// Off says why the server cannot drain nodes.
	Off     string            `json:"off,omitempty"`
	Budgets []Budget          `json:"budgets"`
	Permits []MaintenanceNode `json:"permits"`
	Waiting []MaintenanceNode `json:"waiting"`
}

// Budget is the state of one MaintenancePolicy.
type Budget struct {
	// Policy is empty for the nodes that none selects.
	Policy         string `json:"policy"`
	Nodes          int    `json:"nodes"`
	MaxUnavailable int    `json:"maxUnavailable"`
	// UsedBy has the nodes that count against it. Their reason is Permit, or why they are unavailable.
	UsedBy []configv1alpha1.MaintenanceNode `json:"usedBy"`
	// State is Open, Closed, Paused or Invalid.
	State      string       `json:"state"`
	Error      string       `json:"error,omitempty"`
	NextWindow *metav1.Time `json:"nextWindow,omitempty"`
}

// MaintenanceNode is a node that holds a permit or waits for one.
type MaintenanceNode struct {
	Name       string   `json:"name"`
	Components []string `json:"components"`
	// Reason is the permit's phase, or what the node waits for.
	Reason  string       `json:"reason"`
	Message string       `json:"message"`
	Since   *metav1.Time `json:"since,omitempty"`
}

// DescribeMaintenance works out what the server does. ledger is nil if none is stored.
func DescribeMaintenance(s *Snapshot, policies []configv1alpha1.MaintenancePolicy, ledger *statev1alpha1.PermitLedger, now time.Time) (*Maintenance, error) {
	in := maintenance.Input{Now: now}
	if ledger != nil {
		if err := errors.Join(tolerant.DecodeError(ledger), maintenance.CheckFormat(&ledger.Spec)); err != nil {
			return nil, fmt.Errorf("the PermitLedger cannot be used: %w", err)
		}
		in.Ledger, in.Off = ledger.Spec, ledger.Spec.Off
	}
	for i := range policies {
		in.Policies = append(in.Policies, maintenance.PolicyFrom(&policies[i], tolerant.DecodeError(&policies[i])))
	}
	cache := render.NewCache()
	for _, node := range s.Nodes {
		in.Nodes = append(in.Nodes, s.forMaintenance(node, cache))
	}
	outcome := maintenance.Describe(in)

	m := &Maintenance{Off: in.Off, Budgets: []Budget{}, Permits: []MaintenanceNode{}, Waiting: []MaintenanceNode{}}
	for _, group := range outcome.Groups {
		if group.Policy.Name != "" || len(group.Nodes) > 0 {
			m.Budgets = append(m.Budgets, budgetOf(group))
		}
	}
	for _, node := range s.Nodes {
		standing := outcome.Standings[node.ID]
		entry := MaintenanceNode{Name: node.Facts.Name, Components: slices.Concat(standing.Needs, standing.Deferred)}
		switch entry.Reason, entry.Message = standing.Describe(); {
		case standing.Permit != nil:
			for _, grant := range standing.Permit.Grants {
				entry.Components = append(entry.Components, grant.Component)
			}
			entry.Components, entry.Since = slices.Compact(slices.Sorted(slices.Values(entry.Components))), new(metav1.NewTime(standing.Permit.Since.Time))
			m.Permits = append(m.Permits, entry)
		case entry.Reason != "":
			m.Waiting = append(m.Waiting, entry)
		}
	}
	return m, nil
}

func (s *Snapshot) forMaintenance(node *Node, cache *render.Cache) *maintenance.Node {
	result := &maintenance.Node{ID: node.ID, Facts: node.Facts, Ready: node.Ready, BootID: node.BootID, Marks: node.Marks, Reports: node.Reports}
	for _, name := range slices.Sorted(maps.Keys(s.Releases)) {
		if s.Releases[name].Defers(name, &node.Node, cache) {
			result.Deferred = append(result.Deferred, name)
		}
		if report := node.Report(name); report != nil && report.Needs != nil {
			component := s.Releases[name].ForMaintenance(name, &node.Node, cache)
			if s.UsesPods(name) {
				component.Hash = report.Needs.Hash // an auditor cannot list Pods, so the agent is believed
			}
			result.Components = append(result.Components, component)
		}
	}
	return result
}

func budgetOf(group *maintenance.Group) Budget {
	budget := Budget{Policy: group.Policy.Name, Nodes: len(group.Nodes), MaxUnavailable: group.Budget, State: "Closed", UsedBy: []configv1alpha1.MaintenanceNode{}}
	for _, node := range group.Holders {
		budget.UsedBy = append(budget.UsedBy, configv1alpha1.MaintenanceNode{Name: node.Facts.Name, Reason: "Permit"})
	}
	for _, node := range group.Unavailable {
		budget.UsedBy = append(budget.UsedBy, configv1alpha1.MaintenanceNode{Name: node.Facts.Name, Reason: node.Unavailable()})
	}
	if !group.NextOpening.IsZero() {
		budget.NextWindow = new(metav1.NewTime(group.NextOpening))
	}
	switch {
	case group.Policy.Err != nil:
		budget.State, budget.Error = "Invalid", group.Policy.Err.Error()
	case group.Policy.Paused():
		budget.State = "Paused"
	case group.Open:
		budget.State = "Open"
	}
	return budget
}

package strict

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// maxListed limits the names or values in one message.
const maxListed = 10

// UnmatchedSelectors returns an error for each config, stage and MaintenancePolicy that selects no node.
func UnmatchedSelectors(snapshot *model.Snapshot, policies []*configv1alpha1.ComponentPolicy, maintenance []*configv1alpha1.MaintenancePolicy) (problems []error) {
	check := func(subject string, selector *configv1alpha1.NodeSelector, names []string) {
		if why := whyNone(snapshot, selector, names); why != "" {
			problems = append(problems, fmt.Errorf("%s selects none of the given nodes: %s", subject, why))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(snapshot.Configs)) {
		check(name, snapshot.Configs[name].Spec.NodeSelector, snapshot.Configs[name].Spec.NodeNames)
	}
	for _, policy := range policies {
		for _, stage := range policy.Spec.Stages {
			check(fmt.Sprintf("stage %s of the ComponentPolicy %s", stage.Name, policy.Name), stage.NodeSelector, nil)
		}
	}
	for _, policy := range maintenance {
		check("the MaintenancePolicy "+policy.Name, policy.Spec.NodeSelector, nil)
	}
	return problems
}

// whyNone returns "" if a node is selected.
func whyNone(snapshot *model.Snapshot, selector *configv1alpha1.NodeSelector, names []string) string {
	source := render.Compile("selector", configv1alpha1.Content{NodeSelector: selector, NodeNames: names})
	if err := source.Err(); err != nil {
		return err.Error()
	}
	if selectsAny(source, snapshot.Nodes) {
		return ""
	}
	named := slices.DeleteFunc(slices.Clone(snapshot.Nodes), func(node *model.Node) bool { return names != nil && !slices.Contains(names, node.Facts.Name) })
	if len(named) == 0 {
		return "none is named " + list(names) + "; correct nodeNames, or add the Node to --nodes"
	}
	const remedy = "; correct the selector, or add such a Node to --nodes"
	for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		values := sets.New[string]()
		for _, node := range snapshot.Nodes {
			if value, ok := node.Facts.Labels[key]; ok {
				values.Insert(value)
			}
		}
		switch wanted := string(selector.MatchLabels[key]); {
		case values.Len() == 0:
			return "none has the label " + key + remedy
		case !values.Has(wanted):
			return fmt.Sprintf("none has %s=%s, only %s%s", key, wanted, list(sets.List(values)), remedy)
		}
	}
	return fmt.Sprintf("on %s, for example, it %s%s", named[0].Facts.Name, source.WhyNot(named[0].Facts), remedy)
}

func selectsAny(source *render.Source, nodes []*model.Node) bool {
	return slices.ContainsFunc(nodes, func(node *model.Node) bool { return source.Selects(node.Facts) })
}

// UnknownNames describes the nodeNames that no node has, in configs that select others.
// Such a node may be yet to join.
func UnknownNames(snapshot *model.Snapshot) (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(snapshot.Configs)) {
		config := snapshot.Configs[name]
		unknown := slices.DeleteFunc(slices.Clone(config.Spec.NodeNames), func(node string) bool { return snapshot.Node(node) != nil })
		if len(unknown) > 0 && selectsAny(config.Source, snapshot.Nodes) {
			warnings = append(warnings, fmt.Sprintf("%s has nodeNames that none of the given nodes has: %s", name, list(unknown)))
		}
	}
	return warnings
}

func list(items []string) string {
	if more := len(items) - maxListed; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:maxListed], ", "), more)
	}
	return strings.Join(items, ", ")
}

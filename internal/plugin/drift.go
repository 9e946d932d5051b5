package plugin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/display"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

type driftOptions struct {
	*app
	component, selector string
	all                 bool
	format              terminal.Format
}

func (a *app) driftCommand() *cobra.Command {
	o := &driftOptions{app: a}
	command := &cobra.Command{
		Use:   "drift [NODE...]",
		Short: "Show where nodes differ from their configs",
		Long: `Show the differences that agents report, once for each group of nodes that have
the same ones, the largest group first. Then count the repairs, and the nodes
that have no agent or no report about drift.

The exit status is 0 if no drift is reported, 1 for drift, and 2 for an error.`,
		Example: `  kubectl nodeconfig drift
  kubectl nodeconfig drift worker-1 worker-2
  kubectl nodeconfig drift --component host -l role=storage --all`,
		Args:              arguments(0, math.MaxInt),
		ValidArgsFunction: a.completeFlag(nodeNames),
		RunE:              func(command *cobra.Command, args []string) error { return o.run(command.Context(), args) },
	}
	flags := command.Flags()
	flags.StringVar(&o.component, "component", "", "show only this component")
	flags.StringVarP(&o.selector, "selector", "l", "", "show only the nodes with these labels")
	flags.BoolVar(&o.all, "all", false, "name every node and show every group")
	addOutputFlag(command, &o.format)
	must(command.RegisterFlagCompletionFunc("component", a.completeFlag(componentNames)))
	return command
}

// run reads the stored reports, so it works while nodeconfig-apiserver is down.
func (o *driftOptions) run(ctx context.Context, args []string) error {
	if len(args) > 0 && o.selector != "" {
		return errors.New("node names and -l cannot be used together; use one of them")
	}
	selector, err := labels.Parse(o.selector)
	if err != nil {
		return fmt.Errorf("-l %q is not a label selector: %w", o.selector, err)
	}
	names := sets.New[string]()
	for _, arg := range args {
		names.Insert(withoutKind(arg, "node", "nodes", "nodeconfig", "nodeconfigs", "ncfg"))
	}
	client, err := o.client()
	if err != nil {
		return err
	}
	onlyNode := ""
	if names.Len() == 1 {
		onlyNode = names.UnsortedList()[0]
	}
	snapshot, err := o.load(ctx, client, onlyNode)
	if err != nil {
		return err
	}
	nodes, err := chooseNodes(snapshot, names, selector)
	if err != nil {
		return err
	}
	components, err := o.chooseComponents(snapshot)
	if err != nil {
		return err
	}
	drift := model.DriftOf(snapshot, nodes, components)
	o.print(o.format, drift, func(out *terminal.Printer) { display.Drift(out, drift, o.all) })
	if drift.Drifted > 0 {
		return diffChanges
	}
	return nil
}

// chooseNodes fails on a name or a selector that matches nothing, so that a slip does not read as no drift.
func chooseNodes(snapshot *model.Snapshot, names sets.Set[string], selector labels.Selector) ([]*model.Node, error) {
	for _, name := range sets.List(names) {
		if snapshot.Node(name) == nil {
			return nil, fmt.Errorf("nodes %q not found", name)
		}
	}
	nodes := slices.DeleteFunc(slices.Clone(snapshot.Nodes), func(node *model.Node) bool {
		return names.Len() > 0 && !names.Has(node.Facts.Name) || !selector.Matches(labels.Set(node.Facts.Labels))
	})
	if len(nodes) == 0 && !selector.Empty() {
		return nil, fmt.Errorf("no node matches -l %q", selector)
	}
	return nodes, nil
}

func (o *driftOptions) chooseComponents(snapshot *model.Snapshot) ([]string, error) {
	known := sets.New(snapshot.Components()...)
	for _, node := range snapshot.Nodes {
		for _, report := range node.Reports {
			known.Insert(report.Name)
		}
	}
	switch {
	case o.component == "":
		return sets.List(known), nil
	case !known.Has(o.component):
		return nil, fmt.Errorf("no config has the component %q; the components are [%s]", o.component, strings.Join(sets.List(known), ", "))
	}
	return []string{o.component}, nil
}

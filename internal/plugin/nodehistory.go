package plugin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/display"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

type nodeHistoryOptions struct {
	*app
	at     pastTime
	format terminal.Format
}

func (a *app) nodeHistoryCommand() *cobra.Command {
	o := &nodeHistoryOptions{app: a}
	command := &cobra.Command{
		Use:   "history NODE [COMPONENT]",
		Short: "Show what a node ran, and when",
		Long: `List each result that a node's agents reported, with its hash, revisions and
change-causes. The Node and the configs may have been deleted since.

With --at, print the config that the node ran at that time. If that cannot be
done, say why and exit with 1.`,
		Example: `  kubectl nodeconfig history worker-1
  kubectl nodeconfig history worker-1 network --at 2026-03-01T14:00:00Z
  kubectl nodeconfig history worker-1 --at 7d`,
		Args:              arguments(1, 2),
		ValidArgsFunction: a.completeArgs(nodeNames, componentNames),
		RunE: func(command *cobra.Command, args []string) error {
			return o.run(command.Context(), withoutKind(args[0], "node", "nodes", "nodeconfig", "nodeconfigs", "ncfg"), args[1:])
		},
	}
	command.Flags().Var(&o.at, "at", "print the config at this time: RFC 3339, a date and time in UTC, or an age such as 36h or 7d")
	addOutputFlag(command, &o.format)
	return command
}

func (o *nodeHistoryOptions) run(ctx context.Context, name string, components []string) error {
	client, err := o.client()
	if err != nil {
		return err
	}
	history, err := client.NodeHistory(ctx, name)
	if err != nil {
		return err
	}
	for _, damage := range history.Damage {
		o.warn("%s", damage)
	}
	known := history.Components()
	switch {
	case len(known) == 0 && (!history.Exists || o.at.given()):
		return noHistory(history)
	case len(components) == 0:
		components = known
	case !slices.Contains(known, components[0]):
		return fmt.Errorf("%s has no history of the component %q; it has [%s]", name, components[0], strings.Join(known, ", "))
	}
	if !o.at.given() {
		history.Entries = slices.DeleteFunc(history.Entries, func(e model.HistoryEntry) bool { return !slices.Contains(components, e.Component) })
		o.print(o.format, history, func(out *terminal.Printer) { display.NodeHistory(out, history) })
		return nil
	}
	past, err := client.PastNode(ctx, history, time.Time(o.at), components)
	if err != nil {
		return err
	}
	o.print(o.format, past, func(out *terminal.Printer) { display.PastNode(out, past) })
	if !past.Answered() {
		return exitStatus(1)
	}
	return nil
}

func noHistory(h *model.NodeHistory) error {
	switch {
	case h.Exists:
		return fmt.Errorf("%s has no history yet, because no agent on it has reported a result", h.Node)
	case h.PrunedBefore != nil:
		return fmt.Errorf("there is no Node %q, and no history of one; the history before %s has been pruned", h.Node, model.Timestamp(h.PrunedBefore.Time))
	}
	return fmt.Errorf("there is no Node %q, and no history of one", h.Node)
}

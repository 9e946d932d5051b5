package plugin

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/display"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

func (a *app) statusCommand() *cobra.Command {
	var format terminal.Format
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the state of each component across the fleet",
		Long: `Count each component's nodes: in step, pending, failed, blocked, and without an
agent. Then list each failure with its cause and time, blocked and drifted nodes,
and the configs that are not ready.`,
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(command *cobra.Command, _ []string) error { return a.status(command.Context(), format) },
	}
	addOutputFlag(command, &format)
	return command
}

// status reads NodeConfigs from the server and does not render them, so that it needs no access to Pods.
func (a *app) status(ctx context.Context, format terminal.Format) error {
	client, err := a.client()
	if err != nil {
		return err
	}
	snapshot, err := a.load(ctx, client, "")
	if err != nil {
		return err
	}
	served, err := client.NodeConfigs(ctx)
	if apierrors.IsServiceUnavailable(err) {
		return fmt.Errorf("%w; nodeconfig-apiserver is down, but diff, explain and rollout work without it", err)
	}
	if err != nil {
		return err
	}
	fleet := model.Summarize(snapshot, served)
	a.print(format, fleet, func(out *terminal.Printer) { display.Fleet(out, fleet) })
	return nil
}

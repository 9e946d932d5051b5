package plugin

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/display"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

func (a *app) maintenanceCommand() *cobra.Command {
	var format terminal.Format
	command := &cobra.Command{
		Use:   "maintenance",
		Short: "Show which nodes are being drained or rebooted, and which wait",
		Long: `Show each MaintenancePolicy's budget, who uses it, and its next window. Then list
the nodes that hold a permit, with their phase, and what the others wait for.`,
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(command *cobra.Command, _ []string) error { return a.maintenance(command.Context(), format) },
	}
	addOutputFlag(command, &format)
	return command
}

// maintenance reads only stored objects, because the server's own node may be the one that reboots.
func (a *app) maintenance(ctx context.Context, format terminal.Format) error {
	client, err := a.client()
	if err != nil {
		return err
	}
	policies, ledger, err := client.Maintenance(ctx)
	if err != nil {
		return err
	}
	snapshot, err := a.load(ctx, client, "")
	if err != nil {
		return err
	}
	m, err := model.DescribeMaintenance(snapshot, policies, ledger, time.Now())
	if err != nil {
		return err
	}
	a.print(format, m, func(out *terminal.Printer) { display.Maintenance(out, m) })
	return nil
}

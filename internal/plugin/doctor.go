package plugin

import (
	"github.com/spf13/cobra"

	"nodeconfig.dev/nodeconfig/internal/plugin/doctor"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
	"nodeconfig.dev/nodeconfig/internal/version"
)

func (a *app) doctorCommand() *cobra.Command {
	var format terminal.Format
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check the install, and name the remedy for each problem",
		Long: `Check the aggregated API, the server, its certificates, the rights of the server
and the agents, the versions, and the agents. Nothing is changed, and the server
need not be up. A check that you lack the rights for is skipped, and says so.

The exit status is 1 if there is a problem. A warning is not one.`,
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			config, err := a.kube.ToRESTConfig()
			if err != nil {
				return err
			}
			report, err := doctor.Examine(command.Context(), config, version.Get())
			if err != nil {
				return err
			}
			a.print(format, report, report.Print)
			if report.Count(doctor.Problem) > 0 {
				return exitStatus(1)
			}
			return nil
		},
	}
	addOutputFlag(command, &format)
	return command
}

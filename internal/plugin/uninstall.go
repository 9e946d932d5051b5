package plugin

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
	"nodeconfig.dev/nodeconfig/internal/plugin/uninstall"
)

type uninstallOptions struct {
	*app
	yes, dryRun, force bool
	timeout            time.Duration
}

func (a *app) uninstallCommand() *cobra.Command {
	o := &uninstallOptions{app: a}
	command := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove nodeconfig from the cluster, and leave the nodes as they are",
		Long: `Delete the server, the agents' Pods, the CRDs with all configs, the roles and the
namespaces with all that is in them, whether kustomize or Helm installed them.
Nodes keep their configs, and lose the cordons that nodeconfig has set.

It lists what it will delete, and asks first. If it is interrupted, run it again.`,
		Example: `  kubectl nodeconfig uninstall --dry-run
  kubectl nodeconfig uninstall --yes`,
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(command *cobra.Command, _ []string) error { return o.run(command.Context()) },
	}
	command.Flags().BoolVar(&o.yes, "yes", false, "do not ask")
	command.Flags().BoolVar(&o.dryRun, "dry-run", false, "only list what would be deleted")
	command.Flags().BoolVar(&o.force, "force", false, "go on although a node is in mid-maintenance")
	command.Flags().DurationVar(&o.timeout, "timeout", 10*time.Minute, "how long to wait for everything to go")
	return command
}

func (o *uninstallOptions) run(ctx context.Context) error {
	if o.timeout <= 0 {
		return errors.New("--timeout must be positive, such as 10m")
	}
	config, err := o.kube.ToRESTConfig()
	if err != nil {
		return err
	}
	uninstaller, err := uninstall.New(config)
	if err != nil {
		return err
	}
	plan, err := uninstaller.Plan(ctx)
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w; run this as a cluster administrator", err)
	case err != nil:
		return err
	case plan.Empty():
		o.out.Text(terminal.Plain, "", "nodeconfig is not installed in the cluster at %s.", config.Host)
		return nil
	}
	o.out.Heading("Uninstalling deletes from the cluster at %s:", config.Host)
	plan.Print(o.out)
	o.out.Gap()
	for _, warning := range plan.Warnings {
		o.warn("%s", warning)
	}

	plan.Force = o.force
	refusal := uninstaller.CheckRights(ctx, plan)
	if refusal == nil {
		refusal = uninstaller.CheckPermits(ctx, plan)
	}
	switch {
	case o.dryRun:
		if refusal != nil {
			o.warn("%v", refusal)
		}
		o.out.Text(terminal.Plain, "", "This was a dry run, so nothing was deleted.")
		return nil
	case refusal != nil:
		return refusal
	case o.out.Err() != nil:
		return o.out.Err() // The user has not seen the list.
	case !o.yes && !o.confirmed():
		return errors.New("nothing was deleted; answer yes, or use --yes")
	}

	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	if err := uninstaller.Run(ctx, plan, func(step string) { o.out.Text(terminal.Plain, "", "%s", step) }); err != nil {
		return fmt.Errorf("%w\nthe uninstall is not finished; it is safe to run it again", err)
	}
	o.out.Text(terminal.Plain, "", "nodeconfig is uninstalled. Stop the agents that run as system services, and stop setting the startup taint on new nodes.")
	return nil
}

func (o *uninstallOptions) confirmed() bool {
	o.err.Text(terminal.Bold, "", "Nodes keep their configs, but the objects cannot be brought back. Type yes to go on:")
	answer, _ := bufio.NewReader(o.streams.In).ReadString('\n') // No answer is no.
	return strings.EqualFold(strings.TrimSpace(answer), "yes")
}

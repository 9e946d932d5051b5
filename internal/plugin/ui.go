package plugin

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
	"nodeconfig.dev/nodeconfig/internal/plugin/ui"
	"nodeconfig.dev/nodeconfig/internal/plugin/ui/live"
	"nodeconfig.dev/nodeconfig/internal/plugin/ui/view"
)

func (a *app) uiCommand() *cobra.Command {
	var port uint16
	command := &cobra.Command{
		Use:   "ui [LINK]",
		Short: "Show the fleet live in a browser",
		Long: `Serve a read-only page on loopback, with your own credentials, until Ctrl-C. It
shows the fleet, each rollout and each node. With a link from someone else's
page, the printed address opens the same view.`,
		Example:           "  kubectl nodeconfig ui\n  kubectl nodeconfig ui /nodes/worker-1",
		Args:              arguments(0, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return a.serveUI(ctx, command.Flags(), port, args)
		},
	}
	command.Flags().Uint16Var(&port, "port", ui.DefaultPort, "the port on 127.0.0.1, or 0 for a free one")
	must(command.RegisterFlagCompletionFunc("port", cobra.NoFileCompletions))
	return command
}

func (a *app) serveUI(ctx context.Context, flags *pflag.FlagSet, port uint16, links []string) (err error) {
	first := ui.FirstView
	if len(links) > 0 {
		if first, err = ui.ParseView(links[0]); err != nil {
			return err
		}
	}
	config, err := a.kube.ToRESTConfig()
	if err != nil {
		return err
	}
	config.Timeout = 0 // --request-timeout would cut every watch.
	cluster, err := live.New(config)
	if err != nil {
		return err
	}
	session := view.Session{Cluster: a.contextName(), PowerShell: runtime.GOOS == "windows"}
	if session.Flags, err = clusterFlags(flags); err != nil {
		return err
	}

	server, err := ui.Listen(port)
	if err != nil && !flags.Changed("port") {
		a.warn("%v; using a free port instead", err)
		server, err = ui.Listen(0)
	}
	if err != nil {
		return fmt.Errorf("%w; choose another --port, or 0 for a free one", err)
	}
	a.out.Line(terminal.Plain, "Open "+server.Address(first))
	a.out.Line(terminal.Plain, "The address has a token, so keep it to yourself. Ctrl-C stops the page.")
	if err := a.out.Err(); err != nil {
		return err
	}
	return server.Serve(ctx, cluster, session)
}

// contextName returns the name of the kubeconfig's context, or "" if it does not say which cluster is used.
func (a *app) contextName() string {
	config, err := a.kube.ToRawKubeConfigLoader().RawConfig()
	switch {
	case err != nil || *a.kube.APIServer != "":
		return ""
	case *a.kube.ClusterName != "":
		return *a.kube.ClusterName
	case *a.kube.Context != "":
		return *a.kube.Context
	}
	return config.CurrentContext
}

// clusterFlags returns those of the given flags that choose the cluster and the user, in a
// form that works in any directory. It leaves out credentials, such as --token.
func clusterFlags(flags *pflag.FlagSet) (words []string, err error) {
	for _, name := range []string{"kubeconfig", "context", "cluster", "server", "user", "as", "as-group", "as-uid"} {
		flag := flags.Lookup(name)
		if !flag.Changed {
			continue
		}
		values := []string{flag.Value.String()}
		if slice, ok := flag.Value.(pflag.SliceValue); ok {
			values = slice.GetSlice()
		}
		for _, value := range values {
			if name == "kubeconfig" && value != "" {
				if value, err = filepath.Abs(value); err != nil {
					return nil, err
				}
			}
			if address, err := url.Parse(value); name == "server" && err == nil && address.User != nil {
				address.User = nil
				value = address.String()
			}
			words = append(words, "--"+name+"="+value)
		}
	}
	return words, nil
}

// Command nodeconfig-agent applies a node's NodeConfig, checks the node's health,
// restores the last good config when a change fails, and reports.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"nodeconfig.dev/nodeconfig/agent"
	internal "nodeconfig.dev/nodeconfig/internal/agent"
	"nodeconfig.dev/nodeconfig/internal/version"
)

func main() {
	if err := newCommand().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "nodeconfig-agent:", err)
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	options := agent.Options{ConfigFile: "/etc/nodeconfig/agent.yaml", StateDir: "/var/lib/nodeconfig-agent", Listen: "127.0.0.1:9747"}
	var check bool
	command := &cobra.Command{
		Use:           "nodeconfig-agent",
		Short:         "Apply this node's NodeConfig, and roll back a change that breaks the node",
		Version:       version.Get(),
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(command *cobra.Command, _ []string) error {
			if check {
				return internal.Options(options).Check(command.OutOrStdout())
			}
			options.Log = slog.New(slog.NewTextHandler(command.ErrOrStderr(), nil))
			klog.SetSlogLogger(options.Log)
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			// The first signal lets a change finish, and the second ends the process.
			context.AfterFunc(ctx, stop)
			return agent.Run(ctx, options)
		},
	}
	options.AddFlags(command.Flags())
	command.Flags().BoolVar(&check, "check", false, "Validate the agent's file, print it with its defaults, and exit.")
	command.Flags().Bool("version", false, "Print the version and exit.")
	return command
}

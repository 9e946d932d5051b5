// Command sandbox runs nodeconfig on a real control plane on loopback until it
// is interrupted. It needs nodeconfig-apiserver and nodeconfig-agent beside it.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"nodeconfig.dev/nodeconfig/hack/sandbox"
)

type options struct {
	sandbox.Options
	agents, example, fetchOnly, maintenance bool
	agentFile                               string
	realAgents                              int
}

func main() {
	var s options
	command := &cobra.Command{
		Use:           "sandbox",
		Short:         "Run nodeconfig on a real control plane on loopback, until Ctrl-C or SIGTERM",
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(command *cobra.Command, _ []string) error {
			if s.agentFile != "" && !command.Flags().Changed("example") {
				s.example = false
			}
			if s.agentFile != "" && !command.Flags().Changed("real-agents") {
				s.realAgents = max(0, s.Nodes)
			}
			if s.maintenance && !slices.Contains(s.Overlays, "maintenance") {
				s.Overlays = append(s.Overlays, "maintenance")
			}
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			if err := run(ctx, s); ctx.Err() == nil {
				return err
			}
			return nil // The user asked to stop, so an interrupted step is not an error.
		},
	}
	flags := command.Flags()
	flags.StringVar(&s.Dir, "dir", "", "directory for the kubeconfigs, the logs and the file \"ready\" (default: a temporary one, removed at the end)")
	flags.IntVar(&s.Nodes, "nodes", 6, "number of Nodes, in zones, racks and pools")
	flags.IntVar(&s.Replicas, "replicas", 2, "number of nodeconfig-apiserver replicas")
	flags.BoolVar(&s.agents, "agents", true, "run an agent for each Node")
	flags.IntVar(&s.realAgents, "real-agents", 20, "how many agents are processes, each in its own directory; the others are simulated (default with --agent-file: all)")
	flags.StringVar(&s.agentFile, "agent-file", "", "the agents' file, in place of the quickstart and its configs; files beside it that it names are copied to each agent's directory")
	flags.BoolVar(&s.example, "example", true, "apply the quickstart's policy and ClusterConfigs")
	flags.BoolVar(&s.Controllers, "controllers", false, "run the garbage collector and the namespace and quota controllers")
	flags.BoolVar(&s.maintenance, "maintenance", false, "install the overlay maintenance, which lets the server drain nodes")
	flags.BoolVar(&s.NoFsync, "no-fsync", false, "let etcd skip fsync")
	flags.StringArrayVar(&s.ServerArgs, "server-arg", nil, "a --flag=value for every replica; may be repeated")
	flags.StringSliceVar(&s.Overlays, "overlay", nil, "overlays to install: audit, maintenance, pods or startup-taint")
	flags.StringSliceVar(&s.PodNamespaces, "pod-namespaces", nil, "namespaces whose Pods expressions see; they are created")
	flags.BoolVar(&s.fetchOnly, "fetch-only", false, "find or fetch the Kubernetes programs, print their directory and exit")

	if err := command.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, s options) (err error) {
	if s.Replicas < 1 {
		return errors.New("--replicas must be at least 1")
	}
	if s.Nodes < 0 || s.realAgents < 0 {
		return errors.New("--nodes and --real-agents cannot be negative")
	}
	var file *agentFile
	if s.agentFile != "" {
		if !s.agents {
			return errors.New("--agent-file contradicts --agents=false; remove one of the two")
		}
		if s.realAgents < s.Nodes {
			return errors.New("a simulated agent cannot run --agent-file; remove --real-agents")
		}
		if file, err = readAgentFile(s.agentFile); err != nil {
			return fmt.Errorf("--agent-file: %w", err)
		}
	}
	s.Progress = os.Stderr
	if s.Controllers || s.fetchOnly {
		binaries, err := sandbox.FindBinaries(ctx, true, s.Progress)
		if err != nil {
			return err
		}
		if s.fetchOnly {
			fmt.Println(filepath.Dir(binaries.APIServer))
			return nil
		}
		if binaries.ControllerManager == "" {
			fmt.Fprintf(os.Stderr, "Going on with no garbage collector: %v\n", sandbox.ErrNoControllerManager)
			s.Controllers = false
		}
	}
	if s.Dir == "" {
		if s.Dir, err = os.MkdirTemp("", "nodeconfig-"); err != nil {
			return err
		}
		defer func() {
			if err == nil || ctx.Err() != nil { // Keep the logs after a failure.
				_ = os.RemoveAll(s.Dir)
			}
		}()
	}

	empty := s.Options
	empty.Nodes = 0
	box, err := sandbox.Start(ctx, empty)
	if err != nil {
		return err
	}
	defer box.Stop()
	if nodes := newNodes(s.Nodes); s.agents {
		err = startAgents(ctx, box, nodes, min(s.realAgents, s.Nodes), file)
	} else {
		err = box.CreateNodes(ctx, nodes...)
	}
	if err != nil {
		return err
	}
	if s.example {
		if err := kubectl(ctx, box, io.Discard, "apply", "-f", quickstart(box, "policy.yaml"), "-f", quickstart(box, "configs.yaml")); err != nil {
			return err
		}
	}
	if err := box.MarkReady(); err != nil {
		return err
	}
	welcome(ctx, box, s)
	<-ctx.Done()
	return nil
}

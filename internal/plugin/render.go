package plugin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/hostpreview"
	"nodeconfig.dev/nodeconfig/internal/plugin/manifest"
	"nodeconfig.dev/nodeconfig/internal/plugin/preview"
	"nodeconfig.dev/nodeconfig/internal/plugin/strict"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

// maxProblems limits the errors that render prints. Its standard output has all of them.
const maxProblems = 10

type renderOptions struct {
	*app
	input         *manifest.Input
	nodes         nodesFlag
	strict        bool
	agentFiles    []string
	podNamespaces []string
	hosts         hostsFlag
	outDir        string
	format        terminal.Format
}

func (a *app) renderCommand() *cobra.Command {
	o := &renderOptions{app: a, format: terminal.YAML}
	command := &cobra.Command{
		Use:   "render (-f FILE | -k DIR) --nodes FILE [NODE...]",
		Short: "Render NodeConfigs from files, with no cluster",
		Long: `Print the NodeConfigs that the ClusterConfigs give the Nodes of a file, or the
named ones among them. The exit status is 1 if a config is invalid, a node is
blocked, or an agent would refuse a host config.

With --strict, it is also 1 if a config or a policy selects none of the Nodes.
With --agent-config too, it is 1 if no agent has a component, or if a host config
names something outside the agent's allow.

With --out, write the files of the host components instead, with placeholders for
secrets. The directory must be new or empty. The files of one named node go
directly into it. Otherwise each node gets a subdirectory.`,
		Example: `  kubectl get nodes -o yaml > nodes.yaml
  kubectl nodeconfig render -f configs/ --nodes nodes.yaml
  kubectl nodeconfig render -f configs/ --nodes nodes.yaml --out files worker-1
  kubectl nodeconfig render -f configs/ --nodes nodes.yaml --strict --agent-config agent.yaml`,
		DisableFlagsInUseLine: true,
		ValidArgsFunction:     cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			switch {
			case command.Flags().Changed("out") && o.outDir == "":
				return errors.New("--out is empty; give it a new or empty directory")
			case command.Flags().Changed("agent-config") && len(o.agentFiles) == 0:
				return errors.New("--agent-config is empty; give it an agent's file")
			case len(o.agentFiles) > 0 && !o.strict:
				return errors.New("--agent-config needs --strict")
			case o.outDir != "" && !command.Flags().Changed("output"):
				o.format = ""
			}
			return o.run(command.Context(), args)
		},
	}
	o.input = a.addInputFlags(command)
	o.nodes.add(command)
	command.Flags().BoolVar(&o.strict, "strict", false, "also fail on a selector that matches none of the Nodes")
	command.Flags().StringSliceVar(&o.agentFiles, "agent-config", nil, "an agent's file to check components and allow against, with --strict")
	command.Flags().StringSliceVar(&o.podNamespaces, "pod-namespaces", nil, "the namespaces whose Pods expressions see (default: all)")
	command.Flags().StringVar(&o.outDir, "out", "", "a new or empty directory for the files of the host components")
	o.hosts.add(command)
	addOutputFlag(command, &o.format)
	must(command.MarkFlagFilename("agent-config", "yaml", "yml", "json"))
	must(command.MarkFlagDirname("out"))
	return command
}

func (o *renderOptions) run(ctx context.Context, names []string) error {
	if err := o.nodes.check(o.input.Paths); err != nil {
		return err
	}
	agents, err := strict.ReadAgents(o.agentFiles)
	if err != nil {
		return fmt.Errorf("--agent-config: %w", err)
	}
	files, err := readFiles(o.input)
	if err != nil {
		return err
	}
	if len(files.Configs) == 0 {
		return errors.New("there is no ClusterConfig to render; give files that have some with -f or -k")
	}
	snapshot, pods, err := o.nodes.load(ctx, o.app, files.Configs)
	if err != nil {
		return err
	}
	var mistakes []error
	if o.strict {
		// Before the other nodes are left out, because a config may be meant for them.
		mistakes, err = o.findMistakes(ctx, snapshot, files, agents)
		if err != nil {
			return err
		}
	}
	for _, name := range names {
		if snapshot.Node(name) == nil {
			return fmt.Errorf("there is no Node %q in the files of --nodes", name)
		}
	}
	if len(names) > 0 {
		snapshot.Nodes = slices.DeleteFunc(snapshot.Nodes, func(node *model.Node) bool { return !slices.Contains(names, node.Facts.Name) })
	}
	o.setPodsOfFiles(snapshot, pods, o.podNamespaces, slices.ContainsFunc(snapshot.Components(), snapshot.UsesPods))

	list := preview.Render(snapshot)
	if o.format != "" {
		o.out.Data(o.format, list)
	}
	selection := o.hosts.selection()
	if len(agents) > 0 {
		selection = hostpreview.Selection{Names: slices.Concat(selection.Names, agents.HostComponents()), NoDefault: true}
	}
	renderer := hostpreview.NewRenderer(selection)
	refusals, hasHosts := hostProblems(renderer, list, agents)
	if err := joinProblems(slices.Concat(problemsOf(snapshot, list), mistakes, refusals)); err != nil || o.outDir == "" {
		return err
	}
	if !hasHosts {
		return errors.New("--out has nothing to write, because no node has a host config; name the components that have the host handler with --host-components")
	}
	written, err := writeHosts(o.outDir, len(names) == 1, renderer, list)
	if err == nil && o.format == "" {
		o.out.Text(terminal.Plain, "", "Wrote %s of %s to %s.", terminal.Count(written, "file"), terminal.Count(len(list.Items), "node"), o.outDir)
	}
	return err
}

// findMistakes returns what --strict refuses, except for what only a rendered host config shows.
func (o *renderOptions) findMistakes(ctx context.Context, snapshot *model.Snapshot, files manifest.Files, agents strict.Agents) ([]error, error) {
	policies, err := createPolicies(ctx, files.Policies)
	if err != nil {
		return nil, err
	}
	maintenance, err := createPolicies(ctx, files.Maintenance)
	if err != nil {
		return nil, err
	}
	for _, warning := range strict.UnknownNames(snapshot) {
		o.warn("%s", warning)
	}
	if len(agents) == 0 {
		o.warn("components are not checked; give each agent's file with --agent-config")
	}
	return slices.Concat(agents.UnknownComponents(snapshot, policies), strict.UnmatchedSelectors(snapshot, policies, maintenance)), nil
}

// problemsOf returns the invalid configs, even those that select no node, or else what blocks nodes.
func problemsOf(snapshot *model.Snapshot, list *nodeconfigv1alpha1.NodeConfigList) (problems []error) {
	for _, name := range slices.Sorted(maps.Keys(snapshot.Configs)) {
		if err := snapshot.Configs[name].Source.Err(); err != nil {
			problems = append(problems, fmt.Errorf("%s is invalid: %w", name, err))
		}
	}
	if len(problems) == 0 {
		blocked := map[string][]string{}
		for _, object := range list.Items {
			for _, component := range object.Spec.Components {
				if component.State == nodeconfigv1alpha1.ComponentBlocked {
					blocked[component.Message] = append(blocked[component.Message], object.Name)
				}
			}
		}
		for _, message := range slices.Sorted(maps.Keys(blocked)) {
			problems = append(problems, fmt.Errorf("blocked on %s: %s", terminal.Sample(blocked[message], len(blocked[message])), message))
		}
	}
	return problems
}

func joinProblems(problems []error) error {
	if more := len(problems) - maxProblems; more > 0 {
		problems = append(problems[:maxProblems], fmt.Errorf("and %d more", more))
	}
	return errors.Join(problems...)
}

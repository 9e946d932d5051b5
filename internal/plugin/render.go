package plugin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/hostpreview"
	"nodeconfig.dev/nodeconfig/internal/plugin/manifest"
	"nodeconfig.dev/nodeconfig/internal/plugin/preview"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

// maxProblems limits the errors that render prints. Its standard output has all of them.
const maxProblems = 10

type renderOptions struct {
	*app
	input         *manifest.Input
	nodeFiles     []string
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

With --out, write the files of the host components instead, with placeholders for
secrets. The directory must be new or empty. The files of one named node go
directly into it. Otherwise each node gets a subdirectory.`,
		Example: `  kubectl get nodes -o yaml > nodes.yaml
  kubectl nodeconfig render -f configs/ --nodes nodes.yaml
  kubectl nodeconfig render -f configs/ --nodes nodes.yaml --out files worker-1`,
		DisableFlagsInUseLine: true,
		ValidArgsFunction:     cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			switch {
			case command.Flags().Changed("out") && o.outDir == "":
				return errors.New("--out is empty; give it a new or empty directory")
			case o.outDir != "" && !command.Flags().Changed("output"):
				o.format = ""
			}
			return o.run(command.Context(), args)
		},
	}
	o.input = a.addInputFlags(command)
	command.Flags().StringSliceVar(&o.nodeFiles, "nodes", nil, "a file with Nodes and, for expressions that use them, Pods")
	command.Flags().StringSliceVar(&o.podNamespaces, "pod-namespaces", nil, "the namespaces whose Pods expressions see (default: all)")
	command.Flags().StringVar(&o.outDir, "out", "", "a new or empty directory for the files of the host components")
	o.hosts.add(command)
	addOutputFlag(command, &o.format)
	must(command.MarkFlagFilename("nodes", "yaml", "yml", "json"))
	must(command.MarkFlagDirname("out"))
	return command
}

func (o *renderOptions) run(ctx context.Context, names []string) error {
	switch {
	case len(o.nodeFiles) == 0:
		return errors.New("--nodes is missing; give it a file written by: kubectl get nodes -o yaml")
	case slices.Contains(o.nodeFiles, "-") && slices.Contains(o.input.Paths, "-"):
		return errors.New("only one of -f and --nodes can read standard input")
	}
	var objects model.Objects
	files, err := readFiles(o.input)
	if err != nil {
		return err
	}
	if len(files.Configs) == 0 {
		return errors.New("there is no ClusterConfig to render; give files that have some with -f or -k")
	}
	for _, file := range files.Configs {
		config, err := file.Apply(ctx, manifest.Replace, nil)
		if err != nil {
			return err
		}
		objects.Configs = append(objects.Configs, *config)
	}
	var pods []corev1.Pod
	objects.Nodes, pods, err = manifest.ReadNodes(manifest.Input{Paths: o.nodeFiles, Stdin: o.streams.In, Warn: o.warn})
	if err != nil {
		return err
	}
	if len(names) > 0 {
		objects.Nodes = slices.DeleteFunc(objects.Nodes, func(node corev1.Node) bool { return !slices.Contains(names, node.Name) })
	}
	snapshot := model.NewSnapshot(objects)
	for _, name := range names {
		if snapshot.Node(name) == nil {
			return fmt.Errorf("there is no Node %q in the files of --nodes", name)
		}
	}
	if len(pods) == 0 && slices.ContainsFunc(snapshot.Components(), snapshot.UsesPods) {
		o.warn("a config uses pods, but the files of --nodes have none; write them with: kubectl get nodes,pods -n NAMESPACE -o yaml")
	}
	if o.podNamespaces != nil {
		pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !slices.Contains(o.podNamespaces, pod.Namespace) })
	}
	o.setPods(snapshot, pods)

	list := preview.Render(snapshot)
	if o.format != "" {
		o.out.Data(o.format, list)
	}
	renderer := hostpreview.NewRenderer(o.hosts.selection())
	refusals, hasHosts := hostProblems(renderer, list)
	if err := joinProblems(append(problemsOf(snapshot, list), refusals...)); err != nil || o.outDir == "" {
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

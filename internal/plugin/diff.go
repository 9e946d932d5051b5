package plugin

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/cluster"
	"nodeconfig.dev/nodeconfig/internal/plugin/manifest"
	"nodeconfig.dev/nodeconfig/internal/plugin/preview"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
	"nodeconfig.dev/nodeconfig/internal/tolerant"
)

// The exit statuses of diff and drift are those of kubectl diff.
const (
	diffChanges exitStatus = 1
	diffError   exitStatus = 2
)

type diffOptions struct {
	*app
	input   *manifest.Input
	from    []string
	nodes   nodesFlag
	deletes []string
	labels  labelFlag
	pods    podsFlag
	hosts   hostsFlag
	all     bool
	format  terminal.Format

	serverSide, force bool
	fieldManager      string
}

func (a *app) diffCommand() *cobra.Command {
	o := &diffOptions{app: a}
	command := &cobra.Command{
		Use:   "diff (-f FILE | -k DIR | --delete NAME | --label ...)",
		Short: "Show what a commit would do to the fleet",
		Long: `Show what kubectl apply, delete and label would do to the nodes' configs, once
the rollouts have finished, and which stages they would pass. Nothing is
written, and read access is enough. A host component is shown as a unified diff
of its files.

With --from and --nodes, compare two commits with no cluster. The files of --from
count as rolled out, and what only they have counts as deleted.

The exit status is 0 for no change, 1 for changes, and 2 for an error, a
change that would be held, or a host config that an agent would refuse.`,
		Example: `  kubectl nodeconfig diff -f configs/
  kubectl nodeconfig diff -f new-name.yaml --delete old-name
  kubectl nodeconfig diff --label worker-1 role=storage zone-
  kubectl nodeconfig diff --label -l pool=a pool=b
  kubectl nodeconfig diff --from main/configs -f configs/ --nodes nodes.yaml`,
		DisableFlagsInUseLine: true,
		ValidArgsFunction:     cobra.NoFileCompletions,
		RunE:                  func(command *cobra.Command, args []string) error { return o.run(command.Context(), args) },
	}
	flags := command.Flags()
	o.input, o.labels.flags = a.addInputFlags(command), flags
	flags.StringSliceVar(&o.from, "from", nil, "the files of the earlier commit, in place of the cluster; with -k, its kustomization")
	o.nodes.add(command)
	flags.StringSliceVar(&o.deletes, "delete", nil, "a ClusterConfig to delete")
	flags.Var(&o.labels, "label", "labels to set on a node, or with -l SELECTOR on several; KEY- removes one")
	flags.BoolVar(&o.all, "all", false, "name every node and show every group")
	flags.BoolVar(&o.serverSide, "server-side", false, "predict kubectl apply --server-side")
	flags.StringVar(&o.fieldManager, "field-manager", "kubectl", "who applies, with --server-side")
	flags.BoolVar(&o.force, "force-conflicts", false, "take fields from other managers, with --server-side")
	o.pods.add(command)
	o.hosts.add(command)
	addOutputFlag(command, &o.format)
	must(command.RegisterFlagCompletionFunc("delete", a.completeFlag(configNames)))
	must(command.RegisterFlagCompletionFunc("label", a.completeFlag(nodeNames)))
	return command
}

func (o *diffOptions) run(ctx context.Context, args []string) (err error) {
	commit := &preview.Commit{Hosts: o.hosts.selection()}
	commit.Labels, err = o.labels.changes(args)
	if err != nil {
		return err
	}
	for _, name := range o.deletes {
		commit.Delete = append(commit.Delete, configName(name))
	}
	hasFiles := len(o.input.Paths) > 0 || o.input.Kustomize != ""
	switch {
	case !hasFiles && len(commit.Delete)+len(commit.Labels) == 0:
		return errors.New("there is nothing to preview; give -f, -k, --delete or --label")
	case o.force && !o.serverSide:
		return errors.New("--force-conflicts needs --server-side")
	}
	if err := o.checkOfflineFlags(hasFiles); err != nil {
		return err
	}
	o.input.MayBeEmpty = o.from != nil
	files, err := readFiles(o.input)
	if err != nil {
		return err
	}
	commit.Policies, err = createPolicies(ctx, files.Policies)
	if err != nil {
		return err
	}
	if hasFiles && len(files.Configs)+len(files.Policies) == 0 {
		o.warn("the files have no ClusterConfig")
	}
	load := o.loadCluster
	if o.from != nil {
		load = o.loadEarlierCommit
	}
	live, err := load(ctx, files.Configs, commit)
	if err != nil {
		return err
	}

	result, err := preview.Predict(live, commit)
	if err != nil {
		return err
	}
	for _, warning := range result.Warnings {
		o.warn("%s", warning)
	}
	o.print(o.format, result, func(out *terminal.Printer) { result.Print(out, o.all) })
	switch {
	case len(result.Held) > 0 || result.Refused():
		return diffError
	case result.Changes():
		return diffChanges
	}
	return nil
}

// loadCluster returns the cluster's state, and adds to the commit what the files make of it.
func (o *diffOptions) loadCluster(ctx context.Context, files []*manifest.Config, commit *preview.Commit) (*model.Snapshot, error) {
	client, err := o.client()
	if err != nil {
		return nil, err
	}
	live, err := o.load(ctx, client, "")
	if err != nil {
		return nil, err
	}
	commit.Apply, err = o.apply(ctx, client, files, live)
	if err == nil && usesPods(commit, live) {
		err = o.pods.load(ctx, o.app, client, live, "")
	}
	return live, err
}

func usesPods(commit *preview.Commit, live *model.Snapshot) bool {
	return slices.ContainsFunc(commit.Components(live), live.UsesPods) ||
		slices.ContainsFunc(commit.Apply, func(config model.Config) bool { return config.Source.UsesPods() })
}

// apply returns the configs of the files as kube-apiserver would store them.
func (o *diffOptions) apply(ctx context.Context, client *cluster.Client, files []*manifest.Config, live *model.Snapshot) (configs []model.Config, err error) {
	method := manifest.Method(manifest.ClientSide)
	if o.serverSide {
		method, err = manifest.ServerSide(o.fieldManager, o.force)
		if err != nil {
			return nil, err
		}
	}
	var problems []error
	for _, file := range files {
		stored := live.Configs[file.Name()]
		if i := slices.IndexFunc(configs, func(config model.Config) bool { return config.Name == file.Name() }); i >= 0 {
			stored = configs[i]
			configs = slices.Delete(configs, i, i+1)
		}
		applied, err := applyFile(ctx, client, file, method, stored.ClusterConfig)
		if err != nil {
			problems = append(problems, err)
			continue
		}
		config := live.Compile(applied)
		configs = append(configs, config)
		if config.DeletionTimestamp != nil {
			o.warn("%s is being deleted, and applying does not stop that; apply it again after the deletion has finished", config.Name)
		} else if stored.ClusterConfig != nil && differsFromFile(ctx, file, config) {
			o.warn("%s keeps fields that its file lacks, because they were not set by this kind of apply; "+
				"if a GitOps tool applies it, give --server-side and the tool's --field-manager", config.Name)
		}
	}
	return configs, errors.Join(problems...)
}

// applyFile applies one file to the stored config, which is nil if there is none.
func applyFile(
	ctx context.Context, client *cluster.Client, file *manifest.Config, method manifest.Method, stored *configv1alpha1.ClusterConfig,
) (*configv1alpha1.ClusterConfig, error) {
	if stored == nil || tolerant.DecodeError(stored) == nil {
		return file.Apply(ctx, method, stored)
	}
	// stored lacks the undecodable fields, so it would hide one that the apply keeps.
	raw, err := client.RawConfig(ctx, stored.Name)
	if err != nil {
		return nil, err
	}
	return file.ApplyToJSON(ctx, method, raw)
}

func differsFromFile(ctx context.Context, file *manifest.Config, applied model.Config) bool {
	alone, err := file.Apply(ctx, manifest.Replace, nil)
	return err == nil && !model.Compile(alone).Source.SameSpec(applied.Source)
}

package plugin

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/manifest"
)

// nodesFlag is --nodes, which stands in for a cluster.
type nodesFlag struct{ paths []string }

func (f *nodesFlag) add(command *cobra.Command) {
	command.Flags().StringSliceVar(&f.paths, "nodes", nil, "a file with Nodes and, for expressions that use them, Pods")
	must(command.MarkFlagFilename("nodes", "yaml", "yml", "json"))
}

// check takes the paths of the command's other flags.
func (f *nodesFlag) check(others []string) error {
	switch {
	case len(f.paths) == 0:
		return errors.New("--nodes is missing; give it a file written by: kubectl get nodes -o yaml")
	case slices.Contains(f.paths, "-") && slices.Contains(others, "-"):
		return errors.New("only one of -f and --nodes can read standard input")
	}
	return nil
}

// load returns a snapshot of the configs and the Nodes. The Pods are not in it yet.
func (f *nodesFlag) load(ctx context.Context, a *app, configs []*manifest.Config) (_ *model.Snapshot, pods []corev1.Pod, err error) {
	var objects model.Objects
	for _, file := range configs {
		config, err := file.Apply(ctx, manifest.Replace, nil)
		if err != nil {
			return nil, nil, err
		}
		objects.Configs = append(objects.Configs, *config)
	}
	objects.Nodes, pods, err = manifest.ReadNodes(manifest.Input{Paths: f.paths, Stdin: a.streams.In, Warn: a.warn})
	if err != nil {
		return nil, nil, err
	}
	for i := range objects.Nodes {
		// Rollouts tell nodes apart by UID, which a Node that is written or copied by hand lacks or shares.
		objects.Nodes[i].UID = types.UID(objects.Nodes[i].Name)
	}
	return model.NewSnapshot(objects), pods, nil
}

// setPodsOfFiles gives the snapshot the Pods of the namespaces, or all if that is nil.
func (a *app) setPodsOfFiles(snapshot *model.Snapshot, pods []corev1.Pod, namespaces []string, used bool) {
	if len(pods) == 0 && used {
		a.warn("a config uses pods, but the files of --nodes have none; write them with: kubectl get nodes,pods -n NAMESPACE -o yaml")
	}
	if namespaces != nil {
		pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !slices.Contains(namespaces, pod.Namespace) })
	}
	a.setPods(snapshot, pods)
}

// createPolicies returns the policies as kube-apiserver would store them.
func createPolicies[Policy any, File interface {
	Create(context.Context) (Policy, error)
}](ctx context.Context, files []File) (policies []Policy, err error) {
	for _, file := range files {
		policy, problem := file.Create(ctx)
		policies, err = append(policies, policy), cmp.Or(err, problem)
	}
	return policies, err
}

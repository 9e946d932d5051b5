package plugin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/manifest"
	"nodeconfig.dev/nodeconfig/internal/plugin/preview"
)

func (o *diffOptions) checkOfflineFlags(hasFiles bool) error {
	switch {
	case o.from == nil && o.nodes.paths == nil:
		return nil
	case len(o.from) == 0:
		return errors.New("--from is missing or empty; with --nodes, give it the files of the earlier commit")
	case !hasFiles:
		return errors.New("--from needs the later commit; give it with -f or -k")
	case len(o.deletes) > 0:
		return errors.New("--delete cannot be used with --from; take the config out of the later commit's files")
	case o.serverSide:
		return errors.New("--server-side cannot be used with --from, because files have no field managers")
	case o.input.Kustomize != "" && len(o.from) > 1:
		return errors.New("with -k, --from takes one directory")
	case slices.Contains(o.from, "-") && slices.Contains(slices.Concat(o.input.Paths, o.nodes.paths), "-"):
		return errors.New("only one of --from, -f and --nodes can read standard input")
	}
	return o.nodes.check(o.input.Paths)
}

// loadEarlierCommit returns the state that the files of --from lead to, and adds to the
// commit what it takes to get from there to the later files.
func (o *diffOptions) loadEarlierCommit(ctx context.Context, later []*manifest.Config, commit *preview.Commit) (*model.Snapshot, error) {
	in := *o.input
	in.Paths, in.Warn = o.from, func(string, ...any) {} // The earlier commit can no longer be fixed.
	if in.Kustomize != "" {
		in.Paths, in.Kustomize = nil, o.from[0]
	}
	earlier, err := manifest.Read(in)
	if err != nil {
		return nil, fmt.Errorf("--from: %w", err)
	}
	policies, err := createPolicies(ctx, earlier.Policies)
	if err != nil {
		return nil, fmt.Errorf("--from: %w", err)
	}
	snapshot, pods, err := o.nodes.load(ctx, o.app, earlier.Configs)
	if err != nil {
		return nil, err
	}
	preview.AssumeReleased(snapshot, policies)

	commit.Offline = true
	gone := maps.Clone(snapshot.Configs)
	for _, file := range later {
		config, err := replace(ctx, file, snapshot.Configs[file.Name()].ClusterConfig)
		if err != nil {
			return nil, err
		}
		commit.Apply = slices.DeleteFunc(commit.Apply, func(other model.Config) bool { return other.Name == config.Name })
		commit.Apply = append(commit.Apply, snapshot.Compile(config))
		delete(gone, config.Name)
	}
	commit.Delete = slices.Sorted(maps.Keys(gone))
	for _, policy := range policies {
		if !slices.ContainsFunc(commit.Policies, func(other *configv1alpha1.ComponentPolicy) bool { return other.Name == policy.Name }) {
			policy.DeletionTimestamp = &metav1.Time{}
			commit.Policies = append(commit.Policies, policy)
		}
	}
	o.setPodsOfFiles(snapshot, pods, o.pods.namespaces, usesPods(commit, snapshot))
	return snapshot, nil
}

// replace returns the file's config, unless it changes an immutable field of earlier, which may be nil.
func replace(ctx context.Context, file *manifest.Config, earlier *configv1alpha1.ClusterConfig) (*configv1alpha1.ClusterConfig, error) {
	config, err := file.Apply(ctx, manifest.Replace, nil)
	if err != nil || earlier == nil {
		return config, err
	}
	stored := *earlier
	stored.ResourceVersion = config.ResourceVersion // Only a cluster could say whether it is out of date.
	return file.Apply(ctx, manifest.Replace, &stored)
}

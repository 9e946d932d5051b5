package preview

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/render"
	"nodeconfig.dev/nodeconfig/internal/rollout"
)

// Render returns the NodeConfigs, without status, as they are once every current
// spec has rolled out. There is no release check: what it would hold is Blocked here.
func Render(snapshot *model.Snapshot) *nodeconfigv1alpha1.NodeConfigList {
	version := nodeconfigv1alpha1.SchemeGroupVersion.String()
	list := &nodeconfigv1alpha1.NodeConfigList{TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: "NodeConfigList"}}
	for _, node := range snapshot.Nodes {
		list.Items = append(list.Items, nodeconfigv1alpha1.NodeConfig{
			TypeMeta:   metav1.TypeMeta{APIVersion: version, Kind: "NodeConfig"},
			ObjectMeta: metav1.ObjectMeta{Name: node.Facts.Name, Labels: node.Facts.Labels},
		})
	}
	cache := render.NewCache()
	for _, component := range snapshot.Components() {
		configs := snapshot.ConfigsOf(component)
		for i, node := range snapshot.Nodes {
			var sources []*render.Source
			for _, config := range configs {
				if config.Source.Selects(node.Facts) {
					sources = append(sources, config.Source)
				}
			}
			if len(sources) == 0 && node.Uninitialized {
				continue // The server withholds Absent.
			}
			result := cache.Render(sources, node.Facts)
			entry := entryOf(component, result)
			if result.Config.Len() > 0 {
				entry.Config = &runtime.RawExtension{Raw: result.Config.Bytes()}
			}
			list.Items[i].Spec.Components = append(list.Items[i].Spec.Components, entry)
		}
	}
	return list
}

// AssumeReleased gives a snapshot that comes from files the releases that it would have
// once its valid configs had rolled out under the policies.
func AssumeReleased(snapshot *model.Snapshot, policies []*configv1alpha1.ComponentPolicy) {
	specs, sources := map[string]*statev1alpha1.ComponentReleaseSpec{}, map[string]*render.Source{}
	specOf := func(component string) *statev1alpha1.ComponentReleaseSpec {
		if specs[component] == nil {
			specs[component] = &statev1alpha1.ComponentReleaseSpec{Stable: statev1alpha1.Revisions{}}
		}
		return specs[component]
	}
	for name, config := range snapshot.Configs {
		if config.Source.Err() == nil {
			spec := specOf(config.Spec.Component)
			spec.Established, spec.Stable[name], sources[config.Source.Revision] = true, config.Source.Revision, config.Source
		}
	}
	for _, policy := range policies {
		spec := specOf(policy.Name)
		spec.Policy, spec.NodeChanges = &policy.Spec, nil
		if policy.Spec.NodeChanges != configv1alpha1.NodeChangesImmediate {
			spec.NodeChanges = &statev1alpha1.NodeChanges{}
		}
	}
	for component, spec := range specs {
		snapshot.Releases[component] = rollout.NewRelease(spec, func(revision string) *render.Source { return sources[revision] })
	}
}

// entryOf returns the entry of spec.components without its config.
func entryOf(component string, result *render.Result) nodeconfigv1alpha1.Component {
	return nodeconfigv1alpha1.Component{
		Name: component, State: result.State, Hash: result.Hash, Secrets: result.SecretIDs, Sources: result.Sources,
		Reason: result.Reason, Message: result.Message,
	}
}

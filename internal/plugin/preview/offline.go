package preview

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/render"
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

// entryOf returns the entry of spec.components without its config.
func entryOf(component string, result *render.Result) nodeconfigv1alpha1.Component {
	return nodeconfigv1alpha1.Component{
		Name: component, State: result.State, Hash: result.Hash, Secrets: result.SecretIDs, Sources: result.Sources,
		Reason: result.Reason, Message: result.Message,
	}
}

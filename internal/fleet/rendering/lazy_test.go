package rendering

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
	"nodeconfig.dev/nodeconfig/internal/rollout"
)

func builderWith(nodes int, configs map[string]string) *Builder {
	b := NewBuilder(render.NewCache(), nil)
	for i := range nodes {
		name := fmt.Sprint("n", i)
		b.SetNode(name, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}})
	}
	for component, config := range configs {
		source := render.Compile(component, configv1alpha1.Content{Component: component, Config: &runtime.RawExtension{Raw: []byte(config)}})
		spec := &statev1alpha1.ComponentReleaseSpec{Established: true, Stable: statev1alpha1.Revisions{component: source.Revision}}
		b.SetRelease(component, rollout.NewRelease(spec, func(string) *render.Source { return source }))
	}
	return b
}

const byName = `{"name":{"$cel":"node.name"}}`

func TestBusyComponentDelaysNeitherUrgentReadsNorOtherComponents(t *testing.T) {
	b := builderWith(2, map[string]string{"busy": byName, "other": byName})
	busy := &b.renderers["busy"].queues[Bulk]
	busy.Lock()
	var bulk sync.WaitGroup
	bulk.Go(func() { b.objects["n0"].Render(Bulk) })

	b.objects["n1"].Render(Urgent)
	assert.Len(t, b.objects["n1"].NodeConfig("").Spec.Components, 2)
	assert.Equal(t, `{"name":"n0"}`, b.objects["n0"].components[1].lazy.get(Bulk).Config.String())
	assert.False(t, b.objects["n0"].Rendered())

	busy.Unlock()
	bulk.Wait()
	assert.True(t, b.objects["n0"].Rendered())
}

func TestReportDoesNotWaitForABusyComponent(t *testing.T) {
	b := builderWith(1, map[string]string{"busy": byName, "other": byName})
	o, busy := b.objects["n0"], &b.renderers["busy"].queues[Urgent]
	o.components[1].lazy.get(Bulk)
	busy.Lock()
	served := o.RenderUntil(time.After(0)).NodeConfig("").Spec.Components
	assert.Equal(t, nodeconfigv1alpha1.BlockedRendering, served[0].Reason)
	assert.Empty(t, served[0].Hash)
	assert.Equal(t, nodeconfigv1alpha1.ComponentPresent, served[1].State)

	busy.Unlock()
	assert.Same(t, o, o.RenderUntil(nil))
	assert.Equal(t, nodeconfigv1alpha1.ComponentPresent, o.NodeConfig("").Spec.Components[0].State)
}

func TestNodesShareOneRenderingUnlessAConfigHasExpressions(t *testing.T) {
	b := builderWith(2, map[string]string{"dynamic": byName, "static": `{"a":1}`})
	first, second := b.objects["n0"].components, b.objects["n1"].components
	assert.NotSame(t, first[0].lazy, second[0].lazy)
	assert.Same(t, first[1].lazy, second[1].lazy)
}

func TestReportKeepsTheRenderingsAndNamesItsComponent(t *testing.T) {
	b := builderWith(1, map[string]string{"net": byName})
	b.objects["n0"].Render(Bulk)
	b.TakeChanges()
	report := &statev1alpha1.NodeReport{}
	report.Spec.Components = append(report.Spec.Components, nodeconfigv1alpha1.ComponentStatus{Name: "net"})
	b.SetReport("n0", report)
	changes := b.TakeChanges()
	assert.True(t, changes.Objects["n0"].Rendered())
	assert.Equal(t, Notice{Objects: map[string]*Object{"n0": b.objects["n0"]}, Components: []string{"net"}}, changes.Notice)
}

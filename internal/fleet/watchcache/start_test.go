package watchcache

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/watch"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// lagging is a source that has caught up when caughtUp is closed.
type lagging struct {
	source
	own, shared atomic.Int64
	caughtUp    chan struct{}
}

func (l *lagging) CatchUp(context.Context) error {
	l.shared.Add(1)
	<-l.caughtUp
	return nil
}

func (l *lagging) CatchUpOnNode(context.Context, string) error {
	l.own.Add(1)
	<-l.caughtUp
	return nil
}

func TestWatchesThatStartTogetherShareReadsAndAllSeeTheLatestWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const watches = 100
		k := newCluster(t)
		r, inputs := k.start(), &lagging{caughtUp: make(chan struct{})}
		r.source = inputs
		k.node("a", nil)
		first := make(chan watch.Event)
		start := func() {
			first <- <-r.mustWatch(t.Context(), Selection{Name: "a"}, Start{InitialEvents: true, Bookmarks: true}).ResultChan()
		}
		for range watches {
			go start()
		}
		synctest.Wait()
		assert.EqualValues(t, maxOwnCatchUps, inputs.own.Load())
		assert.EqualValues(t, watches-maxOwnCatchUps, inputs.shared.Load())

		r.readAll()
		close(inputs.caughtUp)
		for range watches {
			require.Equal(t, watch.Added, (<-first).Type)
		}
		go start()
		<-first
		assert.EqualValues(t, maxOwnCatchUps+1, inputs.own.Load(), "a lone watch reads for itself again")
	})
}

func TestNewReplicaGivesAStateAsNewAsAVersionFromBeforeItsStart(t *testing.T) {
	k := newCluster(t)
	k.node("a", label(1))
	old := k.start().mustList(Selection{}, Page{}).ResourceVersion
	k.node("a", label(2))
	event := <-k.start().mustWatch(t.Context(), Selection{Name: "a"}, Start{ResourceVersion: old, InitialEvents: true}).ResultChan()
	require.Equal(t, watch.Added, event.Type)
	assert.Equal(t, k.start().mustList(Selection{}, Page{}).Items[0].Labels, event.Object.(*nodeconfigv1alpha1.NodeConfig).Labels)
}

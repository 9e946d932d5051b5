package ui

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var nodes = flag.Int("nodes", 5000, "the size of the benchmark's fleet")

// untilPainted resolves once every cell has been painted, to the milliseconds since the navigation began.
const untilPainted = `new Promise((resolve) => {
	const check = () => document.querySelectorAll('a.cell').length === Number(%s)
		? setTimeout(() => resolve(performance.now())) : requestAnimationFrame(check);
	requestAnimationFrame(check);
})`

// recordDelays notes how long a timer waits for the page, as a click or a key would, and counts the page's updates.
const recordDelays = `(() => {
	window.recorded = {delays: [], updates: 0};
	const period = 20;
	const tick = (due) => {
		recorded.delays.push(Math.max(0, performance.now() - due));
		setTimeout(tick, period, performance.now() + period);
	};
	tick(performance.now());
	new MutationObserver(() => recorded.updates++).observe(document.querySelector('.map'), {subtree: true, attributes: true});
	return true;
})()`

// BenchmarkFleet runs the control plane, the agents, the plugin and Chromium on this machine.
func BenchmarkFleet(b *testing.B) {
	const patience = 30 * time.Minute
	d := startDemo(b, patience, fmt.Sprint("--nodes=", *nodes), "--real-agents=0")
	p := startPlugin(b, d.kubeconfig)
	settled := func(t *assert.CollectT) {
		fleet := p.data(t, "/?state=InStep").Fleet
		assert.Empty(t, fleet.Underway)
		assert.Equal(t, *nodes, fleet.Shown)
	}
	require.EventuallyWithT(b, settled, patience, time.Second)
	page := openTab(b, p.address)
	page.resize(1920, 1080, 1)
	load := func(b *testing.B) float64 {
		page.open(p.origin + "/?group=rack")
		return evaluate[float64](b, page, untilPainted, fmt.Sprint(*nodes))
	}

	b.Run("FirstView", func(b *testing.B) {
		var times []float64
		for range 10 * b.N {
			times = append(times, load(b))
		}
		slices.Sort(times)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(times[len(times)/2], "median-ms")
		b.ReportMetric(slices.Max(times), "max-ms")
	})

	workers := 100
	b.Run("Rollout", func(b *testing.B) {
		load(b)
		evaluate[bool](b, page, recordDelays)
		for range b.N {
			workers++
			d.change("web-workers", "More workers", fmt.Sprintf(`{"config":{"workers":%d},"rollout":{"maxUnavailable":"10%%"}}`, workers))
			d.kubectl("wait", "--for=condition=Ready", "clusterconfig/web-workers", "--timeout="+patience.String())
			page.sees("#attention", "Nothing needs attention")
			page.sees(`[data-filter="Pending"]`, "Pending 0")
		}
		recorded := evaluate[struct {
			Delays  []float64 `json:"delays"`
			Updates float64   `json:"updates"`
		}](b, page, "recorded")
		require.Positive(b, recorded.Updates)
		slices.Sort(recorded.Delays)
		b.ReportMetric(recorded.Updates/float64(b.N), "updates/op")
		b.ReportMetric(recorded.Delays[len(recorded.Delays)*99/100], "p99-delay-ms")
		b.ReportMetric(slices.Max(recorded.Delays), "max-delay-ms")
	})
}

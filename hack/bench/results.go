package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
)

// results is what --json prints.
type results struct {
	Setup    setup   `json:"setup"`
	Stored   *result `json:"stored,omitempty"`
	Computed *result `json:"computed,omitempty"`
}

type setup struct {
	workload
	Runs     int `json:"runs"`
	Replicas int `json:"replicas"`
	Cores    int `json:"cores"`
}

// change is the cost of one edit. Times start at the user's write.
type change struct {
	// DeliverSeconds ends when the last agent has the new config.
	DeliverSeconds float64 `json:"deliverSeconds"`
	// ConvergeSeconds ends when every report is acknowledged and the config is Ready.
	ConvergeSeconds float64 `json:"convergeSeconds"`
	// HeartbeatsPerSecond is what the kubelets achieved meanwhile.
	HeartbeatsPerSecond float64 `json:"heartbeatsPerSecond"`
	// EtcdBytes counts keys and values, except those of heartbeats.
	EtcdBytes           float64            `json:"etcdBytes"`
	EtcdWrites          float64            `json:"etcdWrites"`
	EtcdBytesByResource map[string]float64 `json:"etcdBytesByResource"`
	CPUSeconds          map[string]float64 `json:"cpuSeconds"`
}

// relabel is the cost of moving every node to another pool. Times start at the first write.
type relabel struct {
	LabelSeconds    float64            `json:"labelSeconds"`
	ConvergeSeconds float64            `json:"convergeSeconds"`
	CPUSeconds      map[string]float64 `json:"cpuSeconds"`
}

// result is one design's figures. Its change is the median of Runs, and a nil
// figure was not measured.
type result struct {
	change
	ConnectSeconds    float64            `json:"connectSeconds"`
	ConnectCPUSeconds map[string]float64 `json:"connectCPUSeconds"`
	// PeakMemoryBytes is the peak resident memory of the operator, or of any one replica.
	PeakMemoryBytes     uint64   `json:"peakMemoryBytes"`
	HostPeakMemoryBytes uint64   `json:"hostPeakMemoryBytes"`
	ReconnectSeconds    *float64 `json:"reconnectSeconds,omitempty"`
	FalseFailures       *int     `json:"falseFailures,omitempty"`
	StartOverSeconds    *float64 `json:"startOverSeconds,omitempty"`
	IdleWrites          *int     `json:"idleWrites,omitempty"`
	RestartWrites       *int     `json:"restartWrites,omitempty"`
	BroadcastSeconds    *float64 `json:"broadcastSeconds,omitempty"`
	ListSeconds         *float64 `json:"listSeconds,omitempty"`
	DiffSeconds         *float64 `json:"diffSeconds,omitempty"`
	Gradual             *change  `json:"gradual,omitempty"`
	Relabel             *relabel `json:"relabel,omitempty"`
	Runs                []change `json:"runs"`
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func medianChange(runs []change) change {
	of := func(figure func(change) float64) float64 {
		var values []float64
		for _, run := range runs {
			values = append(values, figure(run))
		}
		return median(values)
	}
	ofEach := func(figures func(change) map[string]float64) map[string]float64 {
		medians := map[string]float64{}
		for _, run := range runs {
			for key := range figures(run) {
				medians[key] = of(func(c change) float64 { return figures(c)[key] })
			}
		}
		return medians
	}
	return change{
		DeliverSeconds:      of(func(c change) float64 { return c.DeliverSeconds }),
		ConvergeSeconds:     of(func(c change) float64 { return c.ConvergeSeconds }),
		HeartbeatsPerSecond: of(func(c change) float64 { return c.HeartbeatsPerSecond }),
		EtcdBytes:           of(func(c change) float64 { return c.EtcdBytes }),
		EtcdWrites:          of(func(c change) float64 { return c.EtcdWrites }),
		EtcdBytesByResource: ofEach(func(c change) map[string]float64 { return c.EtcdBytesByResource }),
		CPUSeconds:          ofEach(func(c change) map[string]float64 { return c.CPUSeconds }),
	}
}

// figure is a row of the table that both designs have.
type figure struct {
	title, format string
	of            func(*result) float64
}

// headlines are the figures that the chart shows.
var headlines = []figure{
	{"The change reaches every agent", "%.1f s", func(r *result) float64 { return r.DeliverSeconds }},
	{"Every report is stored and the config is Ready", "%.1f s", func(r *result) float64 { return r.ConvergeSeconds }},
	{"Written to etcd", "%.1f MB", func(r *result) float64 { return r.EtcdBytes / 1e6 }},
}

func (s setup) String() string {
	text := fmt.Sprintf("%d nodes, %d configs, %.1f kB for each node", s.Nodes, s.Configs, float64(s.ConfigBytes)/1e3)
	if s.Expressions > 0 {
		text += fmt.Sprintf(" with %d expressions", s.Expressions)
	}
	if s.Components > 1 {
		text += fmt.Sprintf(", %d components", s.Components)
	}
	if s.Policy {
		text += ", a Gradual policy"
	}
	if len(s.NoHeartbeats) > 0 {
		text += ", no heartbeats from " + strings.Join(s.NoHeartbeats, " or ")
	}
	return text + fmt.Sprintf(", %d cores, median of %d", s.Cores, s.Runs)
}

func (r results) figures() []figure {
	figures := append(slices.Clone(headlines),
		figure{"Writes to etcd", "%.0f", func(r *result) float64 { return r.EtcdWrites }},
		figure{"Kubelets' heartbeats meanwhile", "%.0f/s", func(r *result) float64 { return r.HeartbeatsPerSecond }},
		figure{"All agents connect", "%.1f s", func(r *result) float64 { return r.ConnectSeconds }},
		figure{"Peak memory of the server", "%.0f MiB", func(r *result) float64 { return float64(r.PeakMemoryBytes >> 20) }},
		figure{"Peak memory of kube-apiserver", "%.0f MiB", func(r *result) float64 { return float64(r.HostPeakMemoryBytes >> 20) }},
	)
	processes := map[string]float64{}
	for _, design := range []*result{r.Stored, r.Computed} {
		if design != nil {
			maps.Copy(processes, design.CPUSeconds)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(processes)) {
		figures = append(figures, figure{"CPU for a change: " + name, "%.1f s", func(r *result) float64 { return r.CPUSeconds[name] }})
	}
	return figures
}

func (r results) table() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	row := func(cells ...string) { _, _ = fmt.Fprintln(table, strings.Join(cells, "\t")) }
	row("", "Stored", "Computed", "Stored / computed")
	for _, f := range r.figures() {
		cells := []string{f.title, "-", "-", "-"}
		for i, design := range []*result{r.Stored, r.Computed} {
			if design != nil {
				cells[1+i] = fmt.Sprintf(f.format, f.of(design))
			}
		}
		if r.Stored != nil && r.Computed != nil && f.of(r.Computed) > 0 {
			cells[3] = fmt.Sprintf("%.1f", f.of(r.Stored)/f.of(r.Computed))
		}
		row(cells...)
	}
	if c := r.Computed; c != nil {
		extra := func(title, value string) {
			if value != "" {
				row(title, "-", value, "-")
			}
		}
		extra("All agents reconnect after a replica dies", optional("%.1f s", c.ReconnectSeconds))
		extra("Nodes that this failed", optional("%d", c.FalseFailures))
		extra("All agents reconnect to a replica that has just started", optional("%.1f s", c.StartOverSeconds))
		extra("Writes while idle", optional("%d", c.IdleWrites))
		extra("Writes after a restart", optional("%d", c.RestartWrites))
		extra("Delivery while no agent reports", optional("%.1f s", c.BroadcastSeconds))
		extra("A full list", optional("%.2f s", c.ListSeconds))
		extra("kubectl nodeconfig diff", optional("%.2f s", c.DiffSeconds))
		if l := c.Relabel; l != nil {
			extra("A relabel of every node", fmt.Sprintf("%.1f s, labelled in %.1f s", l.ConvergeSeconds, l.LabelSeconds))
		}
		if g := c.Gradual; g != nil {
			extra("A gradual rollout", fmt.Sprintf("%.1f s, %.1f MB", g.ConvergeSeconds, g.EtcdBytes/1e6))
		}
	}
	_ = table.Flush() // A strings.Builder cannot fail.
	return fmt.Sprintf("%s\n\n%s", r.Setup, &text)
}

func optional[T int | float64](format string, value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprintf(format, *value)
}

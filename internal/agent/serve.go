package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/agent/cluster"
)

// listenInterval is how often the agent tries an address that is not free.
const listenInterval = 5 * time.Second

// serve starts the health and metrics endpoints, unless address is empty. If another
// program has the address, or the node does not have it yet, they start later.
// stop is never nil.
func serve(address string, client *cluster.Client, reporters []*cluster.Reporter, log *slog.Logger) (stop func(), err error) {
	if address == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE), errors.Is(err, syscall.EADDRNOTAVAIL):
		log.Warn("Cannot serve health and metrics until the --listen address is free", "err", err)
	case err != nil:
		return func() {}, fmt.Errorf(`--listen: %w; choose another address, or pass --listen="" for none`, err)
	}

	server := &http.Server{Handler: endpoints(client, reporters), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		for listener == nil {
			select {
			case <-ctx.Done():
				return
			case <-time.After(listenInterval):
				listener, _ = net.Listen("tcp", address) // The error has been logged.
			}
		}
		log.Info("Serving health and metrics", "address", listener.Addr().String())
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("Stopped serving health and metrics", "err", err)
		}
	}()
	return func() {
		cancel()
		_ = server.Close()
	}, nil
}

func endpoints(client *cluster.Client, reporters []*cluster.Reporter) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		metrics{client, reporters},
	)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	// Liveness must not depend on kube-apiserver. A disconnected agent may be restoring
	// the last good config, and a restart would try the bad config again.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if view, _ := client.View(); view.NodeConfig == nil {
			http.Error(w, "the agent has not found its NodeConfig", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	return mux
}

var (
	watchingDesc = prometheus.NewDesc("nodeconfig_agent_watching",
		"Whether the watch on the NodeConfig is open.", nil, nil)
	resultDesc = prometheus.NewDesc("nodeconfig_agent_component_result",
		"Whether the component's latest result is the one in the label.", []string{"component", "result"}, nil)
	pendingDesc = prometheus.NewDesc("nodeconfig_agent_report_pending",
		"Whether a report is waiting to be delivered.", []string{"component"}, nil)
	reportsDesc = prometheus.NewDesc("nodeconfig_agent_reports_total",
		"Reports that the server has acknowledged.", []string{"component"}, nil)
	driftDesc = prometheus.NewDesc("nodeconfig_agent_drifted",
		"Whether the node differs from the component's config.", []string{"component"}, nil)
	repairsDesc = prometheus.NewDesc("nodeconfig_agent_drift_repairs_total",
		"Differences that the agent has corrected.", []string{"component"}, nil)
	reportErrorsDesc = prometheus.NewDesc("nodeconfig_agent_report_errors_total",
		"Failed attempts to deliver a report.", []string{"component"}, nil)
)

// metrics reads its values when it is scraped.
type metrics struct {
	client    *cluster.Client
	reporters []*cluster.Reporter
}

func (m metrics) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(m, out) }

func (m metrics) Collect(out chan<- prometheus.Metric) {
	flag := func(desc *prometheus.Desc, set bool, labels ...string) {
		value := 0.0
		if set {
			value = 1
		}
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	flag(watchingDesc, m.client.Watching())
	for _, reporter := range m.reporters {
		stats := reporter.Stats()
		name := stats.Latest.Name
		for _, result := range []v1alpha1.Result{v1alpha1.ResultApplied, v1alpha1.ResultFailed} {
			flag(resultDesc, stats.Latest.Result == result, name, string(result))
		}
		flag(driftDesc, len(stats.Latest.Differences()) > 0, name)
		out <- prometheus.MustNewConstMetric(repairsDesc, prometheus.CounterValue, float64(stats.Latest.Repairs), name)
		flag(pendingDesc, stats.Pending, name)
		out <- prometheus.MustNewConstMetric(reportsDesc, prometheus.CounterValue, float64(stats.Writes), name)
		out <- prometheus.MustNewConstMetric(reportErrorsDesc, prometheus.CounterValue, float64(stats.Failures), name)
	}
}

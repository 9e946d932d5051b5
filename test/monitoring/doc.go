// Package monitoring tests the monitoring overlay with promtool, and with a real
// Prometheus that scrapes the sandbox's replicas. Neither the Prometheus Operator nor
// Grafana runs: the tests read their objects as they would.
package monitoring

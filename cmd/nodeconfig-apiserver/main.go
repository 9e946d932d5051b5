// Command nodeconfig-apiserver serves NodeConfigs through the Kubernetes
// aggregation layer and, while it holds the lease, releases ClusterConfigs.
package main

import (
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // client, work queue and leader election metrics
	"k8s.io/klog/v2"

	"nodeconfig.dev/nodeconfig/apiserver"
)

// gcPercent trades CPU for memory. Most of a replica's heap belongs to
// open watches and lives long, and Go's default would reserve as much again.
const gcPercent = 35

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	// Near the container's limit, Go then collects more often instead of being killed.
	if _, err := memlimit.Set(); err != nil {
		klog.InfoS("Cannot read the container's memory limit", "err", err)
	}
	command := apiserver.NewCommand()
	command.SetContext(genericapiserver.SetupSignalContext())
	os.Exit(cli.Run(command))
}

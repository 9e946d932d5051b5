package agent

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/spf13/pflag"

	internal "nodeconfig.dev/nodeconfig/internal/agent"
)

// Options say where an agent runs. NodeName and StateDir are required.
type Options struct {
	// NodeName is the name of this node's Node object.
	NodeName string
	// StateDir keeps the last good configs. It must survive a reboot, and belong to this agent alone.
	StateDir string
	// Kubeconfig defaults to $KUBECONFIG, and then to the Pod's ServiceAccount.
	Kubeconfig string
	// WaitForKubeconfig keeps the agent running while the kubeconfig cannot be read.
	WaitForKubeconfig bool
	// Listen, if set, is the address for /healthz, /readyz and /metrics.
	Listen string
	// ConfigFile, if set, is an agent's file. Its components run too, with the built-in handlers.
	ConfigFile string
	// HostRoot, if set, is where a container has the host's /. Run makes it the root
	// directory of the whole process.
	HostRoot string
	// BootIDFile is a file whose content changes with each boot. It defaults to the kernel's.
	BootIDFile string
	// RebootCommand is a program and its arguments. Without one, a change that needs a
	// reboot fails. It also fails in a Pod, which may not come back to restore the node,
	// unless RebootInPod is set. The reboot section of ConfigFile overrides both.
	RebootCommand []string
	RebootInPod   bool
	// Log defaults to slog.Default().
	Log *slog.Logger
}

// AddFlags binds the options to the flags of nodeconfig-agent. Values that are already
// set become the defaults.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.ConfigFile, "config", o.ConfigFile, "The agent's file, which lists the components.")
	flags.StringVar(&o.NodeName, "node-name", cmp.Or(o.NodeName, internal.DefaultNodeName()), "The name of this node's Node object. Defaults to $NODE_NAME, then to the host name in lower case.")
	flags.StringVar(&o.Kubeconfig, "kubeconfig", o.Kubeconfig, "The kubeconfig to use. Defaults to $KUBECONFIG, then to the Pod's ServiceAccount.")
	flags.BoolVar(&o.WaitForKubeconfig, "wait-for-kubeconfig", o.WaitForKubeconfig, "Keep running while the kubeconfig cannot be read, as before the kubelet has written its own.")
	flags.StringVar(&o.StateDir, "state-dir", o.StateDir, "The directory for last good configs. It must survive a reboot.")
	flags.StringVar(&o.Listen, "listen", o.Listen, "The address for /healthz, /readyz and /metrics. Empty for none.")
	flags.StringVar(&o.BootIDFile, "boot-id-file", cmp.Or(o.BootIDFile, internal.DefaultBootIDFile), "A file whose content changes with each boot.")
	flags.StringVar(&o.HostRoot, "host-root", o.HostRoot, "In a container, where the host's / is mounted. The agent reads --config, and then uses the host's paths and programs.")
}

// Run runs the components until ctx ends, and then finishes any change in progress.
// It returns an error only if it cannot start.
func Run(ctx context.Context, options Options, components ...Component) error {
	options.BootIDFile, options.Log = cmp.Or(options.BootIDFile, internal.DefaultBootIDFile), cmp.Or(options.Log, slog.Default())
	extra := make([]internal.Component, len(components))
	for i, component := range components {
		var err error
		extra[i], err = component.adapt()
		if err != nil {
			return err
		}
	}
	return internal.Run(ctx, internal.Options(options), extra...)
}

package apiserver

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/validation"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	cliflag "k8s.io/component-base/cli/flag"
	logsapi "k8s.io/component-base/logs/api/v1"

	"nodeconfig.dev/nodeconfig/apiserver/internal/refusals"
	"nodeconfig.dev/nodeconfig/apiserver/internal/serving"
	"nodeconfig.dev/nodeconfig/apiserver/internal/servingcert"
	"nodeconfig.dev/nodeconfig/internal/fleet"
	"nodeconfig.dev/nodeconfig/internal/history"
	"nodeconfig.dev/nodeconfig/internal/liveness"
	"nodeconfig.dev/nodeconfig/internal/reconciler"
)

// options holds the flags. The stock RecommendedOptions do not fit: there is no
// etcd, and their admission chain waits for APIs that older clusters lack.
type options struct {
	kubeconfig       string
	nodeScopedGroups []string
	certValidity     time.Duration
	shutdownDelay    time.Duration
	watchDrain       time.Duration
	fleet            fleet.Options
	reconciler       reconciler.Options
	historyMaxBytes  resource.QuantityValue

	serving        *genericoptions.SecureServingOptionsWithLoopback
	authentication *genericoptions.DelegatingAuthenticationOptions
	authorization  *genericoptions.DelegatingAuthorizationOptions
	audit          *genericoptions.AuditOptions
	features       *genericoptions.FeatureOptions
	logging        *logsapi.LoggingConfiguration
}

func newOptions() *options {
	o := &options{
		nodeScopedGroups: []string{"system:serviceaccounts:nodeconfig-agents"},
		certValidity:     365 * 24 * time.Hour,
		watchDrain:       10 * time.Second,
		fleet:            fleet.Options{AgentLostAfter: liveness.DefaultDelay},
		reconciler: reconciler.Options{
			Namespace:       "nodeconfig-system",
			Settle:          time.Second,
			LeaseDuration:   15 * time.Second,
			StartupTaintKey: reconciler.DefaultStartupTaintKey,
			History:         history.Limits{Retention: 90 * 24 * time.Hour},
		},
		historyMaxBytes: resource.QuantityValue{Quantity: resource.MustParse("64Mi")},
		serving:         genericoptions.NewSecureServingOptions().WithLoopback(),
		authentication:  genericoptions.NewDelegatingAuthenticationOptions(),
		authorization:   genericoptions.NewDelegatingAuthorizationOptions(),
		audit:           genericoptions.NewAuditOptions(),
		features:        genericoptions.NewFeatureOptions(),
		logging:         logsapi.NewLoggingConfiguration(),
	}
	o.serving.BindPort = 8443
	o.serving.Required = true
	// kube-apiserver dials anew for every request that finds its connections full.
	o.serving.HTTP2MaxStreamsPerConnection = serving.MaxStreams
	return o
}

func (o *options) flags() cliflag.NamedFlagSets {
	var sections cliflag.NamedFlagSets

	fs := sections.FlagSet("general")
	fs.StringVar(&o.kubeconfig, "kubeconfig", o.kubeconfig,
		"Kubeconfig for every request to kube-apiserver, authentication and authorization included. Omit it in a pod.")
	fs.StringVar(&o.reconciler.Namespace, "namespace", o.reconciler.Namespace,
		"Namespace of the server's Service, Lease and certificate Secret.")
	fs.StringSliceVar(&o.fleet.PodNamespaces, "pod-namespaces", o.fleet.PodNamespaces,
		"Namespaces whose Pods expressions see as 'pods'. Empty turns 'pods' off. Give every replica the same list.")
	fs.DurationVar(&o.fleet.AgentLostAfter, "agent-lost-after", o.fleet.AgentLostAfter,
		"An agent is marked lost within this time of its last heartbeat. Agents send one every third of it. Give every replica the same value.")

	fs = sections.FlagSet("reconciler")
	fs.DurationVar(&o.reconciler.Settle, "settle", o.reconciler.Settle,
		"Edits of one component that share a node and arrive within this time go out as one rollout.")
	fs.BoolVar(&o.reconciler.LiftStartupTaint, "lift-startup-taint", o.reconciler.LiftStartupTaint,
		"Remove the startup taint from a Node once its agents have applied their config. Needs permission to patch Nodes.")
	fs.StringVar(&o.reconciler.StartupTaintKey, "startup-taint-key", o.reconciler.StartupTaintKey,
		"Key of the taint that --lift-startup-taint removes. The server's own pods must tolerate it.")
	fs.DurationVar(&o.reconciler.LeaseDuration, "leader-elect-lease-duration", o.reconciler.LeaseDuration,
		"How long the other replicas wait for a silent leader before one takes over.")
	fs.StringVar(&o.reconciler.Identity, "leader-elect-identity", o.reconciler.Identity,
		"This replica's name in the Lease; no two replicas may share one. The default is the host name and a random suffix.")

	fs = sections.FlagSet("history")
	fs.DurationVar(&o.reconciler.History.Retention, "history-retention", o.reconciler.History.Retention,
		"How long the history of what each node ran is kept. 0 stops recording, and leaves the stored records alone.")
	fs.Var(&o.historyMaxBytes, "history-max-bytes",
		"The oldest history expires early if its records take more than this in etcd.")

	fs = sections.FlagSet("serving")
	addFlagsExcept(fs, o.serving.AddFlags, "cert-dir")
	fs.Lookup("tls-cert-file").Usage = "File with your own serving certificate, reloaded when it changes. " +
		"You then set the APIService's caBundle. Without it, the server keeps a CA and a certificate in the Secret " + servingcert.SecretName + "."
	fs.Lookup("http2-max-streams-per-connection").Usage = "The most streams on one HTTP/2 connection. 0, or more than the default, means the default."
	fs.DurationVar(&o.certValidity, "serving-cert-validity", o.certValidity,
		"Lifetime of the CA and the certificate that the server makes for itself. Both are replaced half way through it.")
	fs.DurationVar(&o.shutdownDelay, "shutdown-delay-duration", o.shutdownDelay,
		"After SIGTERM, how long the server is unready but still serves, so that the Service stops sending it connections.")
	fs.DurationVar(&o.watchDrain, "shutdown-watch-termination-grace-period", o.watchDrain,
		"After the shutdown delay, open watches are ended gradually within this time.")
	o.features.AddFlags(fs)

	fs = sections.FlagSet("access")
	fs.StringSliceVar(&o.nodeScopedGroups, "node-scoped-groups", o.nodeScopedGroups,
		"Members of these groups, like those of system:nodes, reach only the NodeConfig of the node that their credentials name.")
	addFlagsExcept(fs, o.authentication.AddFlags, "authentication-kubeconfig")
	addFlagsExcept(fs, o.authorization.AddFlags, "authorization-kubeconfig")

	o.audit.AddFlags(sections.FlagSet("auditing"))
	logsapi.AddFlags(o.logging, sections.FlagSet("logging"))
	return sections
}

// addFlagsExcept adds a stock group of flags, less those that would do nothing here.
func addFlagsExcept(fs *pflag.FlagSet, add func(*pflag.FlagSet), omitted ...string) {
	var stock pflag.FlagSet
	add(&stock)
	stock.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains(omitted, flag.Name) {
			fs.AddFlag(flag)
		}
	})
}

func (o *options) validate() error {
	errs := slices.Concat(o.serving.Validate(), o.authentication.Validate(), o.authorization.Validate(),
		o.audit.Validate(), o.features.Validate())

	namespace := func(flag, name string) {
		if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
			errs = append(errs, fmt.Errorf("--%s: %q is not a namespace's name: %s", flag, name, strings.Join(problems, "; ")))
		}
	}
	namespace("namespace", o.reconciler.Namespace)
	for _, name := range o.fleet.PodNamespaces {
		namespace("pod-namespaces", name)
	}

	if err := validateStartupTaintKey(o.reconciler.StartupTaintKey); err != nil {
		errs = append(errs, fmt.Errorf("--startup-taint-key: %w", err))
	}

	atLeast := func(flag string, value, least time.Duration) {
		if value < least {
			errs = append(errs, fmt.Errorf("--%s is %s; it must be at least %s", flag, value, least))
		}
	}
	if size := o.historyMaxBytes.Quantity; size.CmpInt64(1<<10) < 0 || size.CmpInt64(1<<40) > 0 {
		errs = append(errs, fmt.Errorf("--history-max-bytes is %s; it must be from 1Ki to 1Ti, such as 64Mi", &size))
	}
	atLeast("history-retention", o.reconciler.History.Retention, 0)
	atLeast("agent-lost-after", o.fleet.AgentLostAfter, liveness.MinDelay)
	atLeast("settle", o.reconciler.Settle, 0)
	atLeast("leader-elect-lease-duration", o.reconciler.LeaseDuration, time.Second) // A Lease counts whole seconds.
	atLeast("serving-cert-validity", o.certValidity, servingcert.MinValidity)
	atLeast("shutdown-delay-duration", o.shutdownDelay, 0)
	atLeast("shutdown-watch-termination-grace-period", o.watchDrain, time.Second) // At zero, watches would hold up the exit.

	if files := o.serving.ServerCert.CertKey; (files.CertFile == "") != (files.KeyFile == "") {
		errs = append(errs, errors.New("give both --tls-cert-file and --tls-private-key-file, or neither to let the server make its own certificate"))
	}
	return errors.Join(errs...)
}

// kubernetesTaintPrefixes cover the taints that cordon a node, mark it as unhealthy or
// reserve it for the control plane. Removing one of those would undo that.
var kubernetesTaintPrefixes = []string{"node.kubernetes.io", "node.cloudprovider.kubernetes.io", "node-role.kubernetes.io"}

func validateStartupTaintKey(key string) error {
	if problems := validation.IsQualifiedName(key); len(problems) > 0 {
		return fmt.Errorf("%q is not a taint's key; leave out any value and effect: %s", key, strings.Join(problems, "; "))
	}
	if prefix, _, _ := strings.Cut(key, "/"); slices.Contains(kubernetesTaintPrefixes, prefix) {
		return fmt.Errorf("%q belongs to Kubernetes; choose a key that only nodeconfig removes", key)
	}
	return nil
}

// clusterConfig returns the config for all clients of kube-apiserver.
func (o *options) clusterConfig() (*rest.Config, error) {
	var config *rest.Config
	var err error
	if o.kubeconfig != "" {
		if config, err = clientcmd.BuildConfigFromFlags("", o.kubeconfig); err != nil {
			return nil, fmt.Errorf("--kubeconfig: %w", err)
		}
	} else if config, err = rest.InClusterConfig(); err != nil {
		return nil, fmt.Errorf("outside a pod, pass --kubeconfig: %w", err)
	}
	// Every agent's request needs an access review and every report a write. The
	// cluster's priority and fairness paces them; a fixed rate would only add delay.
	config.QPS = -1
	config.DisableCompression = true // It would cost kube-apiserver more than the lists themselves.
	config.UserAgent = "nodeconfig-apiserver"
	return config, refusals.Confirm(config)
}

// reconcilerOptions fills in the identity. The suffix tells a restarted process
// from its predecessor, and two replicas on one host's network from each other.
func (o *options) reconcilerOptions() (reconciler.Options, error) {
	completed := o.reconciler
	completed.History.MaxBytes = o.historyMaxBytes.Value()
	if completed.Identity == "" {
		host, err := os.Hostname()
		if err != nil {
			return completed, fmt.Errorf("no host name, so pass --leader-elect-identity: %w", err)
		}
		completed.Identity = host + "_" + rand.String(8)
	}
	return completed, nil
}

package reconciler

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/generated/clientset/versioned"
	"nodeconfig.dev/nodeconfig/internal/history"
	"nodeconfig.dev/nodeconfig/internal/secrets"
	"nodeconfig.dev/nodeconfig/internal/tolerant"
)

// name is the reconciler's Lease, field manager and source of Events.
const name = "nodeconfig-reconciler"

// Options configure the reconciler.
type Options struct {
	// Namespace holds the Lease, and Identity tells this replica from the others.
	Namespace, Identity string
	// Settle is how long an edit waits for the rest of its commit.
	Settle        time.Duration
	LeaseDuration time.Duration
	// LiftStartupTaint needs permission to patch Nodes.
	LiftStartupTaint bool
	StartupTaintKey  string
	Heartbeats       Heartbeats
	// History is off if its Retention is 0.
	History history.Limits
}

type clients struct {
	core         kubernetes.Interface
	own          versioned.Interface
	metadata     metadata.Interface
	secretClient secrets.Client
	policies     objectClient[*configv1alpha1.ComponentPolicy, *configv1alpha1.ComponentPolicyList]
	approvals    objectClient[*configv1alpha1.RolloutApproval, *configv1alpha1.RolloutApprovalList]
}

// Run reconciles whenever this replica is the leader, until ctx ends. Losing
// the Lease does not end it, because the replica must go on serving.
func Run(ctx context.Context, config *rest.Config, view View, options Options) error {
	var c clients
	var err error
	if c.core, err = kubernetes.NewForConfig(config); err != nil {
		return fmt.Errorf("making a client for Leases and Events: %w", err)
	}
	if c.own, err = tolerant.NewClientset(config); err != nil {
		return fmt.Errorf("making a client for ClusterConfigs: %w", err)
	}
	if c.metadata, err = metadata.NewForConfig(config); err != nil {
		return fmt.Errorf("making a client for metadata: %w", err)
	}
	c.policies, c.approvals = tolerant.Policies(c.own), tolerant.Approvals(c.own)
	c.secretClient = c.core.CoreV1().Secrets(configv1alpha1.SecretsNamespace)
	registerMetrics()
	registerMaintenanceMetrics()

	// leading is held for a whole term, so that one ends before the next begins.
	var leading sync.Mutex
	election := leaderelection.LeaderElectionConfig{
		Name: name,
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: options.Namespace, Name: name},
			Client:     c.core.CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: options.Identity},
		},
		LeaseDuration: options.LeaseDuration,
		RenewDeadline: options.LeaseDuration * 2 / 3,
		RetryPeriod:   options.LeaseDuration * 2 / 15,
		// A write of the old leader may still be under way, but releases are written
		// with a precondition, so two leaders cannot both decide.
		ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(ctx context.Context) {
				leading.Lock()
				defer leading.Unlock()
				wait.UntilWithContext(ctx, func(ctx context.Context) {
					if err := lead(ctx, c, view, options); err != nil && ctx.Err() == nil {
						klog.FromContext(ctx).Error(err, "Starting to reconcile")
					}
				}, time.Second)
			},
			OnStoppedLeading: func() {},
		},
	}
	// A replica that cannot serve would only keep the Lease from one that can.
	_ = wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(context.Context) (bool, error) { return view.Synced() == nil, nil })
	for ctx.Err() == nil {
		elector, err := leaderelection.NewLeaderElector(election)
		if err != nil {
			return fmt.Errorf("setting up leader election: %w", err)
		}
		elector.Run(ctx)
	}
	leading.Lock()
	defer leading.Unlock()
	return nil
}

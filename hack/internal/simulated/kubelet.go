package simulated

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"nodeconfig.dev/nodeconfig/hack/sandbox"
)

// A kubelet's default intervals, which it stretches by up to kubeletJitter.
const (
	leaseInterval  = 10 * time.Second
	statusInterval = 5 * time.Minute
	kubeletJitter  = 0.04
	// kubeletRequests stays within the 100 streams of one connection.
	kubeletRequests = 64
)

// Kubelets sends the heartbeats of idle kubelets: each renews its Lease, and now and
// then writes its Node's status with nothing new but the time.
type Kubelets struct {
	// Sent counts the heartbeats so far.
	Sent atomic.Int64

	client   kubernetes.Interface
	requests *semaphore.Weighted
}

// Run sends heartbeats for the nodes until ctx ends, or until one fails.
func (k *Kubelets) Run(ctx context.Context, box *sandbox.Sandbox, nodes []string) (err error) {
	config := box.Config()
	config.ContentType, config.UserAgent = runtime.ContentTypeProtobuf, "kubelet"
	if k.client, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	k.requests = semaphore.NewWeighted(kubeletRequests)
	group, running := errgroup.WithContext(ctx)
	for _, node := range nodes {
		lease := &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: node},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: &node, LeaseDurationSeconds: new(int32(40))},
		}
		group.Go(func() error {
			return k.every(running, leaseInterval, func() (err error) {
				lease, err = k.renew(running, lease)
				return err
			})
		})
		group.Go(func() error {
			return k.every(running, statusInterval, func() error { return k.postStatus(running, node) })
		})
	}
	if err := group.Wait(); ctx.Err() == nil {
		return fmt.Errorf("a kubelet's heartbeat: %w", err)
	}
	return nil
}

// every starts at a random point of the interval, because nodes do not boot together.
func (k *Kubelets) every(ctx context.Context, interval time.Duration, send func() error) error {
	for delay := rand.N(interval); ; delay = wait.Jitter(interval, kubeletJitter) {
		Pause(ctx, delay)
		if err := k.requests.Acquire(ctx, 1); err != nil {
			return err
		}
		err := send()
		k.requests.Release(1)
		if err != nil {
			return err
		}
		k.Sent.Add(1)
	}
}

func (k *Kubelets) renew(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	leases := k.client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	lease.Spec.RenewTime = new(metav1.NowMicro())
	if lease.ResourceVersion == "" {
		return leases.Create(ctx, lease, metav1.CreateOptions{})
	}
	return leases.Update(ctx, lease, metav1.UpdateOptions{})
}

func (k *Kubelets) postStatus(ctx context.Context, node string) error {
	patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","lastHeartbeatTime":%q}]}}`, time.Now().UTC().Format(time.RFC3339))
	_, err := k.client.CoreV1().Nodes().Patch(ctx, node, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

package heartbeats

import (
	"context"
	"errors"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/util/retry"

	"nodeconfig.dev/nodeconfig/internal/liveness"
)

const (
	rollCallLease  = "nodeconfig-roll-call"
	rollAnnotation = "nodeconfig.dev/roll"
	// callAnnotation tells a leader's own roll call from one that another has opened since.
	callAnnotation = "nodeconfig.dev/roll-call"
)

// rollCall stores a Roll in the annotations of a Lease, which nobody holds or renews.
type rollCall struct {
	leases coordinationclient.LeaseInterface
}

// open replaces any earlier roll call, and returns the ID of the new one.
func (r rollCall) open(ctx context.Context, roll liveness.Roll) (id string, err error) {
	id = rand.String(10)
	lease, err := r.leases.Get(ctx, rollCallLease, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if missing {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: rollCallLease}}
	} else if err != nil {
		return "", err
	}
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, callAnnotation, id)
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, rollAnnotation, roll.String())
	if missing {
		_, err = r.leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		_, err = r.leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	return id, err
}

// answer strikes out the agents that heard returns. It writes only if one is on the Roll.
func (r rollCall) answer(ctx context.Context, heard func() []liveness.Agent) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		lease, err := r.leases.Get(ctx, rollCallLease, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
		roll, err := liveness.ParseRoll(lease.Annotations[rollAnnotation])
		if err != nil || roll.Len() == 0 {
			return err
		}
		if left := roll.Without(heard()...); left.Len() < roll.Len() {
			lease.Annotations[rollAnnotation] = left.String()
			_, err = r.leases.Update(ctx, lease, metav1.UpdateOptions{})
		}
		return err
	})
}

// close ends the roll call, and returns the agents that nobody has struck out.
func (r rollCall) close(ctx context.Context, id string) (left liveness.Roll, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		lease, err := r.leases.Get(ctx, rollCallLease, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if lease.Annotations[callAnnotation] != id {
			return errors.New("another leader has opened a roll call")
		}
		if left, err = liveness.ParseRoll(lease.Annotations[rollAnnotation]); err != nil {
			return err
		}
		delete(lease.Annotations, callAnnotation)
		delete(lease.Annotations, rollAnnotation)
		_, err = r.leases.Update(ctx, lease, metav1.UpdateOptions{})
		return err
	})
	return left, err
}

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/generated/clientset/versioned"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
)

const (
	reportsPrefix  = "/registry/internal.nodeconfig.dev/nodereports/"
	releasesPrefix = "/registry/internal.nodeconfig.dev/componentreleases/"
	permitsPrefix  = "/registry/internal.nodeconfig.dev/permitledgers/"
	// recoveryTime is how long a replica gets to answer, or to release what it no longer needs.
	recoveryTime = time.Minute
)

// audit checks every write since a revision of etcd and, if the rollout has
// finished, what each replica serves. It returns a line for the log.
func (s *soak) audit(ctx context.Context, revision int64, finished bool) (string, error) {
	// Read the receipts first, so that the history includes the write of each.
	receipts, mostApplying, reboots := s.ledger.totals()
	writes, err := s.box.EtcdWritesSince(ctx, revision)
	if err != nil {
		return "", err
	}
	mostSlots, err := s.ledger.checkHistory(writes, receipts)
	if err != nil || !finished {
		return "", err
	}
	for _, replica := range s.box.Replicas() {
		if err := s.checkServed(ctx, replica); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%d reports kept; at most %d slots and %d nodes applying, of %d; %d reboots",
		len(receipts), mostSlots, mostApplying, s.ledger.budget, reboots), nil
}

// checkHistory checks that each receipt has a write, and checks every state that the
// release and the permits were in. It returns the largest number of slots that were open.
func (l *ledger) checkHistory(writes []sandbox.EtcdWrite, receipts []receipt) (mostSlots int, err error) {
	written := sets.New[receipt]()
	for _, write := range writes {
		switch {
		case write.Value == "":
		case strings.HasPrefix(write.Key, reportsPrefix):
			var stored statev1alpha1.NodeReport
			if err := json.Unmarshal([]byte(write.Value), &stored); err != nil {
				return 0, fmt.Errorf("%s: %w", write.Key, err)
			}
			for _, report := range stored.Spec.Components {
				written.Insert(receiptOf(stored.Spec.NodeName, report))
			}
		case strings.HasPrefix(write.Key, releasesPrefix):
			var release statev1alpha1.ComponentRelease
			if err := json.Unmarshal([]byte(write.Value), &release); err != nil {
				return 0, fmt.Errorf("%s: %w", write.Key, err)
			}
			mostSlots = max(mostSlots, l.checkRelease(release))
		case strings.HasPrefix(write.Key, permitsPrefix):
			var permits statev1alpha1.PermitLedger
			if err := json.Unmarshal([]byte(write.Value), &permits); err != nil {
				return 0, fmt.Errorf("%s: %w", write.Key, err)
			}
			if held := len(permits.Spec.Permits); held > l.permitBudget {
				l.violate(errTooManyPermits, "%d nodes held one, and %d may", held, l.permitBudget)
			}
		}
	}
	for _, r := range receipts {
		if !written.Has(r) {
			l.violate(errReportLost, "etcd never had %+v", r)
		}
	}
	return mostSlots, nil
}

func (l *ledger) checkRelease(release statev1alpha1.ComponentRelease) (slots int) {
	for _, rollout := range release.Spec.Rollouts {
		if rollout.Phase != statev1alpha1.RolloutAdvancing || len(rollout.Failed) > 0 {
			l.violate(errFalseRollback, "the rollout was %s with the failures %+v", rollout.Phase, rollout.Failures)
		}
		for _, wave := range rollout.Waves {
			slots += len(wave.Nodes)
		}
	}
	if slots > l.budget {
		l.violate(errBudgetExceeded, "%d slots were open, and %d may be", slots, l.budget)
	}
	return slots
}

// checkServed compares a replica's first answer with each agent's last acknowledged report.
func (s *soak) checkServed(ctx context.Context, replica *sandbox.Replica) error {
	client, err := versioned.NewForConfig(replica.Config())
	if err != nil {
		return err
	}
	var list *v1alpha1.NodeConfigList
	if wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, recoveryTime, true, func(ctx context.Context) (bool, error) {
		list, err = client.NodeconfigV1alpha1().NodeConfigs().List(ctx, metav1.ListOptions{})
		return err == nil, nil
	}) != nil {
		return fmt.Errorf("list on replica %d: %w", replica.Index, err)
	}
	served := map[string][]v1alpha1.ComponentStatus{}
	for _, config := range list.Items {
		served[config.Name] = config.Status.Components
	}
	for _, agent := range s.fleet.Agents() {
		acknowledged := agent.State().Report
		if !slices.ContainsFunc(served[agent.Name], func(report v1alpha1.ComponentStatus) bool {
			report.LastTransitionTime, report.ReportedBy = nil, ""
			return report == acknowledged
		}) {
			s.ledger.violate(errReportLost, "replica %d has %+v for %s, and not %+v", replica.Index, served[agent.Name], agent.Name, acknowledged)
		}
	}
	return nil
}

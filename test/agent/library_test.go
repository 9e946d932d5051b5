package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/agent"
	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
)

// register is a handler that keeps a config's value in memory.
type register struct {
	mu    sync.Mutex // guards value and calls
	value string
	calls []string
}

func valueOf(config agent.Config) string {
	var decoded struct{ Value string }
	_ = json.Unmarshal(config.JSON, &decoded) // The test would fail on the empty value.
	return decoded.Value
}

func (r *register) set(value, call string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.value, r.calls = value, append(r.calls, call)
}

func (r *register) get() (value string, calls []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.value, r.calls
}

func (r *register) Apply(_ context.Context, config agent.Config) error {
	value := valueOf(config)
	if value == "invalid" {
		return fmt.Errorf("%w: it makes no sense", agent.ErrInvalidConfig)
	}
	r.set(value, "apply "+value)
	if value == "broken" {
		return errors.New("it broke halfway")
	}
	return nil
}

func (r *register) Remove(_ context.Context, config agent.Config) error {
	r.set("", "remove "+valueOf(config))
	return nil
}

func (r *register) Diff(_ context.Context, config agent.Config) ([]v1alpha1.Difference, error) {
	if value, _ := r.get(); value != valueOf(config) {
		return []v1alpha1.Difference{{Message: "is " + value}}, nil
	}
	return nil, nil
}

func (r *register) check(context.Context) error {
	if value, _ := r.get(); value == "sick" {
		return errors.New("it is unwell")
	}
	return nil
}

func TestLibraryRollsBackChecksAndRepairs(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "library", 1)
	node, r := f.nodes[0], &register{}
	identity, err := f.AgentConfig(t.Context(), node)
	require.NoError(t, err)
	options := agent.Options{NodeName: node, StateDir: filepath.Join(f.dir, "state"), Kubeconfig: filepath.Join(f.dir, "kubeconfig"), Log: slog.New(slog.NewTextHandler(t.Output(), nil))}
	require.NoError(t, sandbox.WriteKubeconfig(options.Kubeconfig, identity))
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		assert.NoError(t, agent.Run(t.Context(), options, agent.Component{
			Name: f.name, Handler: r, RepairDrift: true, RefreshInterval: time.Second, Checks: map[string]func(context.Context) error{"health": r.check},
		}))
	})
	f.awaitRegistered(node)
	f.configure("v1", "canaryNodes: 0")
	f.awaitReason(configv1alpha1.ReasonRolledOut)

	for _, bad := range [][3]string{{"invalid", "InvalidConfig", "it makes no sense"}, {"broken", "ApplyFailed", "it broke halfway"}, {"sick", "HealthCheckFailed", "it is unwell"}} {
		f.configure(bad[0], "canaryNodes: 0")
		failures := f.awaitReason(configv1alpha1.ReasonRolledBack).Failures
		require.Len(t, failures, 1)
		assert.Equal(t, bad[1], failures[0].Reason)
		assert.Contains(t, failures[0].Message, bad[2])
	}

	r.set("edited", "edit")
	f.awaitReport(node, func(t *assert.CollectT, report v1alpha1.ComponentStatus) { assert.EqualValues(t, 1, report.Repairs) })
	f.Kubectl("delete", "clusterconfig", f.name)
	harness.Eventually(t, func(t *assert.CollectT) {
		_, calls := r.get()
		assert.Equal(t, []string{"apply v1", "apply broken", "apply v1", "apply sick", "apply v1", "edit", "apply v1", "remove v1"}, calls)
	})
}

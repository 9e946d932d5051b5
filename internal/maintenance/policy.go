package maintenance

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
	"nodeconfig.dev/nodeconfig/internal/window"
)

// Policy is a MaintenancePolicy, ready for use.
type Policy struct {
	// Name is empty in the policy of the nodes that no other selects.
	Name string
	// Err is its mistake. Such a policy permits nothing. If it is not known which nodes
	// it means, it selects all.
	Err error

	selector                    render.LabelSelector
	maxUnavailable              intstr.IntOrString
	topologyKey                 string
	schedule                    window.Schedule
	waitForPods                 *render.LabelSelector
	drainTimeout, rebootTimeout time.Duration
	paused                      bool
}

// PolicyFrom compiles a policy. decodeErr is set if parts of it could not be read.
func PolicyFrom(object *configv1alpha1.MaintenancePolicy, decodeErr error) *Policy {
	spec := &object.Spec
	p := &Policy{
		Name: object.Name, maxUnavailable: intstr.FromInt32(1), topologyKey: spec.TopologyKey, paused: spec.Paused,
		drainTimeout:  time.Duration(cmp.Or(spec.DrainTimeoutSeconds, configv1alpha1.DefaultDrainTimeoutSeconds)) * time.Second,
		rebootTimeout: time.Duration(cmp.Or(spec.RebootTimeoutSeconds, configv1alpha1.DefaultRebootTimeoutSeconds)) * time.Second,
	}
	if decodeErr != nil {
		p.Err = decodeErr
		return p
	}
	var selectorErr, windowErr error
	p.selector, selectorErr = render.CompileLabelSelector(spec.NodeSelector)
	p.schedule, windowErr = window.Compile(spec.Windows)
	p.Err = cmp.Or(selectorErr, windowErr, p.compileLimits(spec))
	return p
}

func (p *Policy) compileLimits(spec *configv1alpha1.MaintenancePolicySpec) error {
	if limit := spec.MaxUnavailable; limit != nil {
		value, err := intstr.GetScaledValueFromIntOrPercent(limit, 100, false)
		if err != nil || value < 1 || limit.Type == intstr.String && value > 100 {
			return fmt.Errorf("spec.maxUnavailable: %s is neither a count of at least 1 nor a percentage from 1%% to 100%%", limit)
		}
		p.maxUnavailable = *limit
	}
	if spec.WaitForPods != nil {
		selector, err := render.CompileLabelSelector((*configv1alpha1.NodeSelector)(spec.WaitForPods))
		if err != nil {
			return errors.New("spec.waitForPods is empty, or is not a valid label selector")
		}
		p.waitForPods = &selector
	}
	if problems := validation.IsQualifiedName(p.topologyKey); p.topologyKey != "" && len(problems) > 0 {
		return fmt.Errorf("spec.topologyKey is not a label key: %s", strings.Join(problems, "; "))
	}
	if p.drainTimeout < 0 || p.rebootTimeout < 0 {
		return errors.New("spec.drainTimeoutSeconds and spec.rebootTimeoutSeconds must be at least 1")
	}
	return nil
}

// String names the policy in a sentence.
func (p *Policy) String() string {
	if p.Name == "" {
		return "the nodes without a MaintenancePolicy"
	}
	return "MaintenancePolicy " + p.Name
}

// budgetFor returns maxUnavailable as a count.
func (p *Policy) budgetFor(nodes int) int {
	budget, _ := intstr.GetScaledValueFromIntOrPercent(&p.maxUnavailable, nodes, false) // checked when compiled
	return max(1, budget)
}

// WaitsForPod reports whether a Pod with these labels must finish before the drain.
func (p *Policy) WaitsForPod(labels map[string]string) bool {
	return p.waitForPods != nil && p.waitForPods.Selects(&render.Node{Labels: labels})
}

// Paused reports whether the policy is paused.
func (p *Policy) Paused() bool { return p.paused }

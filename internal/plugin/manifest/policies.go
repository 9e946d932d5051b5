package manifest

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
)

var (
	policyKind      = configv1alpha1.SchemeGroupVersion.WithKind("ComponentPolicy")
	maintenanceKind = configv1alpha1.SchemeGroupVersion.WithKind("MaintenancePolicy")
	approvalKind    = configv1alpha1.SchemeGroupVersion.WithKind("RolloutApproval")
)

// Policy is a ComponentPolicy as a file has it.
type Policy struct{ source object }

// MaintenancePolicy is a MaintenancePolicy as a file has it.
type MaintenancePolicy struct{ source object }

// meantAsPolicy is also true for a misspelt kind, group or version.
func meantAsPolicy(o *object) bool {
	spec, _ := o.Object["spec"].(map[string]any)
	hasOwnFields := spec["component"] == nil && (spec["nodeChanges"] != nil || spec["stages"] != nil)
	return strings.Contains(o.GetAPIVersion(), "nodeconfig") && (strings.EqualFold(o.GetKind(), policyKind.Kind) || hasOwnFields && o.GetKind() != configKind.Kind)
}

// checkPolicy refuses a field without a value, as an empty Helm value gives. kubectl
// apply would drop it, and with it a gate, a window or a selector.
func checkPolicy(o *object, kind schema.GroupVersionKind) error {
	if err := o.checkKind(kind); err != nil {
		return err
	}
	spec, _ := o.Object["spec"].(map[string]any)
	if path := firstNull(field.NewPath("spec"), spec); path != nil {
		return o.errorf("%s has no value; fill it in, or remove the field if that is meant", path)
	}
	return nil
}

func firstNull(path *field.Path, value any) *field.Path {
	switch value := value.(type) {
	case nil:
		return path
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if found := firstNull(path.Child(key), value[key]); found != nil {
				return found
			}
		}
	case []any:
		for i, item := range value {
			if found := firstNull(path.Index(i), item); found != nil {
				return found
			}
		}
	}
	return nil
}

// Create returns the policy that kube-apiserver would store for the file alone, or
// the error with which it would refuse.
func (p *Policy) Create(ctx context.Context) (*configv1alpha1.ComponentPolicy, error) {
	policy := &configv1alpha1.ComponentPolicy{}
	if err := p.source.create(ctx, loadPolicyDefinition, policy); err != nil {
		return nil, p.source.errorf("%w", err)
	}
	return policy, nil
}

// Create is like that of Policy. It also makes the checks that Read makes of a ComponentPolicy.
func (p *MaintenancePolicy) Create(ctx context.Context) (*configv1alpha1.MaintenancePolicy, error) {
	if err := checkPolicy(&p.source, maintenanceKind); err != nil {
		return nil, err
	}
	policy := &configv1alpha1.MaintenancePolicy{}
	if err := p.source.create(ctx, loadMaintenanceDefinition, policy); err != nil {
		return nil, p.source.errorf("%w", err)
	}
	return policy, nil
}

func (o *object) create(ctx context.Context, load func() (*definition, error), into any) error {
	definition, err := load()
	if err != nil {
		return err
	}
	u := o.DeepCopy()
	u.SetNamespace("")
	delete(u.Object, "status")
	if err := definition.checkFields(u.Object); err != nil {
		return err
	}
	definition.dropNulls(u)
	definition.setDefaults(u)
	if err := definition.validate(ctx, u, nil); err != nil {
		return err
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, into)
}

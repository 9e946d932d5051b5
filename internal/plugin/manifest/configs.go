package manifest

import (
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
)

var configKind = configv1alpha1.SchemeGroupVersion.WithKind("ClusterConfig")

// Config is a ClusterConfig as a file has it: without unknown or repeated
// fields, but neither defaulted nor validated.
type Config struct{ source object }

// Name returns the config's name.
func (c *Config) Name() string { return c.source.GetName() }

// Files are the objects of the input that can have an effect on nodes, in order.
// A name may appear twice, as it may for kubectl.
type Files struct {
	Configs     []*Config
	Policies    []*Policy
	Maintenance []*MaintenancePolicy
}

// Read returns the ClusterConfigs and policies of the input, and skips other kinds.
func Read(in Input) (Files, error) {
	var files Files
	objects, err := in.objects(maxConfigFileBytes)
	if err != nil {
		return files, err
	}
	var problems []error
	seen := map[string]string{}
	warnOfRepeat := func(o *object, name string) {
		here := position(o.file, o.line)
		if earlier, repeated := seen[name]; repeated {
			in.Warn("%s is in both %s and %s; the later one counts", name, earlier, here)
		}
		seen[name] = here
	}
	for _, o := range objects {
		// In a policy, a missing value is an error.
		if isOurs(&o) && (!meantAsPolicy(&o) || checkPolicy(&o, policyKind) == nil) {
			in.warnOfSurprises(&o)
		}
		if o.GroupVersionKind() == maintenanceKind {
			files.Maintenance = append(files.Maintenance, &MaintenancePolicy{o})
			continue
		}
		if meantAsPolicy(&o) {
			files.Policies, problems = append(files.Policies, &Policy{o}), append(problems, checkPolicy(&o, policyKind))
			warnOfRepeat(&o, "componentpolicy/"+o.GetName())
			continue
		}
		if o.GroupVersionKind() == approvalKind || !meantAsConfig(&o) {
			continue
		}
		if err := checkConfig(&o); err != nil {
			problems = append(problems, err)
			continue
		}
		// kubectl drops the namespace, and kube-apiserver ignores the status.
		unstructured.RemoveNestedField(o.Object, "metadata", "namespace")
		delete(o.Object, "status")
		warnOfRepeat(&o, o.GetName())
		files.Configs = append(files.Configs, &Config{o})
	}
	return files, errors.Join(problems...)
}

func isOurs(o *object) bool { return meantAsConfig(o) || meantAsPolicy(o) }

// meantAsConfig is also true for a misspelt kind or group, because skipping such an
// object would preview "no change". Other projects have kinds of the same name,
// but those have no spec.component.
func meantAsConfig(o *object) bool {
	if o.GroupVersionKind().Group == configKind.Group {
		return true
	}
	_, hasComponent, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "component")
	return strings.EqualFold(o.GetKind(), configKind.Kind) && (hasComponent || strings.Contains(o.GetAPIVersion(), "nodeconfig"))
}

// checkKind also refuses repeated keys.
func (o *object) checkKind(kind schema.GroupVersionKind) error {
	if err := o.checkDuplicates(); err != nil {
		return err
	}
	if o.GroupVersionKind() != kind {
		return o.errorf("there is no kind %q in %q; write apiVersion: %s and kind: %s", o.GetKind(), o.GetAPIVersion(), kind.GroupVersion(), kind.Kind)
	}
	return nil
}

func checkConfig(o *object) error {
	if err := o.checkKind(configKind); err != nil {
		return err
	}
	// kubectl apply drops a null, so the CRD cannot refuse these as it refuses {} and [].
	for _, field := range []string{"nodeSelector", "nodeNames"} {
		if value, found, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", field); found && value == nil {
			return o.errorf("spec.%s has no value, so it would exclude no node; fill it in, or remove the field if that is meant", field)
		}
	}
	definition, err := loadDefinition()
	if err != nil {
		return err
	}
	if err := definition.checkFields(o.DeepCopy().Object); err != nil {
		return o.errorf("%w", err)
	}
	if o.GetName() == "" {
		return o.errorf("metadata.name is missing; give the config a name")
	}
	return nil
}

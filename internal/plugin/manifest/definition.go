package manifest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	"nodeconfig.dev/nodeconfig/artifacts"
)

// definition is a CRD, compiled as in kube-apiserver.
type definition struct {
	structural *schema.Structural
	values     validation.SchemaValidator
	rules      *cel.Validator
}

var (
	loadDefinition            = sync.OnceValues(func() (*definition, error) { return compileDefinition("clusterconfigs") })
	loadPolicyDefinition      = sync.OnceValues(func() (*definition, error) { return compileDefinition("componentpolicies") })
	loadMaintenanceDefinition = sync.OnceValues(func() (*definition, error) { return compileDefinition("maintenancepolicies") })
)

func compileDefinition(resource string) (*definition, error) {
	data, err := artifacts.Files.ReadFile("crds/config.nodeconfig.dev_" + resource + ".yaml")
	if err != nil {
		return nil, err
	}
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(data, &crd); err != nil {
		return nil, err
	}
	var props apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(crd.Spec.Versions[0].Schema.OpenAPIV3Schema, &props, nil); err != nil {
		return nil, err
	}
	var d definition
	d.structural, err = schema.NewStructural(&props)
	if err != nil {
		return nil, err
	}
	d.values, _, err = validation.NewSchemaValidator(&props)
	if err != nil {
		return nil, err
	}
	d.rules = cel.NewValidator(d.structural, true, celconfig.PerCallLimit)
	return &d, nil
}

// checkFields refuses unknown fields, as kube-apiserver does for kubectl's strict
// validation. It removes those fields from content.
func (d *definition) checkFields(content map[string]any) error {
	_, _, unknown, err := objectmeta.GetObjectMetaWithOptions(content, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if err != nil {
		return fmt.Errorf("metadata: %w", err)
	}
	unknown = append(unknown, pruning.PruneWithOptions(content, d.structural, true, schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})...)
	if len(unknown) == 0 {
		return nil
	}
	message := fmt.Sprintf("unknown field %q", unknown[0])
	if len(unknown) > 1 {
		message += fmt.Sprintf(" (and %s)", strings.Join(unknown[1:min(len(unknown), 10)], ", "))
	}
	if known := d.fieldsBeside(unknown[0]); len(known) > 0 {
		return fmt.Errorf("%s; the fields there are %s", message, strings.Join(known, ", "))
	}
	return fmt.Errorf("%s; check its spelling", message)
}

// fieldsBeside returns the fields of the object in which path leaves the schema.
func (d *definition) fieldsBeside(path string) []string {
	at := d.structural
	for segment := range strings.SplitSeq(path, ".") {
		name, _, _ := strings.Cut(segment, "[")
		next, known := at.Properties[name]
		if !known {
			break
		}
		at = &next
		if at.Items != nil {
			at = at.Items
		}
	}
	return slices.Sorted(maps.Keys(at.Properties))
}

func (d *definition) setDefaults(u *unstructured.Unstructured) {
	defaulting.Default(u.Object, d.structural)
}

// dropNulls removes null fields, as kube-apiserver does in every write except a server-side apply.
func (d *definition) dropNulls(u *unstructured.Unstructured) {
	defaulting.PruneNonNullableNullsWithoutDefaults(u.Object, d.structural)
}

// dropNulls does so for a ClusterConfig.
func dropNulls(u *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	d, err := loadDefinition()
	if err != nil {
		return nil, err
	}
	d.dropNulls(u)
	return u, nil
}

// withoutSummaries drops the schema errors that name no field, unless there are no
// others. They repeat another error, such as that of an integer out of range.
func withoutSummaries(errs field.ErrorList) field.ErrorList {
	var root *field.Path
	specific := slices.DeleteFunc(slices.Clone(errs), func(err *field.Error) bool { return err.Field == root.String() })
	if len(specific) == 0 {
		return errs
	}
	return specific
}

// validate checks u against the CRD. stored is nil if u is being created.
func (d *definition) validate(ctx context.Context, u, stored *unstructured.Unstructured) error {
	errs := metavalidation.ValidateObjectMetaAccessor(u, false, metavalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	errs = append(errs, withoutSummaries(validation.ValidateCustomResource(nil, u.Object, d.values))...)
	if len(errs) == 0 { // The CEL rules assume that the types are right.
		var old any
		if stored != nil {
			old = stored.Object
		}
		errs, _ = d.rules.Validate(ctx, nil, d.structural, u.Object, old, celconfig.RuntimeCELCostBudget)
	}
	if len(errs) == 0 {
		return nil
	}
	var messages []string
	for _, err := range errs {
		message := strings.TrimPrefix(err.Error(), "<nil>: ")
		switch {
		case err.Type == field.ErrorTypeTooLong && err.Field == "metadata.annotations":
			message += "; kubectl apply keeps a copy of the config there, so use --server-side"
		case err.Type == field.ErrorTypeTypeInvalid && err.BadValue == "null":
			message += "; server-side apply keeps a null, and turns a map that it empties into null, so leave the field out or keep a key in it"
		case err.Type == field.ErrorTypeTypeInvalid && strings.Contains(err.Detail, "must be of type string"):
			message += "; put quotes around it"
		}
		messages = append(messages, message)
	}
	slices.Sort(messages)
	return errors.New(strings.Join(messages[:min(len(messages), 10)], "; "))
}

package nodeconfig

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/quickapply"
)

const numbersMustFit = "must be JSON whose numbers fit in 64 bits; send larger ones as strings"

// updatedObject is info.UpdatedObject, whose field manager panics on details
// that are valid JSON but cannot be decoded, such as 1e999. Any other panic goes on.
func updatedObject(ctx context.Context, info rest.UpdatedObjectInfo, old *v1alpha1.NodeConfig) (_ runtime.Object, err error) {
	if applied := quickapply.From(ctx).Apply(old, time.Now()); applied != nil {
		return applied, nil
	}
	defer func() {
		cause := recover()
		if failure, ok := cause.(error); ok && strings.HasPrefix(failure.Error(), "error decoding") {
			err = apierrors.NewBadRequest("status.components[].details " + numbersMustFit)
		} else if cause != nil {
			panic(cause)
		}
	}()
	return info.UpdatedObject(ctx, old.DeepCopy())
}

// normalizeDetails encodes all details the same way, so that their size limit
// applies to the value. Patching and kube-apiserver both write "<" as six bytes: details
// that fit when they were sent would otherwise fail every later write to the
// node, those of other agents too.
func normalizeDetails(status *v1alpha1.NodeConfigStatus, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	for i := range status.Components {
		report := &status.Components[i]
		if report.Details == nil {
			continue
		}
		raw, err := compactJSON(report.Details.Raw)
		if err != nil {
			errs = append(errs, field.Invalid(path.Child("components").Index(i).Child("details"), field.OmitValueType{}, numbersMustFit))
			continue
		}
		report.Details = &runtime.RawExtension{Raw: raw}
	}
	return errs
}

func compactJSON(raw []byte) ([]byte, error) {
	var value any
	if err := utiljson.Unmarshal(raw, &value); err != nil {
		return nil, err
	}
	var compact bytes.Buffer
	encoder := json.NewEncoder(&compact)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(compact.Bytes()), err
}

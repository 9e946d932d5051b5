package manifest

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kjson "sigs.k8s.io/json"
)

// ReadNodes returns the Nodes and Pods of the input, and skips other kinds.
func ReadNodes(in Input) (nodes []corev1.Node, pods []corev1.Pod, err error) {
	objects, err := in.objects(maxNodeFileBytes)
	if err != nil {
		return nil, nil, err
	}
	seen, warned := map[string]bool{}, map[string]bool{}
	for _, o := range objects {
		var into any
		switch {
		case o.GroupVersionKind().Group != corev1.GroupName:
			continue
		case o.GetKind() == "Node":
			in.warnOfSurprises(&o)
			nodes = append(nodes, corev1.Node{})
			into = &nodes[len(nodes)-1]
		case o.GetKind() == "Pod":
			pods = append(pods, corev1.Pod{})
			into = &pods[len(pods)-1]
		default:
			continue
		}
		unknown, err := convert(&o, into)
		if err != nil {
			return nil, nil, err
		}
		for _, field := range unknown {
			// A newer cluster may add fields to spec and status, so those cause only a warning.
			if !strings.HasPrefix(field, "spec.") && !strings.HasPrefix(field, "status.") {
				return nil, nil, o.errorf("unknown field %q; check its spelling", field)
			}
			if !warned[field] {
				warned[field] = true
				in.Warn("%v", o.errorf("unknown field %q is ignored", field))
			}
		}
		key := o.GetKind() + "/" + o.GetNamespace() + "/" + o.GetName()
		switch {
		case o.GetName() == "":
			return nil, nil, o.errorf("metadata.name is missing; give it a name")
		case seen[key]:
			return nil, nil, o.errorf("it appears twice; remove or rename one")
		}
		seen[key] = true
	}
	if len(nodes) == 0 {
		return nil, nil, fmt.Errorf("there is no Node in %s; write one with: kubectl get nodes -o yaml", strings.Join(in.Paths, ", "))
	}
	return nodes, pods, nil
}

// convert fills in a typed object, and returns the fields that its type lacks.
func convert(o *object, into any) (unknown []string, err error) {
	if err := o.checkDuplicates(); err != nil {
		return nil, err
	}
	data, err := o.MarshalJSON()
	if err != nil {
		return nil, o.errorf("%w", err)
	}
	strict, err := kjson.UnmarshalStrict(data, into, kjson.DisallowUnknownFields)
	if err != nil {
		return nil, o.errorf("%w; put quotes around text that looks like a number or a boolean", err)
	}
	for _, err := range strict {
		if field, ok := errors.AsType[kjson.FieldError](err); ok {
			unknown = append(unknown, field.FieldPath())
		}
	}
	return unknown, nil
}

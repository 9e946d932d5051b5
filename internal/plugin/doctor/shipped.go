package doctor

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"nodeconfig.dev/nodeconfig/artifacts"
)

// The checks take what an install needs from the embedded manifests, so that they follow each change of those.

var shippedCRDs = sync.OnceValues(func() ([]apiextensionsv1.CustomResourceDefinition, error) {
	return shipped[apiextensionsv1.CustomResourceDefinition]("crds/*_*.yaml")
})

// rbacObject is a role or a binding, of a namespace or of the cluster.
type rbacObject struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Rules             []rbacv1.PolicyRule `json:"rules"`
	RoleRef           rbacv1.RoleRef      `json:"roleRef"`
	Subjects          []rbacv1.Subject    `json:"subjects"`
}

// shipped decodes every document of the files that match.
func shipped[T any](pattern string) (objects []T, err error) {
	names, err := fs.Glob(artifacts.Files, pattern)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		data, err := artifacts.Files.ReadFile(name)
		if err != nil {
			return nil, err
		}
		for decoder := utilyaml.NewYAMLToJSONDecoder(bytes.NewReader(data)); ; {
			var object T
			if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return nil, err
			}
			objects = append(objects, object)
		}
	}
	return objects, nil
}

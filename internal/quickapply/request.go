package quickapply

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// maxBodyBytes is more than a report without details or drift can have.
const maxBodyBytes = 16 << 10

// Request is an apply of one component's entry.
type Request struct {
	manager, node, component string
	uid                      types.UID
	entry                    fields
}

type contextKey struct{}

// Recognize puts a Request into the context of each request that is one. The
// request then takes its usual way to the storage, with all the checks on that way.
func Recognize(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPatch && r.Header.Get("Content-Type") == string(types.ApplyYAMLPatchType) {
			body, err := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes))
			r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), r.Body))
			if err == nil && len(body) < maxBodyBytes {
				r = r.WithContext(context.WithValue(r.Context(), contextKey{}, parse(body, r.URL.Query().Get("fieldManager"))))
			}
		}
		next.ServeHTTP(w, r)
	})
}

// From returns the Request that Recognize has found, or nil.
func From(ctx context.Context) *Request {
	request, _ := ctx.Value(contextKey{}).(*Request)
	return request
}

// parse returns nil unless body is exactly what encoding/json makes of one entry. That
// rules out unknown and repeated keys, nulls and empty values, which have their own rules.
func parse(body []byte, manager string) *Request {
	// The field manager reads the body as YAML, which treats some other characters differently.
	if bytes.ContainsFunc(body, func(r rune) bool { return r < ' ' || r > '~' }) {
		return nil
	}
	var sent v1alpha1.NodeConfig
	if json.Unmarshal(body, &sent) != nil || len(sent.Status.Components) != 1 {
		return nil
	}
	canonical, err := json.Marshal(v1alpha1.NodeConfig{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "NodeConfig"},
		ObjectMeta: metav1.ObjectMeta{Name: sent.Name, UID: sent.UID},
		Status:     v1alpha1.NodeConfigStatus{Components: sent.Status.Components},
	})
	if err != nil || !bytes.Equal(body, canonical) {
		return nil
	}
	entry, err := fieldsOf(&sent.Status.Components[0])
	if err != nil || entry.hasObject() {
		return nil
	}
	return &Request{manager: manager, node: sent.Name, uid: sent.UID, component: sent.Status.Components[0].Name, entry: entry}
}

package quickapply

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// fields is a component's entry, by the names of its fields.
type fields map[string]json.RawMessage

func fieldsOf(entry *v1alpha1.ComponentStatus) (fields, error) {
	text, err := json.Marshal(entry)
	if err != nil {
		return nil, err
	}
	var result fields
	err = json.Unmarshal(text, &result)
	return result, err
}

// hasObject reports whether a field has parts with owners of their own. The only list is atomic.
func (f fields) hasObject() bool {
	for _, value := range f {
		if value[0] == '{' {
			return true
		}
	}
	return false
}

// Apply returns what the field manager would make of live, or nil if the field manager
// must do it.
func (r *Request) Apply(live *v1alpha1.NodeConfig, now time.Time) *v1alpha1.NodeConfig {
	if r == nil || r.node != live.Name {
		return nil
	}
	index := slices.IndexFunc(live.Status.Components, func(entry v1alpha1.ComponentStatus) bool { return entry.Name == r.component })
	manager, owned := r.soleManager(live.ManagedFields)
	if index < 0 || manager < 0 {
		return nil
	}
	before, err := fieldsOf(&live.Status.Components[index])
	if err != nil || before.hasObject() {
		return nil
	}
	after := maps.Clone(before)
	for _, name := range owned {
		delete(after, name)
	}
	maps.Copy(after, r.entry)
	var entry v1alpha1.ComponentStatus
	if text, err := json.Marshal(after); err != nil || json.Unmarshal(text, &entry) != nil {
		return nil
	}

	result := live.DeepCopy()
	result.UID = cmp.Or(r.uid, live.UID)
	result.Status.Components[index] = entry
	own := &result.ManagedFields[manager]
	own.FieldsV1 = metav1.NewFieldsV1(r.ownership(slices.Sorted(maps.Keys(r.entry))))
	if result.UID != live.UID || !maps.EqualFunc(before, after, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }) {
		own.Time = &metav1.Time{Time: now.UTC()}
	}
	slices.SortFunc(result.ManagedFields, func(a, b metav1.ManagedFieldsEntry) int {
		return cmp.Or(cmp.Compare(a.Operation, b.Operation), cmp.Compare(seconds(a.Time), seconds(b.Time)), cmp.Compare(a.Manager, b.Manager))
	})
	return result
}

func seconds(t *metav1.Time) int64 {
	if t == nil {
		return 0
	}
	return t.Unix()
}

// soleManager returns the index of the request's manager and the names of its fields,
// or -1 if it owns anything besides the entry, or shares the entry.
func (r *Request) soleManager(managers []metav1.ManagedFieldsEntry) (index int, owned []string) {
	index = -1
	for i, manager := range managers {
		if manager.FieldsV1 == nil {
			return -1, nil
		}
		text := manager.FieldsV1.GetRawString()
		if manager.Manager != r.manager || manager.Operation != metav1.ManagedFieldsOperationApply {
			if strings.Contains(text, r.key()) {
				return -1, nil
			}
			continue
		}
		// The comparison with ownership shows whether this reading was right.
		_, list, _ := strings.Cut(text, `{".":{},"f:`)
		index, owned = i, strings.Split(strings.TrimSuffix(list, `":{}}}}}`), `":{},"f:`)
		if text != r.ownership(owned) || strings.ContainsAny(strings.Join(owned, ""), `{}"`) {
			return -1, nil
		}
	}
	return index, owned
}

// key names the entry in managed fields. A valid component's name needs no escapes,
// and with an invalid one no manager is found.
func (r *Request) key() string { return `"k:{\"name\":\"` + r.component + `\"}"` }

// ownership returns the managed fields for these fields of the entry.
func (r *Request) ownership(names []string) string {
	return `{"f:status":{"f:components":{` + r.key() + `:{".":{},"f:` + strings.Join(names, `":{},"f:`) + `":{}}}}}`
}

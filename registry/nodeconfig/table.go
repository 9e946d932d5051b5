package nodeconfig

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/api/meta"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// A row is one line, however much there is to say.
const (
	maxSourcesShown = 4
	maxMessageShown = 120
)

var columns = []metav1.TableColumnDefinition{
	{Name: "Name", Type: "string", Format: "name", Description: "The node."},
	{Name: "Ready", Type: "string", Description: "Whether the node runs its config."},
	{Name: "Reason", Type: "string", Description: "The reason of the Ready condition."},
	{Name: "Configs", Type: "string", Description: "Each component, with the ClusterConfigs that make it up."},
	{Name: "Hashes", Type: "string", Priority: 1, Description: "Each component's hash."},
	{Name: "Age", Type: "string", Description: "The age of the Node."},
	{Name: "Message", Type: "string", Description: "Why the node is not ready, and where it has drifted."},
}

type tableConvertor struct{}

func (tableConvertor) ConvertToTable(_ context.Context, obj, options runtime.Object) (*metav1.Table, error) {
	table := &metav1.Table{}
	if options, ok := options.(*metav1.TableOptions); !ok || options == nil || !options.NoHeaders {
		table.ColumnDefinitions = columns
	}
	switch obj := obj.(type) {
	case *v1alpha1.NodeConfig:
		table.ResourceVersion, table.Rows = obj.ResourceVersion, []metav1.TableRow{row(obj)}
	case *v1alpha1.NodeConfigList:
		table.ListMeta = obj.ListMeta
		for i := range obj.Items {
			table.Rows = append(table.Rows, row(&obj.Items[i]))
		}
	default:
		return nil, fmt.Errorf("cannot make a table of %T", obj)
	}
	return table, nil
}

func row(config *v1alpha1.NodeConfig) metav1.TableRow {
	var configs, hashes []string
	for _, component := range config.Spec.Components {
		if component.State == v1alpha1.ComponentAbsent {
			continue
		}
		var names []string
		for i, source := range component.Sources {
			if i == maxSourcesShown {
				names = append(names, fmt.Sprintf("+%d", len(component.Sources)-i))
				break
			}
			names = append(names, source.Name)
		}
		configs = append(configs, component.Name+"="+strings.Join(names, ","))
		hashes = append(hashes, component.Name+"="+cmp.Or(component.Hash, "<blocked>"))
	}
	ready := cmp.Or(meta.FindStatusCondition(config.Status.Conditions, v1alpha1.ConditionReady), &metav1.Condition{})
	list := func(items []string) string { return cmp.Or(strings.Join(items, " "), "<none>") }
	return metav1.TableRow{
		Object: runtime.RawExtension{Object: config},
		Cells: []any{
			config.Name, string(ready.Status), ready.Reason, list(configs), list(hashes),
			metatable.ConvertToHumanReadableDateType(config.CreationTimestamp), message(config, ready),
		},
	}
}

// message also names the drift, which has no column because most nodes have none.
func message(config *v1alpha1.NodeConfig, ready *metav1.Condition) string {
	text := oneLine(ready.Message)
	drifted := meta.FindStatusCondition(config.Status.Conditions, v1alpha1.ConditionDrifted)
	if drifted == nil || drifted.Status != metav1.ConditionTrue {
		return text
	}
	if text != "" {
		text += "; "
	}
	return text + oneLine("drift in "+drifted.Message)
}

// oneLine makes text from agents and configs safe for a terminal, and short.
func oneLine(text string) string {
	runes := []rune(text)
	if len(runes) > maxMessageShown {
		runes = append(runes[:maxMessageShown], []rune("...")...)
	}
	for i, r := range runes {
		if !unicode.IsPrint(r) {
			runes[i] = ' '
		}
	}
	return string(runes)
}

package nodeconfig

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/width"
	"k8s.io/apimachinery/pkg/api/meta"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// A row is one line, however much there is to say.
const (
	maxSourcesShown = 4
	maxDetailsShown = 120

	// tableWidth is what the default columns fit in, unless a name leaves no room.
	tableWidth = 100
	// fixedWidth is the most that Ready, Reason and Age take, with kubectl's four gaps.
	fixedWidth = len("False") + len(v1alpha1.ReasonNoConfig) + len("2y100d") + 4*len("   ")
)

var columns = []metav1.TableColumnDefinition{
	{Name: "Name", Type: "string", Format: "name", Description: "The node."},
	{Name: "Ready", Type: "string", Description: "Whether the node runs its config."},
	{Name: "Reason", Type: "string", Description: "The reason of the Ready condition."},
	{Name: "Age", Type: "string", Description: "The age of the Node."},
	{Name: "Message", Type: "string", Description: "Why the node is not ready, and where it has drifted, cut to fit 100 columns."},
	{Name: "Configs", Type: "string", Priority: 1, Description: "Each component, with the ClusterConfigs that make it up."},
	{Name: "Hashes", Type: "string", Priority: 1, Description: "Each component's hash."},
	{Name: "Details", Type: "string", Priority: 1, Description: "The message at greater length."},
}

func (g *getter) ConvertToTable(ctx context.Context, obj, options runtime.Object) (*metav1.Table, error) {
	table := &metav1.Table{}
	if options, ok := options.(*metav1.TableOptions); !ok || options == nil || !options.NoHeaders {
		table.ColumnDefinitions = columns
	}
	// kubectl aligns the pages of a list and the events of a watch, so the longest name
	// of the whole fleet decides how much room a message has.
	nameWidth := 0
	if info, ok := request.RequestInfoFrom(ctx); ok && info.Verb != "get" {
		nameWidth = g.reader.LongestName()
	}
	switch obj := obj.(type) {
	case *v1alpha1.NodeConfig:
		table.ResourceVersion, table.Rows = obj.ResourceVersion, []metav1.TableRow{row(obj, nameWidth)}
	case *v1alpha1.NodeConfigList:
		table.ListMeta = obj.ListMeta
		for i := range obj.Items {
			table.Rows = append(table.Rows, row(&obj.Items[i], nameWidth))
		}
	default:
		return nil, fmt.Errorf("cannot make a table of %T", obj)
	}
	return table, nil
}

func row(config *v1alpha1.NodeConfig, nameWidth int) metav1.TableRow {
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
	details := message(config, ready)
	room := max(tableWidth-fixedWidth-max(nameWidth, len(config.Name), len("NAME")), len("MESSAGE"))
	return metav1.TableRow{
		Object: runtime.RawExtension{Object: config},
		Cells: []any{
			config.Name, string(ready.Status), ready.Reason, metatable.ConvertToHumanReadableDateType(config.CreationTimestamp),
			oneLine(details, room), list(configs), list(hashes), details,
		},
	}
}

// message also names the drift, which has no column because most nodes have none.
func message(config *v1alpha1.NodeConfig, ready *metav1.Condition) string {
	text := oneLine(ready.Message, maxDetailsShown)
	drifted := meta.FindStatusCondition(config.Status.Conditions, v1alpha1.ConditionDrifted)
	if drifted == nil || drifted.Status != metav1.ConditionTrue {
		return text
	}
	if text != "" {
		text += "; "
	}
	return text + oneLine("drift in "+drifted.Message, maxDetailsShown)
}

// oneLine makes text from agents and configs safe for a terminal, and at most limit columns wide.
func oneLine(text string, limit int) string {
	const ellipsis = "..."
	var line strings.Builder
	used, cut := 0, 0
	for _, r := range text {
		if !unicode.IsPrint(r) {
			r = ' '
		}
		used++
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			used++
		}
		if used > limit {
			return line.String()[:cut] + ellipsis
		}
		line.WriteRune(r)
		if used+len(ellipsis) <= limit {
			cut = line.Len()
		}
	}
	return line.String()
}

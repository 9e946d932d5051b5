package view

import (
	"bytes"
	"encoding/json"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// Component is what explain and drift say about one component of a node. Values are
// JSON text, because JavaScript would round a large number.
type Component struct {
	Name   string          `json:"name"`
	State  nodestate.State `json:"state"`
	Causes []string        `json:"causes,omitempty"`
	Values []Value         `json:"values,omitempty"`
	// Config is set in place of Values if their origins cannot be read.
	Config       string                      `json:"config,omitempty"`
	Sources      []nodeconfigv1alpha1.Source `json:"sources,omitempty"`
	NotSelecting []model.NotSelecting        `json:"notSelecting,omitempty"`

	ChecksDrift bool                            `json:"checksDrift"`
	Differences []nodeconfigv1alpha1.Difference `json:"differences,omitempty"`
	Repairs     int64                           `json:"repairs"`
}

// Value is a render.Entry.
type Value struct {
	Path      string    `json:"path"`
	Value     string    `json:"value,omitempty"`
	Deleted   bool      `json:"deleted,omitempty"`
	Conflict  bool      `json:"conflict,omitempty"`
	ByDefault bool      `json:"byDefault,omitempty"`
	SetBy     []Setting `json:"setBy,omitempty"`
	Overrode  []Setting `json:"overrode,omitempty"`
}

// Setting is what one config says about a value.
type Setting struct {
	Config     string `json:"config"`
	Value      string `json:"value"`
	Expression string `json:"expression,omitempty"`
}

func componentOf(e *model.ExplainedComponent) Component {
	c := Component{
		Name: e.Name, State: e.NodeState, Causes: e.Causes, Sources: e.Sources, NotSelecting: e.NotSelecting,
		ChecksDrift: nodestate.ChecksDrift(e.Report) && !nodestate.IsLost(e.Report), Differences: e.Report.Differences(),
	}
	if e.Report != nil {
		c.Repairs = e.Report.Repairs
	}
	for _, entry := range e.Values {
		c.Values = append(c.Values, Value{
			Path: entry.Path, Value: string(entry.Value), Deleted: entry.Deleted, Conflict: entry.Conflict, ByDefault: entry.Default,
			SetBy: settings(entry.SetBy), Overrode: settings(entry.Overrode),
		})
	}
	var indented bytes.Buffer
	if len(c.Values) == 0 && e.Config != nil && json.Indent(&indented, e.Config.Raw, "", "  ") == nil {
		c.Config = indented.String()
	}
	return c
}

func settings(all []render.Setting) (result []Setting) {
	for _, s := range all {
		value := brief(string(s.Value))
		if s.Delete {
			value = "$delete"
		}
		if s.Path != "" {
			value += " at " + s.Path
		}
		result = append(result, Setting{s.Config, value, s.Expression})
	}
	return result
}

package main

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
)

type operation string

const (
	// opSet gives the field a value.
	opSet operation = "set"
	// opAppend adds items to the field's list, so that several components can extend it.
	opAppend operation = "append"
	// opReplace replaces the item Old in the field's list.
	opReplace operation = "replace"
)

// edit is one change to an object. The chart's templates/_overlays.tpl applies it.
type edit struct {
	Op operation `json:"op"`
	// Path has keys and list indexes, and ends with a key.
	Path  []any `json:"path"`
	Old   any   `json:"old,omitempty"`
	Value any   `json:"value"`
}

// subtract returns the component that turns base into with.
func subtract(with, base objects) (component, error) {
	c := component{Objects: objects{}, Edits: map[string][]edit{}}
	for id := range base {
		if with[id] == nil {
			return c, fmt.Errorf("it removes %s, which the chart cannot do", id)
		}
	}
	for id, object := range with {
		if base[id] == nil {
			c.Objects[id] = object
			continue
		}
		edits, err := diffMaps(nil, base[id], object)
		if err != nil {
			return c, fmt.Errorf("%s: %w", id, err)
		}
		if len(edits) > 0 {
			c.Edits[id] = edits
		}
	}
	return c, nil
}

func diffMaps(path []any, from, to map[string]any) (edits []edit, err error) {
	for key := range from {
		if _, kept := to[key]; !kept {
			return nil, fmt.Errorf("it removes %v, which the chart cannot do", extend(path, key))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(to)) {
		more, err := diffField(extend(path, key), from[key], to[key])
		if err != nil {
			return nil, err
		}
		edits = append(edits, more...)
	}
	return edits, nil
}

func diffField(path []any, from, to any) ([]edit, error) {
	if reflect.DeepEqual(from, to) {
		return nil, nil
	}
	switch to := to.(type) {
	case []any:
		from, _ := from.([]any)
		return diffLists(path, from, to)
	case map[string]any:
		if from, ok := from.(map[string]any); ok {
			return diffMaps(path, from, to)
		}
	}
	return []edit{{Op: opSet, Path: path, Value: to}}, nil
}

// diffLists compares items by position.
func diffLists(path []any, from, to []any) (edits []edit, err error) {
	if len(to) < len(from) {
		return nil, fmt.Errorf("it shortens %v, which the chart cannot do", path)
	}
	for i, old := range from {
		oldMap, wasMap := old.(map[string]any)
		newMap, isMap := to[i].(map[string]any)
		if wasMap && isMap {
			more, err := diffMaps(extend(path, i), oldMap, newMap)
			if err != nil {
				return nil, err
			}
			edits = append(edits, more...)
		} else if !reflect.DeepEqual(old, to[i]) {
			edits = append(edits, edit{Op: opReplace, Path: path, Old: old, Value: to[i]})
		}
	}
	if added := to[len(from):]; len(added) > 0 {
		edits = append(edits, edit{Op: opAppend, Path: path, Value: added})
	}
	return edits, nil
}

func extend(path []any, step any) []any { return append(slices.Clone(path), step) }

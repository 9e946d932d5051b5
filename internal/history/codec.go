package history

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// maxTableBytes limits what a record may expand to.
const maxTableBytes = 16 << 20

// table is format 1 of a record's changes. Columns compress far better than rows,
// and values that usually equal another column are stored relative to it.
type table struct {
	Node      []string `json:"node"`
	UID       []string `json:"uid"`
	Component []string `json:"component"`
	Result    []Result `json:"result"`
	Reason    []string `json:"reason"`
	Hash      []string `json:"hash"`
	// Revisions has names that are separated by spaces.
	Revisions []string `json:"revisions"`
	// Other has the running hash and its revisions, for the rows in which it is not Hash.
	Other map[int]string `json:"running,omitempty"`
	// Since is in seconds after the row before.
	Since []int64 `json:"since"`
	Count []int64 `json:"count"`
	// Serial is relative to Count.
	Serial  []int64       `json:"serial"`
	GapFrom map[int]int64 `json:"gapFrom,omitempty"`
}

// RecordName returns the name of a record. Names sort as their numbers do.
func RecordName(number int64) string { return fmt.Sprintf("%010d", number) }

// numberOf returns 0 for a name that is no record's.
func numberOf(record *statev1alpha1.HistoryRecord) int64 {
	number, _ := strconv.ParseInt(record.Name, 10, 64)
	return number
}

// encode also returns the size before compression.
func encode(changes []*Change) (data []byte, expanded int) {
	t := table{Other: map[int]string{}, GapFrom: map[int]int64{}}
	var since int64
	for i, c := range changes {
		t.Node, t.UID, t.Component = append(t.Node, c.Node), append(t.UID, c.UID), append(t.Component, c.Component)
		t.Result, t.Reason, t.Hash = append(t.Result, c.Result), append(t.Reason, c.Reason), append(t.Hash, c.Hash)
		t.Revisions = append(t.Revisions, strings.Join(c.Revisions, " "))
		t.Since, t.Count, since = append(t.Since, c.Since-since), append(t.Count, c.Count), c.Since
		t.Serial = append(t.Serial, c.Serial-c.Count)
		if c.Running != c.Hash {
			t.Other[i] = c.Running + " " + strings.Join(c.RunningRevisions, " ")
		}
		if c.GapFrom != 0 {
			t.GapFrom[i] = c.GapFrom
		}
	}
	// Strings and integers always encode, the level is valid, and a Buffer takes every write.
	text, _ := json.Marshal(t)
	var buffer bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&buffer, gzip.BestCompression)
	_, _ = writer.Write(text)
	_ = writer.Close()
	return buffer.Bytes(), len(text)
}

// Decode returns a record's changes. Those of one node are in the order in which they were seen.
func Decode(record *statev1alpha1.HistoryRecord) ([]*Change, error) {
	if version := record.Spec.FormatVersion; version > statev1alpha1.HistoryFormatVersion {
		return nil, fmt.Errorf("spec.formatVersion: %d is from a newer nodeconfig, and this one knows up to %d, so upgrade it", version, statev1alpha1.HistoryFormatVersion)
	}
	t, err := readTable(record.Spec.Changes)
	if err != nil {
		return nil, fmt.Errorf("spec.changes: %w", err)
	}
	changes := make([]*Change, len(t.Node))
	var since int64
	for i := range changes {
		since += t.Since[i]
		c := &Change{
			Node: t.Node[i], UID: t.UID[i], Component: t.Component[i],
			State:     State{Result: t.Result[i], Reason: t.Reason[i], Hash: t.Hash[i], Running: t.Hash[i]},
			Revisions: splitNames(t.Revisions[i]), Since: since, Count: t.Count[i], Serial: t.Count[i] + t.Serial[i], GapFrom: t.GapFrom[i],
		}
		c.RunningRevisions = c.Revisions
		if other, ok := t.Other[i]; ok {
			hash, names, _ := strings.Cut(other, " ")
			c.Running, c.RunningRevisions = hash, splitNames(names)
		}
		changes[i] = c
	}
	return changes, nil
}

func readTable(data []byte) (t table, err error) {
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return t, err
	}
	text, err := io.ReadAll(io.LimitReader(reader, maxTableBytes+1))
	if err != nil {
		return t, err
	}
	if len(text) > maxTableBytes {
		return t, fmt.Errorf("expands to more than %d bytes", maxTableBytes)
	}
	if err := json.Unmarshal(text, &t); err != nil {
		return t, err
	}
	lengths := []int{len(t.Node), len(t.UID), len(t.Component), len(t.Result), len(t.Reason), len(t.Hash), len(t.Revisions), len(t.Since), len(t.Count), len(t.Serial)}
	if slices.Min(lengths) != slices.Max(lengths) {
		return t, errors.New("the columns differ in length")
	}
	return t, nil
}

func splitNames(names string) []string {
	if names == "" {
		return nil
	}
	return strings.Split(names, " ")
}

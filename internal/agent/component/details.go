package component

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/process"
)

var (
	errDetailsNotObject = errors.New("the command's standard output is not one JSON object; send other text to standard error")
	errDetailsTooLarge  = errors.New("the command's standard output is over the limit of 16 KiB; report less")
)

// discover refreshes the details, if the handler can. A failure keeps the old
// details and does not fail the config, because missing details do not break a node.
func (r *Runner) discover(ctx context.Context) {
	discoverer, ok := r.Handler.(handler.Discoverer)
	if !ok || !r.state.LastGood.Present() || !r.intact() {
		return
	}
	output, err := discoverer.Discover(ctx, r.request(r.state.LastGood, false))
	if ctx.Err() != nil {
		return
	}
	details, invalid := parseDetails(output, r.mask)
	if err == nil {
		err = invalid
	}
	if err == nil || details != nil {
		r.state.Details = details
	}
	switch {
	case err == nil:
		r.state.DetailsError = ""
	case r.state.DetailsError == "":
		r.Log.Warn("Cannot refresh the details; the report says why")
		r.state.DetailsError = r.reportable(err.Error(), maxNote)
	}
}

// parseDetails returns output in the form that the state file stores, so that a
// change in formatting does not count as a change. Empty output gives no details.
func parseDetails(output []byte, mask func(string) string) (json.RawMessage, error) {
	if len(output) >= process.MaxOutput {
		return nil, errDetailsTooLarge
	}
	output = bytes.TrimSpace(bytes.TrimPrefix(output, []byte("\uFEFF")))
	if len(output) == 0 {
		return nil, nil
	}
	var object map[string]any
	if utiljson.Unmarshal(output, &object) != nil || object == nil {
		return nil, errDetailsNotObject
	}
	object = masked(object, mask).(map[string]any)
	var plain bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false) // as the server measures it
	if encoder.Encode(object) != nil {
		return nil, errDetailsNotObject
	}
	if len(bytes.TrimSpace(plain.Bytes())) > v1alpha1.MaxDetailsBytes {
		return nil, errDetailsTooLarge
	}
	return json.Marshal(object)
}

package component

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
	"nodeconfig.dev/nodeconfig/internal/textformat"
)

const (
	// maxRefusals is how often the server must refuse a secret before that is a failure.
	// A replica may lag, or the config may have just been replaced.
	maxRefusals = 3

	maskText = "[secret]"
	// minMaskedLine keeps a line such as "}" in a secret from hiding all such text.
	minMaskedLine = 6
)

// fetchSecrets fills in the values of want's secrets. If it cannot, it returns false
// and the change is tried again later.
func (r *Runner) fetchSecrets(ctx context.Context, want *state.Attempt) bool {
	if len(want.SecretIDs) == 0 || want.Secrets != nil {
		return true
	}
	known := map[string][]byte{}
	for _, snapshot := range r.snapshots() {
		for name, value := range snapshot.Secrets {
			known[snapshot.SecretIDs[name]] = value
		}
	}
	values := map[string][]byte{}
	for _, name := range slices.Sorted(maps.Keys(want.SecretIDs)) {
		value, found := known[want.SecretIDs[name]]
		if !found {
			var err error
			value, err = r.Secret(ctx, want.SecretIDs[name])
			if err != nil {
				r.retrySecret(ctx, *want, name, err)
				return false
			}
		}
		values[name] = value
	}
	want.Secrets, r.refusals = values, 0
	r.fetched = want.Snapshot
	return true
}

func (r *Runner) retrySecret(ctx context.Context, want state.Attempt, name string, err error) {
	if ctx.Err() != nil {
		return
	}
	if r.failed == nil {
		r.refusals = 0
	}
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		r.refusals++
	}
	if r.refusals >= maxRefusals {
		r.recordOutcome(want, &handler.Failure{
			Reason: handler.ReasonSecretUnavailable, Summary: "the server does not give the agent a secret", Cause: fmt.Errorf("%s: %w", name, err),
		})
	} else {
		r.Log.Warn("Cannot fetch a secret; trying again", "err", err)
	}
	r.failed = &failedAttempt{attemptKey: attemptKey{hash: want.Hash, attemptID: want.AttemptID}, retry: true}
	// An outage is no reason to slow down, because the node's slot has a timeout.
	r.retryAt = time.Now().Add(min(r.backoff.Step(), outageInterval*time.Duration(1+r.refusals)))
}

// snapshots returns every config whose secrets may be on the node.
func (r *Runner) snapshots() []state.Snapshot {
	all := []state.Snapshot{r.state.LastGood, r.fetched}
	for _, other := range []*state.Snapshot{r.state.Fallback, r.state.PartiallyApplied} {
		if other != nil {
			all = append(all, *other)
		}
	}
	return all
}

// reportable returns text as it may appear in a report's message.
func (r *Runner) reportable(text string, limit int) string { return sanitize(r.mask(text), limit) }

// mask hides the value of each secret, and its common encodings.
func (r *Runner) mask(text string) string {
	var forms []string
	for _, snapshot := range r.snapshots() {
		for _, value := range snapshot.Secrets {
			forms = append(forms, formsOf(value)...)
		}
	}
	// One secret may contain another, so the longest goes first.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, form := range forms {
		if form != "" {
			text = strings.ReplaceAll(text, form, maskText)
		}
	}
	return text
}

func formsOf(value []byte) []string {
	whole := string(bytes.TrimSpace(value))
	forms := textformat.Spellings(whole)
	if whole != string(value) && whole != "" {
		forms = append(forms, textformat.Spellings(string(value))...)
	}
	for line := range strings.Lines(whole) {
		if line = strings.TrimSpace(line); len(line) >= minMaskedLine {
			forms = append(forms, line)
		}
	}
	return forms
}

// masked returns decoded JSON with each key and each value masked.
func masked(value any, mask func(string) string) any {
	switch value := value.(type) {
	case map[string]any:
		members := make(map[string]any, len(value))
		for key, member := range value {
			members[mask(key)] = masked(member, mask)
		}
		return members
	case []any:
		for i, item := range value {
			value[i] = masked(item, mask)
		}
	case string:
		return mask(value)
	case int64, float64:
		if text := fmt.Sprint(value); mask(text) != text {
			return maskText
		}
	}
	return value
}

// removePrivateLog deletes the output of an earlier failure, which may quote a secret
// that the node no longer needs.
func (r *Runner) removePrivateLog() {
	if err := r.Store.Remove(state.PrivateLog); err != nil {
		r.Log.Error("Cannot delete the output of an earlier failure", "err", err)
	}
}

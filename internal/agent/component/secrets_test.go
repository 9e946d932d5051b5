package component

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
)

func (r *rig) desireWithSecret(hash, id string) {
	r.serve(v1alpha1.Component{
		Name: "web", State: v1alpha1.ComponentPresent, Hash: hash, AttemptID: "1",
		Config: &runtime.RawExtension{Raw: []byte("{}")}, Secrets: map[string]string{"password": id},
	})
}

// leakyHandler records the secret of each apply, and quotes it wherever it can.
type leakyHandler struct {
	handler.Handler
	seen *[]string
}

func (h leakyHandler) Apply(ctx context.Context, request handler.Request) ([]byte, error) {
	value := request.Secrets["password"]
	*h.seen = append(*h.seen, string(value))
	output := fmt.Appendf(nil, `{%q: [%[1]q]}`, value)
	if _, err := h.Handler.Apply(ctx, request); err != nil {
		return output, fmt.Errorf("%s %[1]q %s", value, base64.StdEncoding.EncodeToString(value))
	}
	return output, nil
}

func TestSecretIsRestoredWithNoAPIAndNeverReported(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var seen, fetched []string
		r.options.Handler = leakyHandler{r.options.Handler, &seen}
		r.options.Secret = func(_ context.Context, id string) ([]byte, error) {
			fetched = append(fetched, id)
			return []byte(`hunter"` + id), nil
		}
		r.start()
		r.desireWithSecret("a", "old")
		r.desireWithSecret("b", "old")
		r.desireWithSecret("broken", "new")
		r.reboot()
		assert.Equal(t, []string{"old", "new"}, fetched)
		assert.Equal(t, []string{`hunter"old`, `hunter"old`, `hunter"new`, `hunter"old`, `hunter"old`}, seen)
		assert.Contains(t, r.latest().Message, `[secret] "[secret]" [secret]`)
		for _, report := range r.reports[1:] {
			assert.NotContains(t, report.Message+string(report.Details.Raw), "hunter")
		}
	})
}

func TestOutputOfAFailureStaysUntilAnotherConfigIsApplied(t *testing.T) {
	for _, next := range []string{"b", absent} {
		withRig(t, func(t *testing.T, r *rig) {
			r.startOn("a")
			r.set(func() { r.removed = nil })
			r.desire("broken", "1")
			r.desire("a", "2")
			r.reboot()
			assert.Empty(t, r.removed, "a rollback keeps it")
			r.desire(next, "3")
			assert.Equal(t, []string{"command.log"}, r.removed)
		})
	}
}

func TestOnlyARefusalOfASecretIsAFailure(t *testing.T) {
	for want, cause := range map[string]error{
		"Applied a@ runs=a":                   errors.New("connection refused"),
		"Failed b@1 runs=a SecretUnavailable": apierrors.NewForbidden(v1alpha1.Resource("nodeconfigs"), "node", errors.New("no")),
	} {
		withRig(t, func(t *testing.T, r *rig) {
			r.options.Secret = func(context.Context, string) ([]byte, error) {
				r.mu.Lock()
				defer r.mu.Unlock()
				return []byte("value"), cause
			}
			r.startOn("a")
			r.desireWithSecret("b", "id")
			r.advance(time.Minute)
			assert.Equal(t, want, r.summary())
			assert.Empty(t, r.calls)
			r.set(func() { cause, r.logs = nil, "" })
			r.advance(time.Minute)
			assert.Equal(t, "Applied b@1 runs=b", r.summary())
		})
	}
}

func TestSecretIsMaskedAsTheFormatsWriteIt(t *testing.T) {
	r := &Runner{}
	r.fetched.Secrets = map[string][]byte{"password": []byte("it's$\n")}
	for _, written := range []string{`it's$`, `it's\$`, `it'\''s$`, `it''s$`, `it's$\n`, "aXQncyQ=", "aXQncyQK"} {
		assert.Equal(t, "[secret]", r.mask(written), written)
	}
}

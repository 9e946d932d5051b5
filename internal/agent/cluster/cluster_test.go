package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// These tests use a scripted server to force orders of events that a real one
// produces only by chance. The end-to-end tests use the real server.

// scripted returns a client of serve, and a way to run its loops until the test ends.
func scripted(t *testing.T, serve http.HandlerFunc) (client *Client, run func(func(context.Context))) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		serve(w, r)
	}))
	var running sync.WaitGroup
	t.Cleanup(func() {
		running.Wait()
		server.Close()
	})
	credentials := func() (*rest.Config, error) { return &rest.Config{Host: server.URL}, nil }
	client = New(credentials, "node-0", slog.New(slog.DiscardHandler))
	return client, func(loop func(context.Context)) { running.Go(func() { loop(t.Context()) }) }
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(time.Minute):
		require.FailNow(t, "nothing arrived")
	}
	return value
}

func TestWatchAsksForAStateAsNewAsItsOwnAndStartsOverAfter410(t *testing.T) {
	event := func(kind, metadata string) string {
		return fmt.Sprintf(`{"type":%q,"object":{"apiVersion":"nodeconfig.dev/v1alpha1","kind":"NodeConfig","metadata":{%s}}}`, kind, metadata)
	}
	const end = `"annotations":{"k8s.io/initial-events-end":"true"},`
	answers, requests := make(chan string), make(chan string)
	client, run := scripted(t, func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		assert.Equal(t, "metadata.name=node-0", query.Get("fieldSelector"))
		select {
		case requests <- query.Get("resourceVersion") + "/" + query.Get("sendInitialEvents"):
			_, _ = fmt.Fprint(w, <-answers)
		case <-r.Context().Done():
		}
	})
	t.Cleanup(func() { close(answers) })
	run(client.Watch)

	require.Equal(t, "/true", receive(t, requests))
	for _, step := range []struct {
		answer, nextRequest string
		synced, exists      bool
	}{
		{event("ADDED", `"resourceVersion":"a"`), "/true", false, false},
		{event("ADDED", `"resourceVersion":"a"`) + event("BOOKMARK", end+`"resourceVersion":"b"`), "b/true", true, true},
		{event("ADDED", `"resourceVersion":"x"`), "b/true", true, true},
		{event("ADDED", ``) + event("BOOKMARK", end+`"resourceVersion":"b"`) + event("BOOKMARK", `"resourceVersion":"c"`) + `{"type":"MODI`, "c/true", true, true},
		{`{"type":"ERROR","object":{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Expired","code":410}}`, "/true", true, true},
		{event("BOOKMARK", end+`"resourceVersion":"d"`), "d/true", true, false},
	} {
		answers <- step.answer
		require.Equal(t, step.nextRequest, receive(t, requests), step.answer)
		view, _ := client.View()
		assert.Equal(t, step.synced, view.Synced, step.answer)
		assert.Equal(t, step.exists, view.NodeConfig != nil, step.answer)
	}
}

func TestLaggingWatchCausesNoSecondReport(t *testing.T) {
	var stored atomic.Pointer[v1alpha1.NodeConfig]
	methods := make(chan string, 10)
	client, run := scripted(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPatch {
			object := new(v1alpha1.NodeConfig)
			assert.NoError(t, json.NewDecoder(r.Body).Decode(object))
			object.Status.Components[0].Details = &runtime.RawExtension{Raw: []byte(`{"respelled":true}`)}
			stored.Store(object)
		}
		assert.NoError(t, json.NewEncoder(w).Encode(stored.Load()))
		methods <- r.Method
	})
	stale := &v1alpha1.NodeConfig{}
	client.publish(stale)
	reporter := client.Reporter("web", "")
	reporter.Set(v1alpha1.ComponentStatus{Name: "web", ObservedHash: "a", Result: v1alpha1.ResultApplied})
	run(reporter.Run)

	require.Equal(t, http.MethodPatch, receive(t, methods))
	require.Equal(t, http.MethodGet, receive(t, methods))
	stored.Store(&v1alpha1.NodeConfig{TypeMeta: stored.Load().TypeMeta})
	client.publish(stale)
	require.Equal(t, http.MethodGet, receive(t, methods), "the first read showed the report")
	require.Equal(t, http.MethodPatch, receive(t, methods), "the second showed that it was lost")
}

func TestPingCountsAnyAnswerOfKubeAPIServerOnANewConnection(t *testing.T) {
	var status atomic.Int32
	clients := make(chan string, 10)
	client, _ := scripted(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/version", r.URL.Path)
		clients <- r.RemoteAddr
		w.WriteHeader(int(status.Load()))
	})
	seen := map[string]bool{}
	for code, reachable := range map[int32]bool{200: true, 401: true, 429: true, 502: false, 503: false} {
		status.Store(code)
		assert.Equal(t, reachable, client.Ping(t.Context()) == nil, code)
		seen[receive(t, clients)] = true
	}
	assert.Greater(t, len(seen), 1)
}

func TestRefusedReportIsSentAgainWithTheCredentialsAsTheyAreNow(t *testing.T) {
	var onDisk atomic.Value
	onDisk.Store("expired")
	tokens := make(chan string, 10)
	client, run := scripted(t, func(w http.ResponseWriter, r *http.Request) {
		token := r.Header.Get("Authorization")
		onDisk.Store("renewed")
		if token != "Bearer renewed" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.Copy(w, r.Body)
		tokens <- token
	})
	anonymous := client.api.credentials
	client.api.credentials = func() (*rest.Config, error) {
		config, err := anonymous()
		config.BearerToken = onDisk.Load().(string)
		return config, err
	}
	client.publish(&v1alpha1.NodeConfig{})
	run(client.Reporter("web", "").Run)
	assert.Equal(t, "Bearer expired", receive(t, tokens))
	assert.Equal(t, "Bearer renewed", receive(t, tokens))
}

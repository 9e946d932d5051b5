package check

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/settings"
)

func run(t *testing.T, spec settings.Check) error {
	spec.Timeout, spec.Retries = settings.Duration(time.Minute), new(0)
	return New(spec, Node{}).Run(t.Context(), handler.Request{Component: "web", Config: []byte(`{"a":1}`)})
}

func TestHTTPAndTCPFollowTheServer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Location", "/500")
		w.WriteHeader(status)
	}))
	get := func(status string) error {
		return run(t, settings.Check{HTTP: &settings.HTTPCheck{URL: server.URL + "/" + status}})
	}
	tcp := settings.Check{TCP: &settings.TCPCheck{Address: server.Listener.Addr().String()}}
	defer server.Close()

	assert.NoError(t, get("204"))
	assert.NoError(t, get("302"))
	assert.ErrorContains(t, get("404"), "status 404")
	assert.NoError(t, run(t, tcp))

	require.NoError(t, server.Listener.Close())
	assert.Error(t, get("204"), "a connection from before must not answer")
	assert.Error(t, run(t, tcp))
}

func TestEveryInterfaceGlobMustMatch(t *testing.T) {
	interfaces, err := net.Interfaces()
	require.NoError(t, err)
	loopback := interfaces[slices.IndexFunc(interfaces, func(i net.Interface) bool { return i.Flags&net.FlagLoopback != 0 })].Name
	glob := "[l]" + loopback[1:]
	assert.NoError(t, run(t, settings.Check{InterfaceUp: &settings.InterfaceUpCheck{Names: []string{glob}}}))
	assert.EqualError(t, run(t, settings.Check{InterfaceUp: &settings.InterfaceUpCheck{Names: []string{glob, "no-such*"}}}), `no interface matches "no-such*"`)
}

func TestCommandCheckGetsTheConfig(t *testing.T) {
	err := run(t, settings.Check{Command: []string{"sh", "-c", `read -r config; echo "$NODECONFIG_COMPONENT $config"; exit 1`}})
	assert.EqualError(t, err, `exit status 1: web {"a":1}`)
}

func TestCheckFailsOnlyWhenEveryTryHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		passingOn := func(try int) Check {
			spec := settings.Check{
				Name: strconv.Itoa(try), APIServer: &settings.APIServerCheck{},
				Retries: new(2), Timeout: settings.Duration(time.Second), RetryInterval: settings.Duration(time.Minute),
			}
			return New(spec, Node{Ping: func(ctx context.Context) error {
				try--
				if try == 0 {
					return nil
				}
				<-ctx.Done()
				return errors.New("no answer")
			}})
		}
		began := time.Now()
		failed := RunAll(t.Context(), []Check{passingOn(1), passingOn(3), passingOn(4)}, handler.Request{})
		require.Len(t, failed, 1)
		assert.Equal(t, "4", failed[0].Name)
		assert.Equal(t, 2*time.Minute+3*time.Second, time.Since(began))
	})
}

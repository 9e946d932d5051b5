package scenarios

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/test/internal/fencedriver"
)

func fenceClient(id string, cidrs ...string) fencedriver.Client {
	client := fencedriver.Client{ID: id, FutureNumber: 7, FutureText: "later"}
	for _, cidr := range cidrs {
		client.Addresses = append(client.Addresses, fencedriver.Address{CIDR: cidr})
	}
	return client
}

func answering(clients ...fencedriver.Client) fencedriver.Handler {
	return func(context.Context, fencedriver.Request) ([]fencedriver.Client, error) { return clients, nil }
}

func (m *machine) listenAsDriver(name string) *net.UnixListener {
	m.t.Helper()
	require.NoError(m.t, os.MkdirAll(m.path("plugins", name), 0o700))
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: m.path("plugins", name, driverSocket)})
	require.NoError(m.t, err)
	m.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func (m *machine) serveDriver(name string, handle fencedriver.Handler) {
	m.t.Helper()
	server, err := fencedriver.NewServer(handle)
	require.NoError(m.t, err)
	listener := m.listenAsDriver(name)
	go func() { _ = server.Serve(listener) }()
	m.t.Cleanup(server.Stop)
}

func TestFindClientsReportsEachClassByItself(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "find")
	buildFor(t, findClients, m)

	requests := make(chan fencedriver.Request, 1)
	m.serveDriver("recording", func(_ context.Context, request fencedriver.Request) ([]fencedriver.Client, error) {
		requests <- request
		return nil, nil
	})
	m.serveDriver("good", answering(fenceClient("b", "2001:db8::1/128", "192.0.2.9/32", "192.0.2.1/24", "192.0.2.9/32"), fenceClient("a", "192.0.2.2/32")))
	m.serveDriver("careless", func(_ context.Context, request fencedriver.Request) ([]fencedriver.Client, error) {
		return nil, status.Errorf(codes.PermissionDenied, "%v %x", request, request.Secrets["userKey"])
	})
	m.serveDriver("no-cidr", answering(fenceClient("a", userKey)))
	m.serveDriver("no-address", answering(fenceClient("a")))
	m.serveDriver("huge", answering(fenceClient(strings.Repeat("a", v1alpha1.MaxDetailsBytes), "192.0.2.2/32")))
	m.listenAsDriver("hung")
	crashed := m.listenAsDriver("crashed")
	crashed.SetUnlinkOnClose(false)
	require.NoError(t, crashed.Close())

	tests := map[string]struct{ driver, wantJSON, wantError string }{
		"sorted": {driver: "good", wantJSON: `{"clients": [
			{"id": "a", "cidrs": ["192.0.2.2/32"]}, {"id": "b", "cidrs": ["192.0.2.1/24", "192.0.2.9/32", "2001:db8::1/128"]}]}`},
		"no clients":      {driver: "recording", wantJSON: `{"clients": []}`},
		"absent driver":   {driver: "absent"},
		"crashed driver":  {driver: "crashed"},
		"hung driver":     {driver: "hung", wantError: "failed with DeadlineExceeded"},
		"careless driver": {driver: "careless", wantError: "driver careless: GetFenceClients failed with PermissionDenied"},
		"bad address":     {driver: "no-cidr", wantError: "not in CIDR notation"},
		"no address":      {driver: "no-address", wantError: "no id or no address"},
		"huge answer":     {driver: "huge", wantError: "does not fit"},
		"path as driver":  {driver: "../plugins/good", wantError: "is not the name of a CSI driver"},
	}
	var classes []string
	for name, test := range tests {
		classes = append(classes, fmt.Sprintf(`%q: {"provisioner": %q, "parameters": {"pool": "é"}, "secrets": {"userKey": %q, ".empty": ""}}`,
			name, test.driver, userKey+"\n"))
	}
	command := m.command(m.path("find-clients"), "--plugins-dir=plugins", "--timeout=10s")
	command.Stdin = strings.NewReader(`{"classes": {` + strings.Join(classes, ",") + `}}`)
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.NotContains(t, string(output), userKey)
	assert.NotContains(t, string(output), fmt.Sprintf("%x", userKey))

	var details struct{ Classes map[string]json.RawMessage }
	require.NoError(t, json.Unmarshal(output, &details), "%s", output)
	for name, test := range tests {
		switch got := details.Classes[name]; {
		case test.wantJSON != "":
			assert.JSONEq(t, test.wantJSON, string(got), name)
		case test.wantError != "":
			var finding map[string]string
			require.NoError(t, json.Unmarshal(got, &finding), "%s: %s", name, got)
			assert.Contains(t, finding["error"], test.wantError, name)
		default:
			assert.NotContains(t, details.Classes, name)
		}
	}
	require.Len(t, requests, 1)
	assert.Equal(t, fencedriver.Request{
		Parameters: map[string]string{"pool": "é"},
		Secrets:    map[string]string{"userKey": userKey + "\n", ".empty": ""},
	}, <-requests)
}

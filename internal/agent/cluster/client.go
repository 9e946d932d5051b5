package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

const (
	resource = "nodeconfigs"

	dialTimeout    = 5 * time.Second
	requestTimeout = time.Minute
)

// Client talks to the cluster on behalf of one node.
type Client struct {
	nodeName string
	api      *connection
	log      *slog.Logger

	// disconnected is set from a failed Ping until one passes.
	disconnected atomic.Bool
	// reconnected fires when a Ping passes again, to end the waits between retries early.
	reconnected signal

	// rewatched fires when a watch opens, possibly on a replica of another version.
	rewatched signal

	// promisesHeartbeats is what reports say in the field heartbeats.
	promisesHeartbeats atomic.Bool
	// serverIsOlder is set while it is false because the server knows no heartbeats.
	serverIsOlder atomic.Bool
	// heartbeatAnswered fires when a server has accepted a heartbeat, or refused it for good.
	heartbeatAnswered signal
	carrier           Carrier

	view     atomic.Pointer[View]
	changed  signal
	watching atomic.Bool
}

// New returns a client. It reads the credentials only when it needs them.
func New(credentials Credentials, nodeName string, log *slog.Logger) *Client {
	return &Client{nodeName: nodeName, api: newConnection(credentials), log: log}
}

// CheckCredentials returns an error if the credentials cannot be read. It sends no request.
func (c *Client) CheckCredentials() error {
	_, err := c.api.current()
	return err
}

// Ping returns nil if kube-apiserver answers. It requests /version, which needs
// neither etcd nor the aggregated server. It uses a new connection, because an open
// one can keep working after new ones fail, or stay stalled after they work again.
func (c *Client) Ping(ctx context.Context) error {
	if err := c.getVersion(ctx); err != nil {
		c.disconnected.Store(true)
		return err
	}
	wasDisconnected := c.disconnected.Swap(false)
	if wasDisconnected {
		// TCP has backed off on the pooled connections, or they are dead.
		c.api.dialer.CloseAll()
		c.reconnected.fire()
	}
	return nil
}

func (c *Client) getVersion(ctx context.Context) error {
	config, err := c.api.credentials()
	if err != nil {
		return err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return err
	}
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return err
	}
	fresh := &http.Transport{TLSClientConfig: tlsConfig, DisableKeepAlives: true, Proxy: config.Proxy}
	if fresh.Proxy == nil {
		fresh.Proxy = http.ProxyFromEnvironment
	}
	transport, err := rest.HTTPWrappersForConfig(config, fresh)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.JoinPath("version").String(), nil)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	_ = response.Body.Close()
	// Any other status, even a refusal, proves that kube-apiserver is reachable.
	// These two come from a load balancer that has no backend.
	if response.StatusCode == http.StatusBadGateway || response.StatusCode == http.StatusServiceUnavailable {
		return fmt.Errorf("%s answered with status %d", server.Redacted(), response.StatusCode)
	}
	return nil
}

// sleep waits for the delay, or until kube-apiserver is reachable again.
func sleep(ctx context.Context, delay time.Duration, reconnected <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-reconnected:
	case <-time.After(delay):
	}
}

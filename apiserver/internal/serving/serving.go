// Package serving handles the server's connections in place of k8s.io/apiserver, which
// offers no choice of HTTP/2 write scheduler. The default one goes through all streams of a
// connection after each frame, and kube-apiserver puts every agent's watch on one connection.
// From Go 1.27 on, x/net ignores the choice unless the build has the tag http2legacy.
//
// It imports nothing of this module.
package serving

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/http2"
	"k8s.io/apiserver/pkg/endpoints/metrics"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/klog/v2"
)

// These are the limits of every Kubernetes API server.
const (
	idleTimeout       = 90 * time.Second
	readHeaderTimeout = 32 * time.Second
	streamBufferBytes = 256 << 10
)

// MaxStreams is the most streams whose buffers fit into a connection's flow control window.
const MaxStreams = 1<<31/streamBufferBytes - 1

// TakeOver must be called before api runs, which still decides when serving starts
// and ends. Certificates stay current until ctx ends.
func TakeOver(ctx context.Context, api *genericapiserver.GenericAPIServer) error {
	info := api.SecureServingInfo
	if info.DisableHTTP2 {
		return nil
	}
	server := &http.Server{
		Handler: api.Handler, TLSConfig: newTLSConfig(ctx, info),
		IdleTimeout: idleTimeout, ReadHeaderTimeout: readHeaderTimeout, ErrorLog: log.New(errorLog{}, "", 0),
	}
	streams := MaxStreams
	if wanted := info.HTTP2MaxStreamsPerConnection; wanted > 0 {
		streams = min(wanted, MaxStreams)
	}
	//nolint:staticcheck // net/http's own HTTP/2 has no choice of scheduler.
	err := http2.ConfigureServer(server, &http2.Server{
		NewWriteScheduler:    http2.NewRandomWriteScheduler,
		MaxConcurrentStreams: uint32(streams), MaxUploadBufferPerConnection: int32(streams) * streamBufferBytes,
		MaxUploadBufferPerStream: streamBufferBytes, MaxReadFrameSize: streamBufferBytes,
	})
	if err != nil {
		return fmt.Errorf("setting up HTTP/2: %w", err)
	}
	api.SecureServingInfo = &genericapiserver.SecureServingInfo{Listener: &handover{info.Listener, server, api.ShutdownTimeout}}
	return nil
}

// handover is the listener that k8s.io/apiserver gets. It never delivers a connection,
// and runs server from the first Accept until Close.
type handover struct {
	net.Listener
	server          *http.Server
	shutdownTimeout time.Duration
}

func (h *handover) Accept() (net.Conn, error) {
	return nil, h.server.Serve(tls.NewListener(h.Listener, h.server.TLSConfig))
}

// Close returns when the open requests have ended.
func (h *handover) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), h.shutdownTimeout)
	defer cancel()
	return h.server.Shutdown(ctx)
}

// errorLog only counts failed handshakes, which every TCP probe causes.
type errorLog struct{}

func (errorLog) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("TLS handshake error")) {
		metrics.TLSHandshakeErrors.Inc()
		klog.V(5).Info(string(line))
	} else {
		klog.Error(string(line))
	}
	return len(line), nil
}

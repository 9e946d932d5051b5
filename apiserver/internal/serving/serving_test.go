package serving

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/util/cert"
)

func TestTLSFlagsHoldAndShutdownWaitsForOpenRequests(t *testing.T) {
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	require.NoError(t, err)
	certificate, err := dynamiccertificates.NewStaticCertKeyContent("test", certPEM, keyPEM)
	require.NoError(t, err)
	roots, err := cert.NewPoolFromBytes(certPEM)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address, finish := listener.Addr().String(), make(chan struct{})
	api := &genericapiserver.GenericAPIServer{
		SecureServingInfo: &genericapiserver.SecureServingInfo{Listener: listener, Cert: certificate, MinTLSVersion: tls.VersionTLS13},
		ShutdownTimeout:   time.Minute,
		Handler: &genericapiserver.APIServerHandler{FullHandlerChain: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.(http.Flusher).Flush()
			<-finish
			_, _ = io.WriteString(w, "finished")
		})},
	}
	require.NoError(t, TakeOver(t.Context(), api))
	stop := make(chan struct{})
	drained, _, err := api.SecureServingInfo.Serve(api.Handler, api.ShutdownTimeout, stop)
	require.NoError(t, err)

	_, err = tls.Dial("tcp", address, &tls.Config{RootCAs: roots, MaxVersion: tls.VersionTLS12})
	require.ErrorContains(t, err, "protocol version")
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}}
	response, err := client.Get("https://" + address)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	assert.Equal(t, 2, response.ProtoMajor)

	close(stop)
	require.Eventually(t, func() bool {
		connection, err := net.Dial("tcp", address)
		return err != nil || connection.Close() != nil
	}, time.Minute, 10*time.Millisecond)
	select {
	case <-drained:
		require.FailNow(t, "the server has stopped with a request open")
	default:
	}
	close(finish)
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Equal(t, "finished", string(body))
	<-drained
}

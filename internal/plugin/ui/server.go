package ui

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"nodeconfig.dev/nodeconfig/internal/plugin/ui/live"
	"nodeconfig.dev/nodeconfig/internal/plugin/ui/view"
)

// DefaultPort is the same for everyone, so that one user's link works for another.
const DefaultPort = 8642

// Server serves the page on a loopback port.
type Server struct {
	listener net.Listener
	token    string
}

// Listen opens the port, or a free one if it is 0.
func Listen(port uint16) (*Server, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(int(port))))
	if err != nil {
		return nil, err
	}
	return &Server{listener: listener, token: rand.Text()}, nil
}

// Address returns the address that opens the view. The token is in the fragment,
// which a browser sends to no server.
func (s *Server) Address(view View) string {
	return fmt.Sprintf("http://%s%s#token=%s", s.listener.Addr(), view, s.token)
}

// Serve follows the cluster and answers requests until ctx ends.
func (s *Server) Serve(ctx context.Context, cluster *live.Cluster, session view.Session) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go cluster.Run(ctx)

	server := &http.Server{Handler: s.handler(cluster, session), ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Server) handler(cluster *live.Cluster, session view.Session) http.Handler {
	mux := http.NewServeMux()
	worlds := &worlds{cluster: cluster, session: session}
	for pattern, build := range routes {
		mux.HandleFunc("GET "+pattern, servePage)
		mux.Handle("GET /api"+pattern, requireToken(s.token, worlds.serve(build)))
	}
	mux.HandleFunc("GET /web/", serveAsset)
	return guard(s.listener.Addr().(*net.TCPAddr).Port, mux)
}

package heartbeats

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/gorilla/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/liveness"
)

// The leader asks its question over a WebSocket. kube-apiserver sends ordinary requests
// down a connection that it keeps open, and so always to the same replica. For a
// WebSocket it dials the Service anew, which spreads the questions over all replicas.

const (
	// peerPath is for replicas only. They ask for it as a watch, because API servers take
	// the end of any other request's WebSocket for a timeout, and log an error.
	peerPath = "/apis/" + v1alpha1.GroupName + "/v1alpha1/heartbeats"
	// maxPeerMessage has room for 32 agents on each of 5,000 nodes with the longest names.
	maxPeerMessage = 64 << 20
)

// errOlderReplica means that a replica answered that does not know heartbeats.
var errOlderReplica = errors.New("a replica of an older version takes no heartbeats")

// peerNote is a note on its way to the leader. It has no absolute time, because clocks differ.
type peerNote struct {
	liveness.Agent
	DueIn time.Duration `json:"dueIn"`
}

// questionContext is short, so that a frozen replica does not hold up the leader's steps.
func (s *Service) questionContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, max(s.timing.Step(), 2*time.Second))
}

// answerPeer reads a list of agents, and sends this replica's notes on them.
func (s *Service) answerPeer(w http.ResponseWriter, request *http.Request) {
	conn, err := (&websocket.Upgrader{}).Upgrade(w, request, nil)
	if err != nil {
		return // Upgrade has sent the error
	}
	ctx, cancel := s.questionContext(request.Context())
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	conn.SetReadLimit(maxPeerMessage)

	var agents []liveness.Agent
	if err = conn.ReadJSON(&agents); err == nil {
		var answer []peerNote
		for _, agent := range agents {
			if due, heard := s.notes.get(agent); heard {
				answer = append(answer, peerNote{agent, time.Until(due)})
			}
		}
		err = conn.WriteJSON(answer)
	}
	if err != nil {
		klog.FromContext(ctx).V(1).Info("Cannot tell the leader about heartbeats", "err", err)
		return
	}
	// The leader closes first, so that no proxy drops the end of the answer.
	_, _, _ = conn.ReadMessage()
}

// askPeer returns some replica's notes on the agents. It may be this one.
func (s *Service) askPeer(ctx context.Context, agents []liveness.Agent) ([]peerNote, error) {
	ctx, cancel := s.questionContext(ctx)
	defer cancel()
	conn, err := dialPeer(ctx, s.cluster)
	if apierrors.IsNotFound(err) {
		return nil, errOlderReplica
	} else if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	conn.SetReadLimit(maxPeerMessage)
	if err := conn.WriteJSON(agents); err != nil {
		return nil, err
	}
	var answer []peerNote
	err = conn.ReadJSON(&answer)
	return answer, err
}

// dialPeer does not use client-go's dialer, which loses the status of a refusal.
func dialPeer(ctx context.Context, cluster *rest.Config) (*websocket.Conn, error) {
	server, _, err := rest.DefaultServerUrlFor(cluster)
	if err != nil {
		return nil, err
	}
	h := &handshake{dialer: websocket.Dialer{Proxy: cluster.Proxy}}
	if cluster.Proxy == nil {
		h.dialer.Proxy = http.ProxyFromEnvironment
	}
	if h.dialer.TLSClientConfig, err = rest.TLSConfigFor(cluster); err != nil {
		return nil, err
	}
	authenticated, err := rest.HTTPWrappersForConfig(cluster, h)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.JoinPath(peerPath).String()+"?watch=true", nil)
	if err != nil {
		return nil, err
	}
	response, err := authenticated.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	_ = response.Body.Close()
	if h.conn == nil {
		return nil, apierrors.NewGenericServerResponse(response.StatusCode, http.MethodGet, v1alpha1.Resource("heartbeats"), "", "", 0, false)
	}
	return h.conn, nil
}

// handshake opens a WebSocket with the headers of a request, which have the credentials.
type handshake struct {
	dialer websocket.Dialer
	// conn stays nil if the response is a refusal.
	conn *websocket.Conn
}

func (h *handshake) RoundTrip(request *http.Request) (response *http.Response, err error) {
	address := *request.URL
	address.Scheme = map[string]string{"http": "ws", "https": "wss"}[address.Scheme]
	h.conn, response, err = h.dialer.DialContext(request.Context(), address.String(), request.Header)
	if errors.Is(err, websocket.ErrBadHandshake) {
		return response, nil
	}
	return response, err
}

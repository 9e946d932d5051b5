package sandbox

import (
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

const acceptPause = 50 * time.Millisecond

// balancer stands in for the Service. Like kube-proxy, it gives each new
// connection to the next ready replica, and leaves open connections alone.
type balancer struct {
	port     int
	listener net.Listener

	// mu guards the fields below.
	mu       sync.Mutex
	backends []*Replica
	turn     int
	blocked  bool
	open     map[net.Conn]struct{}
}

func (s *Sandbox) newBalancer() (*balancer, error) {
	port, err := s.reservePort()
	if err != nil {
		return nil, err
	}
	var listener net.Listener
	if err := retryWhileInUse(func() (err error) {
		listener, err = net.Listen("tcp", address(port))
		return err
	}); err != nil {
		return nil, err
	}
	b := &balancer{port: port, listener: listener, open: map[net.Conn]struct{}{}}
	s.onStop(func() {
		_ = listener.Close()
		b.block(true)
	})
	go b.serve()
	return b, nil
}

// serve runs until the listener is closed. Thousands of connections at once can use
// up the file descriptors for a moment, which must not stop the balancer.
func (b *balancer) serve() {
	for {
		client, err := b.listener.Accept()
		switch {
		case err == nil:
			go b.forward(client)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(acceptPause)
		}
	}
}

func (b *balancer) add(replica *Replica) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.backends = append(b.backends, replica)
}

func (b *balancer) forward(client net.Conn) {
	defer b.release(client)
	for _, replica := range b.admit(client) {
		if !replica.ready() {
			continue
		}
		server, err := net.Dial("tcp", address(replica.port))
		if err != nil {
			continue
		}
		go func() {
			_, _ = io.Copy(server, client)
			_ = server.Close()
		}()
		_, _ = io.Copy(client, server)
		return
	}
}

// admit records the connection and returns the replicas in the order to try them.
func (b *balancer) admit(client net.Conn) []*Replica {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.blocked {
		return nil
	}
	b.open[client] = struct{}{}
	b.turn++
	order := make([]*Replica, len(b.backends))
	for i := range order {
		order[i] = b.backends[(b.turn+i)%len(order)]
	}
	return order
}

// admitted counts the connections so far.
func (b *balancer) admitted() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.turn
}

func (b *balancer) release(client net.Conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.open, client)
	_ = client.Close()
}

func (b *balancer) cut() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for client := range b.open {
		_ = client.Close()
	}
}

// block starts or stops refusing new connections. When it starts, it also closes the open ones.
func (b *balancer) block(blocked bool) {
	b.mu.Lock()
	b.blocked = blocked
	b.mu.Unlock()
	if blocked {
		b.cut()
	}
}

func (b *balancer) isBlocked() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.blocked
}

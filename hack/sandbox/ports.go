package sandbox

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

const loopback = "127.0.0.1"

// reservePort returns a TCP port that stays free while its process restarts. It lies
// below the range that the kernel gives to outgoing connections, and the UDP port of
// the same number is held so that other sandboxes skip it.
func (s *Sandbox) reservePort() (int, error) {
	var err error
	for range 200 {
		port := 20000 + rand.IntN(10000)
		var claim net.PacketConn
		if claim, err = net.ListenPacket("udp", address(port)); err != nil {
			continue
		}
		var probe net.Listener
		if probe, err = net.Listen("tcp", address(port)); err != nil {
			_ = claim.Close()
			continue
		}
		s.onStop(func() { _ = claim.Close() })
		return port, probe.Close()
	}
	return 0, fmt.Errorf("no free port on loopback: %w", err)
}

// retryWhileInUse repeats a bind for up to five seconds. A child process that is being
// started holds this process's sockets until its exec, even those closed meanwhile.
func retryWhileInUse(bind func() error) error {
	inUse := func(err error) bool { return errors.Is(err, syscall.EADDRINUSE) }
	return retry.OnError(wait.Backoff{Steps: 100, Duration: 50 * time.Millisecond}, inUse, bind)
}

func address(port int) string {
	return net.JoinHostPort(loopback, strconv.Itoa(port))
}

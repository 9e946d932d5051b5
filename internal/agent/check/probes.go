package check

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"path"
	"time"

	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/process"
)

func withTimeout(timeout time.Duration, probe func(context.Context) error) Probe {
	return func(ctx context.Context, _ handler.Request) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return probe(ctx)
	}
}

func dial(ctx context.Context, address string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}

// direct uses no proxy, reuses no connection and follows no redirect, because each
// of those could make an endpoint that is down look healthy.
var direct = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func get(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := direct.Do(request)
	if err != nil {
		return err
	}
	_ = response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s answered with status %d", request.URL.Redacted(), response.StatusCode)
	}
	return nil
}

func interfacesUp(globs []string) error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, glob := range globs {
		found := false
		for _, candidate := range interfaces {
			// The globs were validated with the agent's file.
			if matches, _ := path.Match(glob, candidate.Name); !matches {
				continue
			}
			found = true
			switch {
			case candidate.Flags&net.FlagUp == 0:
				return fmt.Errorf("interface %s is down", candidate.Name)
			case candidate.Flags&net.FlagRunning == 0:
				return fmt.Errorf("interface %s has no carrier", candidate.Name)
			}
		}
		if !found {
			return fmt.Errorf("no interface matches %q", glob)
		}
	}
	return nil
}

func command(argv []string, timeout time.Duration) Probe {
	return func(ctx context.Context, request handler.Request) error {
		_, err := process.Command{Argv: argv, Stdin: request.Stdin(), Env: request.Env(), Timeout: timeout, Mask: request.Mask}.Run(ctx)
		return err
	}
}

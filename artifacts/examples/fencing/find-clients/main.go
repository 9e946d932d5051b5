// Command find-clients asks this node's CSI drivers by which addresses their storage
// clusters know it. It reads the fencing component's config on standard input, and
// prints the report's details.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// maxDetailsBytes is the agent's limit. It drops the whole of a larger output.
const maxDetailsBytes = 16 << 10

type config struct {
	Classes map[string]class `json:"classes"`
}

type class struct {
	Provisioner string            `json:"provisioner"`
	Parameters  map[string]string `json:"parameters"`
	// Secrets has the values, which the agent has put in place of each {$secret: NAME}.
	Secrets map[string]string `json:"secrets"`
}

type details struct {
	Classes map[string]finding `json:"classes"`
}

// finding has either clients or an error, so that one failing class does not hide the others.
type finding struct {
	Clients []client `json:"clients,omitzero"`
	Error   string   `json:"error,omitempty"`
}

type finder struct {
	pluginsDir string
	timeout    time.Duration
}

func main() {
	var f finder
	flag.StringVar(&f.pluginsDir, "plugins-dir", "/var/lib/kubelet/plugins", "The directory in which each CSI driver has DRIVER/"+socketName+".")
	flag.DurationVar(&f.timeout, "timeout", 20*time.Second, "How long the drivers may take. Keep it below the agent's timeout for the command.")
	flag.Parse()
	if err := f.run(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "find-clients:", err)
		os.Exit(1)
	}
}

func (f finder) run(in io.Reader, out io.Writer) error {
	var wanted config
	if err := json.NewDecoder(in).Decode(&wanted); err != nil {
		return fmt.Errorf("standard input must be the fencing config, as JSON: %w", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), f.timeout)
	defer cancel()

	// All classes are asked at once, so that a driver that hangs does not use up the others' time.
	found := details{Classes: map[string]finding{}}
	var guardFound sync.Mutex
	var calls sync.WaitGroup
	for name, class := range wanted.Classes {
		calls.Go(func() {
			clients, err := f.find(ctx, class)
			guardFound.Lock()
			defer guardFound.Unlock()
			switch {
			case err == nil:
				found.Classes[name] = finding{Clients: clients}
			case !errors.Is(err, errNoDriver):
				found.Classes[name] = finding{Error: err.Error()}
			}
		})
	}
	calls.Wait()
	found.shrink()
	return json.NewEncoder(out).Encode(found)
}

func (f finder) find(ctx context.Context, class class) ([]client, error) {
	// The name becomes part of a path. CSI allows capital letters in it.
	if len(validation.IsDNS1123Subdomain(strings.ToLower(class.Provisioner))) > 0 {
		return nil, fmt.Errorf("provisioner %q is not the name of a CSI driver", class.Provisioner)
	}
	socket := filepath.Join(f.pluginsDir, class.Provisioner, socketName)
	if err := probe(ctx, socket); err != nil {
		return nil, err
	}
	clients, err := getFenceClients(ctx, socket, request{parameters: class.Parameters, secrets: class.Secrets})
	if err != nil {
		return nil, fmt.Errorf("driver %s: %w", class.Provisioner, err)
	}
	return clients, nil
}

// shrink replaces the largest findings with an error, until the rest fits in a report.
func (d details) shrink() {
	names := slices.Sorted(maps.Keys(d.Classes))
	slices.SortStableFunc(names, func(a, b string) int { return size(d.Classes[b]) - size(d.Classes[a]) })
	for _, name := range names {
		if size(d) <= maxDetailsBytes {
			return
		}
		d.Classes[name] = finding{Error: "the result does not fit in the report's 16 KiB"}
	}
}

func size[T details | finding](value T) int {
	encoded, _ := json.Marshal(value) // These types always encode.
	return len(encoded)
}

package simulated

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	nodeconfigclient "nodeconfig.dev/nodeconfig/generated/clientset/versioned/typed/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/internal/agent/cluster"
	"nodeconfig.dev/nodeconfig/internal/version"
)

// agentsPerConnection keeps a watch, a report and a heartbeat of each agent within
// the 100 streams that kube-apiserver allows a connection.
const agentsPerConnection = 32

// Options says how agents behave. Each function may be nil, and is called by
// many agents at once.
type Options struct {
	// Component is the one that the agents handle. The default is the constant Component.
	Component string
	// MaxBackoff is the longest wait between retries, which jitter may double. The
	// default is nodeconfig-agent's.
	MaxBackoff time.Duration
	// NoHeartbeats is for a cluster with no server to take them.
	NoHeartbeats bool
	// Others names the components that each agent has besides Component.
	Others []string
	// Received gets each NodeConfig that a watch delivers, or nil if the server
	// says that there is none. The watch is not read until it returns.
	Received func(ctx context.Context, node string, config *v1alpha1.NodeConfig)
	// Apply simulates applying a config or answering an attempt. The report is sent after it returns.
	Apply func(ctx context.Context, node string)
	// Check fails a config with an error. The agent then stays on its last good one.
	Check func(config []byte) error
	// Reboots says whether the node needs a permit for each config after its first. Reboot
	// then simulates its use, before Apply.
	Reboots func(node string) bool
	Reboot  func(ctx context.Context, node string)
	// Acknowledged gets each report that the server has accepted.
	Acknowledged func(node string, report v1alpha1.ComponentStatus)
}

// registration is an agent's first report on a component.
func (o Options) registration(component string) v1alpha1.ComponentStatus {
	return v1alpha1.ComponentStatus{Name: component, AgentVersion: version.Get(), Heartbeats: !o.NoHeartbeats}
}

// Fleet is a set of agents on one sandbox.
type Fleet struct {
	box     *sandbox.Sandbox
	options Options

	// mu guards the fields below.
	mu     sync.Mutex
	agents []*Agent
	// connection is used by the last shared%agentsPerConnection agents.
	connection rest.Interface
	shared     int
}

// NewFleet returns a fleet with no agents.
func NewFleet(box *sandbox.Sandbox, options Options) *Fleet {
	options.MaxBackoff = cmp.Or(options.MaxBackoff, cluster.NewBackoff().Cap)
	options.Component = cmp.Or(options.Component, Component)
	return &Fleet{box: box, options: options}
}

// Add creates the Nodes, and returns an agent for each that has yet to be started.
func (f *Fleet) Add(ctx context.Context, nodes ...*corev1.Node) ([]*Agent, error) {
	if err := f.box.CreateNodes(ctx, nodes...); err != nil {
		return nil, fmt.Errorf("create Nodes: %w", err)
	}
	agents := make([]*Agent, len(nodes))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for i, node := range nodes {
		group.Go(func() error {
			identity, err := f.box.AgentConfig(ctx, node.Name)
			if err != nil {
				return err
			}
			agents[i] = &Agent{
				Name: node.Name, bootID: node.Status.NodeInfo.BootID, authorization: "Bearer " + identity.BearerToken,
				options: f.options, changed: make(chan struct{}, 1), stop: func() {},
			}
			for _, name := range f.options.Others {
				agents[i].others = append(agents[i].others, other{wanted: f.options.registration(name)})
			}
			return f.enrol(agents[i])
		})
	}
	return agents, group.Wait()
}

func (f *Fleet) enrol(agent *Agent) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.shared%agentsPerConnection == 0 {
		config := rest.AnonymousClientConfig(f.box.Config())
		config.UserAgent = "nodeconfig-agent"
		// client-go shares one transport between equal configs, unless they have a dialer.
		config.Dial = (&net.Dialer{Timeout: 5 * time.Second}).DialContext
		client, err := nodeconfigclient.NewForConfig(config)
		if err != nil {
			return err
		}
		f.connection = client.RESTClient()
	}
	agent.client = f.connection
	f.shared++
	f.agents = append(f.agents, agent)
	return nil
}

// Remove stops the agent, and then deletes its Node.
func (f *Fleet) Remove(ctx context.Context, agent *Agent) error {
	agent.stop()
	f.mu.Lock()
	f.agents = slices.DeleteFunc(f.agents, func(other *Agent) bool { return other == agent })
	f.mu.Unlock()
	return f.box.DeleteNodes(ctx, agent.Name)
}

// Agents returns the agents, sorted by name.
func (f *Fleet) Agents() []*Agent {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.SortedFunc(slices.Values(f.agents), func(a, b *Agent) int { return cmp.Compare(a.Name, b.Name) })
}

// Stop ends every agent.
func (f *Fleet) Stop() {
	var stopping sync.WaitGroup
	for _, agent := range f.Agents() {
		stopping.Go(agent.stop)
	}
	stopping.Wait()
}

// Await returns, for each agent, the first state in which it was found to be done.
// It waits for one agent after another, which uses almost no CPU.
func (f *Fleet) Await(ctx context.Context, what string, done func(State) bool) ([]State, error) {
	var states []State
	for _, agent := range f.Agents() {
		state, err := agent.Await(ctx, what, done)
		if err != nil {
			return nil, err
		}
		states = append(states, state)
	}
	return states, nil
}

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nodeconfig.dev/nodeconfig/hack/internal/simulated"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
)

const nodesPerRack = 20

// pools has the pool of each place in a rack, over and over.
var pools = []string{"dev", "prod", "batch", "prod", "prod", "batch", "prod", "prod", "batch", "prod"}

// newNodes returns sandbox.NewNodes with the labels rack and pool. A rack is within one zone.
func newNodes(count int) []*corev1.Node {
	nodes, inZone := sandbox.NewNodes("node", count, nil), map[string]int{}
	for _, node := range nodes {
		zone := node.Labels[corev1.LabelTopologyZone]
		node.Labels["rack"] = fmt.Sprint(zone, inZone[zone]/nodesPerRack+1)
		node.Labels["pool"] = pools[inZone[zone]%len(pools)]
		inZone[zone]++
	}
	return nodes
}

// simulate creates the Nodes, and runs a stand-in for the quickstart's agent on each, in
// this process, until ctx ends.
func simulate(ctx context.Context, box *sandbox.Sandbox, nodes []*corev1.Node) error {
	if len(nodes) == 0 {
		return nil
	}
	fmt.Fprintf(os.Stderr, "Simulating the agents of %d more nodes\n", len(nodes))
	agents, err := simulated.NewFleet(box, simulated.Options{
		Component: "web",
		Apply:     func(ctx context.Context, _ string) { simulated.Pause(ctx, rand.N(time.Second)) },
		Check:     checkServing,
	}).Add(ctx, nodes...)
	if err != nil {
		return err
	}
	for _, agent := range agents {
		agent.Start(ctx, nil)
	}
	return nil
}

// checkServing is the check in the quickstart's agent.yaml.
func checkServing(config []byte) error {
	var web struct{ Workers json.RawMessage }
	if json.Unmarshal(config, &web) == nil && string(web.Workers) == "0" {
		return errors.New("check serving: no worker is running")
	}
	return nil
}

// Package simulated provides the nodes, agents and configs of the benchmark, the
// soak and a large sandbox. Only the machines are simulated: each agent has its own Node, token
// and watch, and sends kube-apiserver the requests that nodeconfig-agent sends.
//
// It may import the sandbox, the API types, the generated clients and the version, and,
// for its retry delays, the agent's cluster package.
package simulated

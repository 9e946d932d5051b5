package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
)

// quickstart returns the path of the sandbox's copy of an example file.
func quickstart(box *sandbox.Sandbox, name string) string {
	return box.Path("artifacts", "examples", "quickstart", name)
}

// startAgents creates the Nodes, and gives the first of them a real agent and the others a
// simulated one. It returns once every agent has registered. A rollout that began earlier
// would skip their nodes, because they have no agent yet. If the file is nil, the
// quickstart's is used.
func startAgents(ctx context.Context, box *sandbox.Sandbox, nodes []*corev1.Node, processes int, file *agentFile) (err error) {
	fmt.Fprintln(os.Stderr, "Starting an agent for each node")
	if file == nil {
		if file, err = readAgentFile(quickstart(box, "agent.yaml")); err != nil {
			return err
		}
	}
	if err := box.CreateNodes(ctx, nodes[:processes]...); err != nil {
		return err
	}
	for _, node := range nodes[:processes] {
		if err := file.prepare(box.Path("nodes", node.Name)); err != nil {
			return err
		}
		if _, err := box.StartAgent(ctx, node.Name, file.content); err != nil {
			return err
		}
	}
	if err := simulate(ctx, box, nodes[processes:]); err != nil {
		return err
	}
	perNode := time.Duration(len(nodes)) * time.Millisecond
	err = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond+perNode, 2*time.Minute+100*perNode, true, func(ctx context.Context) (bool, error) {
		list, err := box.Client.NodeconfigV1alpha1().NodeConfigs().List(ctx, metav1.ListOptions{})
		if err != nil {
			return false, err
		}
		return !slices.ContainsFunc(list.Items, func(c v1alpha1.NodeConfig) bool { return len(c.Status.Components) == 0 }), nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the agents, whose logs are in %s: %w", box.Path("logs"), err)
	}
	return nil
}

func kubectl(ctx context.Context, box *sandbox.Sandbox, stdout io.Writer, args ...string) error {
	var stderr strings.Builder
	command := box.KubectlCommand(ctx, args...)
	command.Stdout, command.Stderr = stdout, &stderr
	if err := command.Run(); err != nil {
		return fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return nil
}

// mostListed is the size of the largest fleet that welcome lists in full.
const mostListed = 20

// welcome prints the tables and what to try next. The sandbox is already ready, and
// a script may be changing it, so an error here must not stop it.
func welcome(ctx context.Context, box *sandbox.Sandbox, s options) {
	demo := s.example && s.Nodes > 0
	if demo {
		fmt.Fprintln(os.Stderr, "Rolling out the example")
		nodes := []string{"get", "nodeconfigs"}
		if s.Nodes > mostListed {
			nodes = append(nodes, "node-0", "node-1", "node-2")
		}
		for _, step := range []struct {
			output io.Writer
			args   []string
		}{
			{io.Discard, []string{"wait", "--for=condition=Ready", "clusterconfigs", "--all", "--timeout=1m"}},
			{os.Stdout, []string{"get", "clusterconfigs"}},
			{os.Stdout, nodes},
		} {
			_, _ = fmt.Fprintf(step.output, "\n$ kubectl %s\n", strings.Join(step.args, " "))
			if err := kubectl(ctx, box, step.output, step.args...); ctx.Err() != nil {
				return
			} else if err != nil {
				fmt.Fprintln(os.Stderr, err)
			}
		}
	}

	fmt.Printf(`
In another terminal:
  cd %s
  export KUBECONFIG="$PWD/kubeconfig" PATH="$PWD/bin:$PATH"
  kubectl get nodeconfigs
`, shellQuote(box.Dir))
	if demo {
		fmt.Print(suggestions(box, s.agents && s.realAgents > 0))
	}
	if hasPlugin(box) {
		fmt.Println("\nTo watch the fleet in a browser, run this there and open the address that it prints: kubectl nodeconfig ui")
	}
	fmt.Println("\nLogs are in that directory's logs/. Ctrl-C stops everything.")
}

func hasPlugin(box *sandbox.Sandbox) bool {
	_, err := os.Stat(box.Path("bin", "kubectl-nodeconfig"))
	return err == nil
}

func suggestions(box *sandbox.Sandbox, agents bool) string {
	look := "kubectl get nodeconfig node-0 -o yaml"
	follow := "kubectl wait --for=condition=Ready clusterconfig/web-workers --timeout=2m"
	repairs := ""
	if hasPlugin(box) {
		repairs = "  kubectl nodeconfig drift\n"
		look = "kubectl nodeconfig explain node-0"
		follow = "kubectl nodeconfig rollout status web-workers"
	}
	text := fmt.Sprintf(`  %s

Roll out a good change:
  kubectl apply -f artifacts/examples/quickstart/good-change.yaml
  %s
`, look, follow)
	if !agents {
		return text
	}
	return text + `  cat nodes/node-0/web.yaml

Break a file by hand, and see its agent repair it:
  echo 'edited by hand' > nodes/node-0/web.yaml
  kubectl wait --for='jsonpath={.status.components[0].repairs}' nodeconfig/node-0
  cat nodes/node-0/web.yaml
` + repairs + `
Then a bad change, which reaches one node and is undone:
  kubectl apply -f artifacts/examples/quickstart/bad-change.yaml
  kubectl wait --for=condition=Stalled clusterconfig/web-workers
  kubectl describe clusterconfig web-workers
`
}

var shellSafe = regexp.MustCompile(`^[\w/.+-]+$`)

func shellQuote(word string) string {
	if shellSafe.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// Command bench compares computed NodeConfigs with one stored copy for each
// node, on real control planes on loopback. docs/performance.md has the method.
// It needs Linux, and nodeconfig's programs beside it.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// The designs.
const (
	stored   = "stored"
	computed = "computed"
)

// The senders of heartbeats.
const (
	agentBeats   = "agents"
	kubeletBeats = "kubelets"
)

type settings struct {
	workload
	runs, replicas       int
	designs, measure     []string
	json                 bool
	chart, profile, from string
	timeout              time.Duration
}

func main() {
	var s settings
	command := &cobra.Command{
		Use:               "bench",
		Short:             "Compare computed NodeConfigs with one stored copy for each node",
		Args:              cobra.NoArgs,
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE:              func(command *cobra.Command, _ []string) error { return run(command.Context(), s) },
	}
	command.AddCommand(&cobra.Command{
		Use:    "operator KUBECONFIG",
		Short:  "Run the baseline's operator; the benchmark starts it",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE:   func(command *cobra.Command, args []string) error { return runOperator(command.Context(), args[0]) },
	})
	flags := command.Flags()
	flags.IntVar(&s.Nodes, "nodes", 1000, "number of Nodes, each with an agent")
	flags.IntVar(&s.runs, "runs", 3, "number of timed changes for each design; the figures are their medians")
	flags.IntVar(&s.Configs, "configs", 50, "number of ClusterConfigs: one for every node, the rest for a rack or a pool")
	flags.IntVar(&s.ConfigBytes, "config-bytes", 3600, "size of a node's config")
	flags.IntVar(&s.Expressions, "expressions", 0, "number of per-node expressions in the config; needs --designs=computed")
	flags.IntVar(&s.Components, "components", 1, "components on each node, of which one changes; more than one needs --designs=computed")
	flags.BoolVar(&s.Policy, "policy", false, "give the computed design's component a Gradual ComponentPolicy")
	flags.StringSliceVar(&s.NoHeartbeats, "no-heartbeats", nil, "who sends no heartbeats, to show what they cost: agents, kubelets or both, separated by a comma")
	flags.IntVar(&s.replicas, "replicas", 1, "replicas that run during the timed changes, 1 or 2; one has every watch")
	flags.StringSliceVar(&s.designs, "designs", []string{stored, computed}, "designs to run")
	flags.StringSliceVar(&s.measure, "measure", []string{"idle", "failover", "restart"},
		"further measurements of the computed design: all, none, or some of "+strings.Join(extraNames(), ", "))
	flags.BoolVar(&s.json, "json", false, "print JSON instead of a table")
	flags.StringVar(&s.chart, "chart", "", "file to draw the comparison in, as SVG")
	flags.StringVar(&s.profile, "profile", "", "directory for profiles of the replica and kube-apiserver, taken while agents connect and reconnect, and during one more change")
	flags.StringVar(&s.from, "from", "", "file with the output of --json, to print or draw instead of measuring")
	flags.DurationVar(&s.timeout, "timeout", time.Hour, "time after which the benchmark gives up")

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := command.ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (s settings) validate() error {
	var errs []error
	within := func(flag string, value, least, most int) {
		if value < least || value > most {
			errs = append(errs, fmt.Errorf("--%s is %d; choose from %d to %d", flag, value, least, most))
		}
	}
	within("nodes", s.Nodes, 1, 20000)
	within("runs", s.runs, 1, 100)
	within("configs", s.Configs, 1, 2000)
	within("config-bytes", s.ConfigBytes, 100, 250000)
	within("expressions", s.Expressions, 0, 1000)
	within("components", s.Components, 1, v1alpha1.MaxReports)
	within("replicas", s.replicas, 1, 2)
	among := func(flag string, values []string, known ...string) {
		for _, value := range values {
			if !slices.Contains(known, value) {
				errs = append(errs, fmt.Errorf("--%s has %q; choose from %s", flag, value, strings.Join(known, ", ")))
			}
		}
	}
	among("designs", s.designs, stored, computed)
	among("no-heartbeats", s.NoHeartbeats, agentBeats, kubeletBeats)
	among("measure", s.measure, append(extraNames(), "all", "none")...)

	withStored, withComputed := slices.Contains(s.designs, stored), slices.Contains(s.designs, computed)
	switch {
	case len(s.designs) == 0:
		errs = append(errs, errors.New("--designs is empty; choose stored, computed or both"))
	case s.Expressions > 0 && withStored:
		errs = append(errs, errors.New("the baseline has no expressions; add --designs=computed"))
	case s.Components > 1 && withStored:
		errs = append(errs, errors.New("the baseline has one component; add --designs=computed"))
	case withComputed && s.measures("relabel") && s.pools() < 2:
		errs = append(errs, errors.New("a relabel needs a second pool to move to; choose --configs=5 or more"))
	case s.chart != "" && (!withStored || !withComputed):
		errs = append(errs, errors.New("--chart needs both designs; leave --designs out"))
	}
	return errors.Join(errs...)
}

func (s settings) measures(extra string) bool {
	return slices.Contains(s.measure, extra) || slices.Contains(s.measure, "all")
}

func run(ctx context.Context, s settings) error {
	if err := s.validate(); err != nil {
		return err
	}
	obtain := measure
	if s.from != "" {
		obtain = load
	}
	r, err := obtain(ctx, s)
	if err != nil {
		return err
	}
	if s.json {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(r)
	} else {
		_, err = fmt.Print(r.table())
	}
	if err != nil || s.chart == "" {
		return err
	}
	if r.Stored == nil || r.Computed == nil {
		return fmt.Errorf("%s has only one design, and --chart needs both", s.from)
	}
	return os.WriteFile(s.chart, []byte(r.chart()), 0o644)
}

func load(_ context.Context, s settings) (r results, err error) {
	text, err := os.ReadFile(s.from)
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(text, &r); err != nil {
		return r, fmt.Errorf("%s is not the output of --json: %w", s.from, err)
	}
	return r, nil
}

func measure(ctx context.Context, s settings) (r results, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, s.timeout, fmt.Errorf("not done after --timeout=%s", s.timeout))
	defer cancel()
	// Real agents collect their garbage on their own machines. This keeps most of it off the servers' cores.
	debug.SetGCPercent(400)
	r.Setup = setup{workload: s.workload, Runs: s.runs, Replicas: s.replicas, Cores: runtime.NumCPU()}
	if slices.Contains(s.designs, stored) {
		if r.Stored, err = runBenchmark(ctx, s, stored); err != nil {
			return r, err
		}
		debug.FreeOSMemory() // Each design starts with an empty heap for etcd and the agents.
	}
	if slices.Contains(s.designs, computed) {
		r.Computed, err = runBenchmark(ctx, s, computed)
	}
	return r, err
}

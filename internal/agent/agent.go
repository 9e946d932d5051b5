package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"nodeconfig.dev/nodeconfig/internal/agent/check"
	"nodeconfig.dev/nodeconfig/internal/agent/cluster"
	"nodeconfig.dev/nodeconfig/internal/agent/component"
	"nodeconfig.dev/nodeconfig/internal/agent/filewatch"
	"nodeconfig.dev/nodeconfig/internal/agent/hostroot"
	"nodeconfig.dev/nodeconfig/internal/agent/process"
	"nodeconfig.dev/nodeconfig/internal/agent/resource/unit"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
	"nodeconfig.dev/nodeconfig/internal/version"
)

// Run runs the components of the agent's file, if options name one, and then those in
// extra. It returns when ctx has ended and any change in progress has finished.
func Run(ctx context.Context, options Options, extra ...Component) error {
	components, reboot, err := options.components(extra)
	if err != nil {
		return err
	}
	if err := options.validateNodeName(); err != nil {
		return err
	}
	if options.StateDir == "" {
		return errors.New("there is no state directory; set --state-dir")
	}
	credentials := options.credentials()
	if options.HostRoot != "" {
		options.HostRoot, err = filepath.Abs(options.HostRoot)
		if err == nil {
			err = hostroot.Enter(options.HostRoot)
		}
		if err != nil {
			return fmt.Errorf("--host-root: %w", err)
		}
	}
	bootID, err := options.bootID()
	if err != nil {
		return err
	}
	log := options.Log.With("node", options.NodeName)
	client := cluster.New(credentials, options.NodeName, log)

	var runners []*component.Runner
	var reporters []*cluster.Reporter
	var names []string
	// refused is why a component cannot run. The others are restored before the agent exits.
	var refused error
	systemd := &unit.Systemd{Root: "/", Timeout: time.Minute}
	common, turn := &shared{hostRoot: options.HostRoot, node: check.Node{Ping: client.Ping, UnitActive: systemd.CheckActive}}, component.NewTurn()
	rebooter := options.rebooter(reboot)
	registered, _ := state.Registered(options.StateDir) // Opening the state reports any error.
	for _, c := range components {
		name := c.Settings.Name
		dir, err := state.Open(options.StateDir, name)
		if err != nil {
			return err
		}
		defer func() { _ = dir.Close() }()
		if err := dir.MarkRegistered(); err != nil {
			log.Warn("Cannot record the registration in the state directory", "component", name, "err", err)
		}
		process.KillOrphan(dir.Path(state.PIDFile))
		o, err := c.options(dir, common)
		if err != nil {
			refused = errors.Join(refused, fmt.Errorf("component %s: %w", name, err))
			continue
		}
		reporter := client.Reporter(name, version.Get())
		o.NodeName, o.BootID, o.Turn, o.Log = options.NodeName, bootID, turn, log.With("component", name)
		o.View, o.Secret, o.Report = client.View, client.Secret, reporter.Set
		o.Rebooter = rebooter
		files := filewatch.New(o.Log)
		defer files.Close()
		o.Files = files
		runners, reporters, names = append(runners, component.New(o)), append(reporters, reporter), append(names, name)
	}

	// Liveness is served during a long restore. But nothing that is wrong with the
	// address or the credentials may keep the node from getting its configs back.
	stopServing, serveErr := serve(options.Listen, client, reporters, log)
	defer stopServing()

	// A long restore must not look like a lost agent, and an agent that exits at each start must.
	if refused == nil && serveErr == nil && len(names) > 0 {
		stopHeartbeats := client.StartHeartbeats(ctx, names, len(registered) > 0)
		defer stopHeartbeats()
	}

	// Recover in the order of the file, so that a component can rely on those before it.
	for _, runner := range runners {
		runner.Recover(ctx)
	}
	if err := errors.Join(refused, serveErr); err != nil {
		return err
	}
	if err := client.CheckCredentials(); err != nil && !options.WaitForKubeconfig {
		return fmt.Errorf("%w; set --kubeconfig to a kubeconfig that exists, or pass --wait-for-kubeconfig", err)
	}
	if _, err := daemon.SdNotify(true, daemon.SdNotifyReady); err != nil {
		log.Warn("Cannot tell systemd that the agent is ready", "err", err)
	}

	log.Info("Started", "version", version.Get(), "components", len(runners))
	var running sync.WaitGroup
	running.Go(func() { client.Watch(ctx) })
	running.Go(func() { unregisterDropped(ctx, client, options.StateDir, names, log) })
	for i := range runners {
		running.Go(func() { runners[i].Run(ctx) })
		running.Go(func() { reporters[i].Run(ctx) })
	}
	<-ctx.Done()
	log.Info("Stopping after any change in progress has finished")
	running.Wait()
	return nil
}

// unregisterDropped removes the status entries that an earlier run created for
// components that are no longer listed. Otherwise rollouts would wait for the node.
func unregisterDropped(ctx context.Context, client *cluster.Client, root string, listed []string, log *slog.Logger) {
	registered, err := state.Registered(root)
	if err != nil {
		log.Warn("Cannot look for components to unregister", "err", err)
	}
	for _, name := range registered {
		if slices.Contains(listed, name) {
			continue
		}
		// Locking fails if another agent runs the component from this directory.
		dir, err := state.Open(root, name)
		if err != nil {
			log.Info("Leaving a component registered", "component", name, "err", err)
			continue
		}
		// Holding the lock during an outage would prevent such an agent from starting.
		_ = dir.Close()
		if err := client.Unregister(ctx, name); err != nil {
			return // The agent is stopping, and its next run tries again.
		}
		log.Info("Unregistered a component that the agent's file no longer lists", "component", name)
		if err := dir.MarkUnregistered(); err != nil {
			log.Warn("Cannot record the unregistration in the state directory", "component", name, "err", err)
		}
	}
}

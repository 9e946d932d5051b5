package plugin

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/utils/ptr"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/display"
	"nodeconfig.dev/nodeconfig/internal/plugin/preview"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

// follower prints the progress of a rollout until it completes or stalls.
type follower struct {
	target
	watch   bool
	timeout time.Duration
	format  terminal.Format
	// shown is the last progress that was printed.
	shown model.Progress
}

func (a *app) rolloutStatusCommand() *cobra.Command {
	f := &follower{}
	command := a.configCommand("status", "Follow a rollout until it ends", func(ctx context.Context, t target) error {
		f.target = t
		return f.run(ctx)
	})
	command.Long = `Follow the rollout of a config's current spec, or of its deletion. The exit
status is 1 if it is held, fails, leaves a node blocked or failing, or does not
finish within --timeout.`
	command.Flags().BoolVarP(&f.watch, "watch", "w", true, "wait for the end; with false, show the current state")
	command.Flags().DurationVar(&f.timeout, "timeout", 0, "how long to wait, such as 10m (default: no limit)")
	addOutputFlag(command, &f.format)
	return command
}

func (f *follower) run(ctx context.Context) error {
	if f.timeout < 0 {
		return errors.New("--timeout must not be negative; 0 means no limit")
	}
	ctx, cancel := watchtools.ContextWithOptionalTimeout(ctx, f.timeout)
	defer cancel()
	config, err := f.get(ctx)
	if err != nil {
		return err
	}
	if f.watch {
		err = f.follow(ctx, config)
	} else {
		f.show(model.ProgressOf(config))
	}
	if f.shown.Reason == configv1alpha1.ReasonNoAgents {
		f.warn("%s", preview.NoAgentsWarning(f.name, config.Spec.Component, f.isGradual(ctx, config)))
	}
	if f.format == "" {
		display.Failures(f.out, f.shown)
		display.Permits(f.out, f.shown)
	}
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("%s has not finished after %s (%s); the rollout is not cancelled", f.name, f.timeout, f.shown.Reason)
	case err != nil:
		return err
	case f.shown.Phase == model.Stalled || f.shown.Phase == model.Degraded:
		return fmt.Errorf("%s did not roll out cleanly (%s)", f.name, f.shown.Reason)
	}
	return nil
}

// follow shows the progress until the rollout ends. Nodes that failed an earlier config
// get the config's node timeout to report on their current one.
func (f *follower) follow(ctx context.Context, first *configv1alpha1.ClusterConfig) error {
	last := first
	until := func(ctx context.Context, ends func(model.Progress) bool) error {
		return f.watchConfig(ctx, last, func(config *configv1alpha1.ClusterConfig) bool {
			last = config
			progress := model.ProgressOf(config)
			if progress.MayRecover() {
				waiting := progress
				waiting.Phase, waiting.Message = model.Progressing, "waiting for the nodes that failed earlier to report on their current config"
				f.show(waiting)
			} else {
				f.show(progress)
			}
			return ends(progress)
		})
	}
	for {
		err := until(ctx, func(p model.Progress) bool { return p.Phase != model.Progressing })
		if err != nil || f.shown.Phase != model.Progressing {
			return err
		}
		grace, cancel := context.WithTimeout(ctx, time.Duration(ptr.Deref(last.Spec.Rollout.NodeTimeoutSeconds, 0))*time.Second)
		err = until(grace, func(p model.Progress) bool { return !p.MayRecover() })
		expired := grace.Err() != nil && ctx.Err() == nil
		cancel()
		if err != nil && expired {
			f.show(model.ProgressOf(last))
			return nil
		}
		if err != nil || f.shown.Phase != model.Progressing {
			return err
		}
	}
}

// watchConfig calls ends for first and for each later version, until it reports true or
// the config is withdrawn. It reconnects when the connection breaks. Its cache may start
// with a version older than first, which came from a consistent read.
func (f *follower) watchConfig(ctx context.Context, first *configv1alpha1.ClusterConfig, ends func(*configv1alpha1.ClusterConfig) bool) error {
	if ends(first) {
		return nil
	}
	source := cache.NewListWatchFromClient(f.client.ConfigV1alpha1().RESTClient(), "clusterconfigs", metav1.NamespaceAll,
		fields.OneTermEqualSelector(metav1.ObjectNameField, f.name))
	alreadyGone := func(store cache.Store) (bool, error) {
		if len(store.ListKeys()) > 0 || first.DeletionTimestamp == nil {
			return false, nil
		}
		return f.show(f.shown.Withdrawn()), nil
	}
	_, err := watchtools.UntilWithSync(ctx, source, &configv1alpha1.ClusterConfig{}, alreadyGone, func(event watch.Event) (bool, error) {
		config, ok := event.Object.(*configv1alpha1.ClusterConfig)
		switch {
		case !ok:
			return false, nil
		case event.Type == watch.Deleted && first.DeletionTimestamp != nil:
			return f.show(f.shown.Withdrawn()), nil
		case first.DeletionTimestamp == nil && (event.Type == watch.Deleted || config.DeletionTimestamp != nil):
			return false, fmt.Errorf("%s was deleted before its rollout finished", f.name)
		case config.UID == first.UID && config.Generation < first.Generation:
			return false, nil
		}
		return ends(config), f.out.Err()
	})
	return err
}

// show prints the progress if it is new, and reports whether it ends the wait.
func (f *follower) show(progress model.Progress) bool {
	if !reflect.DeepEqual(progress, f.shown) {
		switch {
		case f.format != "":
			if f.format == terminal.YAML && f.shown.Name != "" {
				f.out.Line(terminal.Plain, "---")
			}
			f.out.Data(f.format, progress)
		case f.out.Live():
			f.out.Erase()
			display.ProgressBar(f.out, progress)
		default:
			display.ProgressLine(f.out, progress)
		}
		f.shown = progress
	}
	return progress.Phase != model.Progressing
}

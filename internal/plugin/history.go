package plugin

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/display"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

func (a *app) historyCommand() *cobra.Command {
	var format terminal.Format
	var id string
	var diffs bool
	command := a.configCommand("history", "List the revisions of a config, and what each changed", func(ctx context.Context, t target) error {
		config, err := t.get(ctx)
		if err != nil {
			return err
		}
		history, err := t.history(ctx, config)
		if err != nil {
			return err
		}
		if diffs {
			if err := history.AddDiffs(); err != nil {
				return err
			}
		}
		if id == "" {
			a.print(format, history, func(out *terminal.Printer) {
				display.History(out, history, time.Now())
				display.RevisionDiffs(out, history)
			})
			return nil
		}
		revision, err := history.Find(id)
		if err == nil {
			a.out.Data(cmp.Or(format, terminal.YAML), revision)
		}
		return err
	})
	command.Flags().StringVar(&id, "revision", "", "show the revision with this number or name")
	command.Flags().BoolVar(&diffs, "diff", true, "show what each revision changed")
	must(command.RegisterFlagCompletionFunc("revision", a.completeFlag(revisionNumbers)))
	addOutputFlag(command, &format)
	return command
}

func (t target) history(ctx context.Context, config *configv1alpha1.ClusterConfig) (*model.History, error) {
	release, err := t.release(ctx, config)
	if err != nil {
		return nil, err
	}
	revisions, err := t.client.Revisions(ctx, config.Name)
	if err != nil {
		return nil, err
	}
	t.warnUndecodable(model.Objects{
		Configs:   []configv1alpha1.ClusterConfig{*config},
		Releases:  []statev1alpha1.ComponentRelease{*release},
		Revisions: revisions,
	}.Undecodable())
	return model.HistoryOf(config, revisions, release), nil
}

func (a *app) undoCommand() *cobra.Command {
	var id string
	command := a.configCommand("undo", "Set a config back to an earlier revision", func(ctx context.Context, t target) error { return t.undo(ctx, id) })
	command.Long = `Set a config's spec back to the last other revision that finished rolling out,
or to the one that you name. spec.rollout stays as it is.`
	command.Flags().StringVar(&id, "to-revision", "", "the number or name of a revision in the history")
	must(command.RegisterFlagCompletionFunc("to-revision", a.completeFlag(revisionNumbers)))
	return command
}

func (t target) undo(ctx context.Context, id string) error {
	var changed bool
	var rotated string
	err := t.edit(ctx, func(config *configv1alpha1.ClusterConfig) ([]operation, string, error) {
		if err := requireDecodable(config); err != nil {
			return nil, "", err
		}
		if config.DeletionTimestamp != nil {
			return nil, "", fmt.Errorf("%s is being deleted, which cannot be undone; pause it to stop the withdrawal, or apply it again after the deletion has finished", t.name)
		}
		history, err := t.history(ctx, config)
		if err != nil {
			return nil, "", err
		}
		revision, err := history.LastGood()
		if id != "" && id != "0" { // As in kubectl, 0 selects the default.
			revision, err = history.Find(id)
		}
		if err != nil {
			return nil, "", err
		}
		which := fmt.Sprintf("revision %d (%s)", revision.Number, revision.Name)
		changed = !revision.Current
		if !changed {
			return nil, "is already at " + which, nil
		}
		if rotated = strings.Join(history.ChangedSecrets(revision), ", "); revision.SameSpec {
			return nil, "", fmt.Errorf("%s differs from the current spec of %s only in the value of %s, which undo cannot set; put the earlier value back in the namespace %s",
				which, t.name, rotated, configv1alpha1.SecretsNamespace)
		}
		operations := replaceContent(&config.Spec.Content, &revision.Spec)
		if config.Annotations[statev1alpha1.ChangeCauseAnnotation] != "" { // it would be taken for the cause of the undo
			operations = append(operations, operation{"add", "/metadata/annotations/kubernetes.io~1change-cause", "rollout undo to " + which})
		}
		return operations, "set back to " + which + pausedNote(config), nil
	})
	if err == nil && rotated != "" {
		t.warn("the value of %s has changed since that revision, and nodes get the current one", rotated)
	}
	if err == nil && changed {
		t.warn("if a GitOps tool manages %s, it will overwrite this change; revert the commit there too", t.name)
	}
	return err
}

// replaceContent replaces whole fields, since a merge would keep keys that only from has.
func replaceContent(from, to *configv1alpha1.Content) []operation {
	operations := []operation{{"add", "/spec/priority", to.Priority}}
	set := func(field string, value any, had, has bool) {
		if has {
			operations = append(operations, operation{"add", "/spec/" + field, value})
		} else if had {
			operations = append(operations, operation{Op: "remove", Path: "/spec/" + field})
		}
	}
	set("nodeSelector", to.NodeSelector, from.NodeSelector != nil, to.NodeSelector != nil)
	set("nodeNames", to.NodeNames, from.NodeNames != nil, to.NodeNames != nil)
	set("config", to.Config, from.Config != nil, to.Config != nil)
	set("schema", to.Schema, from.Schema != nil, to.Schema != nil)
	set("secrets", to.Secrets, from.Secrets != nil, len(to.Secrets) > 0)
	return operations
}

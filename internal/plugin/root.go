package plugin

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/cluster"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
	"nodeconfig.dev/nodeconfig/internal/version"
)

// exitStatus is the error of a command that has already printed its result.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// app is what all commands share.
type app struct {
	streams  genericiooptions.IOStreams
	out, err *terminal.Printer
	kube     *genericclioptions.ConfigFlags
}

// Main runs the program with argv, and returns its exit status.
func Main(ctx context.Context, argv []string, streams genericiooptions.IOStreams) int {
	a := &app{streams: streams, out: terminal.New(streams.Out), err: terminal.New(streams.ErrOut), kube: genericclioptions.NewConfigFlags(false)}
	args := argv[1:]
	if strings.HasPrefix(filepath.Base(argv[0]), "kubectl_complete-") {
		// kubectl runs a program of this name to complete a plugin's arguments. It can be a link to the plugin.
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	root := a.rootCommand()
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	if a.out.Err() != nil {
		err = a.out.Err()
	}
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	a.report(err)
	if command.Name() == "diff" || command.Name() == "drift" {
		return int(diffError)
	}
	return 1
}

func (a *app) report(err error) {
	prefix := "error: "
	for line := range strings.SplitSeq(strings.TrimSpace(err.Error()), "\n") {
		a.err.Text(terminal.Plain, prefix, "%s", strings.TrimSpace(line))
		prefix = strings.Repeat(" ", len(prefix))
	}
}

func (a *app) warn(format string, args ...any) {
	a.err.Text(terminal.Yellow, "Warning: ", format, args...)
}

func (a *app) warnUndecodable(objects []model.Undecodable) {
	for _, object := range objects {
		a.warn("%v", object)
	}
}

// load reads a snapshot, of one node unless that is empty, and warns of undecodable objects.
func (a *app) load(ctx context.Context, client *cluster.Client, node string) (*model.Snapshot, error) {
	snapshot, err := client.Load(ctx, node)
	if err != nil {
		return nil, err
	}
	a.warnUndecodable(snapshot.Undecodable)
	return snapshot, nil
}

// setPods gives the snapshot its Pods, and warns of those that are skipped.
func (a *app) setPods(snapshot *model.Snapshot, pods []corev1.Pod) {
	for _, err := range snapshot.SetPods(pods) {
		a.warn("%v", err)
	}
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-nodeconfig",
		Short:         "Preview a change to node configs, explain a value, and control a rollout",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl nodeconfig"},
		Version:       version.Get(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	// Without this, cobra would also take -v, which means verbosity in kubectl.
	root.Flags().Bool("version", false, "Print the version and exit")
	root.SetIn(a.streams.In)
	root.SetOut(a.streams.Out)
	root.SetErr(a.streams.ErrOut)
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, command.CommandPath())
	})
	a.kube.AddFlags(root.PersistentFlags())
	must(root.RegisterFlagCompletionFunc("context", a.completeContexts))
	root.AddCommand(a.diffCommand(), a.renderCommand(), a.explainCommand(), a.nodeHistoryCommand(), a.statusCommand(), a.driftCommand(), a.maintenanceCommand(), a.rolloutCommand())
	root.AddCommand(a.uiCommand(), a.doctorCommand(), a.uninstallCommand())

	// As in kubectl, the many connection flags have their own help page.
	root.SetUsageTemplate(usage)
	root.AddCommand(&cobra.Command{
		Use:   "options",
		Short: "List the flags that every command takes",
		Args:  cobra.NoArgs,
		Run:   func(command *cobra.Command, _ []string) { command.Print(root.PersistentFlags().FlagUsagesWrapped(80)) },
	})
	return root
}

const usage = `Usage:
  {{if .HasAvailableSubCommands}}{{.CommandPath}} COMMAND{{else}}{{.UseLine}}{{end}}
{{- if .HasExample}}

Examples:
{{.Example}}{{end}}
{{- if .HasAvailableSubCommands}}

Commands:{{range .Commands}}{{if .IsAvailableCommand}}
  {{rpad .Name .NamePadding}} {{.Short}}{{end}}{{end}}
{{- else}}

Flags:
{{.LocalFlags.FlagUsagesWrapped 80 | trimTrailingWhitespaces}}{{end}}

"kubectl nodeconfig options" lists kubectl's usual flags, such as --context.
`

func (a *app) client() (*cluster.Client, error) {
	config, err := a.kube.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	return cluster.NewClient(config)
}

// print writes data in the format, or calls text if no format is set.
func (a *app) print(format terminal.Format, data any, text func(*terminal.Printer)) {
	if format == "" {
		text(a.out)
	} else {
		a.out.Data(format, data)
	}
}

// must panics on an error in a flag's declaration, which every run of the program would hit.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

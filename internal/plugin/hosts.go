package plugin

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/hostconfig"
	"nodeconfig.dev/nodeconfig/internal/plugin/hostfiles"
	"nodeconfig.dev/nodeconfig/internal/plugin/hostpreview"
	"nodeconfig.dev/nodeconfig/internal/plugin/strict"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

// hostsFlag is --host-components.
type hostsFlag struct{ names []string }

func (f *hostsFlag) add(command *cobra.Command) {
	command.Flags().StringSliceVar(&f.names, "host-components", nil,
		`components with the host handler; "host" also counts if its config looks like one, unless this is ""`)
}

func (f *hostsFlag) selection() hostpreview.Selection {
	return hostpreview.Selection{Names: f.names, NoDefault: f.names != nil && len(f.names) == 0}
}

// hostProblems returns why agents would refuse their host configs, and whether any node has one.
func hostProblems(renderer *hostpreview.Renderer, list *nodeconfigv1alpha1.NodeConfigList, agents strict.Agents) (problems []error, found bool) {
	refused := map[string]map[string][]string{}
	for _, object := range list.Items {
		for _, component := range object.Spec.Components {
			rendering := renderer.Render(object.Name, component)
			found = found || rendering != nil
			if rendering == nil {
				continue
			}
			causes := []error{rendering.Err}
			if rendering.Err == nil {
				causes = agents.NotAllowed(component.Name, rendering.Host)
			}
			if refused[component.Name] == nil {
				refused[component.Name] = map[string][]string{}
			}
			for _, cause := range causes {
				nodes, message := refused[component.Name], cause.Error()
				nodes[message] = append(nodes[message], object.Name)
			}
		}
	}
	for _, component := range slices.Sorted(maps.Keys(refused)) {
		for _, message := range slices.Sorted(maps.Keys(refused[component])) {
			nodes := refused[component][message]
			problems = append(problems, fmt.Errorf("%s would fail on %s: %s", component, terminal.Sample(nodes, len(nodes)), message))
		}
	}
	return problems, found
}

// writeHosts writes the files of nodes that have no problem, and returns their number.
// Unless flat is set, each node gets a subdirectory.
func writeHosts(out string, flat bool, renderer *hostpreview.Renderer, list *nodeconfigv1alpha1.NodeConfigList) (files int, err error) {
	for _, object := range list.Items {
		if name := object.Name; !flat && (name == "." || !filepath.IsLocal(name) || filepath.Base(name) != name) {
			return 0, fmt.Errorf("the Node name %q cannot name a directory; correct it in the files of --nodes", name)
		}
	}
	dir, err := hostfiles.Open(out)
	if err != nil {
		return 0, fmt.Errorf("--out: %w", err)
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	for _, object := range list.Items {
		var hosts []*hostconfig.Host
		for _, component := range object.Spec.Components {
			if rendering := renderer.Render(object.Name, component); rendering != nil {
				hosts = append(hosts, rendering.Host)
			}
		}
		subdirectory := object.Name
		if flat {
			subdirectory = "."
		}
		written, err := dir.Write(subdirectory, hosts)
		if err != nil {
			return 0, fmt.Errorf("cannot write the files of %s: %w", object.Name, err)
		}
		files += written
	}
	return files, nil
}

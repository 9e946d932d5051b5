package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/agent/component"
	"nodeconfig.dev/nodeconfig/internal/agent/handler/file"
	"nodeconfig.dev/nodeconfig/internal/agent/process"
	"nodeconfig.dev/nodeconfig/internal/agent/settings"
)

// DefaultBootIDFile is where Linux has the boot ID.
const DefaultBootIDFile = "/proc/sys/kernel/random/boot_id"

const rebootCommandTimeout = 2 * time.Minute

// Options are those of the public package agent, which describes them.
type Options struct {
	NodeName          string
	StateDir          string
	Kubeconfig        string
	WaitForKubeconfig bool
	Listen            string
	ConfigFile        string
	HostRoot          string
	BootIDFile        string
	RebootCommand     []string
	RebootInPod       bool
	Log               *slog.Logger
}

// DefaultNodeName ends with the kubelet's own default.
func DefaultNodeName() string {
	hostname, _ := os.Hostname() // Without a name, validateNodeName asks for one.
	return cmp.Or(os.Getenv("NODE_NAME"), strings.ToLower(strings.TrimSpace(hostname)))
}

// Check validates the agent's file, and writes it to out with its defaults.
func (o Options) Check(out io.Writer) error {
	loaded, err := o.loadSettings()
	if err != nil {
		return err
	}
	for _, spec := range loaded.Components {
		// With both, the output would not be a valid file.
		if spec.File != nil && spec.File.TemplateFile != "" {
			spec.File.Template = ""
		}
	}
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(loaded), encoder.Close())
}

// components returns those of the agent's file, followed by extra, and how to reboot.
func (o Options) components(extra []Component) ([]Component, settings.Reboot, error) {
	var components []Component
	reboot := settings.Reboot{Command: o.RebootCommand, AllowInPod: o.RebootInPod, CheckTimeout: settings.DefaultBootCheckTimeout}
	if o.ConfigFile != "" || len(extra) == 0 {
		loaded, err := o.loadSettings()
		if err != nil {
			return nil, reboot, err
		}
		if loaded.Reboot != nil {
			reboot = *loaded.Reboot
		}
		for _, spec := range loaded.Components {
			components = append(components, Component{Settings: spec})
		}
	}
	for _, c := range extra {
		name := c.Settings.Name
		switch {
		case len(validation.IsDNS1123Label(name)) > 0:
			return nil, reboot, fmt.Errorf("the component name %q is not a DNS label; use the spec.component of its ClusterConfigs", name)
		case slices.ContainsFunc(components, func(other Component) bool { return other.Settings.Name == name }):
			return nil, reboot, fmt.Errorf("there are two components named %s; run each once", name)
		}
		c.Settings.SetDefaults()
		components = append(components, c)
	}
	if len(components) > v1alpha1.MaxReports {
		return nil, reboot, fmt.Errorf("there are %d components, and a node can report on %d; run fewer", len(components), v1alpha1.MaxReports)
	}
	return components, reboot, nil
}

// rebooter refuses to reboot unless the settings say how, and the agent is sure to come back.
func (o Options) rebooter(spec settings.Reboot) *component.Rebooter {
	rebooter := &component.Rebooter{CheckTimeout: time.Duration(spec.CheckTimeout), Command: func(ctx context.Context) error {
		_, err := process.Command{Argv: spec.Command, Env: []string{"NODECONFIG_NODE_NAME=" + o.NodeName}, Timeout: rebootCommandTimeout}.Run(ctx)
		return err
	}}
	inPod := o.HostRoot != "" || os.Getenv("KUBERNETES_SERVICE_HOST") != ""
	switch {
	case len(spec.Command) == 0:
		rebooter.Refusal = errors.New("the agent has no reboot command; set reboot.command in its file")
	case inPod && !spec.AllowInPod:
		rebooter.Refusal = errors.New("an agent in a Pod may not come back to restore the node; run it as a service, or set reboot.allowInPod in its file")
	}
	return rebooter
}

func (o Options) loadSettings() (*settings.Agent, error) {
	loaded, err := settings.Load(o.ConfigFile, func(spec settings.FileHandler) error {
		_, err := file.NewRenderer(spec)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("--config: %w", err)
	}
	return loaded, nil
}

func (o Options) validateNodeName() error {
	if o.NodeName == "" {
		return errors.New("the node has no name; set --node-name or $NODE_NAME")
	}
	if len(validation.IsDNS1123Subdomain(o.NodeName)) > 0 {
		return fmt.Errorf("--node-name: %q cannot be the name of a Node; use the name that kubectl get nodes shows", o.NodeName)
	}
	return nil
}

func (o Options) bootID() (string, error) {
	data, err := os.ReadFile(o.BootIDFile)
	if err != nil && runtime.GOOS != "linux" && o.BootIDFile == DefaultBootIDFile {
		// A report without a boot ID is valid for every boot.
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("--boot-id-file: %w", err)
	}
	id := strings.TrimSpace(string(data))
	if id == "" || len(validation.IsValidLabelValue(id)) > 0 {
		return "", fmt.Errorf("--boot-id-file: %s does not contain a boot ID; it needs one word of up to 63 letters, digits and hyphens", o.BootIDFile)
	}
	return id, nil
}

package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/agent/handler/file"
	"nodeconfig.dev/nodeconfig/internal/agent/settings"
)

// DefaultBootIDFile is where Linux has the boot ID.
const DefaultBootIDFile = "/proc/sys/kernel/random/boot_id"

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
	for _, component := range loaded.Components {
		// With both, the output would not be a valid file.
		if component.File != nil && component.File.TemplateFile != "" {
			component.File.Template = ""
		}
	}
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(loaded), encoder.Close())
}

// components returns those of the agent's file, followed by extra.
func (o Options) components(extra []Component) ([]Component, error) {
	var components []Component
	if o.ConfigFile != "" || len(extra) == 0 {
		loaded, err := o.loadSettings()
		if err != nil {
			return nil, err
		}
		for _, spec := range loaded.Components {
			components = append(components, Component{Settings: spec})
		}
	}
	for _, c := range extra {
		name := c.Settings.Name
		switch {
		case len(validation.IsDNS1123Label(name)) > 0:
			return nil, fmt.Errorf("the component name %q is not a DNS label; use the spec.component of its ClusterConfigs", name)
		case slices.ContainsFunc(components, func(other Component) bool { return other.Settings.Name == name }):
			return nil, fmt.Errorf("there are two components named %s; run each once", name)
		}
		c.Settings.SetDefaults()
		components = append(components, c)
	}
	if len(components) > v1alpha1.MaxReports {
		return nil, fmt.Errorf("there are %d components, and a node can report on %d; run fewer", len(components), v1alpha1.MaxReports)
	}
	return components, nil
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

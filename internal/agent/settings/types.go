package settings

import (
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// The only version and kind of the agent's file.
const (
	APIVersion = "agent.nodeconfig.dev/v1alpha1"
	Kind       = "AgentConfiguration"
)

// Agent is the whole file.
type Agent struct {
	APIVersion string      `yaml:"apiVersion"`
	Kind       string      `yaml:"kind"`
	Reboot     *Reboot     `yaml:"reboot,omitempty"`
	Components []Component `yaml:"components"`
}

// Reboot says how the agent reboots the node. Without it, the agent never does.
type Reboot struct {
	Command Argv `yaml:"command"`
	// AllowInPod accepts that an agent in a Pod may not come back to restore.
	AllowInPod bool `yaml:"allowInPod"`
	// CheckTimeout is how long the checks may take to pass in the new boot.
	CheckTimeout Duration `yaml:"checkTimeout"`
}

// Disruption is what every change of a component does to the node's workloads.
type Disruption string

// Any but DisruptionNone needs a permit.
const (
	DisruptionNone   Disruption = "None"
	DisruptionDrain  Disruption = "Drain"
	DisruptionReboot Disruption = "Reboot"
)

// Component says how one component is applied and checked. It has exactly one
// of Host, File, Command and Network.
type Component struct {
	Name    string          `yaml:"name"`
	Host    *HostHandler    `yaml:"host,omitempty"`
	File    *FileHandler    `yaml:"file,omitempty"`
	Command *CommandHandler `yaml:"command,omitempty"`
	Network *NetworkHandler `yaml:"network,omitempty"`

	Drift              Drift      `yaml:"drift"`
	Disruption         Disruption `yaml:"disruption"`
	Checks             []Check    `yaml:"checks,omitempty"`
	SkipAPIServerCheck bool       `yaml:"skipAPIServerCheck"`
	SkipApplyOnBoot    bool       `yaml:"skipApplyOnBoot"`
	SoakInterval       Duration   `yaml:"soakInterval"`
	RefreshInterval    Duration   `yaml:"refreshInterval"`
}

// Drift says what to do when the node no longer is as the agent left it.
type Drift string

// The ways to treat drift.
const (
	DriftRepair Drift = "Repair"
	DriftReport Drift = "Report"
	DriftIgnore Drift = "Ignore"
)

// HostHandler manages the files, sysctls, modules and units that a config names.
type HostHandler struct {
	// Root is a prefix for every path.
	Root    string   `yaml:"root"`
	Allow   Allow    `yaml:"allow"`
	Timeout Duration `yaml:"timeout"`
}

// Allow has globs of all that a config may name.
type Allow struct {
	Paths    []string `yaml:"paths,omitempty"`
	Sysctls  []string `yaml:"sysctls,omitempty"`
	Modules  []string `yaml:"modules,omitempty"`
	Units    []string `yaml:"units,omitempty"`
	Programs []string `yaml:"programs,omitempty"`
}

// Format is how a config becomes the content of a file.
type Format string

// The formats of the file handler.
const (
	FormatJSON     Format = "JSON"
	FormatYAML     Format = "YAML"
	FormatTemplate Format = "Template"
)

// FileHandler writes the config to a file.
type FileHandler struct {
	Path   string `yaml:"path"`
	Format Format `yaml:"format"`
	// Template holds the content of TemplateFile once Load has returned.
	Template     string `yaml:"template,omitempty"`
	TemplateFile string `yaml:"templateFile,omitempty"`
	// Mode is zero if the file keeps its own.
	Mode     Mode     `yaml:"mode,omitempty"`
	Validate Argv     `yaml:"validate,omitempty"`
	Reload   Argv     `yaml:"reload,omitempty"`
	Timeout  Duration `yaml:"timeout"`
}

// CommandHandler passes the config to programs on their standard input.
type CommandHandler struct {
	Apply   Argv     `yaml:"apply"`
	Remove  Argv     `yaml:"remove,omitempty"`
	Details Argv     `yaml:"details,omitempty"`
	Diff    Argv     `yaml:"diff,omitempty"`
	Timeout Duration `yaml:"timeout"`
}

// NetworkHandler creates links, addresses and routes. It has no settings.
type NetworkHandler struct{}

// Check is a test of the node's health. It has exactly one of APIServer, TCP,
// HTTP, InterfaceUp, UnitActive and Command.
type Check struct {
	Name        string            `yaml:"name"`
	APIServer   *APIServerCheck   `yaml:"apiServer,omitempty"`
	TCP         *TCPCheck         `yaml:"tcp,omitempty"`
	HTTP        *HTTPCheck        `yaml:"http,omitempty"`
	InterfaceUp *InterfaceUpCheck `yaml:"interfaceUp,omitempty"`
	UnitActive  string            `yaml:"unitActive,omitempty"`
	Command     Argv              `yaml:"command,omitempty"`

	Timeout       Duration `yaml:"timeout"`
	Retries       *int     `yaml:"retries"`
	RetryInterval Duration `yaml:"retryInterval"`
}

// APIServerCheck passes when kube-apiserver answers.
type APIServerCheck struct{}

// TCPCheck passes when a connection can be opened.
type TCPCheck struct {
	Address string `yaml:"address"`
}

// HTTPCheck passes when a GET is answered with a status from 200 to 399.
type HTTPCheck struct {
	URL string `yaml:"url"`
}

// InterfaceUpCheck passes when every glob matches an interface, and every
// interface that matches is up.
type InterfaceUpCheck struct {
	Names []string `yaml:"names"`
}

// Argv is a program and its arguments. It is run without a shell.
type Argv []string

// Duration is a positive length of time, written with its unit.
type Duration time.Duration

// UnmarshalYAML refuses a bare number, whose unit would be a guess.
func (d *Duration) UnmarshalYAML(node *yaml.Node) error {
	parsed, err := time.ParseDuration(node.Value)
	if err != nil || parsed <= 0 {
		return invalidNode(node, "%q is not a positive duration; write a number and a unit, such as 30s or 500ms", node.Value)
	}
	*d = Duration(parsed)
	return nil
}

// MarshalYAML writes the form that UnmarshalYAML reads.
func (d Duration) MarshalYAML() (any, error) { return time.Duration(d).String(), nil }

// Mode is a file's permission bits, written in octal.
type Mode fs.FileMode

// UnmarshalYAML refuses a bare number with no leading zero: 420 is a mode in
// octal, and is also what a converter to JSON makes of 0644.
func (m *Mode) UnmarshalYAML(node *yaml.Node) error {
	if node.ShortTag() != "!!str" && !strings.HasPrefix(node.Value, "0") {
		return invalidNode(node, `a bare number could be octal or decimal; write the mode in octal and in quotes, such as "0644"`)
	}
	bits, err := strconv.ParseUint(strings.TrimPrefix(node.Value, "0o"), 8, 9)
	if err != nil || bits == 0 {
		return invalidNode(node, `%q is not a mode from 0001 to 0777; write it in octal, such as "0644"`, node.Value)
	}
	*m = Mode(bits)
	return nil
}

// MarshalYAML writes the form that UnmarshalYAML reads.
func (m Mode) MarshalYAML() (any, error) { return fmt.Sprintf("%04o", uint32(m)), nil }

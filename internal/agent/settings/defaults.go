package settings

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	defaultSoakInterval    = Duration(2 * time.Second)
	defaultRefreshInterval = Duration(time.Minute)
	defaultCommandTimeout  = Duration(30 * time.Second)
	defaultCheckTimeout    = Duration(3 * time.Second)
	defaultRetryInterval   = Duration(time.Second)
	defaultRetries         = 2

	// systemd itself gives a unit 90 s to start.
	defaultHostTimeout = Duration(100 * time.Second)

	// Kubernetes calls a node NotReady 40 s after its last heartbeat, which can be 10 s
	// before a change. With this interval the check fails after 6 s if packets are
	// refused, and after 15 s if they are dropped. The kubelet needs the rest to reconnect.
	defaultAPIServerRetryInterval = Duration(3 * time.Second)
)

// DefaultBootCheckTimeout leaves time for a restore and its reboot within a MaintenancePolicy's default timeout.
const DefaultBootCheckTimeout = Duration(3 * time.Minute)

func setDefaults(agent *Agent) {
	if agent.Reboot != nil {
		agent.Reboot.CheckTimeout = cmp.Or(agent.Reboot.CheckTimeout, DefaultBootCheckTimeout)
	}
	for i := range agent.Components {
		agent.Components[i].SetDefaults()
	}
}

// SetDefaults fills in every setting that has a default.
func (c *Component) SetDefaults() {
	c.SoakInterval = cmp.Or(c.SoakInterval, defaultSoakInterval)
	c.RefreshInterval = cmp.Or(c.RefreshInterval, defaultRefreshInterval)
	if host := c.Host; host != nil {
		host.Root = cmp.Or(host.Root, "/")
		host.Timeout = cmp.Or(host.Timeout, defaultHostTimeout)
		c.Drift = cmp.Or(c.Drift, DriftRepair)
	}
	c.Drift = cmp.Or(c.Drift, DriftReport)
	c.Disruption = cmp.Or(c.Disruption, DisruptionNone)
	if file := c.File; file != nil {
		file.Format = cmp.Or(file.Format, impliedFormat(file))
		file.Timeout = cmp.Or(file.Timeout, defaultCommandTimeout)
	}
	if command := c.Command; command != nil {
		command.Timeout = cmp.Or(command.Timeout, defaultCommandTimeout)
	}
	// A disconnected node cannot receive a fix, so this check is on by default.
	if !c.SkipAPIServerCheck && !slices.ContainsFunc(c.Checks, isAPIServerCheck) {
		c.Checks = append(c.Checks, Check{APIServer: &APIServerCheck{}})
	}
	setCheckDefaults(c.Checks)
}

func impliedFormat(file *FileHandler) Format {
	if file.Template != "" || file.TemplateFile != "" {
		return FormatTemplate
	}
	return map[string]Format{".json": FormatJSON, ".yaml": FormatYAML, ".yml": FormatYAML}[strings.ToLower(filepath.Ext(file.Path))]
}

func setCheckDefaults(checks []Check) {
	unnamed := map[string]int{}
	for i := range checks {
		check := &checks[i]
		if kinds := check.kinds(); check.Name == "" && len(kinds) > 0 {
			check.Name = kinds[0]
			unnamed[kinds[0]]++
			if unnamed[kinds[0]] > 1 {
				check.Name = fmt.Sprintf("%s-%d", kinds[0], unnamed[kinds[0]])
			}
		}
		*check = check.WithDefaults()
	}
}

// WithDefaults returns the check with its timing filled in.
func (c Check) WithDefaults() Check {
	interval := defaultRetryInterval
	if c.APIServer != nil {
		interval = defaultAPIServerRetryInterval
	}
	c.Timeout = cmp.Or(c.Timeout, defaultCheckTimeout)
	c.Retries = cmp.Or(c.Retries, new(defaultRetries))
	c.RetryInterval = cmp.Or(c.RetryInterval, interval)
	return c
}

func isAPIServerCheck(check Check) bool { return check.APIServer != nil }

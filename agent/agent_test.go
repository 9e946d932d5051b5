package agent_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/agent"
	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// unused is a handler that panics if it is called.
type unused struct{ agent.Handler }

func TestRunRefusesBadComponentsBeforeItTouchesAnything(t *testing.T) {
	good := agent.Component{Name: "web", Handler: unused{}}
	var many []agent.Component
	for i := range v1alpha1.MaxReports + 1 {
		many = append(many, agent.Component{Name: fmt.Sprint("web-", i), Handler: unused{}})
	}
	passes := func(context.Context) error { return nil }
	dir := t.TempDir()
	options := agent.Options{NodeName: "node", StateDir: dir, Kubeconfig: filepath.Join(dir, "none")}
	for want, components := range map[string][]agent.Component{
		"--config":                          nil,
		"has no Handler":                    {{Name: "web"}},
		"is not a DNS label":                {{Name: "../web", Handler: unused{}}},
		"two components named web":          {good, good},
		"has a negative duration":           {{Name: "web", Handler: unused{}, Timeout: -1}},
		"its Handler has no Diff method":    {{Name: "web", Handler: unused{}, RepairDrift: true}},
		`cannot have the check "apiServer"`: {{Name: "web", Handler: unused{}, Checks: map[string]func(context.Context) error{"apiServer": passes}}},
		`cannot have the check "nil"`:       {{Name: "web", Handler: unused{}, Checks: map[string]func(context.Context) error{"nil": nil}}},
		"run fewer":                         many,
	} {
		assert.ErrorContains(t, agent.Run(t.Context(), options, components...), want)
	}
	assert.ErrorContains(t, agent.Run(t.Context(), agent.Options{StateDir: dir, Kubeconfig: options.Kubeconfig}, good), "the node has no name")
	assert.ErrorContains(t, agent.Run(t.Context(), agent.Options{NodeName: "node", Kubeconfig: options.Kubeconfig}, good), "no state directory")
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, entries)
}

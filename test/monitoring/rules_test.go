package monitoring

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"nodeconfig.dev/nodeconfig/test/harness"
)

const alertTests = "testdata/alerts.yaml"

// program returns the path of a program of Debian's package prometheus.
func program(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		harness.Missing(t, "%s is not on the PATH; install the package prometheus", name)
	}
	return path
}

func shipped(t *testing.T, name string) string {
	t.Helper()
	return harness.Path(t, "artifacts", "components", "monitoring", name)
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, yaml.Unmarshal([]byte(text), &value))
	return value
}

// ruleFile keeps every field of a rule, so that it can be written again.
type ruleFile struct {
	Groups []struct {
		Name     string           `json:"name"`
		Interval string           `json:"interval"`
		Rules    []map[string]any `json:"rules"`
	} `json:"groups"`
}

// fields returns one field of every rule.
func (f ruleFile) fields(name string) (values []string) {
	for _, group := range f.Groups {
		for _, rule := range group.Rules {
			values = append(values, rule[name].(string))
		}
	}
	return values
}

func TestAlertsPassTheirPromtoolTests(t *testing.T) {
	for _, args := range [][]string{{"check", "rules", "--lint-fatal", shipped(t, "rules.yaml")}, {"test", "rules", alertTests}} {
		output, err := exec.CommandContext(t.Context(), program(t, "promtool"), args...).CombinedOutput()
		assert.NoError(t, err, "%s", output)
	}
}

func TestEveryAlertHasPromtoolTestsAndARunbookEntry(t *testing.T) {
	alerts := decode[ruleFile](t, read(t, shipped(t, "rules.yaml"))).fields("alert")
	require.NotEmpty(t, alerts)

	type expectation struct {
		Alert  string `json:"alertname"`
		Firing []any  `json:"exp_alerts"`
	}
	type test struct {
		Expectations []expectation `json:"alert_rule_test"`
	}
	var firing, silent []string
	for _, test := range decode[struct{ Tests []test }](t, read(t, alertTests)).Tests {
		for _, expected := range test.Expectations {
			if len(expected.Firing) > 0 {
				firing = append(firing, expected.Alert)
			} else {
				silent = append(silent, expected.Alert)
			}
		}
	}
	assert.Subset(t, firing, alerts, "each alert needs a test in which it fires")
	assert.Subset(t, silent, alerts, "each alert needs a test in which it does not fire")
	assert.Subset(t, alerts, silent, "promtool passes a test of an alert that does not exist")

	var entries []string
	for _, match := range regexp.MustCompile(`(?m)^### (Nodeconfig\w+)\n\n[^#\n]`).FindAllStringSubmatch(read(t, harness.Path(t, "docs", "monitoring.md")), -1) {
		entries = append(entries, match[1])
	}
	assert.ElementsMatch(t, alerts, entries, "the runbook in docs/monitoring.md")
}

func TestPrometheusRuleEqualsTheRuleFile(t *testing.T) {
	wrapped := decode[struct{ Spec any }](t, read(t, shipped(t, "prometheusrule.yaml")))
	assert.Equal(t, decode[any](t, read(t, shipped(t, "rules.yaml"))), wrapped.Spec, "run make generate")
}

package monitoring

import (
	"math"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
)

type panel struct {
	Type, Title string
	Targets     []struct{ Expr string }
	// Panels are those of a collapsed row.
	Panels []panel
}

type dashboard struct {
	Panels     []panel
	Templating struct {
		List []struct{ Name, Type, Query, AllValue string }
	}
}

// dashboardQueries returns every query of the installed dashboard as Grafana would
// send it, with each variable set to All.
func dashboardQueries(t *testing.T, c *harness.Cluster) (queries []string) {
	t.Helper()
	list, err := c.Kube.CoreV1().ConfigMaps(sandbox.Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "grafana_dashboard=1"})
	require.NoError(t, err)
	require.Len(t, list.Items, 1)
	board := decode[dashboard](t, list.Items[0].Data["nodeconfig.json"])

	variables := []string{"$__rate_interval", "5m"}
	for _, variable := range board.Templating.List {
		if variable.Type != "query" {
			continue
		}
		match := regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`).FindStringSubmatch(variable.Query)
		require.NotNil(t, match, variable.Query)
		queries = append(queries, match[1]+"{"+match[2]+`!=""}`)
		variables = append(variables, "$"+variable.Name, variable.AllValue)
	}
	var collect func([]panel)
	collect = func(panels []panel) {
		require.NotEmpty(t, panels)
		for _, panel := range panels {
			require.Equal(t, panel.Type == "row", len(panel.Targets) == 0, "only a row has no query: %s", panel.Title)
			for _, target := range panel.Targets {
				queries = append(queries, strings.NewReplacer(variables...).Replace(target.Expr))
			}
			if len(panel.Panels) > 0 {
				collect(panel.Panels)
			}
		}
	}
	collect(board.Panels)
	return queries
}

// awaitData waits until each query returns a series, and only numbers.
func (p *prometheus) awaitData(t *testing.T, queries []string) {
	t.Helper()
	require.NotEmpty(t, queries)
	harness.Eventually(t, func(t *assert.CollectT) {
		for _, query := range queries {
			values := p.query(t, query)
			assert.NotEmpty(t, values, query)
			for labels, value := range values {
				assert.False(t, math.IsNaN(value) || math.IsInf(value, 0), "%s returns %v for %s", query, value, labels)
			}
		}
	})
}

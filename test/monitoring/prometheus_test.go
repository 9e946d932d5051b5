package monitoring

import (
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/internal/operatorcrds"
)

// interval replaces the 15 s between scrapes and between evaluations.
const interval = "1s"

// prometheus is a real one, set up from the objects in the cluster.
type prometheus struct {
	t       *testing.T
	address string
	// scraper is the identity that it scrapes with.
	scraper *rest.Config
	rules   ruleFile
}

// startPrometheus loads the installed rules, with another "for" for the alerts in shortened.
func startPrometheus(t *testing.T, c *harness.Cluster, shortened map[string]string) *prometheus {
	t.Helper()
	p := &prometheus{t: t}
	p.rules = decode[struct{ Spec ruleFile }](t, c.Kubectl("get", "prometheusrule", "nodeconfig", "-n", sandbox.Namespace, "-o", "json")).Spec
	for i, group := range p.rules.Groups {
		p.rules.Groups[i].Interval = interval
		for _, rule := range group.Rules {
			if duration, ok := shortened[rule["alert"].(string)]; ok {
				rule["for"] = duration
			}
		}
	}
	write := func(name string, value any) string {
		data, err := yaml.Marshal(value)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(c.Path(name), data, 0o600))
		return c.Path(name)
	}
	config := write("prometheus.yaml", map[string]any{
		"rule_files":     []string{write("rules.yaml", p.rules)},
		"scrape_configs": []any{p.scrapeConfig(c)},
	})
	process, err := c.StartProgram("prometheus", program(t, "prometheus"),
		"--config.file="+config, "--storage.tsdb.path="+c.Path("state", "prometheus"), "--web.listen-address=127.0.0.1:0")
	require.NoError(t, err)
	listening := regexp.MustCompile(`msg="Listening on" address=(\S+)`)
	harness.Eventually(t, func(t *assert.CollectT) {
		log := sandbox.Tail(process.LogFile(), 100)
		match := listening.FindStringSubmatch(log)
		require.NotNil(t, match, log)
		p.address = match[1]
	})
	return p
}

// scrapeConfig does the operator's work on the ServiceMonitor. The sandbox's Service
// has neither ports nor Pods, so the targets are its replicas.
func (p *prometheus) scrapeConfig(c *harness.Cluster) map[string]any {
	t := p.t
	monitor := decode[operatorcrds.ServiceMonitor](t, c.Kubectl("get", "servicemonitor", "nodeconfig", "-n", sandbox.Namespace, "-o", "json")).Spec
	require.Len(t, monitor.Endpoints, 1)
	endpoint := monitor.Endpoints[0]

	var selected []string
	for _, service := range objectsOfKind[corev1.Service](t, c.Kubectl("kustomize", harness.Path(t, "artifacts", "overlays", "monitoring")), "Service") {
		if labels.SelectorFromSet(monitor.Selector.MatchLabels).Matches(labels.Set(service.Labels)) &&
			slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return port.Name == endpoint.Port }) {
			selected = append(selected, service.Name)
		}
	}
	require.Len(t, selected, 1, "the Services that the ServiceMonitor selects")

	secret := func(name string) *corev1.Secret {
		secret, err := c.Kube.CoreV1().Secrets(sandbox.Namespace).Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		return secret
	}
	ca := secret(endpoint.TLSConfig.CA.Secret.Name).Data[endpoint.TLSConfig.CA.Secret.Key]
	require.NotContains(t, string(ca), "PRIVATE KEY")
	require.NoError(t, os.WriteFile(c.Path("prometheus-ca.crt"), ca, 0o600))

	// The sandbox runs no controller that would fill in the token.
	token := secret(endpoint.Authorization.Credentials.Name)
	require.Equal(t, corev1.SecretTypeServiceAccountToken, token.Type)
	require.Equal(t, corev1.ServiceAccountTokenKey, endpoint.Authorization.Credentials.Key)
	var err error
	p.scraper, err = c.ServiceAccountConfig(t.Context(), sandbox.Namespace, token.Annotations[corev1.ServiceAccountNameKey], "")
	require.NoError(t, err)

	var targets []string
	for _, replica := range c.Replicas() {
		targets = append(targets, replica.Address())
	}
	return map[string]any{
		"job_name": selected[0], "scheme": endpoint.Scheme, "scrape_interval": interval,
		"authorization":  map[string]any{"credentials": p.scraper.BearerToken},
		"tls_config":     map[string]any{"ca_file": c.Path("prometheus-ca.crt"), "server_name": endpoint.TLSConfig.ServerName},
		"static_configs": []any{map[string]any{"targets": targets, "labels": map[string]string{"namespace": sandbox.Namespace}}},
	}
}

func objectsOfKind[T any](t *testing.T, documents, kind string) (objects []T) {
	t.Helper()
	for document := range strings.SplitSeq(documents, "\n---\n") {
		if decode[metav1.TypeMeta](t, document).Kind == kind {
			objects = append(objects, decode[T](t, document))
		}
	}
	return objects
}

// query returns the values of an instant query. The keys are like "a=1,b=2", without the metric's name.
func (p *prometheus) query(t require.TestingT, expression string) map[string]float64 {
	request, err := http.NewRequestWithContext(p.t.Context(), http.MethodGet, "http://"+p.address+"/api/v1/query?query="+url.QueryEscape(expression), nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	var answer struct {
		Error string
		Data  struct {
			Result []struct {
				Metric labels.Set
				Value  [2]any
			}
		}
	}
	require.NoError(t, json.NewDecoder(response.Body).Decode(&answer))
	require.Empty(t, answer.Error, expression)
	values := map[string]float64{}
	for _, sample := range answer.Data.Result {
		delete(sample.Metric, "__name__")
		values[sample.Metric.String()], err = strconv.ParseFloat(sample.Value[1].(string), 64)
		require.NoError(t, err)
	}
	return values
}

type series = map[string]float64

// await waits until the query returns exactly these series.
func (p *prometheus) await(t *testing.T, expression string, want series) {
	t.Helper()
	harness.Eventually(t, func(t *assert.CollectT) { assert.Equal(t, want, p.query(t, expression), expression) })
}

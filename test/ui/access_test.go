package ui

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

func TestAUserSeesWhatTheirRolesAllowAndANoteOnTheRest(t *testing.T) {
	takeTurn(t)
	s := scene.New(t, "roles", 3)
	s.Establish("a", `config: {v: 1}`)
	browser := openTab(t, "about:blank")
	as := func(t *testing.T, user, rules string) (*plugin, *tab) {
		user = s.Full(user)
		s.Apply(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s}, rules: [%s]}`, user, rules))
		s.Kubectl("create", "clusterrolebinding", user, "--clusterrole="+user, "--user="+user)
		config, err := s.UserConfig(user)
		require.NoError(t, err)
		p, b := startPlugin(t, kubeconfigFor(t, config)), &tab{t, browser.ctx}
		b.open(p.address)
		return p, b
	}
	someNodes := func(verbs string) string {
		return fmt.Sprintf(`{apiGroups: [nodeconfig.dev], resources: [nodeconfigs], resourceNames: [%s, %s, gone], verbs: [%s]}`, s.Nodes[0], s.Nodes[1], verbs)
	}

	t.Run("some nodes", func(t *testing.T) {
		p, b := as(t, "some", someNodes("get, list, watch"))
		b.seesCells(`a.cell[data-state="InStep"]`, s.Nodes[0], s.Nodes[1])
		b.sees(".notes", "only some nodeconfigs", "no nodes, clusterconfigs", "nodeconfig-auditor")
		b.sees("#attention", "in the part that you can see")
		s.Fail(s.Nodes[1])
		b.click(`a.cell[data-state="Failed"]`)
		b.sees("main", scene.FailureMessage, `"v": 1`, "The history cannot be read")
		b.open(p.origin + "/nodes/" + s.Nodes[2])
		b.sees("h1", "cannot be shown")
		b.open(p.origin + "/rollouts")
		b.sees("h1", "No rollout can be shown")
	})

	t.Run("only get", func(t *testing.T) {
		_, b := as(t, "get", someNodes("get"))
		b.seesCells("a.cell", s.Nodes[1], s.Nodes[0])
	})

	t.Run("some kinds", func(t *testing.T) {
		p, b := as(t, "kinds", `{apiGroups: ["", config.nodeconfig.dev], resources: [nodes, clusterconfigs], verbs: [list, watch]}`)
		b.seesCells(`a.cell[data-state="Unknown"]`, s.Nodes...)
		b.sees(".notes", "no nodeconfigs, componentreleases")
		b.sees("#attention", s.Full("a")+" has nodes in trouble", s.Nodes[1])
		b.open(p.origin + "/rollouts/" + s.Full("a"))
		b.sees("#failures", s.Nodes[1], scene.FailureMessage)
	})

	t.Run("nothing", func(t *testing.T) {
		_, b := as(t, "nothing", "")
		b.sees(".notes", "You may read no nodeconfigs, nodes, clusterconfigs")
		b.sees("#attention", "Nothing can be shown")
	})
}

func TestTextStaysTextAndASecretStaysHidden(t *testing.T) {
	takeTurn(t)
	const markup, password = `<img src=x onerror="document.title=1"><b>&amp;</b>`, "correct-horse-battery"
	s := scene.New(t, "text", 1)
	node := s.Nodes[0]
	s.Kubectl("-n", configv1alpha1.SecretsNamespace, "create", "secret", "generic", s.Name, "--from-literal=password="+password)
	s.Kubectl("-n", configv1alpha1.SecretsNamespace, "label", "secret", s.Name, configv1alpha1.ComponentLabel+"="+s.Name)
	s.Establish("a", fmt.Sprintf(`config: {'key %s': 1, login: {$secret: login}}, secrets: {login: {name: %s, key: password}}`, `<b>x</b>`, s.Name))
	s.Kubectl("annotate", "clusterconfig", s.Full("a"), "kubernetes.io/change-cause=cause "+markup)
	report := s.Reported(s.Get(node))
	report.Result, report.Message = v1alpha1.ResultFailed, "message "+markup
	report.SetDifferences([]v1alpha1.Difference{{Resource: "resource " + markup, Diff: "+diff " + markup}})
	s.Report(node, report)

	token, err := s.ServiceAccountConfig(t.Context(), "nodeconfig-agents", "nodeconfig-agent", "")
	require.NoError(t, err)
	p := startPlugin(t, s.Kubeconfig(), "--token="+token.BearerToken) // The admin's certificate goes first.
	b := openTab(t, p.address)
	for path, texts := range map[string][]string{
		"/?group=" + url.QueryEscape(markup): {markup, "No such label"},
		"/nodes/" + node:                     {"message " + markup, "resource " + markup, "+diff " + markup, "cause " + markup, "/key <b>x<~1b>", "$secret"},
		"/nodes/" + url.PathEscape(markup):   {"There is no node " + markup},
		"/rollouts/" + s.Full("a"):           {"message " + markup, "cause " + markup, "key <b>x</b>"},
	} {
		b.open(p.origin + path)
		b.sees("main", texts...)
		assert.Zero(t, evaluate[int](t, b, "document.querySelectorAll('main img, b').length"), path)
		assert.Empty(t, evaluate[[]string](t, b, "performance.getEntriesByType('resource').map((e) => e.name).filter((name) => !name.startsWith(%s))", p.origin+"/"))
		data, err := json.Marshal(p.data(t, path))
		require.NoError(t, err)
		for _, secret := range []string{password, base64.StdEncoding.EncodeToString([]byte(password)), token.BearerToken} {
			assert.NotContains(t, string(data), secret, path)
		}
	}
}

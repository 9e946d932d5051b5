package doctor

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func statuses(f findings) (all []Status) {
	for _, finding := range f.all {
		all = append(all, finding.Status)
	}
	return all
}

func TestSkewOfOneReleaseIsSupportedUnlessThePluginIsAhead(t *testing.T) {
	for _, test := range []struct {
		server, plugin, agent string
		want                  []Status
	}{
		{"v1.4.0", "v1.4.2", "v1.3.9", []Status{OK}},
		{"v1.4.0", "v1.3.0-5-g0a64a83-dirty", "v1.5.0", []Status{OK}},
		{"v2.0.0", "v1.9.0", "v1.9.0", []Status{OK}},
		{"0a64a83", "0a64a83", "0a64a83", []Status{OK}},
		{"v1.4.0", "v1.5.0", "v1.4.0", []Status{Problem}},
		{"v1.9.0", "v2.0.0", "v1.9.0", []Status{Problem}},
		{"v1.4.0", "v1.2.0", "v1.2.0", []Status{Problem, Warning}},
		{"v2.1.0", "v2.1.0", "v1.9.0", []Status{OK, Warning}},
		{"v1.4.0", "v1.4.0", "v1.6.0", []Status{OK, Warning}},
		{"0a64a83", "851e4d3", "dev", []Status{Warning, Warning}},
		{"", "v1.4.0", "v1.4.0", []Status{Problem}},
	} {
		var f findings
		checkSkew(&f, test.server, test.plugin, map[string][]string{test.agent: {"node"}})
		assert.Equal(t, test.want, statuses(f), "%+v", test)
	}
}

func TestOnlyAnOldKubernetesIsAProblem(t *testing.T) {
	for version, want := range map[string][]Status{"v1.31.9-gke.100": {Problem}, "v1.32.0-eks-1": nil, "v1.34.1+k3s1": nil} {
		var f findings
		checkKubernetes(&f, version)
		assert.Equal(t, want, statuses(f), version)
	}
}

package apiserver

import (
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parse(t *testing.T, args ...string) *options {
	t.Helper()
	o := newOptions()
	var all pflag.FlagSet
	for _, section := range o.flags().FlagSets {
		all.AddFlagSet(section)
	}
	require.NoError(t, all.Parse(args))
	return o
}

func TestBadFlagIsRefusedByName(t *testing.T) {
	require.NoError(t, parse(t).validate())
	for arg, message := range map[string]string{
		"--settle=-1s":                                 "--settle is -1s; it must be at least 0s",
		"--leader-elect-lease-duration=10ms":           "--leader-elect-lease-duration is 10ms; it must be at least 1s",
		"--serving-cert-validity=1s":                   "--serving-cert-validity is 1s; it must be at least 20s",
		"--shutdown-watch-termination-grace-period=0s": "--shutdown-watch-termination-grace-period is 0s",
		"--pod-namespaces=a,,b":                        `--pod-namespaces: "" is not a namespace's name`,
		"--namespace=Not_OK":                           `--namespace: "Not_OK" is not a namespace's name`,
		"--tls-cert-file=tls.crt":                      "give both --tls-cert-file and --tls-private-key-file",
		"--history-retention=-1h":                      "--history-retention is -1h0m0s; it must be at least 0s",
		"--history-max-bytes=64m":                      "--history-max-bytes is 64m; it must be from 1Ki to 1Ti",
		"--secure-port=0":                              "--secure-port 0 must be between 1 and 65535",
	} {
		assert.ErrorContains(t, parse(t, arg).validate(), message)
	}
}

func TestStartupTaintKeyMustBeAKeyThatKubernetesDoesNotManage(t *testing.T) {
	for _, key := range []string{"unconfigured", "example.com/new", "startup-taint.cluster-autoscaler.kubernetes.io/nodeconfig"} {
		assert.NoError(t, parse(t, "--startup-taint-key="+key).validate())
	}
	for _, key := range []string{"", "example.com/new:NoSchedule", "example.com/new=true", "a/b/c", "a b"} {
		assert.ErrorContains(t, parse(t, "--startup-taint-key="+key).validate(), `--startup-taint-key: "`+key+`" is not a taint's key`)
	}
	for _, key := range []string{"node.kubernetes.io/unschedulable", "node.cloudprovider.kubernetes.io/uninitialized", "node-role.kubernetes.io/control-plane"} {
		assert.ErrorContains(t, parse(t, "--startup-taint-key="+key).validate(), `--startup-taint-key: "`+key+`" belongs to Kubernetes`)
	}
}

func TestOutsideAPodTheErrorAsksForAKubeconfig(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	_, err := parse(t).clusterConfig()
	assert.ErrorContains(t, err, "pass --kubeconfig")
}

func TestReplicasOnOneMachineGetDifferentIdentities(t *testing.T) {
	first, err := parse(t).reconcilerOptions()
	require.NoError(t, err)
	second, err := parse(t).reconcilerOptions()
	require.NoError(t, err)
	assert.NotEqual(t, first.Identity, second.Identity)
}

package rollout

import (
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

type healthStatus struct{ Status, Message, DeletionMessage string }

func health(t *testing.T, s *scene.Scene, config string) healthStatus {
	t.Helper()
	return healthOf(t, s, "clusterconfigs", s.Full(config))
}

// healthOf runs the shipped health check on a live object. Like Argo CD, it
// passes the object as the global obj and opens no string library.
func healthOf(t *testing.T, s *scene.Scene, resource, name string) healthStatus {
	t.Helper()
	file, err := os.ReadFile(harness.Path(t, "artifacts", "argocd", "argocd-cm.yaml"))
	require.NoError(t, err)
	var patch corev1.ConfigMap
	require.NoError(t, yaml.UnmarshalStrict(file, &patch))
	object, err := s.Dynamic.Resource(configv1alpha1.SchemeGroupVersion.WithResource(resource)).Get(t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	kind := object.GroupVersionKind()
	script := patch.Data["resource.customizations.health."+kind.Group+"_"+kind.Kind]
	require.NotEmpty(t, script)

	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	state.Push(state.NewFunction(lua.OpenBase))
	state.Call(0, 0)
	state.SetGlobal("obj", toLua(state, object.Object))
	require.NoError(t, state.DoString(script))
	result := state.CheckTable(-1)
	return healthStatus{result.RawGetString("status").String(), result.RawGetString("message").String(), lua.LVAsString(result.RawGetString("deletionMessage"))}
}

func toLua(state *lua.LState, value any) lua.LValue {
	switch value := value.(type) {
	case bool:
		return lua.LBool(value)
	case string:
		return lua.LString(value)
	case int64:
		return lua.LNumber(value)
	case float64:
		return lua.LNumber(value)
	case []any:
		table := state.NewTable()
		for _, item := range value {
			table.Append(toLua(state, item))
		}
		return table
	case map[string]any:
		table := state.NewTable()
		for key, item := range value {
			table.RawSetString(key, toLua(state, item))
		}
		return table
	default:
		return lua.LNil
	}
}

func TestArgoCDHealthFollowsTheRollout(t *testing.T) {
	t.Parallel()
	s := scene.New(t, "argocd", 2)
	is := func(want, reason string) {
		t.Helper()
		s.Await("a", reason)
		got := health(t, s, "a")
		assert.Equal(t, want, got.Status, reason)
		assert.Contains(t, got.Message, reason+": ")
	}
	change(s, v1, "")
	is("Healthy", "NoAgents")
	s.Succeed(s.Nodes...)
	is("Healthy", "RolledOut")
	s.Fail(s.Nodes[0])
	is("Degraded", "NodesFailing")
	s.Succeed(s.Nodes[0])
	s.Spread()

	change(s, `{v: {$cel: "1 +"}}`, "")
	is("Degraded", "Invalid")
	s.Set("a", "nodeNames: [nowhere], config: "+v2)
	is("Degraded", "NoNodesSelected")
	change(s, v2, "paused: true")
	is("Suspended", "Paused")
	s.Steer("a", "paused: false")
	is("Progressing", "Canary")
	passOne(s)
	is("Progressing", "RollingOut")
	s.Fail(s.AwaitSlots(1)[0])
	is("Degraded", "RollingBack")
	s.Play(scene.Healthy, "a", "RolledBack")
	is("Degraded", "RolledBack")

	assert.Empty(t, health(t, s, "a").DeletionMessage)

	s.Delete("a")
	is("Progressing", "Canary")
	assert.Regexp(t, "^deleting: Canary: ", health(t, s, "a").DeletionMessage)
	s.Play(scene.FailOn(scene.Absent), "a", "RolledBack")
	is("Degraded", "RolledBack")
	assert.Regexp(t, "^deletion is stalled: RolledBack: failed on ", health(t, s, "a").DeletionMessage)
}

func TestArgoCDHealthShowsApprovalsAndMistakesInAPolicy(t *testing.T) {
	t.Parallel()
	s := established(t, "argopolicy", 2)
	withStages(t, s, devStage, prodStage)
	assert.Equal(t, "Healthy", healthOf(t, s, "componentpolicies", s.Name).Status)
	change(s, v2, "")
	s.Play(scene.Healthy, "a", "WaitingForApproval")
	assert.Equal(t, "Suspended", health(t, s, "a").Status)

	s.Apply(policy(s.Name, `stages: [{name: all, windows: [{start: "01:00", duration: 1h, timeZone: Nowhere}]}]`))
	awaitReady(t, s.Cluster, "componentpolicy/"+s.Name, "InvalidWindow")
	assert.Equal(t, "Degraded", healthOf(t, s, "componentpolicies", s.Name).Status)
}

func TestArgoCDHealthCheckInstallsBesideOtherSettings(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	c.Kubectl("create", "configmap", "argocd-cm", "--from-literal=url=kept")
	t.Cleanup(func() { c.Kubectl("delete", "configmap", "argocd-cm") })
	var patched corev1.ConfigMap
	output := c.Kubectl("patch", "configmap", "argocd-cm", "--type=merge", "--patch-file", harness.Path(t, "artifacts", "argocd", "argocd-cm.yaml"), "-o", "json")
	require.NoError(t, json.Unmarshal([]byte(output), &patched))
	assert.Equal(t, "kept", patched.Data["url"])
	assert.Len(t, patched.Data, 4)
}

func TestArgoCDCommandsExcludeEveryKindButClusterConfigAndKeepOtherExclusions(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	readme, err := os.ReadFile(harness.Path(t, "artifacts", "argocd", "README.md"))
	require.NoError(t, err)
	_, script, _ := strings.Cut(string(readme), "```sh\n")
	script, _, _ = strings.Cut(script, "```")
	groups, err := c.Kube.Discovery().ServerGroups()
	require.NoError(t, err)
	var ours []string
	for _, group := range groups.Groups {
		if strings.HasSuffix(group.Name, "nodeconfig.dev") && group.Name != configv1alpha1.GroupName {
			ours = append(ours, group.Name)
		}
	}
	c.Kubectl("create", "namespace", "argocd")

	for setting, kept := range map[string][]string{
		"url=kept": nil,
		"resource.exclusions=- apiGroups: [cilium.io]\n  kinds: ['*']": {"cilium.io"},
	} {
		c.Kubectl("-n", "argocd", "create", "configmap", "argocd-cm", "--from-literal="+setting)
		command := exec.CommandContext(t.Context(), "sh", "-ec", script)
		command.Dir, command.Env = harness.Path(t), c.KubectlCommand(t.Context()).Env
		output, err := command.CombinedOutput()
		require.NoError(t, err, "%s", output)

		settings, err := c.Kube.CoreV1().ConfigMaps("argocd").Get(t.Context(), "argocd-cm", metav1.GetOptions{})
		require.NoError(t, err)
		var exclusions []struct{ APIGroups, Kinds, Clusters []string }
		require.NoError(t, yaml.UnmarshalStrict([]byte(settings.Data["resource.exclusions"]), &exclusions))
		var excluded []string
		for _, exclusion := range exclusions {
			assert.Equal(t, []string{"*"}, exclusion.Kinds)
			excluded = append(excluded, exclusion.APIGroups...)
		}
		assert.ElementsMatch(t, slices.Concat(kept, ours), excluded)
		c.Kubectl("-n", "argocd", "delete", "configmap", "argocd-cm")
	}
}

package plugin

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/manifest"
	"nodeconfig.dev/nodeconfig/internal/plugin/preview"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

// hostsFile returns testdata/hosts.yaml with pairs of texts replaced.
func hostsFile(t *testing.T, pairs ...string) string {
	data, err := os.ReadFile("testdata/hosts.yaml")
	require.NoError(t, err)
	return strings.NewReplacer(pairs...).Replace(string(data))
}

// predictHosts previews an edit of a config of the component host that has rolled out.
func predictHosts(t *testing.T, from, to string) *preview.Result {
	f := newFixture(t)
	read := func(file string) []model.Config {
		return f.read(manifest.Input{Paths: []string{"-"}, Stdin: strings.NewReader(file)})
	}
	live := read(from)[0]
	f.store(live)
	release := statev1alpha1.ComponentRelease{}
	release.Name, release.Spec.Established, release.Spec.Stable = "host", true, statev1alpha1.Revisions{live.Name: live.Source.Revision}
	f.Releases = append(f.Releases, release)
	result, err := preview.Predict(model.NewSnapshot(f.Objects), &preview.Commit{Apply: read(to)})
	require.NoError(t, err)
	return result
}

func TestDiffShowsAHostChangeByItsResources(t *testing.T) {
	const failsOnOne = `{{ if eq .NodeName "node-3" }}{{ .Values.step }}{{ end }}`
	for name, test := range map[string]struct {
		edits   []string
		refused bool
	}{
		"zones": {edits: []string{"10.0.0.1", "10.0.0.2"}},
		"fields": {edits: []string{
			`"Welcome\n", mode: "0640"`, `"Welcome", mode: "0644", owner: root`, "UTC", "CET", "/etc/old: {absent: true}", `/etc/new: {content: "a\n", observe: true}`,
			"{restart: [chrony.service]}", "{run: [/bin/sh, -c, a b]}", "vm.swappiness: 10", "vm.swappiness: 20", "kvm_intel: {options: {nested: 1}}", "nouveau: {blocked: true}",
			"enabled: true", "enabled: false", "unitActive: chrony.service", "unitActive: chrony.service, retries: 5", "prune: true", "prune: false",
		}},
		"per-node": {edits: []string{`content: "Welcome\n"`, `template: "{{ .NodeName }}\n"`}},
		"error":    {edits: []string{"makestep", failsOnOne + "makestep"}, refused: true},
		"paused":   {edits: []string{"word .", "wrod .", "  config:", "  rollout: {paused: true}\n  config:"}, refused: true},
	} {
		t.Run(name, func(t *testing.T) {
			result := predictHosts(t, hostsFile(t), hostsFile(t, test.edits...))
			assert.Equal(t, test.refused, result.Refused())
			golden(t, "diff-host-"+name, func(out *terminal.Printer) { result.Print(out, false) })
			if name == "zones" {
				result.Outcomes, result.Configs = nil, nil
				golden(t, "diff-host-zones.yaml", func(out *terminal.Printer) { out.Data(terminal.YAML, result) })
			}
		})
	}
}

func hostConfig(name, spec string) string {
	return "---\napiVersion: config.nodeconfig.dev/v1alpha1\nkind: ClusterConfig\nmetadata: {name: " + name + "}\nspec: {" + spec + "}\n"
}

func TestDiffShowsThePatchWhereResourcesCannotBeCompared(t *testing.T) {
	for from, to := range map[string]string{
		"{motd: a}":                           "{motd: b}",
		"{files: [a]}":                        "{files: [b]}",
		"{files: {/a: {template: '{{'}}}":     "{files: {/a: {template: ''}}}",
		"{name: a, sysctls: {forwarding: 1}}": "{name: a, sysctls: {forwarding: 0}}",
	} {
		result := predictHosts(t, hostConfig("a", "component: host, config: "+from), hostConfig("a", "component: host, config: "+to))
		assert.Empty(t, result.Hosts, from)
		var out strings.Builder
		result.Print(terminal.NewWrapping(&out, 0), false)
		assert.Contains(t, out.String(), "\n+ /", from)
	}
}

// renderHosts runs render on two nodes.
func renderHosts(t *testing.T, configs string, args ...string) (stdout, stderr string, status int) {
	nodes := filepath.Join(t.TempDir(), "nodes.yaml")
	require.NoError(t, os.WriteFile(nodes, []byte(`
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Node, metadata: {name: one, labels: {zone: a}}}
- {apiVersion: v1, kind: Node, metadata: {name: two, labels: {zone: b}}}`), 0o600))
	return runMain(t, configs, append([]string{"render", "-f", "-", "--nodes", nodes}, args...)...)
}

// tree describes the files and links below dir.
func tree(t *testing.T, dir string) map[string]string {
	found := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		info, err := entry.Info()
		require.NoError(t, err)
		switch full := filepath.Join(dir, name); {
		case info.Mode().IsRegular():
			content, err := os.ReadFile(full)
			found[name] = info.Mode().String() + " " + string(content)
			return err
		case !info.IsDir():
			target, err := os.Readlink(full)
			found[name] = "-> " + target
			return err
		}
		return nil
	}))
	return found
}

func TestRenderWritesTheFilesOfEachNode(t *testing.T) {
	const header = "-rw-r--r-- # Managed by nodeconfig. Change the ClusterConfig, not this file.\n"
	dir := filepath.Join(t.TempDir(), "new")
	stdout, stderr, status := renderHosts(t, hostsFile(t), "--out", dir, "two")
	require.Zero(t, status, stderr)
	assert.Equal(t, "Wrote 6 files of 1 node to "+dir+".\n", stdout)
	want := map[string]string{
		"etc/chrony.conf":                         "-rw-r--r-- server 10.0.0.1 iburst\nserver ntp.b iburst\nmakestep 1 3\n",
		"etc/localtime":                           "-> /usr/share/zoneinfo/UTC",
		"etc/modprobe.d/nodeconfig-host.conf":     header + "options kvm_intel nested=1\n",
		"etc/modules-load.d/nodeconfig-host.conf": header + "kvm_intel\n",
		"etc/motd":                                "-rw-r----- Welcome\n",
		"etc/sysctl.d/zz-nodeconfig-host.conf":    header + "vm.swappiness = 10\n",
	}
	assert.Equal(t, want, tree(t, dir))
	assert.DirExists(t, filepath.Join(dir, "etc/certs.d"))

	_, stderr, status = renderHosts(t, hostsFile(t), "--out", dir, "one")
	assert.Equal(t, 1, status)
	assert.Contains(t, stderr, "is not empty, so nothing was written")
	assert.Equal(t, want, tree(t, dir))

	dir = t.TempDir()
	stdout, stderr, status = renderHosts(t, hostsFile(t), "--out", dir, "-o", "yaml")
	require.Zero(t, status, stderr)
	assert.Contains(t, stdout, "kind: NodeConfigList")
	assert.Equal(t, want, tree(t, filepath.Join(dir, "two")))
	assert.Contains(t, tree(t, dir)["one/etc/chrony.conf"], "ntp.a")
}

func TestRenderFindsAnErrorOnAnyNodeAndWritesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	broken := hostsFile(t, "makestep", `{{ if eq .NodeName "two" }}{{ .Values.step }}{{ end }}`)
	for _, args := range [][]string{nil, {"--out", dir}} {
		_, stderr, status := renderHosts(t, broken, args...)
		assert.Equal(t, 1, status)
		assert.Contains(t, stderr, "host would fail on two: files[/etc/chrony.conf].template: line 2 of the template")
	}
	assert.NoDirExists(t, dir)
}

func TestRenderWritesThroughNoLink(t *testing.T) {
	for _, path := range []string{"/link", "/link/file"} {
		parent := t.TempDir()
		outside := filepath.Join(parent, "outside")
		require.NoError(t, os.Mkdir(outside, 0o700))
		configs := hostConfig("a", "component: a, config: {files: {/link: {symlink: "+outside+"}}}") +
			hostConfig("b", "component: b, config: {files: {"+path+": {content: x}}}")
		_, stderr, status := renderHosts(t, configs, "--host-components=a,b", "--out", filepath.Join(parent, "out"), "one")
		assert.Equal(t, 1, status)
		assert.Contains(t, stderr, "two components need /link")
		assert.Empty(t, tree(t, outside))
	}
}

func TestWhichComponentsAreHostComponents(t *testing.T) {
	const broken, foreign = "config: {files: {a: {}}}", "config: {motd: a}"
	for _, test := range []struct {
		configs, args, message string
	}{
		{hostConfig("a", "component: host, "+broken), "", "host would fail"},
		{hostConfig("a", "component: host, "+broken), "--host-components=os", "host would fail"},
		{hostConfig("a", "component: host, "+broken), "--host-components=", ""},
		{hostConfig("a", "component: os, "+broken), "", ""},
		{hostConfig("a", "component: os, "+broken), "--host-components=os", "os would fail"},
		{hostConfig("a", "component: host, "+foreign), "", ""},
		{hostConfig("a", "component: host, "+foreign), "--host-components=host", "motd: is an unknown field"},
		{hostConfig("a", "component: host, "+foreign), "--out=" + t.TempDir(), "no node has a host config"},
		{hostConfig("host-schema", "component: host, "+foreign), "", "motd: is an unknown field"},
		{hostsFile(t), "-f ../../artifacts/agent/host-schema.yaml", ""},
		{hostsFile(t, `"0640"`, "0640"), "-f ../../artifacts/agent/host-schema.yaml", "blocked on one, two"},
	} {
		_, stderr, status := renderHosts(t, test.configs, strings.Fields(test.args)...)
		assert.Equal(t, test.message != "", status == 1, "%v: %s", test, stderr)
		assert.Contains(t, stderr, test.message, test)
	}
}

func TestSecretsArePlaceholders(t *testing.T) {
	const secrets = "secrets: {db: {name: login, key: password}}, "
	config := func(secrets, name string) string {
		return hostConfig("a", "component: host, "+secrets+`config: {files: {/a: {format: INI, data: {password: {$secret: `+name+`}}}}}`)
	}
	dir := t.TempDir()
	_, stderr, status := renderHosts(t, config(secrets, "db"), "--out", dir, "one")
	require.Zero(t, status, stderr)
	assert.Equal(t, map[string]string{"a": "-rw------- password=<secret:db>\n"}, tree(t, dir))

	_, stderr, status = renderHosts(t, config(secrets, "bd"))
	assert.Equal(t, 1, status)
	assert.Contains(t, stderr, `files[/a].data[password]: "bd" is not a name in spec.secrets; add it there, or use one of: db`)

	var out strings.Builder
	result := predictHosts(t, hostConfig("a", "component: host, config: {}"), config(secrets, "db"))
	result.Print(terminal.NewWrapping(&out, 0), false)
	assert.Contains(t, out.String(), "+password=<secret:db>\nsecret:db added\n")
	assert.True(t, predictHosts(t, hostConfig("a", "component: host, config: {}"), config("", "db")).Refused())
}

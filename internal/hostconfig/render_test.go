package hostconfig

import (
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

func TestMain(m *testing.M) {
	// These are defaults: the command line is parsed later, and may ask for others.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

var inputs = Inputs{NodeName: "node-0", Component: "host", Secrets: map[string][]byte{
	"registry": []byte("hunter2"), "lines": []byte("hunter2\nx"), "binary": []byte("hunter2\xff"),
}}

func toJSON(t testing.TB, config string) []byte {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(config))
	require.NoError(t, err, config)
	return data
}

func mustRender(t *testing.T, config string) *Host {
	t.Helper()
	host, err := Render(toJSON(t, config), inputs)
	require.NoError(t, err)
	return host
}

// everyField uses every field of a config.
const everyField = `
observe: false
files:
  /etc/motd: {content: "Managed\n", observe: true, absent: false}
  /etc/containerd/limits.toml:
    format: TOML
    data: {oom_score: -999, plugins: {io.containerd.cri: {password: {$secret: registry}}}}
    onChange: {restart: [containerd.service], reload: [getty@tty1.service], run: [/bin/sync, -f, ""], disruption: Drain}
  /etc/chrony.conf:
    template: "# {{ .Component }} on {{ .NodeName }}\n{{ range .Values.servers }}server {{ word . }}\n{{ end }}"
    values: {servers: [10.0.0.1]}
    validate: [/usr/sbin/chronyd, -f, "{file}"]
    onChange: {disruption: None}
  /etc/keytab: {template: '{{ secret "binary" }}', mode: "4600", owner: root, group: 0}
  /etc/localtime: {symlink: ../usr/share/zoneinfo/UTC}
  /etc/old: {absent: true}
  /etc/z.env: {format: Env, data: {A: a b, B: 1}}
  /etc/z.ini: {format: INI, data: {top: true, a: {b: c d}}}
  /etc/z.json: {format: JSON, data: [1]}
  /etc/z.yaml: {format: YAML, data: {a: "yes"}}
directories:
  /etc/containerd: {prune: true, mode: "1777", owner: "1000", group: adm, observe: true, onChange: {disruption: Reboot}}
sysctls:
  net.ipv4.tcp_rmem: "4096 131072"
  net.ipv4.conf.eth0/100.forwarding: 1
  net/ipv4/conf/eth0.200/forwarding: {value: 0, onChange: {restart: [frr.service]}}
  vm.swappiness: {value: 10, observe: true}
modules:
  br-netfilter: {}
  nouveau: {blocked: true, options: {modeset: 0}}
  kvm_intel: {options: {nested: true, ids: "1,2"}, onChange: {disruption: Reboot}}
  sctp: {blocked: true, observe: true}
units:
  chrony.service: {enabled: true, running: false, observe: true, onChange: {reload: [a.service]}}
  containerd.service: {dropIns: {limits: {Service: {LimitNOFILE: 1048576, ExecStart: ["", /x -v]}, Unit: {RefuseManualStop: true}}}}
checks:
  api: {apiServer: {}, timeout: 5s, retries: 0, retryInterval: 500ms}
  bgp: {tcp: {address: "[::1]:179"}}
  links: {interfaceUp: {names: ["eth*"]}}
  script: {command: [/bin/true]}
  time: {unitActive: chrony.service}
  web: {http: {url: "http://127.0.0.1/healthz"}}
`

func TestEveryFieldIsRendered(t *testing.T) {
	generated := func(lines string) []byte { return []byte(generatedHeader + lines) }
	restart := func(unit string) Handling { return Handling{OnChange: OnChange{Restart: []string{unit}}} }
	assert.Equal(t, &Host{
		Files: []File{
			{Path: "/etc/chrony.conf", Content: []byte("# host on node-0\nserver 10.0.0.1\n"), Validate: []string{"/usr/sbin/chronyd", "-f", "{file}"}},
			{
				Path: "/etc/containerd/limits.toml", UsesSecret: true,
				Content: []byte("oom_score = -999\n\n[plugins]\n[plugins.\"io.containerd.cri\"]\npassword = \"hunter2\"\n"),
				Handling: Handling{OnChange: OnChange{
					Restart: []string{"containerd.service"}, Reload: []string{"getty@tty1.service"}, Run: []string{"/bin/sync", "-f", ""}, Disruption: Drain,
				}},
			},
			{Path: "/etc/keytab", Content: []byte("hunter2\xff"), UsesSecret: true, Attributes: Attributes{Mode: new(fs.ModeSetuid | 0o600), Owner: "root", Group: "0"}},
			{Path: "/etc/localtime", Symlink: "../usr/share/zoneinfo/UTC"},
			{
				Path: "/etc/modprobe.d/nodeconfig-host.conf", Purpose: ForModules,
				Content: generated("options kvm_intel ids=1,2 nested=1\nblacklist nouveau\ninstall nouveau /bin/false\n"),
			},
			{Path: "/etc/modules-load.d/nodeconfig-host.conf", Purpose: ForModules, Content: generated("br_netfilter\nkvm_intel\n")},
			{Path: "/etc/motd", Content: []byte("Managed\n"), Handling: Handling{Observe: true}},
			{Path: "/etc/old", Absent: true},
			{
				Path: "/etc/sysctl.d/zz-nodeconfig-host.conf", Purpose: ForSysctls,
				Content: generated("net.ipv4.conf.eth0/100.forwarding = 1\nnet.ipv4.conf.eth0/200.forwarding = 0\nnet.ipv4.tcp_rmem = 4096 131072\n"),
			},
			{
				Path: "/etc/systemd/system/containerd.service.d/limits.conf", Purpose: ForUnit, Handling: restart("containerd.service"),
				Content: generated("[Service]\nExecStart=\nExecStart=/x -v\nLimitNOFILE=1048576\n\n[Unit]\nRefuseManualStop=true\n"),
			},
			{Path: "/etc/z.env", Content: []byte("A=\"a b\"\nB=1\n")},
			{Path: "/etc/z.ini", Content: []byte("top=true\n\n[a]\nb=c d\n")},
			{Path: "/etc/z.json", Content: []byte("[\n  1\n]\n")},
			{Path: "/etc/z.yaml", Content: []byte("a: \"yes\"\n")},
		},
		Directories: []Directory{{
			Path: "/etc/containerd", Prune: true, Attributes: Attributes{Mode: new(fs.ModeSticky | 0o777), Owner: "1000", Group: "adm"},
			Handling: Handling{Observe: true, OnChange: OnChange{Disruption: Reboot}},
		}},
		Sysctls: []Sysctl{
			{Name: "net.ipv4.conf.eth0/100.forwarding", Path: "net/ipv4/conf/eth0.100/forwarding", Value: "1"},
			{Name: "net.ipv4.conf.eth0/200.forwarding", Path: "net/ipv4/conf/eth0.200/forwarding", Value: "0", Handling: restart("frr.service")},
			{Name: "net.ipv4.tcp_rmem", Path: "net/ipv4/tcp_rmem", Value: "4096 131072"},
			{Name: "vm.swappiness", Path: "vm/swappiness", Value: "10", Handling: Handling{Observe: true}},
		},
		Modules: []Module{
			{Name: "br_netfilter"},
			{Name: "kvm_intel", Options: map[string]string{"nested": "1", "ids": "1,2"}, Handling: Handling{OnChange: OnChange{Disruption: Reboot}}},
			{Name: "nouveau", Blocked: true},
			{Name: "sctp", Blocked: true, Handling: Handling{Observe: true}},
		},
		Units: []Unit{
			{Name: "chrony.service", Enabled: new(true), Running: new(false), Handling: Handling{Observe: true, OnChange: OnChange{Reload: []string{"a.service"}}}},
			{Name: "containerd.service"},
		},
		Checks: []Check{
			{Name: "api", APIServer: true, Timeout: 5 * time.Second, Retries: new(0), RetryInterval: 500 * time.Millisecond},
			{Name: "bgp", TCPAddress: "[::1]:179"},
			{Name: "links", InterfaceUp: []string{"eth*"}},
			{Name: "script", Command: []string{"/bin/true"}},
			{Name: "time", UnitActive: "chrony.service"},
			{Name: "web", HTTPURL: "http://127.0.0.1/healthz"},
		},
	}, mustRender(t, everyField))
}

func TestObserveIsTheDefaultOfEachResource(t *testing.T) {
	host := mustRender(t, `{observe: true, files: {/a: {content: ""}, /b: {content: "", observe: false}},
		sysctls: {a.b: 1}, modules: {a: {options: {b: 1}}}, units: {a.service: {dropIns: {a: {Unit: {A: 1}}}}}}`)
	observed := map[string]bool{}
	for _, file := range host.Files {
		observed[file.Path] = file.Observe
	}
	assert.Equal(t, map[string]bool{"/a": true, "/b": false, "/etc/systemd/system/a.service.d/a.conf": true}, observed)
	assert.True(t, host.Sysctls[0].Observe && host.Modules[0].Observe && host.Units[0].Observe)
}

func TestDropInRestartsItsUnitOnlyByDefault(t *testing.T) {
	for unit, want := range map[string][]string{
		"a.service: {":               {"a.service"},
		"a@b.timer: {":               {"a@b.timer"},
		"a.service: {onChange: {}, ": nil,
		"a.service: {onChange: {restart: [b.service]}, ": {"b.service"},
		"a.service: {running: false, ":                   nil,
		"a@.service: {":                                  nil,
		"system.slice: {":                                nil,
	} {
		host := mustRender(t, "units: {"+unit+"dropIns: {a: {Unit: {Description: a}}, empty: {Unit: {}}}}}")
		require.Len(t, host.Files, 1, unit)
		assert.Equal(t, want, host.Files[0].OnChange.Restart, unit)
	}
}

// invalid has configs with one mistake each. The schema finds those that are marked held.
var invalid = []struct {
	config, want string
	held         bool
}{
	{`Files: {}`, "Files: is an unknown field; correct its spelling to one of observe, files,", true},
	{`observe: "true"`, "observe: is text; write true or false", true},
	{`files: [a]`, "files: is a list; write a map by name", true},
	{`files: {/a: text}`, "files[/a]: is text; write a map", true},
	{`files: {/a: {contnet: a}}`, "files[/a].contnet: is an unknown field", true},
	{`files: {/a: {content: 1}}`, "files[/a].content: is a number; write text", true},
	{`files: {/a: {content: {$secret: registry}}}`, "is a secret, which only a file's data and values can refer to", true},
	{`files: {/a: {content: a, mode: 0644}}`, `files[/a].mode: is a number; write the mode in octal and in quotes`, true},
	{`files: {/a: {content: a, mode: "0844"}}`, `"0844" is not a mode`, true},
	{`files: {/a: {content: a, owner: -1}}`, `files[/a].owner: "-1" is not a name or an ID`, true},
	{`files: {/a: {content: a, group: "a:b"}}`, `files[/a].group: "a:b" is not a name or an ID`, true},
	{`files: {/a: {content: a, group: 4294967295}}`, `is not a name or an ID`, true},
	{`files: {/a: {}}`, "files[/a]: does not say what the file is", true},
	{`files: {/a: {absent: false}}`, "does not say what the file is", true},
	{`files: {/a: {content: a, absent: true}}`, "has content and absent; keep one", true},
	{`files: {/a: {data: {}}}`, "only one of format and data", true},
	{`files: {/a: {content: a, format: JSON}}`, "only one of format and data", true},
	{`files: {/a: {content: a, values: {}}}`, "has values but no template", true},
	{`files: {/a: {format: json, data: {}}}`, `files[/a].format: "json" is not a format`, true},
	{`files: {/a: {symlink: ""}}`, "files[/a].symlink: is not the target of a link", true},
	{`files: {/a: {symlink: b, mode: "0644"}}`, "files[/a].mode: has no meaning together with symlink", true},
	{`files: {a: {content: a}}`, `"a" is not an absolute path`, true},
	{`files: {/: {content: a}}`, "is the root directory", true},
	{`files: {/a/../b: {content: a}}`, "is not a clean path", true},
	{`files: {/a//b: {content: a}}`, "is not a clean path", true},
	{`directories: {/a/: {}}`, "directories[/a/]: \"/a/\" is not a clean path", true},
	{`files: {"/a\nb": {content: a}}`, `files["/a\nb"]: the path has a control character`, true},
	{`files: {/` + strings.Repeat("a", 256) + `: {content: a}}`, "the path is too long", false},
	{`files: {/a: {symlink: /etc}, /a-b: {absent: true}, /a/b/c: {content: a}}`, "files[/a/b/c]: /a/b/c is below /a", false},
	{`{files: {/a: {absent: true}}, directories: {/a/b: {}}}`, "directories[/a/b]: /a/b is below /a", false},
	{`{files: {/a: {content: a}}, directories: {/a: {}}}`, "directories[/a]: the path belongs to files[/a]", false},
	{`{files: {/etc/sysctl.d: {absent: true}}, sysctls: {a.b: 1}}`, "sysctls: /etc/sysctl.d/zz-nodeconfig-host.conf is below /etc/sysctl.d", false},
	{`files: {/etc/modprobe.d/nodeconfig-host.conf: {content: a}}`, "the path is reserved", false},
	{`{files: {/etc/systemd/system/a.service.d/b.conf: {content: a}}, units: {a.service: {dropIns: {b: {A: {B: 1}}}}}}`, "belongs to units[a.service].dropIns[b]", false},
	{`files: {/a: {content: a, validate: [sh]}}`, `files[/a].validate[0]: "sh" is not an absolute path`, true},
	{`files: {/a: {content: a, validate: [/bin/sh -n]}}`, "put commas between", true},
	{`files: {/a: {content: a, validate: ["/{file}"]}}`, "{file} cannot be the program", false},
	{`files: {/a: {content: a, onChange: {run: [/bin/sleep, 1]}}}`, "onChange.run[1]: is a number; write text, in quotes", true},
	{`files: {/a: {content: a, onChange: {run: [/bin/a, "\0"]}}}`, "NUL", false},
	{`files: {/a: {content: a, onChange: {restart: a.service}}}`, "onChange.restart: is text; write a list", true},
	{`files: {/a: {content: a, onChange: {restart: [chrony]}}}`, `"chrony" is not the full name of a unit`, true},
	{`files: {/a: {content: a, onChange: {reload: [a@.service]}}}`, "is a template, which cannot run", true},
	{`files: {/a: {content: a, onChange: {disruption: drain}}}`, "write None, Drain or Reboot", true},
	{`files: {/a: {template: "\n{{ .Config }}"}}`, "files[/a].template: line 2 of the template: there is no .Config; write .Values, .NodeName or .Component", false},
	{`files: {/a: {template: "{{ .Values.a }}"}}`, `no entry for key "a"`, false},
	{`files: {/a: {template: "{{ range 1000000000000 }}{{ end }}"}}`, "files[/a].template: the config's templates and data take too much work", false},
	{`files: {/a: {template: '{{ secret "a" }}'}}`, `"a" is not a name in spec.secrets`, false},
	{`files: {/a: {template: "{{ word .Values.a }}", values: {a: {$secret: lines}}}}`, "the value has a line break", false},
	{`files: {/a: {format: JSON, data: {a: {$secret: b}}}}`, `files[/a].data[a]: "b" is not a name in spec.secrets`, false},
	{`files: {/a: {format: JSON, data: {a: {$secret: binary}}}}`, "is not UTF-8", false},
	{`files: {/a: {format: Env, data: {A: {$secret: lines}}}}`, "files[/a].data[A]: an Env value cannot have a line break", false},
	{`directories: {/a: {purge: true}}`, "directories[/a].purge: is an unknown field", true},
	{`sysctls: {net.*.a: 1}`, "is not the name of a sysctl", false},
	{`sysctls: {-net.a: 1}`, "is not the name of a sysctl", false},
	{`sysctls: {net/../a: 1}`, "is not the name of a sysctl", false},
	{`sysctls: {net.//.a: 1}`, "is not the name of a sysctl", false},
	{`sysctls: {net.a: 1, net/a: 1}`, "sysctls[net/a]: is the same sysctl as net.a", false},
	{`sysctls: {net.a: "1\nnet.b = 2"}`, "sysctls[net.a]: has a line break", true},
	{`sysctls: {net.a: on}`, "is a boolean", true},
	{`sysctls: {net.a: [1, 2]}`, "is a list", true},
	{`sysctls: {net.a: 18446744073692774399}`, "put it in quotes", true},
	{`sysctls: {net.a: {observe: true}}`, "sysctls[net.a].value: is missing", true},
	{`sysctls: {net.a: {value: 1, obsreve: true}}`, "sysctls[net.a].obsreve: is an unknown field", true},
	{`sysctls: {net.a: {value: 1, onChange: {restrat: []}}}`, "restrat: is an unknown field", true},
	{`modules: {a.ko: {}}`, "is not the name of a module", true},
	{`modules: {a-b: {}, a_b: {}}`, "is the same module as a-b", false},
	{`modules: {a: {options: {b: c d=1}}}`, "modules[a].options[b]: is not one word", true},
	{`modules: {a: {options: {b c: 1}}}`, "is not the name of an option", false},
	{`units: {-.mount: {}}`, "is not the full name of a unit", true},
	{`units: {../a.service: {}}`, "is not the full name of a unit", true},
	{`units: {a@.service: {running: true}}`, "is a template", false},
	{`units: {a.service: {dropins: {}}}`, "dropins: is an unknown field", true},
	{`units: {a.service: {dropIns: {../a: {}}}}`, "is not the name of a drop-in", false},
	{`units: {a.service: {dropIns: {a: {LimitNOFILE: 1}}}}`, "dropIns[a][LimitNOFILE]: is a number; write a map", true},
	{`units: {a.service: {dropIns: {a: {"[A]": {}}}}}`, "is not the name of a section", false},
	{`units: {a.service: {dropIns: {a: {A: {B=: 1}}}}}`, "is not the name of a setting", false},
	{`units: {a.service: {dropIns: {a: {A: {B: "c\nD=e"}}}}}`, "dropIns[a][A][B]: has a line break", true},
	{`units: {a.service: {dropIns: {a: {A: {B: [c, 'd\']}}}}}`, "dropIns[a][A][B][1]: ends with \\", false},
	{`checks: {a: {}}`, "checks[a]: has 0 kinds of check", true},
	{`checks: {a: {apiServer: {}, unitActive: a.service}}`, "has 2 kinds of check", true},
	{`checks: {a b: {apiServer: {}}}`, "is not the name of a check", false},
	{`checks: {a: {apiServer: {url: a}}}`, `has the unknown field "url"`, true},
	{`checks: {a: {apiServer: {}, timeout: 3}}`, "checks[a].timeout: is a number; write a number and a unit", true},
	{`checks: {a: {apiServer: {}, retryInterval: 0s}}`, "is not a duration above 0", true},
	{`checks: {a: {apiServer: {}, retries: -1}}`, "is out of range", true},
	{`checks: {a: {tcp: {address: localhost}}}`, "is not a host and a port", true},
	{`checks: {a: {http: {url: localhost}}}`, "is not an HTTP URL", true},
	{`checks: {a: {interfaceUp: {}}}`, "names no interface", true},
	{`checks: {a: {interfaceUp: {names: ["["]}}}`, "is not a glob", false},
	{`checks: {a: {command: []}}`, "names no program", true},
}

func TestErrorsNameThePathAndTheRemedy(t *testing.T) {
	for _, test := range invalid {
		host, err := Render(toJSON(t, test.config), inputs)
		assert.Nil(t, host)
		if assert.ErrorContains(t, err, test.want, test.config) {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

// many returns a config with count resources of one kind. name has one verb, for the index.
func many(kind, name string, count int, resource string) []byte {
	members := make([]string, count)
	for i := range members {
		members[i] = fmt.Sprintf(`"`+name+`":%s`, i, resource)
	}
	return fmt.Appendf(nil, `{%q:{%s}}`, kind, strings.Join(members, ","))
}

// counted has a valid resource of each kind, and how many a config may have.
var counted = []struct {
	kind, name, resource string
	limit                int
}{
	{"files", "/etc/nodeconfig/generated/conf.d/file-%d.conf", `{"content":"a","mode":"0644","owner":"root","validate":["/bin/a"],"onChange":{"restart":["a.service"],"run":["/bin/b"]}}`, maxFiles},
	{"directories", "/d%d", `{}`, maxResources},
	{"sysctls", "a.b%d", `1`, maxResources},
	{"modules", "m%d", `{}`, maxResources},
	{"units", "u%d.service", `{"dropIns":{"a":{"Service":{"A":1}}}}`, maxResources},
	{"checks", "c%d", `{"apiServer":{}}`, maxChecks},
}

func TestLimitsAreExact(t *testing.T) {
	for _, test := range counted {
		_, err := Render(many(test.kind, test.name, test.limit, test.resource), inputs)
		require.NoError(t, err)
		_, err = Render(many(test.kind, test.name, test.limit+1, test.resource), inputs)
		assert.ErrorContains(t, err, fmt.Sprintf("%s: has %d entries, and the limit is %d", test.kind, test.limit+1, test.limit))
	}
	_, err := Render(many("units", "u%d.service", 667, `{"dropIns":{"a":{"A":{"B":1}},"b":{"A":{"B":1}},"c":{"A":{"B":1}}}}`), inputs)
	assert.ErrorContains(t, err, "more than 2000 files and drop-ins")

	large := Inputs{Secrets: map[string][]byte{"a": []byte(strings.Repeat("a", maxFileBytes))}}
	const full = `{"template":"{{ secret \"a\" }}"}`
	_, err = Render(many("files", "/f%d", 4, full), large)
	require.NoError(t, err)
	for want, config := range map[string][]byte{
		"files[/f4]: with this one, the files are larger than 16 MiB": many("files", "/f%d", 5, full),
		"files[/f0]: the file is larger than 4 MiB":                   many("files", "/f%d", 1, `{"content":"`+strings.Repeat("a", maxFileBytes+1)+`"}`),
		"files[/f0].values: the text would be larger than 4 MiB":      many("files", "/f%d", 1, `{"template":"{{ . }}","values":{"a":[`+strings.Repeat(`{"$secret":"a"},`, 10_000)+`1]}}`),
		"too much work":                    many("files", "/f%d", 2000, `{"template":"{{ range 1000000 }}{{ break }}{{ end }}"}`),
		"the config is larger than 16 MiB": make([]byte, maxConfigBytes+1),
	} {
		_, err = Render(config, large)
		assert.ErrorContains(t, err, want)
	}
}

func TestLongErrorKeepsItsPathAndItsRemedy(t *testing.T) {
	_, err := Render(toJSON(t, `files: {/a: {template: "{{ word .Values.a }}", values: {a: `+strings.Repeat("é ", 5000)+`}}}`), inputs)
	require.Error(t, err)
	assert.Regexp(t, `^files\[/a\]\.template: .*correct it in the config$`, err.Error())
	assert.LessOrEqual(t, len(err.Error()), maxErrorBytes)
}

func TestUsesNodeNameMissesNoWayToReadIt(t *testing.T) {
	for template, want := range map[string]bool{
		`{{ range .Values.a }}{{ . }}{{ .NodeName }}{{ $.Component }}{{ end }}`: false,
		`{{ define "a" }}{{ . }}{{ end }}{{ template "a" .Values }}`:            false,
		`{{ if eq .NodeName "a" }}{{ end }}`:                                    true,
		`{{ range .Values.a }}{{ $.NodeName }}{{ end }}`:                        true,
		`{{ with .Values.a }}{{ else }}{{ json . }}{{ end }}`:                   true,
		`{{ block "a" $ }}{{ .NodeName }}{{ end }}`:                             true,
		`{{ (.).NodeName }}`: true,
	} {
		text, err := json.Marshal(template)
		require.NoError(t, err)
		assert.Equal(t, want, UsesNodeName(many("files", "/f%d", 1, `{"template":`+string(text)+`}`)), template)
	}
}

func BenchmarkRender200Files(b *testing.B) {
	for name, file := range map[string]string{
		"template": `{"template":"{{ range .Values.servers }}server {{ word . }}\n{{ end }}","values":{"servers":["a","b","c"]}}`,
		"TOML":     `{"format":"TOML","data":{"a":1,"b":{"c":["d","e"]}}}`,
	} {
		config := many("files", "/etc/f%d", 200, file)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, err := Render(config, inputs)
				require.NoError(b, err)
			}
		})
	}
}

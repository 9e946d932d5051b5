//go:build nodes

package nodes

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"nodeconfig.dev/nodeconfig/test/internal/realnodes"
)

const kindsAgent = `
apiVersion: agent.nodeconfig.dev/v1alpha1
kind: AgentConfiguration
components:
- name: host
  refreshInterval: 3s
  host:
    allow: {paths: [/etc/**], modules: ["*"], units: ["demo*", chronyd.service]}
`

// demoUnit is the text of a unit file, in a YAML string. Its service fails while /etc/demo says so.
const demoUnit = `"[Service]\nExecStartPre=sh -c '! grep -s fail /etc/demo'\nExecStart=sleep inf\nExecReload=touch /run/demo-reloaded\n[Install]\nWantedBy=multi-user.target\n"`

func TestHostUnitsAndModules(t *testing.T) {
	cluster := realnodes.UseAny(t)
	cluster.RunService(kindsAgent)

	// In each case, set replaces the one config, and the node must end as it began.
	run := func(name, prepare, undo string, test func(t *testing.T, c *realnodes.Cluster, n *realnodes.Node, set func(config string))) {
		t.Run(name, func(t *testing.T) {
			c := cluster.For(t)
			n := c.Nodes[0]
			n.Undo(undo)
			t.Cleanup(func() { c.Kubectl("delete", "clusterconfig", "host-case", "host-bad", "--ignore-not-found") })
			n.Run(prepare)
			began := stateOf(n)
			test(t, c, n, func(config string) {
				t.Helper()
				c.Apply(strings.Replace(hostLayer("host-case", n.Name, config), "priority: 100", "priority: 0", 1))
				c.Await("host-case", "RolledOut")
			})
			c.Kubectl("delete", "clusterconfig", "host-case", "--ignore-not-found")
			assert.Empty(t, stateOf(n).changesSince(began))
		})
	}

	run("a unit that the config brings", "", "rm -f /run/demo-reloaded", func(t *testing.T, c *realnodes.Cluster, n *realnodes.Node, set func(string)) {
		config := func(content, onChange, state string) string {
			return `files: {/etc/systemd/system/demo.service: {content: ` + demoUnit + `},
				/etc/demo: {content: ` + content + `, onChange: {` + onChange + `: [demo.service]}}}, units: {demo.service: {` + state + `}}`
		}
		const on, state = "enabled: true, running: true", "systemctl show --value --property=ActiveState,UnitFileState demo"
		refuseLayer(t, c, n, config("fail", "restart", on), "ApplyFailed", "journalctl -u demo.service")

		since := n.Run("journalctl --quiet --lines=0 --show-cursor | sed 's/^-- cursor: //'")
		set(config("one", "restart", on))
		assert.Equal(t, "active\nenabled", n.Run(state))
		set(config("two", "reload", on))
		history := exampleUnit{Node: n, name: "demo", cursor: since}.history()
		assert.Equal(t, []int{1, 1}, []int{history.Starts, history.Reloads}, "starts and reloads")

		t.Log("it is repaired with no file event, also after systemd has replaced itself")
		repairs := repairsOf(c, n)
		n.Run("systemctl daemon-reexec; rm /etc/systemd/system/multi-user.target.wants/demo.service")
		awaitRepairs(t, c, n, repairs+1)
		n.Run("test -L /etc/systemd/system/multi-user.target.wants/demo.service; systemctl kill --signal=KILL demo")
		awaitRepairs(t, c, n, repairs+2)
		assert.Equal(t, "active\nenabled", n.Run(state))

		set(config("three", "restart", "enabled: false, running: false"))
		assert.Equal(t, "inactive\ndisabled", n.Run(state))
		set(config("three", "restart", on))
	})

	run("an instance of a template that the config brings", "", "", func(t *testing.T, _ *realnodes.Cluster, n *realnodes.Node, set func(string)) {
		set(`files: {/etc/systemd/system/demo@.service: {content: ` + demoUnit + `}}, units: {demo@a.service: {enabled: true, running: true}}`)
		assert.Equal(t, "enabled\nactive", n.Run("systemctl is-enabled demo@a; systemctl is-active demo@a"))
	})

	run("a unit that someone has linked and enabled by hand",
		`printf `+demoUnit+` >/opt/demo.service; systemctl link /opt/demo.service; systemctl add-wants graphical.target demo.service; systemctl start demo`,
		"systemctl disable --now demo; rm /opt/demo.service",
		func(_ *testing.T, _ *realnodes.Cluster, n *realnodes.Node, set func(string)) {
			set(`units: {demo.service: {enabled: false, running: false}}`)
			n.Run("test ! -L /etc/systemd/system/graphical.target.wants/demo.service; ! systemctl is-active demo")
		})

	run("units that cannot be managed", "systemctl enable chrony; systemctl mask demo-masked", "systemctl disable chrony; systemctl unmask demo-masked",
		func(t *testing.T, c *realnodes.Cluster, n *realnodes.Node, _ func(string)) {
			refuseLayer(t, c, n, `units: {chronyd.service: {running: true}}`, "NotAllowed", "chronyd.service leads to chrony.service")
			refuseLayer(t, c, n, `files: {/etc/demo: {content: a, onChange: {restart: [chronyd.service]}}}`, "NotAllowed", "leads to chrony.service")
			refuseLayer(t, c, n, `files: {/etc/systemd/system/demo.service: {symlink: /lib/systemd/system/chrony.service}}, units: {demo.service: {running: true}}`,
				"ApplyFailed", "chrony.service")
			refuseLayer(t, c, n, `units: {demo-missing.service: {enabled: true}}`, "ApplyFailed", "there is no such unit")
			refuseLayer(t, c, n, `units: {demo-masked.service: {enabled: true, running: true}}`, "ApplyFailed", "masked")
		})

	const hashSize = "cat /sys/module/ip_vs/parameters/conn_tab_bits"
	run("options of a module that the config loads", "", "", func(t *testing.T, c *realnodes.Cluster, n *realnodes.Node, set func(string)) {
		set(`modules: {ip_vs: {options: {conn_tab_bits: 14}}}`)
		assert.Equal(t, "14", n.Run(hashSize))
		set(`modules: {ip_vs: {options: {conn_tab_bits: 15}}}`)
		assert.Equal(t, "15", n.Run(hashSize))
		// Server-side apply would store an emptied map as null.
		set(`modules: {ip_vs: {blocked: false}}`)
		assert.Equal(t, "12", n.Run(hashSize), "the module's default")
		refuseLayer(t, c, n, `modules: {ip_vs: {options: {conn_tab_bits: many}}}`, "ApplyFailed", "Invalid argument")
		refuseLayer(t, c, n, `modules: {no_such_module: {}}`, "ApplyFailed", "not found")
		refuseLayer(t, c, n, `modules: {ext4: {blocked: true}}`, "ApplyFailed", "built into the kernel")
	})

	run("an option that the kernel does not show", "! test -e /sys/module/ifb", "", func(t *testing.T, _ *realnodes.Cluster, n *realnodes.Node, set func(string)) {
		const links = "ip -oneline link show type ifb | wc -l"
		set(`modules: {ifb: {options: {numifbs: 1}}}`)
		assert.Equal(t, "1", n.Run(links))
		set(`modules: {ifb: {options: {numifbs: 3}}}`)
		assert.Equal(t, "3", n.Run(links))
	})

	run("a module that was loaded, and one that needs it", "modprobe ip_vs conn_tab_bits=13", "rmmod ip_vs",
		func(t *testing.T, c *realnodes.Cluster, n *realnodes.Node, set func(string)) {
			set(`modules: {ip_vs_rr: {}}`)
			refuseLayer(t, c, n, `modules: {ip_vs: {blocked: true}}`, "ApplyFailed", "in use")
			refuseLayer(t, c, n, `modules: {ip_vs: {options: {conn_tab_bits: 14}}}`, "ApplyFailed", "it must be unloaded to get new options")
			set(`modules: {}`)
			assert.Equal(t, "13", n.Run("test ! -e /sys/module/ip_vs_rr; "+hashSize), "what a module needs is not unloaded with it")

			set(`modules: {ip_vs: {options: {conn_tab_bits: 14}}}`)
			assert.Equal(t, "14", n.Run(hashSize))
			set(`modules: {ip_vs: {blocked: true}}`)
			n.Run("if modprobe ip_vs; then exit 1; fi; test ! -e /sys/module/ip_vs")
			set(`modules: {}`)
			assert.Equal(t, "13", n.Run(hashSize))
		})
}

package host

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/settings"
)

func TestAnythingOutsideAllowFailsTheWholeConfig(t *testing.T) {
	n := newNode(t)
	n.Allow = settings.Allow{
		Paths: []string{"/etc/**", "/opt/*"}, Sysctls: []string{"net.ipv4.ip_*"}, Modules: []string{"br-*"}, Units: []string{"app*", "nodeconfig*"}, Programs: []string{"/bin/sh"},
	}
	n.write("/srv/data", "original", 0o644)
	n.write("/opt/app/deep", "original", 0o644)
	n.symlink("/etc/absolute", "/srv")
	n.symlink("/etc/relative", "../../../../srv")
	n.symlink("/srv/inward", "/etc")
	n.start()
	const good = `/etc/good: {content: a}`
	for config, want := range map[string]string{
		`files: {` + good + `, /srv/data: {content: a}}`:                                "/srv/data is not in allow.paths",
		`files: {/srv/data: {content: a, observe: true}}`:                               "/srv/data is not in allow.paths",
		`files: {/etcetera: {content: a}}`:                                              "/etcetera is not in allow.paths",
		`files: {/opt/app/deep: {absent: true}}`:                                        "/opt/app/deep is not in allow.paths",
		`files: {/etc/absolute/data: {content: a}}`:                                     "leads to /srv/data",
		`files: {/etc/relative/new/data: {content: a}}`:                                 "leads to /srv/new/data",
		`files: {/srv/inward/a: {content: a}}`:                                          "/srv/inward/a is not in allow.paths",
		`directories: {/etc/absolute: {prune: true}}`:                                   "leads to /srv",
		`directories: {/opt/app: {prune: true}}`:                                        "/opt/app/deep is not in allow.paths",
		`{files: {` + good + `}, sysctls: {net.ipv4.tcp_rmem: 1}}`:                      "allow.sysctls",
		`modules: {nouveau: {blocked: true}}`:                                           "allow.modules",
		`units: {ssh.service: {dropIns: {a: {Service: {Nice: 1}}}}}`:                    "allow.units",
		`files: {/etc/a: {content: a, onChange: {restart: [ssh.service]}}}`:             "allow.units",
		`files: {/etc/a: {content: a, onChange: {reload: [nodeconfig-agent.service]}}}`: "the agent itself",
		`files: {/etc/a: {content: a, validate: [/bin/true]}}`:                          "allow.programs",
		`{observe: true, files: {/etc/a: {content: a, onChange: {run: [/bin/true]}}}}`:  "allow.programs",
		`{files: {` + good + `}, checks: {a: {command: [/bin/true]}}}`:                  "allow.programs",
		`files: {/etc/.nodeconfig-work.other/a: {content: a}}`:                          "the agent's own state",
	} {
		assert.Contains(t, n.fail(config, handler.ReasonNotAllowed), want, config)
	}
	n.fail(`files: {/etc/../srv/data: {content: a}}`, handler.ReasonInvalidConfig)
	n.apply(`{files: {/opt/new: {content: a}}, sysctls: {net.ipv4.ip_forward: 1}, modules: {br_netfilter: {blocked: true}}}`)
}

func TestNothingIsAllowedByDefault(t *testing.T) {
	n := newNode(t)
	n.Allow = settings.Allow{}
	n.start().fail(`files: {/etc/a: {content: a}}`, handler.ReasonNotAllowed)
}

func TestConfigCannotMakeItsOwnWayOut(t *testing.T) {
	n := newNode(t)
	n.write("/srv/data", "original", 0o644)
	n.write("/etc/real/data", "original", 0o644)
	n.symlink("/etc/alias", "real")
	n.symlink("/etc/loop", "loop")
	for config, want := range map[string]string{
		`files: {/etc/alias: {symlink: /srv}, /etc/alias/data: {content: a}}`:        "is below",
		`files: {/etc/real/out: {symlink: /srv}, /etc/alias/out/data: {content: a}}`: "is below",
		`files: {/etc/real/data: {content: a}, /etc/alias/data: {content: b}}`:       "are the same path",
		`files: {/etc/loop/data: {content: a}}`:                                      "too many symbolic links",
	} {
		assert.Contains(t, n.fail(config, handler.ReasonInvalidConfig), want, config)
	}
	n.apply(`files: {/etc/out: {symlink: ../srv}}`)
	n.apply(`files: {/etc/out/data: {content: new}}`)
	assert.Equal(t, "original", n.read("/srv/data"))
}

func TestLinkThatAppearsLaterIsNotFollowedOutOfAllow(t *testing.T) {
	n := newNode(t)
	n.write("/srv/data", "original", 0o644)
	n.write("/etc/app/data", "before", 0o644)
	n.apply(`files: {/etc/app/data: {content: new}, /etc/other: {content: new}}`)
	n.delete("/etc/app")
	n.symlink("/etc/app", "../srv")
	n.delete("/etc/other")
	assert.Contains(t, drift(n.refresh())["file:/etc/app/data"], "leads to /srv/data")
	assert.Equal(t, "new", n.read("/etc/other"))
	assert.Contains(t, n.apply(removed).Message, "is not put back, because its directory has become a symbolic link")
	assert.Equal(t, "original", n.read("/srv/data"))
}

func TestStateOfEveryComponentIsOutOfReach(t *testing.T) {
	n := emptyNode(t, t.TempDir())
	n.StateDir = n.path("/etc/agent/state")
	n.start().beside("other").apply(`files: {/etc/a: {content: a}}`)
	n.symlink("/etc/alias", "agent/state")
	for _, path := range []string{"/etc/agent/state", "/etc/agent/state/host/state.json", "/etc/alias/other/resources.json"} {
		assert.Contains(t, n.fail(`files: {`+path+`: {absent: true}}`, handler.ReasonNotAllowed), "the agent's own state")
	}
	n.apply(`directories: {/etc: {prune: true}}`)
	assert.Equal(t, []string{"a", "agent"}, n.list("/etc"), "another component's file is not pruned either")
	assert.FileExists(t, n.path("/etc/agent/state/other/resources.json"))
}

func TestResourceHasOneOwner(t *testing.T) {
	first := newNode(t)
	first.symlink("/etc/alias", ".")
	began := first.tree()
	first.apply(`{files: {/etc/d/a: {content: a}}, sysctls: {net.ipv4.ip_forward: 1}, modules: {nouveau: {blocked: true}}}`)
	second := first.start().beside("second")
	for _, config := range []string{
		`files: {/etc/b: {content: b}, /etc/d/a: {content: a}}`, `files: {/etc/alias/d/a: {absent: true}}`,
		`sysctls: {net/ipv4/ip_forward: 1}`, `modules: {nouveau: {blocked: true}}`,
	} {
		assert.Contains(t, second.fail(config, handler.ReasonAlreadyOwned), "the component host already manages")
	}
	second.apply(`files: {/etc/d/a: {content: b, observe: true}}`)
	first.remove(began)
	second.apply(`files: {/etc/d/a: {content: b}}`)
	second.remove(began)
}

func TestResourceThatIsNoLongerAllowedDoesNotBlockTheRestOfARestore(t *testing.T) {
	n := newNode(t)
	n.apply(`{files: {/etc/a: {content: good}, /etc/d/b: {content: good}}, directories: {/etc/d: {prune: true}}}`)
	n.Allow.Paths = []string{"/etc/a", "/etc/c", "/etc/d"}
	n.start()
	report := n.try(`files: {/etc/a: {content: bad}, /etc/c: {content: bad, onChange: {run: [/bin/sh, -c, "exit 1"]}}}`)
	assert.Contains(t, report.Message, "could not be restored")
	assert.Contains(t, report.Message, "/etc/d/b is not in allow.paths")
	assert.Equal(t, "good", n.read("/etc/a"))
	assert.NoFileExists(t, n.path("/etc/c"))
}

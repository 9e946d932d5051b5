package host

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/internal/agent/handler"
)

func TestDriftIsReportedOrRepaired(t *testing.T) {
	n := newNode(t)
	n.apply(`{files: {/etc/edited: {content: a, ` + logs("edited") + `}, /etc/intact: {content: a, ` + logs("intact") + `}, /etc/d/deleted: {content: a},
		/etc/mode: {content: a, mode: "0600"}, /etc/link: {symlink: a}, /etc/absent: {absent: true}}, sysctls: {net.ipv4.ip_forward: 1}}`)
	applied := n.tree()
	n.journal()
	n.write("/etc/edited", "b", 0o644)
	n.write("/etc/intact", "a", 0o644)
	n.write("/etc/mode", "a", 0o666)
	n.write("/etc/absent", "a", 0o644)
	n.write("/proc/sys/net/ipv4/ip_forward", "0\n", 0o644)
	n.delete("/etc/d")
	n.delete("/etc/link")
	n.symlink("/etc/link", "b")
	edited := n.tree()

	n.ReportOnly = true
	assert.Equal(t, map[string]string{
		"file:/etc/edited": "content differs", "file:/etc/mode": "mode is 0666, not 0600", "file:/etc/absent": "should not exist",
		"file:/etc/d/deleted": "is missing", "file:/etc/link": "points to b, not a", "sysctl:net.ipv4.ip_forward": `is "0", not "1"`,
	}, drift(n.refresh()))
	assert.Equal(t, edited, n.tree())

	n.ReportOnly = false
	report := n.refresh()
	assert.Empty(t, drift(report))
	assert.EqualValues(t, 6, report.Repairs)
	assert.Equal(t, applied, n.tree())
	assert.Equal(t, []string{"edited"}, n.journal())
}

func TestActionOfARepairIsOwedUntilItSucceeds(t *testing.T) {
	n := newNode(t)
	n.apply(`files: {/etc/a: {content: a, onChange: {run: [/bin/sh, -c, "! test -e $DIR/root/broken && echo ran >> $DIR/journal"]}}}`)
	n.journal()
	n.write("/broken", "", 0o644)
	n.delete("/etc/a")
	assert.Len(t, drift(n.refresh()), 1)
	n.delete("/broken")
	assert.Empty(t, drift(n.start().refresh()))
	assert.Equal(t, []string{"ran"}, n.journal())
}

func TestIdleRefreshWritesNothing(t *testing.T) {
	n := newNode(t).populate()
	n.apply(`{files: {/etc/a: {content: a}, /etc/private: {content: a, observe: true}}, directories: {/etc/conf.d: {prune: true}}, sysctls: {net.ipv4.ip_forward: 1}}`)
	stamps := func() map[string]any {
		all := map[string]any{}
		require.NoError(t, filepath.Walk(n.Dir, func(path string, info fs.FileInfo, err error) error {
			if err == nil {
				all[path] = info.ModTime()
			}
			return err
		}))
		return all
	}
	before := stamps()
	n.start().refresh()
	assert.Equal(t, before, stamps())
}

func TestAdoption(t *testing.T) {
	config := func(observe bool, content string) string {
		return fmt.Sprintf(`{observe: %t, files: {/etc/private: {content: %s, %s}, /etc/new/file: {content: %[2]s}}, directories: {/etc/conf.d: {prune: true}}}`, observe, content, logs("ran"))
	}
	observe, enforce := config(true, "one"), config(false, "one")
	for name, test := range map[string]func(t *testing.T, n *node, began tree){
		"removal while observing touches nothing": func(_ *testing.T, n *node, _ tree) {
			n.write("/etc/private", "edited", 0o600)
			edited := n.tree()
			n.refresh()
			n.remove(edited)
		},
		"a failure is rolled back": func(t *testing.T, n *node, began tree) {
			n.fail(enforce, unwell)
			assert.Equal(t, []string{"ran", "ran"}, n.journal())
			n.remove(began)
		},
		"a revert puts the originals back": func(t *testing.T, n *node, began tree) {
			n.apply(enforce)
			n.apply(config(false, "two"))
			n.fail(`files: {/etc/other: {content: bad}}`, unwell)
			n.fail(observe, unwell)
			assert.Len(t, drift(n.apply(observe)), 6)
			assert.Equal(t, began, n.tree())
		},
		"removal puts the originals back": func(t *testing.T, n *node, began tree) {
			assert.Empty(t, drift(n.apply(enforce)))
			n.remove(began)
		},
		"a later observe leaves the node as it is": func(t *testing.T, n *node, _ tree) {
			n.apply(enforce)
			enforced := n.tree()
			assert.Len(t, drift(n.apply(config(true, "two"))), 2)
			n.fail(config(false, "two"), unwell)
			n.remove(enforced)
		},
		"a failed observe keeps the originals": func(_ *testing.T, n *node, began tree) {
			n.apply(enforce)
			n.fail(config(true, "two"), unwell)
			n.remove(began)
		},
		"a pause keeps the originals": func(_ *testing.T, n *node, began tree) {
			n.apply(enforce)
			n.apply(config(true, "two"))
			n.apply(enforce)
			n.remove(began)
		},
		"an edit during a pause survives a failure": func(_ *testing.T, n *node, _ tree) {
			n.apply(enforce)
			n.apply(config(true, "two"))
			n.write("/etc/private", "edited", 0o600)
			n.fail(enforce, unwell)
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t).populate()
			began := n.tree()
			assert.Len(t, drift(n.apply(observe)), 6)
			require.Equal(t, began, n.tree())
			require.Empty(t, n.journal())
			test(t, n, began)
		})
	}
}

func TestFileThatLeavesAnObservedDirectoryIsPutBack(t *testing.T) {
	const observed = `directories: {/etc/conf.d: {prune: true, observe: true}}`
	n := newNode(t).populate()
	began := n.tree()
	n.apply(`{` + observed + `, files: {/etc/conf.d/stray: {content: new}, /etc/conf.d/new/a: {content: new}}}`)
	n.apply(observed)
	assert.Equal(t, began, n.tree())
}

func TestDiffShowsOnlyWhatEveryoneMayRead(t *testing.T) {
	n := newNode(t)
	n.Secret = "hunter2"
	for _, name := range []string{"public", "closing", "secret", "guarded", "closed/deep/file", "listed/file"} {
		n.write("/etc/"+name, "old\n", 0o644)
	}
	n.write("/etc/private", "old\n", 0o640)
	n.write("/etc/binary", "old\x00", 0o644)
	n.mkdir("/etc/closed", 0o750)
	n.setXattr("/etc/guarded", accessACL, acl)
	n.setXattr("/etc/listed", accessACL, acl)
	report := n.apply(`{observe: true, files: {/etc/public: {content: "new\n"}, /etc/closing: {content: new, mode: "0600"}, /etc/secret: {template: '{{ secret "password" }}'},
		/etc/guarded: {content: new}, /etc/closed/deep/file: {content: new}, /etc/listed/file: {content: new}, /etc/private: {content: new, mode: "0644"}, /etc/binary: {content: new}}}`)
	require.Len(t, report.Differences(), 8)
	for _, difference := range report.Differences() {
		want := map[string]string{"file:/etc/public": "--- node\n+++ config\n@@ -1 +1 @@\n-old\n+new\n"}[difference.Resource]
		assert.Equal(t, want, difference.Diff, difference.Resource)
	}
}

func TestDiffNeverShowsASecretOfAnEarlierConfig(t *testing.T) {
	n := newNode(t)
	n.Secret = "hunter2"
	n.apply(`files: {/etc/a: {template: '{{ secret "password" }}', mode: "0644"}}`)
	n.Secret = ""
	report := n.apply(`files: {/etc/a: {content: placeholder, observe: true}}`)
	require.Len(t, report.Differences(), 1)
	assert.Empty(t, report.Differences()[0].Diff)
}

func TestFileWithASecretIsPrivateByDefault(t *testing.T) {
	n := newNode(t)
	n.write("/etc/existing", "original", 0o640)
	began := n.tree()
	n.apply(`files: {/etc/earlier: {content: a}}`)
	n.Secret = "hunter2"
	const secret = `template: '{{ secret "password" }}'`
	n.apply(`files: {/etc/new: {` + secret + `}, /etc/earlier: {` + secret + `}, /etc/existing: {` + secret + `}, /etc/stated: {` + secret + `, mode: "0440"},
		/etc/data: {format: JSON, data: {key: {$secret: password}}}}`)
	for name, mode := range map[string]fs.FileMode{"new": 0o600, "earlier": 0o600, "existing": 0o640, "stated": 0o440, "data": 0o600} {
		assert.Equal(t, mode, n.tree()["/etc/"+name].Mode, name)
		assert.Contains(t, n.read("/etc/"+name), "hunter2")
	}
	n.remove(began)
}

func TestOutputAboutASecretStaysOnTheNode(t *testing.T) {
	const secret, prints = `template: '{{ secret "password" }}'`, `[/bin/sh, -c, 'tr a-z A-Z < "$0"; exit 1', "{file}"]`
	for reason, field := range map[string]string{handler.ReasonValidationFailed: "validate: " + prints, handler.ReasonReloadFailed: "onChange: {run: " + prints + "}"} {
		n := newNode(t)
		n.Secret = "hunter2"
		n.write("/etc/a", "original", 0o600)
		n.apply(`files: {/etc/other: {content: a}}`)
		message := n.fail(`files: {/etc/a: {`+secret+`, `+field+`}}`, reason)
		assert.Contains(t, message, "its output stays in "+n.dir.Path("command.log"))
		assert.NotRegexp(t, "(?i)hunter2", message+n.log.String())
		info, err := os.Stat(n.dir.Path("command.log"))
		require.NoError(t, err)
		assert.Equal(t, fs.FileMode(0o600), info.Mode())
	}

	n := newNode(t)
	n.Secret = "hunter2"
	message := n.fail(`files: {/etc/a: {`+secret+`}, /etc/b: {content: b, onChange: {run: [/bin/sh, -c, "! cat $DIR/root/etc/a"]}}}`, handler.ReasonReloadFailed)
	assert.Contains(t, message, "exit status 1: [secret]")
}

package host

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"nodeconfig.dev/nodeconfig/internal/agent/handler"
)

const unwell = handler.ReasonHealthCheckFailed

func TestWhatAConfigDoesNotStateIsKept(t *testing.T) {
	n := newNode(t).populate()
	n.write("/etc/guarded", "original", 0o755)
	n.setXattr("/etc/guarded", accessACL, acl)
	n.write("/etc/setuid", "original", 0o755|fs.ModeSetuid)
	began := n.tree()

	n.apply(`files: {/etc/private: {content: new}, /etc/guarded: {content: new}, /etc/setuid: {content: new}, /etc/fresh: {content: new}}`)
	for _, name := range []string{"/etc/private", "/etc/guarded", "/etc/setuid"} {
		want := began[name]
		want.Content = "new"
		assert.Equal(t, want, n.tree()[name], name)
	}
	assert.Equal(t, fs.FileMode(0o644), n.tree()["/etc/fresh"].Mode)
	n.remove(began)
}

func TestAttributeThatIsNoLongerStatedReturnsToItsOriginal(t *testing.T) {
	n := newNode(t).populate()
	n.setXattr("/etc/conf.d/stray", accessACL, acl)
	began := n.tree()
	n.apply(fmt.Sprintf(`{files: {/etc/private: {content: original, mode: "2750", owner: %d, group: %d}, /etc/conf.d/stray: {content: original, mode: "0600"}},
		directories: {/etc/conf.d: {mode: "0700"}}}`, os.Geteuid(), os.Getegid()))
	now := n.tree()
	assert.Equal(t, item{Mode: 0o750 | fs.ModeSetgid, Content: "original", UID: now[""].UID, GID: now[""].GID, Xattrs: began["/etc/private"].Xattrs}, now["/etc/private"])
	assert.Equal(t, fs.ModeDir|0o700, now["/etc/conf.d"].Mode)
	assert.Empty(t, drift(n.refresh()))

	n.apply(`files: {/etc/private: {content: original}, /etc/conf.d/stray: {content: original}}`)
	assert.Equal(t, began, n.tree())
	n.remove(began)
}

func TestUnknownOwnerIsRefused(t *testing.T) {
	assert.Contains(t, newNode(t).fail(`files: {/etc/a: {content: a, owner: no-such-user}}`, handler.ReasonInvalidConfig), "create it first")
}

func TestLinkIsReplacedAndPutBack(t *testing.T) {
	n := newNode(t).populate()
	began := n.tree()
	n.apply(`files: {/etc/link: {content: new}, /etc/private: {symlink: /usr/share/elsewhere}}`)
	assert.Equal(t, "original", n.read("/etc/twin"))
	assert.Equal(t, fs.FileMode(0o644), n.tree()["/etc/link"].Mode)
	assert.Equal(t, "/usr/share/elsewhere", n.tree()["/etc/private"].Content)
	n.remove(began)
}

func TestHardLinkIsReportedAndJoinedAgain(t *testing.T) {
	for _, first := range []string{`{}`, `files: {/etc/shared: {content: original}}`} {
		n := newNode(t).populate()
		began := n.tree()
		n.apply(first)
		n.fail(`files: {/etc/shared: {content: bad}}`, unwell)
		assert.Contains(t, n.apply(`files: {/etc/shared: {content: one}}`).Message, "file:/etc/shared had other hard links")
		assert.Equal(t, "original", n.read("/etc/twin"))
		assert.Empty(t, n.apply(`files: {/etc/shared: {content: two}}`).Message)
		n.remove(began)
	}
}

func TestAgentsOwnLinksAreNotReported(t *testing.T) {
	n := newNode(t).populate()
	n.apply(`files: {/etc/a: {content: a}}`)
	n.fail(`files: {/etc/private: {content: bad}}`, unwell)
	assert.Empty(t, n.apply(`files: {/etc/private: {content: good}}`).Message)
}

func TestEditInPlaceDoesNotReachTheOriginal(t *testing.T) {
	n := newNode(t).populate()
	began := n.tree()
	n.apply(`files: {/etc/private: {content: original}}`)
	n.fail(`files: {/etc/private: {content: bad}}`, unwell)
	n.write("/etc/private", "edited", 0o600)
	n.remove(began)
}

func TestOriginalIsRecordedOnce(t *testing.T) {
	n := newNode(t).populate()
	began := n.tree()
	for _, file := range []string{`{content: one}`, `{absent: true}`, `{symlink: a}`, `{content: two, mode: "0444"}`} {
		n.start().apply(`{files: {/etc/private: ` + file + `}, sysctls: {net.ipv4.ip_forward: 1}}`)
	}
	n.remove(began)
}

func TestOriginalThatCannotBePutBackIsNotLost(t *testing.T) {
	for name, obstruct := range map[string]func(*node){
		"its directory has become a symbolic link": func(n *node) {
			require.NoError(t, os.Rename(n.path("/etc/app"), n.path("/etc/moved")))
			n.symlink("/etc/app", "moved")
		},
		"it is not empty": func(n *node) {
			n.delete("/etc/app/conf")
			n.write("/etc/app/conf/theirs", "mine", 0o644)
		},
	} {
		for _, next := range []string{removed, `files: {/etc/a: {content: a}}`} {
			n := newNode(t)
			n.write("/etc/app/conf", "original", 0o644)
			n.apply(`files: {/etc/app/conf: {content: new}}`)
			obstruct(n)
			message := n.apply(next).Message
			n.apply(removed)

			_, saved, found := strings.Cut(message, name+" (its original is in ")
			require.True(t, found, message)
			content, err := os.ReadFile(strings.TrimSuffix(saved, ")"))
			require.NoError(t, err)
			assert.Equal(t, "original", string(content))
		}
	}
}

func TestPrunedTreeIsPutBack(t *testing.T) {
	n := newNode(t).populate()
	n.link("/etc/conf.d/sub/third", "/etc/shared")
	n.setXattr("/etc/conf.d/sub", "user.note", []byte("kept"))
	n.setXattr("/etc/conf.d", defaultACL, acl)
	n.write("/etc/conf.d/spared/stray", "original", 0o644)
	require.NoError(t, unix.Mkfifo(n.path("/etc/conf.d/pipe"), 0o600))
	began := n.tree()

	const config = `{directories: {/etc/conf.d: {prune: true}, /etc/conf.d/spared: {}}, files: {/etc/conf.d/new/named: {content: new}}}`
	n.fail(config, unwell)
	assert.Empty(t, n.apply(config).Message)
	assert.Equal(t, []string{"new", "pipe", "spared"}, n.list("/etc/conf.d"))
	assert.Equal(t, []string{"stray"}, n.list("/etc/conf.d/spared"))
	assert.Contains(t, n.tree()["/etc/conf.d/new/named"].Xattrs, accessACL, "a new file inherits from its directory")
	assert.Empty(t, drift(n.refresh()))
	n.fail(removed, unwell)
	n.remove(began)
}

func (n *node) list(dir string) (names []string) {
	entries, err := os.ReadDir(n.path(dir))
	require.NoError(n.t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestLaterStrayIsPrunedAndNotLost(t *testing.T) {
	const observe, enforce = `{observe: true, directories: {/etc/conf.d: {prune: true}}}`, `directories: {/etc/conf.d: {prune: true}}`
	for _, end := range []string{removed, observe} {
		n := newNode(t).populate()
		n.apply(observe)
		n.apply(enforce)
		n.write("/etc/conf.d/later", "mine", 0o644)
		assert.EqualValues(t, 1, n.refresh().Repairs)
		assert.Empty(t, n.list("/etc/conf.d"))
		n.apply(end)
		assert.Equal(t, []string{"dangling", "later", "stray", "sub"}, n.list("/etc/conf.d"))
	}
}

func TestCreatedDirectoryGoesWithItsLastFile(t *testing.T) {
	n := newNode(t)
	began := n.tree()
	n.apply(`files: {/etc/a/b/one: {content: a}, /etc/a/two: {content: a}}`)
	n.apply(`files: {/etc/a/two: {content: a}}`)
	assert.Equal(t, []string{"two"}, n.list("/etc/a"))
	assert.Empty(t, n.apply(`files: {/etc/a/two: {absent: true}}`).Message)
	assert.Equal(t, began, n.tree())

	n.apply(`files: {/etc/a/two: {content: a}}`)
	n.write("/etc/a/theirs", "mine", 0o644)
	assert.Contains(t, n.apply(removed).Message, "directory:/etc/a stays, because it is not empty")
	assert.Equal(t, []string{"theirs"}, n.list("/etc/a"))
}

func TestFileAndDirectoryTakeEachOthersPlace(t *testing.T) {
	configs := []string{`files: {/etc/x: {content: a}}`, `files: {/etc/x/stray: {content: b}}`, `files: {/etc/x: {symlink: conf.d}}`, `files: {/etc/x: {absent: true}}`}
	for _, from := range configs {
		for _, to := range configs {
			if from != to {
				n := newNode(t).populate()
				began := n.tree()
				n.apply(from)
				n.fail(to, unwell)
				n.apply(to)
				assert.Empty(t, drift(n.refresh()))
				assert.Equal(t, "original", n.read("/etc/conf.d/stray"))
				n.remove(began)
			}
		}
	}
}

func TestNodesOwnFileBecomesADirectoryOnlyInTwoSteps(t *testing.T) {
	n := newNode(t).populate()
	began := n.tree()
	assert.Contains(t, n.fail(`files: {/etc/conf.d: {absent: true}}`, handler.ReasonApplyFailed), "not a regular file but a directory")
	assert.Contains(t, n.fail(`directories: {/etc/private: {}}`, handler.ReasonApplyFailed), "remove it in an earlier change")
	n.fail(`files: {/etc/private/a: {content: a}}`, handler.ReasonApplyFailed)
	n.apply(`files: {/etc/private: {absent: true}}`)
	n.fail(`files: {/etc/private/a: {content: a}}`, unwell)
	n.apply(`files: {/etc/private/a: {content: a}}`)
	n.remove(began)
}

func TestSysctlsHoldFromBootAndArePutBack(t *testing.T) {
	n := newNode(t)
	began := n.tree()
	n.apply(`sysctls: {net.ipv4.ip_forward: {value: 1, ` + logs("forward") + `}, net.ipv4.tcp_rmem: {value: "4096  0x20000 6291456", ` + logs("rmem") + `}}`)
	assert.Equal(t, "1\n", n.read("/proc/sys/net/ipv4/ip_forward"))
	assert.Contains(t, n.read("/etc/sysctl.d/zz-nodeconfig-host.conf"), "net.ipv4.ip_forward = 1\n")
	assert.Equal(t, []string{"forward"}, n.journal(), "the other one has the same meaning")
	assert.Contains(t, n.fail(`sysctls: {net.ipv4.ip_forward: 2, net.ipv4.typo: 1}`, handler.ReasonApplyFailed), "the kernel has no such parameter")
	n.remove(began)
}

func TestModulesAreOnlyComparedUnderAnotherRoot(t *testing.T) {
	n := newNode(t)
	n.write("/sys/module/kvm_intel/parameters/nested", "Y\n", 0o644)
	began := n.tree()
	n.fail(`modules: {br_netfilter: {}}`, handler.ReasonUnsupported)
	n.apply(`modules: {kvm-intel: {options: {nested: 1}}, nouveau: {blocked: true}}`)
	assert.Contains(t, n.read("/etc/modules-load.d/nodeconfig-host.conf"), "kvm_intel\n")
	assert.Contains(t, n.read("/etc/modprobe.d/nodeconfig-host.conf"), "options kvm_intel nested=1\nblacklist nouveau\n")
	n.remove(began)
}

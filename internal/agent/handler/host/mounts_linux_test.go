package host

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"nodeconfig.dev/nodeconfig/internal/agent/handler"
)

const namespaceVariable = "NODECONFIG_TEST_MOUNTS"

// lacks ends a test that needs a kernel feature. That is a failure in CI.
func lacks(t *testing.T, feature string, err error) {
	if os.Getenv("CI") == "true" {
		t.Fatalf("this kernel does not allow %s: %v", feature, err)
	}
	t.Skipf("this kernel does not allow %s: %v", feature, err)
}

// withMounts runs the test again in a user and mount namespace of its own.
func withMounts(t *testing.T, test func()) {
	if os.Getenv(namespaceVariable) != "" {
		test()
		return
	}
	again := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$", "-test.v")
	again.Env = append(os.Environ(), namespaceVariable+"=1")
	again.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER, Unshareflags: syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := again.CombinedOutput()
	if again.Process == nil {
		lacks(t, "a user namespace", err)
	}
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "--- PASS: "+t.Name())
}

func mount(t *testing.T, source, target, kind string, flags uintptr, options string) {
	require.NoError(t, unix.Mount(source, target, kind, flags, options))
	t.Cleanup(func() { _ = unix.Unmount(target, unix.MNT_DETACH) })
}

func mountSmallDisk(t *testing.T, dir string) {
	require.NoError(t, os.MkdirAll(dir, 0o755))
	mount(t, "none", dir, "tmpfs", 0, "size=512k,mode=755")
}

// fill leaves no space on the disk that has dir, until free is called.
func fill(t *testing.T, dir string) (free func()) {
	file, err := os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, 0o600)
	require.NoError(t, err)
	_, err = file.Write(make([]byte, 1<<20))
	assert.ErrorIs(t, err, syscall.ENOSPC)
	return func() { require.NoError(t, file.Close()) }
}

func TestFileThatIsAMountPointIsRefusedWithTheRemedy(t *testing.T) {
	withMounts(t, func() {
		n := newNode(t)
		n.write("/srv/source", "original", 0o644)
		n.write("/etc/mounted", "", 0o644)
		mount(t, n.path("/srv/source"), n.path("/etc/mounted"), "", unix.MS_BIND, "")
		began := n.tree()
		const changes = `files: {/etc/a: {content: a}, /etc/mounted: {content: new}}`
		assert.Contains(t, n.fail(changes, handler.ReasonApplyFailed), "it is a mount point, which cannot be replaced; mount its directory instead")
		n.remove(began)

		n.apply(`files: {/etc/mounted: {content: original}}`)
		n.write("/srv/source", "edited", 0o644)
		assert.Contains(t, drift(n.refresh())["file:/etc/mounted"], "mount point")
		assert.Contains(t, n.apply(removed).Message, "is not put back, because it is a mount point")

		require.NoError(t, unix.Unmount(n.path("/etc/mounted"), 0))
		n.apply(changes)
	})
}

func TestPruneLeavesAFileThatIsAMountPoint(t *testing.T) {
	withMounts(t, func() {
		n := newNode(t)
		n.write("/srv/source", "original", 0o644)
		n.write("/etc/d/mounted", "", 0o644)
		n.write("/etc/d/stray", "original", 0o644)
		mount(t, n.path("/srv/source"), n.path("/etc/d/mounted"), "", unix.MS_BIND, "")
		began := n.tree()
		n.apply(`directories: {/etc/d: {prune: true}}`)
		assert.Equal(t, []string{"mounted"}, n.list("/etc/d"))
		n.remove(began)
	})
}

func TestFilesOnAnotherMountThanTheState(t *testing.T) {
	withMounts(t, func() {
		n := newNode(t)
		mountSmallDisk(t, n.path("/etc/disk"))
		n.mkdir("/etc/bound", 0o755)
		mount(t, n.path("/etc/bound"), n.path("/etc/bound"), "", unix.MS_BIND, "")
		for _, dir := range []string{"/etc/disk", "/etc/bound"} {
			n.write(dir+"/net.d/a", "original", 0o640)
			n.write(dir+"/net.d/stray", "original", 0o600)
			began := n.tree()
			config := func(content string) string {
				return `{directories: {` + dir + `: {prune: true}}, files: {` + dir + `/net.d/a: {content: ` + content + `}}}`
			}
			n.fail(config("bad"), unwell)
			n.apply(config("one"))
			n.apply(config("two"))
			n.fail(config("bad"), unwell)
			assert.Equal(t, []string{"a"}, n.list(dir+"/net.d"))
			assert.Empty(t, drift(n.refresh()))
			n.remove(began)
		}
	})
}

func TestRollbackNeedsNoSpace(t *testing.T) {
	const bad = `{files: {/etc/a: {content: bad}, /etc/new/b: {content: bad}, /etc/gone: {absent: true}}, directories: {/etc/d: {prune: true}}}`
	withMounts(t, func() {
		for _, disks := range [][]string{{""}, {"root/etc", "state"}} {
			for _, good := range []string{removed, `files: {/etc/a: {content: good}, /etc/gone: {content: good}, /etc/leaves: {content: good}, /etc/same: {content: original}}`} {
				dir := t.TempDir()
				for _, disk := range disks {
					mountSmallDisk(t, filepath.Join(dir, disk))
				}
				n := emptyNode(t, dir).start()
				for _, name := range []string{"a", "gone", "leaves", "same", "d/stray"} {
					n.write("/etc/"+name, "original", 0o640)
				}
				began := n.tree()
				n.apply(good)

				var frees []func()
				n.duringCheck = func() {
					for _, disk := range disks {
						frees = append(frees, fill(t, filepath.Join(dir, disk)))
					}
					n.duringCheck = nil
				}
				n.fail(bad, unwell)
				require.NotEmpty(t, frees)
				for _, free := range frees {
					free()
				}
				n.refresh()
				n.start().remove(began)
			}
		}
	})
}

func TestChangeThatDoesNotFitTouchesNothingAndFreesItsSpace(t *testing.T) {
	withMounts(t, func() {
		n := newNode(t)
		mountSmallDisk(t, n.path("/etc"))
		n.apply(`files: {/etc/a: {content: a}, /etc/b: {content: b}}`)
		large := strings.Repeat("x", 300<<10)
		assert.Contains(t, n.fail(`files: {/etc/a: {content: `+large+`}, /etc/b: {content: `+large+`}}`, handler.ReasonApplyFailed), "no space left")
		require.NoError(t, os.WriteFile(n.path("/etc/other"), []byte(large), 0o600))
	})
}

package host

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/agent/check"
	"nodeconfig.dev/nodeconfig/internal/agent/cluster"
	"nodeconfig.dev/nodeconfig/internal/agent/component"
	"nodeconfig.dev/nodeconfig/internal/agent/engine"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/resource/fsentry"
	"nodeconfig.dev/nodeconfig/internal/agent/settings"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

// removed stands for no config.
const removed = "removed"

// agent is the real runner and handler of one component. Its exported fields are
// all that another process needs to run it.
type agent struct {
	// Dir has the directories root and state, and whatever commands record.
	Dir, StateDir, Name, BootID string
	Allow                       settings.Allow
	ReportOnly                  bool
	// Secret, if set, is the value of the secret "password".
	Secret string
	// Config is what the server wants, in YAML. With Sick, it fails a health check.
	Config string
	Sick   bool

	owners  *engine.Owners
	dir     *state.Dir
	handler *Handler
	log     strings.Builder
	// duringCheck, if set, runs when the config is checked.
	duringCheck func()
}

func (a *agent) open() (err error) {
	a.dir, err = state.Open(a.StateDir, a.Name)
	if err == nil {
		spec := settings.HostHandler{Root: filepath.Join(a.Dir, "root"), Allow: a.Allow, Timeout: settings.Duration(time.Minute)}
		a.handler, err = New(spec, a.dir, a.owners)
	}
	return err
}

func (a *agent) hash() string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(a.Config+a.Secret)))
}

// step recovers, and then lets the runner take one step. With no Config, it only recovers.
func (a *agent) step(ctx context.Context) (report v1alpha1.ComponentStatus, err error) {
	want := v1alpha1.Component{Name: a.Name, Hash: a.hash(), State: v1alpha1.ComponentAbsent}
	if a.Config != removed {
		want.State, want.Config = v1alpha1.ComponentPresent, &runtime.RawExtension{}
		want.Config.Raw, err = yaml.YAMLToJSON([]byte(strings.NewReplacer("\t", " ", "$DIR", a.Dir).Replace(a.Config)))
	}
	if err != nil {
		return report, err
	}
	if a.Secret != "" {
		want.Secrets = map[string]string{"password": a.hash()}
	}
	view := cluster.View{Synced: true, NodeConfig: &v1alpha1.NodeConfig{Spec: v1alpha1.NodeConfigSpec{Components: []v1alpha1.Component{want}}}}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	recovered := false
	runner := component.New(component.Options{
		Name: a.Name, NodeName: "node", BootID: a.BootID, Handler: a.handler, Kind: "host", Fingerprint: "host", Store: a.dir,
		ReportDrift: true, RepairDrift: !a.ReportOnly, ApplyOnBoot: true, SoakInterval: time.Hour, RefreshInterval: time.Hour,
		Turn: component.NewTurn(), Rebooter: &component.Rebooter{}, Log: slog.New(slog.NewTextHandler(&a.log, nil)),
		// Only this kind of check also follows a removal.
		Checks: []check.Check{{Name: "health", APIServer: true, Probe: a.probe}},
		View:   func() (cluster.View, <-chan struct{}) { return view, nil },
		Secret: func(context.Context, string) ([]byte, error) { return []byte(a.Secret), nil },
		Report: func(latest v1alpha1.ComponentStatus) {
			report = latest
			if recovered {
				cancel()
			}
		},
	})
	runner.Recover(ctx)
	recovered = true
	if a.Config != "" {
		runner.Run(ctx)
	}
	return report, nil
}

func (a *agent) probe(_ context.Context, request handler.Request) error {
	if request.Hash == a.hash() && a.duringCheck != nil {
		a.duringCheck()
	}
	if request.Hash == a.hash() && a.Sick {
		return errors.New("the node is unwell")
	}
	return nil
}

// testingT is what tests, benchmarks and rapid have in common.
type testingT interface {
	require.TestingT
	Helper()
	Cleanup(func())
	Context() context.Context
}

// node is a directory that stands for a machine, and an agent on it.
type node struct {
	*agent
	t testingT
	// seesWork makes tree include the agent's private directories on other mounts.
	seesWork bool
}

func newNode(t *testing.T) *node { return emptyNode(t, t.TempDir()).start() }

func emptyNode(t testingT, dir string) *node {
	all := []string{"*"}
	n := &node{t: t, agent: &agent{
		Dir: dir, StateDir: filepath.Join(dir, "state"), Name: "host", BootID: "first", owners: &engine.Owners{},
		Allow: settings.Allow{Paths: []string{"/etc/**"}, Sysctls: all, Modules: all, Units: all, Programs: []string{"/bin/sh"}},
	}}
	n.mkdir("/etc", 0o755)
	n.write("/proc/sys/net/ipv4/ip_forward", "0\n", 0o644)
	n.write("/proc/sys/net/ipv4/tcp_rmem", "4096\t131072\t6291456\n", 0o644)
	t.Cleanup(n.stop)
	return n
}

// start starts the agent, or starts it again.
func (n *node) start() *node {
	n.stop()
	require.NoError(n.t, n.open())
	return n
}

func (n *node) stop() {
	if n.dir != nil {
		require.NoError(n.t, n.dir.Close())
		n.dir = nil
	}
}

// beside returns another component of the same agent.
func (n *node) beside(name string) *node {
	other := &node{t: n.t, agent: &agent{Dir: n.Dir, StateDir: n.StateDir, Name: name, BootID: n.BootID, Allow: n.Allow, owners: n.owners}}
	n.t.Cleanup(other.stop)
	return other.start()
}

func (n *node) try(config string) v1alpha1.ComponentStatus {
	n.t.Helper()
	n.Config = config
	report, err := n.step(n.t.Context())
	require.NoError(n.t, err)
	return report
}

func (n *node) apply(config string) v1alpha1.ComponentStatus {
	n.t.Helper()
	report := n.try(config)
	require.Equal(n.t, v1alpha1.ResultApplied, report.Result, report.Message)
	require.Equal(n.t, n.hash(), report.AppliedHash)
	return report
}

// refresh compares the node with its config, and repairs it.
func (n *node) refresh() v1alpha1.ComponentStatus {
	n.t.Helper()
	return n.apply(n.Config)
}

// fail requires that config fails, and that the node ends as it was. It returns the message.
func (n *node) fail(config, reason string) string {
	n.t.Helper()
	before, good := n.tree(), n.Config
	n.Sick = reason == handler.ReasonHealthCheckFailed
	report := n.try(config)
	n.Config, n.Sick = good, false
	require.Equal(n.t, reason, report.Reason, report.Message)
	require.NotContains(n.t, report.Message, "could not be restored")
	require.Equal(n.t, before.unlinked(), n.tree().unlinked())
	return report.Message
}

// remove requires that the node ends as it began, and that the agent keeps no copies.
func (n *node) remove(began tree) {
	n.t.Helper()
	n.apply(removed)
	n.seesWork = true
	defer func() { n.seesWork = false }()
	require.Equal(n.t, began, n.tree())
	require.True(n.t, n.handler.engine.Empty())
	for _, name := range []string{"originals", "work"} {
		left, _ := os.ReadDir(n.dir.Path(name))
		require.Empty(n.t, left, name)
	}
}

// logs returns an onChange that adds name to the journal.
func logs(name string) string {
	return `onChange: {run: [/bin/sh, -c, "echo ` + name + ` >> $DIR/journal"]}`
}

// journal returns the actions since the last call.
func (n *node) journal() []string {
	path := filepath.Join(n.Dir, "journal")
	data, _ := os.ReadFile(path)
	require.NoError(n.t, os.RemoveAll(path))
	return strings.Fields(string(data))
}

func drift(report v1alpha1.ComponentStatus) map[string]string {
	messages := map[string]string{}
	for _, difference := range report.Differences() {
		messages[difference.Resource] = difference.Message
	}
	return messages
}

func (n *node) path(name string) string { return filepath.Join(n.Dir, "root", name) }

func (n *node) mkdir(name string, mode fs.FileMode) {
	require.NoError(n.t, errors.Join(os.MkdirAll(n.path(name), 0o755), os.Chmod(n.path(name), mode)))
}

// write changes a file in place, if it exists.
func (n *node) write(name, content string, mode fs.FileMode) {
	path := n.path(name)
	require.NoError(n.t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), mode), os.Chmod(path, mode)))
}

func (n *node) read(name string) string {
	n.t.Helper()
	data, err := os.ReadFile(n.path(name))
	require.NoError(n.t, err)
	return string(data)
}

func (n *node) symlink(name, target string) { require.NoError(n.t, os.Symlink(target, n.path(name))) }
func (n *node) link(name, to string)        { require.NoError(n.t, os.Link(n.path(to), n.path(name))) }
func (n *node) delete(name string)          { require.NoError(n.t, os.RemoveAll(n.path(name))) }

func (n *node) setXattr(name, attribute string, value []byte) {
	require.NoError(n.t, unix.Lsetxattr(n.path(name), attribute, value, 0), "the temporary directory needs extended attributes and ACLs")
}

// otherID is a user and a group that the test may give its files to.
func otherID() (uid, gid int) {
	if os.Geteuid() == 0 {
		return 1234, 5678
	}
	return os.Geteuid(), os.Getegid()
}

// tree has everything below the root, by the name that a config would use.
type tree map[string]item

type item struct {
	Mode fs.FileMode
	// Content is the target of a link.
	Content  string
	UID, GID uint32
	Xattrs   string
	// SameAs is the first name of a file that has several.
	SameAs string
}

func (n *node) tree() tree {
	all, names := tree{}, map[[2]uint64]string{}
	require.NoError(n.t, filepath.Walk(n.path(""), func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		if path == n.StateDir || strings.HasPrefix(info.Name(), fsentry.WorkPrefix) && !n.seesWork {
			return fs.SkipDir
		}
		name, stat := strings.TrimPrefix(path, n.path("")), info.Sys().(*syscall.Stat_t)
		inode := [2]uint64{stat.Dev, stat.Ino}
		found := item{Mode: info.Mode(), UID: stat.Uid, GID: stat.Gid, Xattrs: xattrsOf(path), SameAs: names[inode]}
		switch {
		case info.Mode().IsRegular():
			found.Content = n.read(name)
		case info.Mode()&fs.ModeSymlink != 0:
			found.Content, err = os.Readlink(path)
		}
		if found.SameAs == "" {
			names[inode] = name
		}
		all[name] = found
		return err
	}))
	return all
}

// unlinked leaves out which files are hard links of each other.
func (all tree) unlinked() tree {
	result := tree{}
	for name, found := range all {
		found.SameAs = ""
		result[name] = found
	}
	return result
}

func xattrsOf(path string) (text string) {
	buffer := make([]byte, 256)
	for _, name := range []string{"user.note", accessACL, defaultACL} {
		if size, err := unix.Lgetxattr(path, name, buffer); err == nil {
			text += fmt.Sprintf("%s=%x ", name, buffer[:size])
		}
	}
	return text
}

const accessACL, defaultACL = "system.posix_acl_access", "system.posix_acl_default"

// acl is user::rwx, user:4321:---, group::r-x, mask::r-x and other::r-x in the kernel's format.
var acl = []byte("\x02\x00\x00\x00" + "\x01\x00\x07\x00\xff\xff\xff\xff" + "\x02\x00\x00\x00\xe1\x10\x00\x00" +
	"\x04\x00\x05\x00\xff\xff\xff\xff" + "\x10\x00\x05\x00\xff\xff\xff\xff" + "\x20\x00\x05\x00\xff\xff\xff\xff")

// populate gives the node one of each thing that a config can meet.
func (n *node) populate() *node {
	n.write("/etc/private", "original", 0o600)
	n.setXattr("/etc/private", "user.note", []byte("kept"))
	uid, gid := otherID()
	require.NoError(n.t, os.Chown(n.path("/etc/private"), uid, gid))
	n.write("/etc/shared", "original", 0o644)
	n.link("/etc/twin", "/etc/shared")
	n.symlink("/etc/link", "twin")
	n.write("/etc/conf.d/stray", "original", 0o640)
	n.write("/etc/conf.d/sub/stray", "original", 0o644)
	n.mkdir("/etc/conf.d/sub", 0o750)
	n.symlink("/etc/conf.d/dangling", "nowhere")
	return n
}

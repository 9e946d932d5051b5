package host

import (
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"nodeconfig.dev/nodeconfig/internal/agent/handler"
)

// design is a config in a form that the model can read.
type design struct {
	Files map[string]fileDesign
	// Directory is "", "named" or "pruned", for /etc/conf.d.
	Directory string
	// Forward is the value of net.ipv4.ip_forward, or "".
	Forward string
	// Nonce gives each design a hash of its own.
	Nonce int
}

type fileDesign struct {
	Content string `json:"content,omitempty"`
	Symlink string `json:"symlink,omitempty"`
	Absent  bool   `json:"absent,omitempty"`
	Mode    string `json:"mode,omitempty"`
	Observe bool   `json:"observe,omitempty"`

	Validate []string            `json:"validate,omitempty"`
	OnChange map[string][]string `json:"onChange,omitempty"`
}

var designedPaths = []string{
	"/etc/private", "/etc/shared", "/etc/link", "/etc/new", "/etc/x", "/etc/x/y/z", "/etc/conf.d/stray", "/etc/conf.d/sub/stray", "/etc/conf.d/deep/new",
}

const forwardPath = "/proc/sys/net/ipv4/ip_forward"

var designs = rapid.Custom(func(t *rapid.T) design {
	d := design{
		Directory: rapid.SampledFrom([]string{"", "named", "pruned"}).Draw(t, "directory"),
		Forward:   rapid.SampledFrom([]string{"", "0", "1"}).Draw(t, "forward"),
		Files: rapid.MapOf(rapid.SampledFrom(designedPaths), rapid.SampledFrom([]fileDesign{
			{Content: "one"}, {Content: "two"}, {Content: "original"}, {Content: "one", Mode: "0444"}, {Content: "original", Mode: "0700"},
			{Symlink: "conf.d"}, {Symlink: "twin"}, {Absent: true},
		})).Draw(t, "files"),
	}
	if _, below := d.Files["/etc/x/y/z"]; below {
		delete(d.Files, "/etc/x")
	}
	return d
})

// config gives each file the commands that dress returns.
func (d design) config(dress func(name string, file *fileDesign)) string {
	files := map[string]fileDesign{}
	for name, file := range d.Files {
		dress(name, &file)
		files[name] = file
	}
	config := map[string]any{"files": files}
	if d.Directory != "" {
		config["directories"] = map[string]any{"/etc/conf.d": map[string]bool{"prune": d.Directory == "pruned"}}
	}
	if d.Forward != "" {
		config["sysctls"] = map[string]string{"net.ipv4.ip_forward": d.Forward}
	}
	text, _ := json.Marshal(config) // It has only text and booleans.
	return fmt.Sprintf("%s # %d", text, d.Nonce)
}

// on is the model: what a node has depends only on its own files and on the design.
func (d design) on(own tree) tree {
	want, named := maps.Clone(own), map[string]bool{"/etc/conf.d": true}
	fresh := func(mode fs.FileMode, content string) item {
		return item{Mode: mode, Content: content, UID: own[""].UID, GID: own[""].GID}
	}
	files := maps.Clone(d.Files)
	if d.Forward != "" {
		files[forwardPath] = fileDesign{Content: d.Forward + "\n"}
		files["/etc/sysctl.d/zz-nodeconfig-host.conf"] = fileDesign{
			Content: "# Managed by nodeconfig. Change the ClusterConfig, not this file.\nnet.ipv4.ip_forward = " + d.Forward + "\n",
		}
	}
	for name, file := range files {
		for at := name; at != "/"; at = path.Dir(at) {
			named[at] = true
			if _, exists := want[at]; !exists && at != name && !file.Absent && !file.Observe {
				want[at] = fresh(fs.ModeDir|0o755, "")
			}
		}
		found, exists := own[name]
		switch {
		case file.Observe:
		case file.Absent:
			delete(want, name)
		case file.Symlink != "":
			want[name] = fresh(fs.ModeSymlink|0o777, file.Symlink)
		default:
			if !exists || !found.Mode.IsRegular() {
				found = fresh(0o644, "")
			}
			if bits, err := strconv.ParseUint(file.Mode, 8, 9); err == nil {
				found.Mode = fs.FileMode(bits)
			}
			found.Content = file.Content
			want[name] = found
		}
	}
	maps.DeleteFunc(want, func(name string, _ item) bool {
		return d.Directory == "pruned" && strings.HasPrefix(name, "/etc/conf.d/") && !named[name]
	})
	return want.unlinked()
}

// enforces reports whether the design decides what is at a path.
func (d design) enforces(name string) bool {
	file, named := d.Files[name]
	return named && !file.Observe || !named && d.Directory == "pruned" && strings.HasPrefix(name, "/etc/conf.d/")
}

// inMemory returns a directory in which a sync is quick, if the machine has one.
func inMemory(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "nodeconfig-test-")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	if unix.Setxattr(dir, "user.note", []byte("probe"), 0) != nil {
		return t.TempDir()
	}
	return dir
}

func TestRandomHistoriesMatchTheModel(t *testing.T) {
	if steps := flag.Lookup("rapid.steps"); steps.Value.String() == steps.DefValue {
		require.NoError(t, steps.Value.Set("8"))
	}
	dir := filepath.Join(inMemory(t), "node")
	rapid.Check(t, func(t *rapid.T) {
		require.NoError(t, os.RemoveAll(dir))
		n := emptyNode(t, dir).populate().start()
		own, current, nonce := n.tree(), design{}, 0
		journaled := func(name string, file *fileDesign) {
			file.OnChange = map[string][]string{"run": {"/bin/sh", "-c", "echo " + name + " >> $DIR/journal"}}
		}
		draw := func(t *rapid.T) design {
			next := designs.Draw(t, "design")
			nonce++
			next.Nonce = nonce
			return next
		}
		n.apply(current.config(journaled))
		t.Repeat(map[string]func(*rapid.T){
			"apply": func(t *rapid.T) {
				next := draw(t)
				for _, name := range designedPaths[:4] {
					if file, named := next.Files[name]; named && !current.enforces(name) {
						file.Observe = rapid.IntRange(0, 3).Draw(t, "observe") == 3
						next.Files[name] = file
					}
				}
				before, after := current.on(own), next.on(own)
				n.apply(next.config(journaled))
				actions := n.journal()
				for _, name := range designedPaths {
					_, was := current.Files[name]
					_, is := next.Files[name]
					count := len(slices.DeleteFunc(slices.Clone(actions), func(action string) bool { return action != name }))
					switch {
					case before[name].Mode.IsDir() || after[name].Mode.IsDir() || name == "/etc/shared":
						// Making a directory and joining a hard link are changes that the model does not judge.
						require.LessOrEqual(t, count, 1, name)
					case before[name] != after[name] && (was || is):
						require.Equal(t, 1, count, name)
					default:
						require.Zero(t, count, name)
					}
				}
				current = next
			},
			"fail": func(t *rapid.T) {
				next := draw(t)
				reason := rapid.SampledFrom([]string{unwell, handler.ReasonReloadFailed, handler.ReasonValidationFailed, handler.ReasonApplyFailed}).Draw(t, "reason")
				observes := rapid.SampledFrom(append([]string{""}, designedPaths[:4]...)).Draw(t, "observes")
				next.Files["/etc/y"] = fileDesign{Content: "bad"}
				config := next.config(func(name string, file *fileDesign) {
					file.Observe = name == observes
					switch fails := []string{"/bin/sh", "-c", "exit 1"}; {
					case name == "/etc/y" && reason == handler.ReasonReloadFailed:
						file.OnChange = map[string][]string{"run": fails}
					case name == "/etc/y" && reason == handler.ReasonValidationFailed:
						file.Validate = fails
					}
				})
				if reason == handler.ReasonApplyFailed {
					config = `{files: {/etc/new: {content: bad}}, sysctls: {net.ipv4.ip_forward: 2, net.ipv4.typo: 1}}`
				}
				n.fail(config, reason)
				n.journal()
			},
			"edit": func(t *rapid.T) {
				name := rapid.SampledFrom([]string{"/etc/private", "/etc/new", "/etc/conf.d/stray"}).Draw(t, "path")
				found, exists := n.tree()[name]
				switch {
				case current.enforces(name) && rapid.Bool().Draw(t, "delete"):
					n.delete(name)
				case !exists || !found.Mode.IsRegular():
					t.Skip()
				default:
					require.NoError(t, os.Chmod(n.path(name), 0o600))
					n.write(name, "edited", found.Mode)
					if !current.enforces(name) {
						own[name] = n.tree()[name]
					}
				}
				n.refresh()
				n.journal()
			},
			"reboot": func(t *rapid.T) {
				n.BootID += "x"
				n.start().refresh()
				require.Empty(t, n.journal())
			},
			"": func(t *rapid.T) { require.Equal(t, current.on(own), n.tree().unlinked()) },
		})
		n.remove(own)
	})
}

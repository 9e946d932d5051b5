package host

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
	"nodeconfig.dev/nodeconfig/internal/agent/process"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

var killSeed = flag.Uint64("kill-seed", 1, "the seed of TestKillAtEveryStepEndsOnOneConfig")

// agentVariable has an agent in JSON. The test binary then runs one step of it, and no test.
const agentVariable = "NODECONFIG_TEST_AGENT"

// During init the goroutine is on the first thread, which is the one that is traced.
func init() {
	if os.Getenv(agentVariable) != "" {
		runtime.LockOSThread()
	}
}

func TestMain(m *testing.M) {
	text := os.Getenv(agentVariable)
	if text == "" {
		os.Exit(m.Run())
	}
	a := &agent{owners: &engine.Owners{}}
	err := json.Unmarshal([]byte(text), a)
	if err == nil {
		err = a.open()
	}
	if err == nil {
		process.KillOrphan(a.dir.Path(state.PIDFile))
		_, err = a.step(context.Background())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// killAfter runs the agent in a process of its own, and kills that as soon as it has
// made so many changes to files. It reports whether there were so many.
func (n *node) killAfter(t *testing.T, changes int) bool {
	n.stop()
	text, err := json.Marshal(n.agent)
	require.NoError(t, err)
	// The agent's commands inherit the pipe, so it ends when the last of them has.
	output, input, err := os.Pipe()
	require.NoError(t, err)
	defer func() { _ = output.Close() }()
	killed, err := runAndKill(&os.ProcAttr{Env: append(os.Environ(), agentVariable+"="+string(text)), Files: []*os.File{nil, input, input, input}}, n.Dir, changes)
	require.NoError(t, input.Close())
	if errors.Is(err, errNotTraced) {
		lacks(t, "ptrace", err)
	}
	printed, readErr := io.ReadAll(output)
	require.NoError(t, errors.Join(err, readErr), "%s", printed)
	return killed
}

// transition is a change from one config to another.
type transition struct {
	from, to string
	sick     bool
}

// A service reads these files when its action runs.
var served = []string{"/etc/private", "/etc/new"}

func withService(name string, file *fileDesign) {
	if !slices.Contains(served, name) {
		return
	}
	file.OnChange = map[string][]string{"run": {"/bin/sh", "-c", `cat $DIR/root/etc/private $DIR/root/etc/new > $DIR/loaded; true`}}
	if file.Content != "" {
		file.Validate = []string{"/bin/sh", "-c", `read -r text < "$0"; test "$text" != invalid && echo "${0##*/}=$text" >> $DIR/validated`, "{file}"}
	}
}

func TestKillAtEveryStepEndsOnOneConfig(t *testing.T) {
	first := design{Forward: "1", Files: map[string]fileDesign{
		"/etc/private": {Content: "one"}, "/etc/link": {Content: "one"}, "/etc/x/y/z": {Content: "one"},
	}}
	second := design{Directory: "pruned", Files: map[string]fileDesign{
		"/etc/private": {Content: "two", Mode: "0640"}, "/etc/new": {Content: "two"}, "/etc/x": {Symlink: "conf.d"}, "/etc/shared": {Absent: true}, "/etc/conf.d/stray": {Content: "original"},
	}}
	adopt := design{Files: map[string]fileDesign{"/etc/private": {Content: "one"}, "/etc/new": {Content: "one"}}}
	invalid := design{Files: map[string]fileDesign{"/etc/private": {Content: "invalid"}, "/etc/new": {Content: "two"}}}
	observed := func(name string, file *fileDesign) {
		withService(name, file)
		file.Observe = true
	}
	randomFrom, randomTo := designs.Example(2*int(*killSeed)), designs.Example(2*int(*killSeed)+1)
	randomTo.Files["/etc/y"] = fileDesign{Content: "never the same config"}
	for name, change := range map[string]transition{
		"first":    {from: removed, to: first.config(withService)},
		"change":   {from: first.config(withService), to: second.config(withService)},
		"rollback": {from: adopt.config(observed), to: adopt.config(withService), sick: true},
		"refusal":  {from: adopt.config(withService), to: invalid.config(withService)},
		"removal":  {from: second.config(withService), to: removed},
		"random":   {from: randomFrom.config(withService), to: randomTo.config(withService)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			change.killAtEveryStep(t)
		})
	}
}

func (c transition) killAtEveryStep(t *testing.T) {
	dir, random := filepath.Join(inMemory(t), "node"), rand.New(rand.NewPCG(*killSeed, 0))
	n := emptyNode(t, dir)
	recorded := func(name string) string {
		data, _ := os.ReadFile(filepath.Join(dir, name))
		return string(data)
	}
	onDisk := func() string { return recorded("root/etc/private") + recorded("root/etc/new") }
	var began tree
	// reset gives a new node the old config, and returns its hash.
	reset := func() string {
		n.stop()
		require.NoError(t, os.RemoveAll(dir))
		n = emptyNode(t, dir).populate().start()
		began = n.tree()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "loaded"), []byte(onDisk()), 0o600))
		hash := n.apply(c.from).AppliedHash
		n.Config = c.to
		return hash
	}
	oldHash := reset()
	before := n.tree()
	newHash := n.try(c.to).AppliedHash
	after := n.tree()

	// requireNothingHalfDone checks what a program would see while no agent runs.
	requireNothingHalfDone := func(at string) {
		for name, found := range n.tree().unlinked() {
			if found.Mode.IsDir() && (before[name].Mode.IsDir() || after[name].Mode.IsDir()) || name == forwardPath || found == before.unlinked()[name] {
				continue
			}
			require.Equal(t, after.unlinked()[name], found, "%s %s", name, at)
			if slices.Contains(served, name) && found.Mode.IsRegular() && found.Content != before[name].Content && found.Content != began[name].Content {
				require.Contains(t, strings.Fields(recorded("validated")), filepath.Base(name)+"="+found.Content, at)
			}
		}
	}
	ends := map[string]int{}
	for step, killed := 1, true; killed; step++ {
		reset()
		n.Sick = c.sick
		at := fmt.Sprint("after a kill at step ", step)
		killed = n.killAfter(t, step)
		requireNothingHalfDone(at)
		// From here on the server is silent.
		n.Config, n.Sick = "", false
		if random.IntN(3) == 0 {
			again := 1 + random.IntN(50)
			at += fmt.Sprint(" and at step ", again, " of the recovery")
			n.killAfter(t, again)
			requireNothingHalfDone(at)
		}

		report := n.start().try("")
		require.Contains(t, []string{oldHash, newHash}, report.AppliedHash, "%s: %s", at, report.Message)
		want := map[string]tree{oldHash: before, newHash: after}[report.AppliedHash]
		require.Equal(t, want.unlinked(), n.tree().unlinked(), at)
		require.Equal(t, onDisk(), recorded("loaded"), "the service has missed its action %s", at)
		if report.AppliedHash == oldHash {
			ends["old"]++
		} else {
			ends["new"]++
		}
		n.remove(began)
	}
	t.Log("ends:", ends)
	require.Greater(t, ends["old"], 5, "too few changes were seen")
	require.Equal(t, !c.sick && newHash != oldHash, ends["new"] > 0)
}

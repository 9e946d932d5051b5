package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/internal/agent/handler"
)

func TestEachActionRunsOnceAndOnlyAfterAChange(t *testing.T) {
	n := newNode(t)
	config := func(a, b, c string) string {
		return fmt.Sprintf(`files: {/etc/a: {content: %s, %s}, /etc/b: {content: %s, %[2]s}, /etc/c: {content: %[4]s, %s}}`, a, logs("ab"), b, c, logs("c"))
	}
	n.apply(config("one", "one", "one"))
	assert.Equal(t, []string{"ab", "c"}, n.journal())
	n.apply(config("two", "two", "one"))
	assert.Equal(t, []string{"ab"}, n.journal())

	n.refresh()
	n.BootID = "second"
	assert.Equal(t, "second", n.start().refresh().BootID)
	assert.Empty(t, n.journal())

	n.fail(config("two", "two", "bad"), unwell)
	assert.Equal(t, []string{"c", "c"}, n.journal())
	n.apply(removed)
	assert.ElementsMatch(t, []string{"ab", "c"}, n.journal())
}

func TestFailedActionUndoesTheChange(t *testing.T) {
	n := newNode(t)
	n.apply(`files: {/etc/a: {content: good, ` + logs("good") + `}}`)
	n.journal()
	message := n.fail(`files: {/etc/a: {content: bad, onChange: {run: [/bin/sh, -c, "echo it broke; exit 1"]}}}`, handler.ReasonReloadFailed)
	assert.Contains(t, message, "it broke")
	assert.Equal(t, []string{"good"}, n.journal())
	assert.Empty(t, drift(n.refresh()), "the failed config's action is not owed")
}

func TestFileThatLeavesAPrunedDirectoryKeepsItsHandling(t *testing.T) {
	const pruned = `directories: {/etc/conf.d: {prune: true}}`
	n := newNode(t).populate()
	n.apply(`{` + pruned + `, files: {/etc/conf.d/a: {content: a, ` + logs("a") + `}}}`)
	n.apply(pruned)
	assert.Equal(t, []string{"a", "a"}, n.journal())

	n = newNode(t).populate()
	n.apply(`{` + pruned + `, files: {/etc/conf.d/stray: {content: original, onChange: {disruption: Drain}}}}`)
	before := n.tree()
	n.try(pruned)
	assert.Equal(t, before, n.tree(), "it has no permit")
}

func TestValidationSeesAPrivateCopyBeforeAnythingChanges(t *testing.T) {
	n := newNode(t)
	config := func(content string) string {
		return `files: {/etc/a: {content: ` + content + `}, /etc/net.d/10-pods.conflist: {content: ` + content + `,
			validate: [/bin/sh, -c, 'echo "$0" $(cd $DIR/root && find etc -type f) >> $DIR/journal; ! grep bad "$0"', "{file}"]}}`
	}
	copied := n.dir.Path("validate/10-pods.conflist")
	assert.Contains(t, n.fail(config("bad"), handler.ReasonValidationFailed), "/etc/net.d/10-pods.conflist: exit status 1: bad")
	n.apply(config("good"))
	assert.Equal(t, []string{copied, copied}, n.journal())
	assert.NoFileExists(t, copied)
}

func TestRollbackIsNotValidated(t *testing.T) {
	n := newNode(t)
	n.apply(`files: {/etc/a: {content: good, validate: [/bin/sh, -c, "! test -e $DIR/root/etc/b"]}}`)
	n.duringCheck = func() { require.NoError(t, os.RemoveAll(n.dir.Path("work"))) }
	n.fail(`files: {/etc/a: {content: bad}, /etc/b: {content: bad}}`, unwell)
}

func TestRestartIsSkippedUnderAnotherRoot(t *testing.T) {
	n := newNode(t)
	assert.Contains(t, n.apply(`files: {/etc/a: {content: a, onChange: {restart: [app.service]}}}`).Message, "restart app.service is skipped")
	n.fail(`units: {app.service: {running: true}}`, handler.ReasonUnsupported)
}

// BenchmarkMostFiles applies, compares and removes as many files as a config may have.
// Each has an action of its own, which is skipped.
func BenchmarkMostFiles(b *testing.B) {
	for _, count := range []int{200, 2000} {
		var files strings.Builder
		for i := range count {
			fmt.Fprintf(&files, "/etc/d%d/%d: {content: text, onChange: {restart: [app%[2]d.service]}},", i%20, i)
		}
		config := `{directories: {/etc: {prune: true}}, files: {` + files.String() + `}}`
		b.Run(fmt.Sprint("apply and remove/", count), func(b *testing.B) {
			n := emptyNode(b, filepath.Join(b.TempDir(), "node")).start()
			for b.Loop() {
				n.apply(config)
				n.apply(removed)
			}
		})
		b.Run(fmt.Sprint("refresh/", count), func(b *testing.B) {
			n := emptyNode(b, filepath.Join(b.TempDir(), "node")).start()
			n.apply(config)
			for b.Loop() {
				n.refresh()
			}
		})
	}
}

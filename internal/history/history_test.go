package history

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// established returns a cluster whose node n has run h1 for 1,000 seconds.
func established(t *testing.T) *cluster {
	c := newCluster(t, defaultLimits)
	c.create("n")
	c.apply("n", "h1")
	c.pass(1000 * time.Second)
	return c
}

func TestCrashLosesOnlyTheStatesThatWereReplacedMeanwhile(t *testing.T) {
	c := established(t)
	c.changing = true
	c.apply("n", "h2")
	c.pass(time.Minute)
	require.Equal(t, 1, c.writes)
	c.crash()
	assert.Equal(t, []string{"0 Applied h1", "1000 Applied h2"}, c.story(), "the report has the latest state")

	c.elect()
	c.apply("n", "h3")
	c.pass(PerishableTime)
	c.apply("n", "h4")
	c.pass(3 * time.Second)
	c.apply("n", "h5")
	c.crash()
	c.elect()
	c.pass(day)
	assert.Equal(t, []string{"0 Applied h1", "1000 Applied h2", "1060 Applied h3", "1070 gap", "1073 Applied h5"}, c.story())
}

func TestDeletionThatNoLeaderSawLeavesAGapSinceTheLastRecord(t *testing.T) {
	c := established(t)
	c.create("other")
	c.apply("other", "h1")
	c.pass(time.Second)
	c.crash()
	c.delete("n")
	c.pass(time.Minute)
	c.elect()
	c.pass(day)
	assert.Equal(t, []string{"0 Applied h1", "1001 gap", "1061 NodeDeleted "}, c.story())
}

func TestReportsOfAnOlderServerAreRecordedWithGaps(t *testing.T) {
	c := newCluster(t, defaultLimits)
	c.oldServer = true
	c.create("n")
	c.apply("n", "h1")
	c.pass(time.Minute)
	c.apply("n", "h2")
	c.pass(time.Minute)
	c.oldServer = false
	c.report("n", "net", applied("h2"))
	c.apply("n", "h3")
	c.pass(time.Minute)
	assert.Equal(t, []string{"0 Applied h1", "1 gap", "60 Applied h2", "120 Applied h3"}, c.story())
}

func TestReportFromABackupIsNoChange(t *testing.T) {
	c := established(t)
	backup := c.nodes["n"].Report
	c.apply("n", "h2")
	c.pass(time.Minute)
	c.nodes["n"].Report = backup
	c.changed("n")
	c.pass(time.Minute)
	assert.Equal(t, []string{"0 Applied h1", "1000 Applied h2"}, c.story())
}

func TestReportThatOvertakesItsConfigGetsItsRevisions(t *testing.T) {
	c := established(t)
	c.report("n", "net", applied("h2"))
	c.serve("n", "net", "h2")
	c.pass(time.Second)
	assert.Equal(t, revisionsFor("h2"), c.stored()[1].Revisions)
}

func TestRevisionsAreReleasedWithTheirLastRecord(t *testing.T) {
	c := established(t)
	c.apply("n", "h2")
	c.pass(89 * day)
	c.apply("n", "h3")
	c.pass(3 * day)
	assert.Contains(t, c.leader.Revisions(), "config-h1")
	c.apply("n", "h4")
	c.pass(time.Second)
	assert.NotContains(t, c.leader.Revisions(), "config-h1")
	assert.Contains(t, c.leader.Revisions(), "config-h2", "the node still ran it 90 days ago")
}

func TestDamagedRecordIsNamedAndLeavesAGap(t *testing.T) {
	for problem, damage := range map[string]func(*statev1alpha1.HistoryRecordSpec){
		"HistoryRecord 0000000002: spec.changes: unexpected EOF": func(s *statev1alpha1.HistoryRecordSpec) { s.Changes = s.Changes[:30] },
		"is from a newer nodeconfig":                             func(s *statev1alpha1.HistoryRecordSpec) { s.FormatVersion = 2 },
	} {
		c := established(t)
		for _, hash := range []string{"h2", "h3"} {
			c.apply("n", hash)
			c.pass(time.Minute)
		}
		damage(&c.records[1].Spec)
		assert.Equal(t, []string{"0 Applied h1", "0 gap", "1060 Applied h3"}, c.story())
		assert.Contains(t, strings.Join(c.read("n").Damage, "\n"), problem)
	}
}

// The budget is a tenth of the 1,100 bytes that a change writes for each node.
func TestLargeFleetStaysWithinItsBytesAtAnyPace(t *testing.T) {
	const nodes, budget = 5000, 110
	for _, pace := range []struct {
		wave  int
		pause time.Duration
	}{{nodes, 0}, {500, time.Hour}, {50, 15 * time.Minute}, {1, 2 * time.Second}, {1, time.Minute}} {
		c, random := newCluster(t, defaultLimits), rand.New(rand.NewPCG(1, 1))
		names := make([]string, nodes)
		for i := range names {
			names[i] = fmt.Sprintf("ip-10-%d-%d-%d.eu-central-1.compute.internal", random.IntN(256), i%256, i/256)
			c.nodes[names[i]] = &Node{UID: types.UID(fmt.Sprintf("%08x", random.Uint32()))}
			c.report(names[i], "network", applied("old"))
		}
		c.pass(7 * day)
		c.records, c.changing = nil, true
		var bytes int64
		for i, name := range names {
			hash := fmt.Sprintf("%016x", random.Uint64()) // and a revision of its own
			c.serve(name, "network", hash)
			c.report(name, "network", applied(hash))
			stamp, err := json.Marshal(c.nodes[name].Report.Changes)
			require.NoError(t, err)
			bytes += int64(len(`"changes":,`) + len(stamp))
			if (i+1)%pace.wave == 0 {
				c.pass(pace.pause)
			}
		}
		c.changing = false
		c.pass(time.Second)
		require.Len(t, c.stored(), nodes)
		for _, record := range c.records {
			bytes += StoredBytes(record)
		}
		t.Logf("waves of %d every %s: %d records, %d bytes for each node", pace.wave, pace.pause, len(c.records), bytes/nodes)
		assert.Less(t, bytes, int64(nodes*budget))
	}
}

func TestOrderOfReportsDoesNotAddToTheRecords(t *testing.T) {
	const nodes, perRack = 2000, 10
	storedBytes := func(order []int) (bytes int64) {
		c := newCluster(t, defaultLimits)
		for _, i := range order {
			name := fmt.Sprintf("node-%04d", i)
			c.nodes[name] = &Node{UID: types.UID(name[5:])}
			c.apply(name, fmt.Sprintf("%016x", rand.NewPCG(uint64(i/perRack), 0).Uint64()))
		}
		c.pass(time.Second)
		require.Len(t, c.stored(), nodes)
		for _, record := range c.records {
			bytes += StoredBytes(record)
		}
		return bytes
	}
	shuffled := rand.New(rand.NewPCG(1, 1)).Perm(nodes)
	assert.Equal(t, storedBytes(slices.Sorted(slices.Values(shuffled))), storedBytes(shuffled))
}

func TestRecordStaysSmallHoweverManyRevisionsNodesHave(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	r := NewRecorder(defaultLimits)
	for range 100 {
		change := &Change{}
		for range 500 {
			change.Revisions = append(change.Revisions, fmt.Sprintf("%016x", random.Uint64()))
		}
		r.pending = append(r.pending, change)
	}
	var total int
	for _, record := range r.Take(time.Unix(1, 0), true) {
		assert.LessOrEqual(t, len(record.Spec.Changes), maxRecordBytes)
		changes, err := Decode(record)
		require.NoError(t, err)
		total += len(changes)
		assert.Equal(t, total < 100, record.Spec.Partial)
	}
	assert.Equal(t, 100, total)
}

func TestEditsGiveTheCauseOfTheTime(t *testing.T) {
	edits := Edits{{Time: metav1.Unix(10, 0), ChangeCause: "first"}, {Time: metav1.Unix(20, 0), ChangeCause: "revert"}}
	stored := &metav1.ObjectMeta{Annotations: edits.Annotations()}
	assert.Equal(t, "revert", CauseOf(stored))
	for at, want := range map[int64]string{9: "", 10: "first", 19: "first", 20: "revert"} {
		assert.Equal(t, want, EditsOf(stored).At(at).ChangeCause, at)
	}
	stored.Annotations[statev1alpha1.ChangeCauseAnnotation] = "x" + strings.Repeat("é", maxCauseBytes)
	assert.Equal(t, "x"+strings.Repeat("é", maxCauseBytes/2-1), CauseOf(stored))
}

func TestLateCauseNeverReplacesAnEditsOwn(t *testing.T) {
	before := Edit{ChangeCause: "old"}
	assert.True(t, Edit{}.TakesCause("new", before))
	assert.True(t, Edit{ChangeCause: "old"}.TakesCause("new", before))
	assert.False(t, Edit{ChangeCause: "own"}.TakesCause("new", before))
	assert.False(t, Edit{ChangeCause: "old"}.TakesCause("", before))
}

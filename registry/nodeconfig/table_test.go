package nodeconfig

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/endpoints/request"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

type namesUpTo struct {
	reader
	length int
}

func (n namesUpTo) LongestName() int { return n.length }

func TestMessageGetsTheRoomThatNamesLeave(t *testing.T) {
	config := &v1alpha1.NodeConfig{ObjectMeta: metav1.ObjectMeta{Name: "worker-1"}}
	config.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Message: strings.Repeat("x", 200)}}
	for _, test := range []struct {
		verb          string
		longest, want int
	}{{"list", 8, 61}, {"list", 47, 22}, {"watch", 47, 22}, {"list", 62, 7}, {"list", 253, 7}, {"get", 253, 61}} {
		ctx := request.WithRequestInfo(t.Context(), &request.RequestInfo{Verb: test.verb})
		table, err := (&getter{namesUpTo{length: test.longest}}).ConvertToTable(ctx, config, nil)
		require.NoError(t, err)
		assert.Len(t, table.Rows[0].Cells[4], test.want, "%+v", test)
		assert.Len(t, table.Rows[0].Cells[7], maxDetailsShown)
	}
}

func TestOneLineCountsColumns(t *testing.T) {
	for text, want := range map[string]string{
		"12345678": "12345678", "123456789": "12345...", "a\n\x1b[2J": "a  [2J", "éééééééé": "éééééééé", "网络故障": "网络故障", "网络故障了": "网络...",
	} {
		assert.Equal(t, want, oneLine(text, 8))
	}
}

package display

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

func TestManyEqualFailuresDoNotHideAnother(t *testing.T) {
	counts := model.ComponentCounts{Name: "web"}
	for i := range 50 {
		at := metav1.Date(2030, 1, 5, 22, 59-i, 0, 0, time.UTC)
		counts.Failures = append(counts.Failures, model.Failure{Node: fmt.Sprint("n", i), Reason: "LinkDown", Message: "eth0", Time: &at})
	}
	for i := range 6 {
		counts.Failures = append(counts.Failures, model.Failure{Node: "m", Config: "base", Reason: fmt.Sprint("Cause", i)})
	}
	var text strings.Builder
	Fleet(terminal.NewWrapping(&text, 120), &model.Fleet{Components: []model.ComponentCounts{counts}})
	assert.Contains(t, text.String(), `says more:
  web failed on n0, n1, n2, n3, n4, n5 and 44 more between 2030-01-05T22:10:00Z and 2030-01-05T22:59:00Z
    LinkDown: eth0
  the config base failed on m
    Cause0
`)
	assert.Contains(t, text.String(), "    Cause3\n  and 2 other causes; -o yaml lists all\n")
}

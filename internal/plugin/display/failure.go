package display

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodeconfig.dev/nodeconfig/internal/nodestate"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

// maxListedCauses is how many different failures, or blocks, of one component are printed.
const maxListedCauses = 5

// cause is one text, with the nodes that share it.
type cause struct {
	subject, text string
	nodes         []string
	// first and last are nil if no time is known.
	first, last *metav1.Time
}

// causes keeps the order in which they were first added.
type causes struct {
	list   []*cause
	byText map[[2]string]*cause
}

func (c *causes) add(subject, text, node string, at *metav1.Time) {
	if c.byText == nil {
		c.byText = map[[2]string]*cause{}
	}
	same := c.byText[[2]string{subject, text}]
	if same == nil {
		same = &cause{subject: subject, text: text}
		c.list, c.byText[[2]string{subject, text}] = append(c.list, same), same
	}
	same.nodes = append(same.nodes, node)
	if same.first == nil || at.Before(same.first) {
		same.first = at
	}
	if same.last == nil || same.last.Before(at) {
		same.last = at
	}
}

func (c *causes) print(out *terminal.Printer) {
	for _, listed := range c.list[:min(len(c.list), maxListedCauses)] {
		out.Text(terminal.Red, "  ", "%s on %s%s", listed.subject, terminal.Sample(listed.nodes, len(listed.nodes)), timeRange(listed.first, listed.last))
		if listed.text != "" {
			out.Text(terminal.Plain, "    ", "%s", listed.text)
		}
	}
	if more := len(c.list) - maxListedCauses; more > 0 {
		out.Text(terminal.Plain, "  ", "and %s; -o yaml lists all", terminal.Count(more, "other cause"))
	}
}

// timeRange returns the end of a sentence, or nothing if the times are nil.
func timeRange(first, last *metav1.Time) string {
	switch {
	case first == nil:
		return ""
	case first.Equal(last):
		return " at " + first.UTC().Format(time.RFC3339)
	}
	return " between " + first.UTC().Format(time.RFC3339) + " and " + last.UTC().Format(time.RFC3339)
}

// componentCauses prints where the component has lost its agent, has failed or is blocked.
func componentCauses(out *terminal.Printer, c *model.ComponentCounts) {
	var losses, failures, blocks causes
	for _, node := range c.LostNodes {
		losses.add(c.Name+" has lost its agent", "", node, c.LostSince[node])
	}
	for _, f := range c.Failures {
		subject := c.Name
		if f.Config != "" {
			subject = "the config " + f.Config
		}
		failures.add(subject+" failed", nodestate.FailureText(f.Reason, f.Message), f.Node, f.Time)
	}
	for _, b := range c.Blocks {
		blocks.add(c.Name+" is blocked", cmp.Or(b.Message, string(b.Reason)), b.Node, nil)
	}
	losses.print(out)
	failures.print(out)
	blocks.print(out)
}

package ui

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/test/harness"
)

// shapes returns how each kind of cell looks, apart from its colours.
const shapes = `(() => {
	const shapes = {};
	const kinds = ['InStep', 'Pending', 'Failed', 'Blocked', 'Lost', 'NoAgent', 'NotSelected', 'Unknown'].map((state) => ({state}));
	for (const data of [...kinds, {state: 'Pending', changing: ''}, {state: 'InStep', drifted: ''}, {state: 'InStep', marked: ''}]) {
		const cell = document.body.appendChild(document.createElement('span'));
		cell.className = 'cell';
		Object.assign(cell.dataset, data);
		const style = getComputedStyle(cell);
		shapes[[style.backgroundImage, style.borderStyle, style.borderRadius, getComputedStyle(cell, '::after').content].join().replace(/(rgba?|color)\(.*?\)/g, '')] = 1;
		cell.remove();
	}
	return Object.keys(shapes).length;
})()`

func TestTheFleet(t *testing.T) {
	takeTurn(t)
	s := troubled(t, "fleet")
	inStep, drifted, failed, pending, blocked, bare := s.Nodes[0], s.Nodes[1], s.Nodes[2], s.Nodes[3], s.Nodes[4], s.Nodes[5]
	p := startPlugin(t, s.Kubeconfig(), "/?component="+s.Name)
	browser := openTab(t, p.address)
	first := p.origin + "/?component=" + s.Name + "&group="
	at := func(t *testing.T, address string) *tab {
		b := &tab{t, browser.ctx}
		b.open(address)
		return b
	}

	t.Run("puts what needs attention first", func(t *testing.T) {
		b := at(t, first)
		b.seesCells("a.cell", failed, blocked, drifted, inStep, pending, bare)
		for state, node := range map[string]string{"Failed": failed, "Blocked": blocked, "Pending": pending, "NoAgent": bare} {
			b.seesCells(fmt.Sprintf(`a.cell[data-state=%q]`, state), node)
		}
		var titles []string
		for _, concern := range p.data(t, "/").Fleet.Concerns {
			if concern.Component == s.Name {
				titles = append(titles, concern.Title)
			}
		}
		assert.Equal(t, []string{
			s.Name + " fails on 1 node", s.Name + " is blocked on 1 node", s.Name + " has drifted on 1 node", s.Name + " has no agent on 1 node",
		}, titles)

		b.do(chromedp.Focus(chromedp.CSS("#group")))
		b.press("topology")
		b.seesCells("a.cell", failed, blocked, drifted, inStep, pending, bare)
		b.sees(".group h3", "c 1 b 2 a 2 No such label 1")
	})

	t.Run("filters, and keeps the view in its address", func(t *testing.T) {
		b := at(t, first)
		b.click(`[data-filter="Failed"]`)
		b.seesCells("a.cell", failed)
		b.click(`[data-filter="Drifted"]`)
		b.seesCells("a.cell", failed, drifted)
		b.do(chromedp.Evaluate[chromedp.Void]("history.go(-2)"))
		b.seesCells("a.cell", failed, blocked, drifted, inStep, pending, bare)

		b.shortcut("/")
		b.press("-1")
		b.seesCells("a.cell", drifted, bare)
		b.press(kb.Tab + "topology.kubernetes.io/zone in (b")
		b.sees("#selector-error", "not valid")
		b.seesCells("a.cell")
		b.press(")")
		b.seesCells("a.cell", drifted)
		b.do(chromedp.Reload())
		b.seesCells("a.cell", drifted)

		link := b.copy("button.link")
		assert.Equal(t, b.location(), link)
		assert.NotContains(t, link, p.token)
		colleague := startPlugin(t, s.Kubeconfig(), link)
		b.open(colleague.origin)
		b.sees("main", "needs its token") // The first plugin's token does not leave its port.
		b.open(colleague.address)
		b.seesCells("a.cell", drifted)
		assert.Equal(t, "-1", evaluate[string](t, b, "document.getElementById('name').value"))
		b.open(link)
		b.seesCells("a.cell", drifted)
		assert.Empty(t, evaluate[string](t, b, "document.cookie"))
	})

	t.Run("works by keyboard, and an update keeps the focus", func(t *testing.T) {
		b := at(t, first)
		b.sees("#shown", "6 nodes")
		for tabs := 0; len(b.cells(t, "a.cell:focus")) == 0; tabs++ {
			require.Less(t, tabs, 60, "Tab never reaches the nodes")
			b.press(kb.Tab)
		}
		b.sees("#tooltip", failed, "the gateway does not answer")
		b.press(kb.End + kb.ArrowLeft)
		b.seesCells("a.cell:focus", pending)
		s.Fail(pending)
		b.seesCells(`a.cell[data-state="Failed"]`, failed, pending)
		b.seesCells("a.cell:focus", pending)
		b.press(kb.Enter)
		b.sees("h1", pending)
		b.sees(".incident", s.Name+" fails on this node", "the gateway does not answer", "No failed rollout is on record")
	})

	t.Run("explains a node", func(t *testing.T) {
		b := at(t, p.origin+"/nodes/"+drifted)
		b.sees("#component-"+s.Name, "12345678901234567", "9000 "+s.Full("jumbo"), "overrides 1500 from "+s.Full("base"), "by node.name",
			"link:eth0 has another MTU", "+mtu 1280")
		b.sees("#history", s.Name+": applied", s.Full("jumbo-"))
		b.open(p.origin + "/nodes/" + blocked)
		b.sees("#component-"+s.Name, "Conflict", "1400 from "+s.Full("rival"), "9000 from "+s.Full("jumbo"))
		b.open(p.origin + "/rollouts/" + s.Full("jumbo"))
		b.sees("#conflicts", s.Full("rival"), "/mtu", blocked)
		b.open(p.origin + "/nodes/nowhere")
		b.sees("h1", "There is no node nowhere")
	})

	t.Run("shows a lost agent", func(t *testing.T) {
		b := at(t, first)
		lose(s, inStep)
		b.seesCells(`a.cell[data-state="Lost"]`, inStep)
		b.sees("#attention", s.Name+" has lost its agent on 1 node")
		b.click(`a.cell[data-state="Lost"]`)
		b.sees("#component-"+s.Name, "Lost", "the agent is lost since")
	})

	t.Run("fits 1,024 pixels in light and dark", func(t *testing.T) {
		views := map[string]string{"/": "Fleet", "/rollouts": "Rollouts", "/rollouts/" + s.Full("jumbo"): "jumbo", "/nodes/" + failed: failed}
		for _, path := range slices.Sorted(maps.Keys(views)) {
			b := at(t, p.origin+path)
			b.sees("h1", views[path])
			assert.LessOrEqual(t, evaluate[int](t, b, "document.documentElement.scrollWidth"), 1024, path)
		}
		b := at(t, first)
		background := func(want string) {
			t.Helper()
			harness.Eventually(t, func(t *assert.CollectT) {
				assert.Equal(t, want, evaluate[string](t, b, "getComputedStyle(document.querySelector('.panel')).backgroundColor"))
			})
		}
		const light, dark = "rgb(255, 255, 255)", "rgb(22, 27, 34)"
		b.prefer("dark")
		background(dark)
		b.prefer("light")
		background(light)
		b.click("button.theme")
		b.do(chromedp.Reload())
		background(dark)
		assert.Equal(t, 11, evaluate[int](t, b, shapes), "two states differ only in colour")
	})
}

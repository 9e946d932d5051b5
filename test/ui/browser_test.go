package ui

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/test/harness"
)

// tab is the only tab of a new Chromium, 1,024 pixels wide. A script error, a breach of
// the content security policy or a missing file fails the test.
type tab struct {
	t   testing.TB
	ctx context.Context
}

func findChromium(t testing.TB) string {
	for _, name := range []string{os.Getenv("CHROMIUM"), "chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	harness.Missing(t, "chromium is not on the PATH; install it, or set CHROMIUM")
	return ""
}

func openTab(t testing.TB, address string) *tab {
	t.Helper()
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(findChromium(t)), chromedp.StartTimeout(harness.Timeout), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		// Chromium's sandbox does not work as root.
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	)...)
	ctx, closeTab := chromedp.NewContext(ctx)
	messages, logged := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(logged)
		for message, err := range messages {
			if err != nil {
				return
			}
			// The page expects these, and shows them.
			refused := strings.Contains(message.URL, "/api/") || strings.Contains(message.Text, "net::ERR_CONNECTION_")
			if message.IsException() || message.Type == chromedp.ConsoleError && !refused {
				t.Errorf("the page logged, at %s:%d: %s", message.URL, message.Line+1, message.Text)
			}
		}
	}()
	b := &tab{t, ctx}
	t.Cleanup(func() {
		if t.Failed() {
			text, _ := chromedp.Run(ctx, chromedp.Evaluate[string]("location.href + '\\n' + document.body.innerText"))
			t.Logf("the page at %s", text)
		}
		closeTab()
		stop()
		<-logged
	})
	// The clipboard needs the focus, which a window that nobody sees may lack.
	_, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	require.NoError(t, err)
	b.resize(1024, 768, 1)
	b.open(address)
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Timeout)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, steps...))
}

func (b *tab) open(address string) { b.t.Helper(); b.do(chromedp.Navigate(address)) }

func (b *tab) resize(width, height int64, scale float64) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(width, height, chromedp.EmulateScale(scale)))
}

// prefer sets the system's colour scheme: light or dark.
func (b *tab) prefer(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	require.NoError(b.t, err)
}

// evaluate returns the value of a JavaScript expression. The arguments of the format are written as JSON.
func evaluate[T any](t require.TestingT, b *tab, format string, args ...string) T {
	quoted := make([]any, len(args))
	for i, arg := range args {
		text, err := json.Marshal(arg)
		require.NoError(t, err)
		quoted[i] = text
	}
	ctx, cancel := context.WithTimeout(b.ctx, harness.Timeout)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf(format, quoted...), chromedp.EvalAwaitPromise))
	require.NoError(t, err)
	return value
}

// text returns the visible text of all that the selector matches, with one space between words.
func (b *tab) text(t require.TestingT, selector string) string {
	return strings.Join(strings.Fields(evaluate[string](t, b, `[...document.querySelectorAll(%s)].map((e) => e.innerText).join(' ')`, selector)), " ")
}

// cells returns the names of the nodes whose cells the selector matches, in order.
func (b *tab) cells(t require.TestingT, selector string) []string {
	return evaluate[[]string](t, b, `[...document.querySelectorAll(%s)].map((e) => e.ariaLabel.split('\n')[0])`, selector)
}

func (b *tab) location() string { return evaluate[string](b.t, b, "location.href") }

// sees waits until the selector's elements show all of the texts.
func (b *tab) sees(selector string, texts ...string) {
	b.t.Helper()
	harness.Eventually(b.t, func(t *assert.CollectT) {
		shown := b.text(t, selector)
		for _, text := range texts {
			assert.Contains(t, shown, text, selector)
		}
	})
}

// seesCells waits until the selector matches the cells of exactly these nodes, in order.
func (b *tab) seesCells(selector string, nodes ...string) {
	b.t.Helper()
	harness.Eventually(b.t, func(t *assert.CollectT) {
		assert.Equal(t, append([]string{}, nodes...), b.cells(t, selector), selector)
	})
}

// click clicks with the mouse. It waits for the element, and scrolls to it.
func (b *tab) click(selector string) {
	b.t.Helper()
	var at [2]float64
	harness.Eventually(b.t, func(t *assert.CollectT) {
		at = evaluate[[2]float64](t, b, `(() => {
			const element = document.querySelector(%s);
			element.scrollIntoView({block: 'nearest'});
			const box = element.getClientRects()[0];
			return [box.x + box.width / 2, box.y + box.height / 2];
		})()`, selector)
	}, selector)
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

func (b *tab) press(keys string) { b.t.Helper(); b.do(chromedp.KeyEvent(keys)) }

// shortcut presses a key that the page keeps from being typed. press would type it all the same.
func (b *tab) shortcut(key string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: key, Text: key})
	require.NoError(b.t, err)
}

// copy clicks a button, and returns what that put on the clipboard.
func (b *tab) copy(selector string) (text string) {
	b.t.Helper()
	for _, name := range []string{"clipboard-read", "clipboard-write"} {
		_, err := chromedp.CallBrowser(b.ctx, browser.SetPermission, browser.SetPermissionParams{
			Permission: &browser.PermissionDescriptor{Name: name}, Setting: browser.PermissionSettingGranted,
		})
		require.NoError(b.t, err)
	}
	evaluate[bool](b.t, b, "navigator.clipboard.writeText('').then(() => true)")
	b.click(selector)
	harness.Eventually(b.t, func(t *assert.CollectT) {
		text = evaluate[string](t, b, "navigator.clipboard.readText()")
		assert.NotEmpty(t, text)
	})
	return text
}

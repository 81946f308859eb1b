//go:build linux

package console

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"spate/e2e/harness"
)

var screenshots = flag.String("screenshots", "", "save pictures of the console in this `directory`")

// browser is a tab of a headless Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context
}

// newBrowser fails the test if a page throws, or breaks its security policy.
func newBrowser(t *testing.T, more ...chromedp.ExecAllocatorOption) browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(harness.Need(t, "chromium")),
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.*, EXCLUDE 10.0.*"), chromedp.StartTimeout(harness.Patience))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, quit := chromedp.NewExecAllocator(context.Background(), append(options, more...)...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var listener sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		quit()
		listener.Wait()
	})
	harness.Check(t, chromedp.Do(ctx, chromedp.EmulateViewport(1360, 900)))
	messages := chromedp.Console(ctx)
	listener.Go(func() {
		for m, err := range messages {
			if err == nil && (m.IsException() || m.Source == "security") {
				t.Errorf("the page says: %s", m)
			}
		}
	})
	return browser{t, ctx}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	harness.Check(b.t, chromedp.Do(ctx, steps...))
}

// visit also takes a URL that differs from the present one only after the #.
func (b browser) visit(url string) {
	b.t.Helper()
	b.do(chromedp.Evaluate[chromedp.Void](script("void (location.href = %s)", url)))
}

// script fills a format with values as JavaScript literals.
func script(format string, values ...string) string {
	var literals []any
	for _, v := range values {
		literal, _ := json.Marshal(v) // Any string will do.
		literals = append(literals, literal)
	}
	return fmt.Sprintf(format, literals...)
}

// until waits for a JavaScript expression to be true.
func (b browser) until(expression string) {
	b.t.Helper()
	harness.Eventually(b.t, func() error {
		if ok, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")")); !ok {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			return fmt.Errorf("not true: %s (error: %w); the page reads:\n%.3000s", expression, err, text)
		}
		return nil
	})
}

// sees waits for a visible element that matches selector and has all the texts.
func (b browser) sees(selector string, texts ...string) {
	b.t.Helper()
	b.until(find(selector, texts...))
}

func find(selector string, texts ...string) string {
	tests := []string{"e.checkVisibility()"}
	for _, text := range texts {
		tests = append(tests, script("e.innerText.includes(%s)", text))
	}
	return script("[...document.querySelectorAll(%s)]", selector) + ".find(e => " + strings.Join(tests, " && ") + ")"
}

// click presses the mouse on what sees would find.
func (b browser) click(selector string, texts ...string) {
	b.t.Helper()
	b.sees(selector, texts...)
	b.do(chromedp.Click(chromedp.JSPath(find(selector, texts...))))
}

// enter replaces the text of an input by typing.
func (b browser) enter(selector, keys string) {
	b.t.Helper()
	b.sees(selector)
	b.do(chromedp.Evaluate[chromedp.Void](find(selector)+".value = ''"), chromedp.SendKeys(chromedp.JSPath(find(selector)), keys))
}

// painted is an expression for the share of a canvas's painted pixels that have
// the colour of the key's entry, which is held, fresh or missing.
func painted(canvas, entry string) string {
	return script(`(() => {
		const canvas = document.querySelector(%s);
		const colour = getComputedStyle(document.querySelector('.key .' + %s)).backgroundColor;
		const [r, g, b] = colour.match(/\d+/g).map(Number);
		const {data} = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
		let all = 0, same = 0;
		for (let i = 0; i < data.length; i += 4) {
			all += data[i + 3] > 0;
			same += data[i] === r && data[i + 1] === g && data[i + 2] === b;
		}
		return same / all;
	})()`, canvas, entry)
}

func (b browser) shoot(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	harness.Check(b.t, err)
	harness.Check(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644))
}

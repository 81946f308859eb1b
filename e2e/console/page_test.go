//go:build linux

package console

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"spate/e2e/harness"
)

func TestAnOperatorWatchesASpreadThenPromotesAndRollsBack(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	c := harness.New(t, harness.Shape{Coordinators: make([]harness.Spec, 1), Nodes: []harness.Spec{
		{IDC: "gz", Carriers: []string{"telecom"}}, {IDC: "gz", Carriers: []string{"telecom"}}, {IDC: "bj", Carriers: []string{"unicom"}},
	}})
	const name = "games/client.zip"
	b.visit(adminURL(c.Coordinators()[0]) + "/#token=" + c.CLI.Token)
	b.sees(".tile", "Healthy")
	b.sees(".empty", "Nothing is published")
	b.until("!location.href.includes('token') && document.cookie === ''")

	// The first IDC in the grid is left behind.
	harness.Check(t, c.IDC("bj")[0].Stop())
	run(t, feeding(c.CLI, 20*mib), "put", "-", name)
	b.sees(".tile", "Degraded", "1 member down")
	b.sees(".summary", "2 of 3 nodes complete", "20 MiB in 3 chunks")
	b.sees(".site", "bj-1", "not connected")
	b.until(painted(".site:first-child canvas", "missing") + " === 1")
	b.until(painted(".site:last-child canvas", "held") + " === 1")
	b.sees("tr", "gz", "20 MiB\t0 B\t20 MiB")
	b.shoot("overview")
	b.click("nav a", "Cluster")
	b.sees("tr", "c1", "leader")
	b.sees("tbody tr:first-child", "bj-1", "down")
	b.shoot("cluster")

	run(t, feeding(c.CLI, 100), "put", "-", name, "--stage")
	serves := func(size int) {
		t.Helper()
		if r := request(t, http.DefaultClient, "GET "+c.URL(name)); len(r.body) != size {
			t.Fatalf("the live version has %d bytes, want %d", len(r.body), size)
		}
	}
	b.click("nav a", "Releases")
	b.click("td a", name)
	b.sees(".summary", "2 of 3 nodes complete", "100 B in 1 chunk")
	b.click(".choices button", "version 1")
	b.sees(".summary", "2 of 3 nodes complete", "20 MiB in 3 chunks")
	b.click("td button", "Promote")
	b.click("dialog button", "Promote")
	b.sees("dialog .problem", "not yet whole in bj")
	b.shoot("promote")
	serves(20 * mib)
	b.click("dialog input")
	b.click("dialog button", "Promote")
	b.sees(".news", "Version 2 was made live", "bj-1")
	serves(100)
	b.click("td button", "Roll back")
	b.click("dialog button", "Roll back")
	b.sees(".news", "Version 1 was made live")
	serves(20 * mib)

	harness.Check(t, c.IDC("bj")[0].Start(t.Context()))
	b.until(painted(".site:first-child canvas", "held") + " === 1")
	b.shoot("release")
	b.click("nav a", "Overview")
	b.sees(".tile", "Paid for", "40 MiB")
	b.sees(".tile", "Saved", "20 MiB")
	b.click("nav a", "Traffic")
	b.sees(".card", "Traffic by node", "gz-1", "bj-1")
	b.sees(".card", "Load by carrier", "telecom", "unicom")
	b.sees("tr", name, "40 MiB")

	b.click("nav a", "Where")
	b.enter("[name=ip]", "nowhere"+kb.Enter)
	b.sees(".problem", `"nowhere" is not an IP address`)
	b.enter("[name=path]", name)
	b.enter("[name=ip]", "202.106.0.20"+kb.Enter)
	b.sees(".tile", "Carrier", "unicom")
	b.sees(".tile", "Goes to", "bj-1")
	b.sees(`a[href="https://db-ip.com"]`, "DB-IP")
	b.shoot("where")

	harness.Check(t, c.Coordinators()[0].Stop())
	b.sees(".top", "Out of date")
	harness.Check(t, c.Coordinators()[0].Start(t.Context()))
	b.sees(".top", "Healthy")
	b.until("performance.getEntriesByType('resource').every(r => r.name.startsWith(location.origin))")
}

func TestTheLinkThatDevPrintsSignsIn(t *testing.T) {
	t.Parallel()
	b, cli := newBrowser(t), harness.CLI{Home: t.TempDir()}
	harness.Check(t, harness.DependOnSources())
	harness.Check(t, os.WriteFile(filepath.Join(cli.Home, "hello.txt"), []byte("hello"), 0o600))
	cmd, err := cli.Command(t.Context(), "dev", "hello.txt", "--idcs", "1", "--nodes", "1")
	harness.Check(t, err)
	output, err := os.Create(filepath.Join(cli.Home, "output"))
	harness.Check(t, err)
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	dev, err := harness.Spawn(cmd)
	harness.Check(t, err)
	defer dev.Kill()

	var link []string
	harness.Eventually(t, func() error {
		text := readFile(t, output.Name())
		if link = regexp.MustCompile(`(http://\S+/#token=\S+)\n`).FindStringSubmatch(text); link == nil {
			return fmt.Errorf("it has printed no link:\n%s", text)
		}
		return nil
	})
	b.visit(link[1])
	b.sees(".card", "hello.txt", "1 of 1 node complete")
	run(t, feeding(cli, 100), "put", "-", "second")
	b.sees(".card", "second", "1 of 1 node complete")
}

func TestNamesStayTextAndATokenSeesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	const markup = `<b id="x">&amp;#token=?%41'`
	const name = "games/" + markup
	c := harness.New(t, harness.Shape{Coordinators: make([]harness.Spec, 1), Nodes: []harness.Spec{{Name: "n" + markup, IDC: "i" + markup}}})
	run(t, feeding(c.CLI, 100), "put", "-", name)
	run(t, feeding(c.CLI, 100), "put", "-", "other/secret")

	b.visit(adminURL(c.Coordinators()[0]))
	for token, refusal := range map[string]string{
		"nonsense": "token", "令牌": "not a Spate token", run(t, c.CLI, "token", "create", "--role", "node"): "only lets a node join",
	} {
		b.do(chromedp.Evaluate[chromedp.Void]("document.querySelector('.problem')?.remove()"))
		b.enter("[name=token]", token+kb.Enter)
		b.sees(".signin .problem", refusal)
	}
	b.shoot("signin")
	b.enter("[name=token]", c.CLI.Token+kb.Enter)
	for _, tab := range []string{"Overview", "Cluster", "Traffic", "Releases"} {
		b.click("nav a", tab)
		b.sees("nav [aria-current]", tab)
		b.sees("main", markup)
		b.until("!document.getElementById('x')")
	}
	b.sees("td", "other/secret")
	b.shoot("releases")
	b.click("td a", name)
	b.sees(".site", "n"+markup, "i"+markup)
	b.do(chromedp.Reload())
	b.sees("h1", name)
	b.click("button", "Sign out")
	b.until("sessionStorage.length === 0")

	publisher := c.CLI
	publisher.Token = run(t, c.CLI, "token", "create", "--role", "publisher", "--prefix", "games/")
	b.visit(fmt.Sprintf("%s/#token=%s", adminURL(c.Coordinators()[0]), publisher.Token))
	b.sees("td", name)
	b.until("document.querySelectorAll('nav a').length === 1 && !document.body.innerText.includes('secret')")
	run(t, c.CLI, "token", "revoke", tokenID(t, publisher))
	b.sees(".signin .problem", "revoked")
}

//go:build linux

package console

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"spate/e2e/harness"
	"spate/e2e/lab"
)

func TestTheConsoleNeedsATokenAndRefusesOtherSites(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Grid(3, 0, 0))
	leader, err := c.Leader(t.Context())
	harness.Check(t, err)
	follower := c.Coordinators()[0]
	if follower == leader {
		follower = c.Coordinators()[1]
	}
	base, admin := adminURL(follower), bearer(c.CLI.Token)
	status := func(headers ...string) response {
		return request(t, http.DefaultClient, "POST "+base+"/api/Status", headers...)
	}
	wrongSecret, otherCluster := parseToken(t, c.CLI.Token), parseToken(t, c.CLI.Token)
	wrongSecret.Secret[0]++
	otherCluster.CA[0]++

	status(admin).is(t, http.StatusOK, leader.Name)
	status(admin, "Origin: "+base, "Sec-Fetch-Site: same-origin").is(t, http.StatusOK, leader.Name)
	status().is(t, http.StatusUnauthorized, "no token")
	status(bearer(wrongSecret.Encode())).is(t, http.StatusUnauthorized, "wrong token")
	status(bearer(otherCluster.Encode())).is(t, http.StatusUnauthorized, "another cluster")
	status(bearer(run(t, c.CLI, "token", "create", "--role", "publisher"))).is(t, http.StatusForbidden, "wrong role")
	status(admin, "Origin: https://other.example").is(t, http.StatusForbidden, "origin")
	status(admin, "Sec-Fetch-Site: cross-site").is(t, http.StatusForbidden, "other sites")
	status(admin, "Host: other.example").is(t, http.StatusForbidden, "localhost")
	request(t, http.DefaultClient, "GET "+base+"/metrics", "Sec-Fetch-Site: same-site").is(t, http.StatusForbidden, "other sites")
	request(t, http.DefaultClient, "POST "+base+"/api/CreateToken", admin).is(t, http.StatusNotFound, "")

	page := request(t, http.DefaultClient, "GET "+base+"/", "Sec-Fetch-Site: cross-site")
	page.is(t, http.StatusOK, "<title>Spate")
	if policy := page.header.Get("Content-Security-Policy"); !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the page's policy is %q", policy)
	}

	// The console is wanted most when the quorum is lost.
	for _, d := range c.Coordinators() {
		if d != follower {
			d.Kill()
		}
	}
	status(admin).is(t, http.StatusOK, `"spareCoordinators":`)
	harness.Eventually(t, func() error {
		if spare := scrape(t, follower)["spate_raft_spare_voters"]; spare != -1 {
			return fmt.Errorf("with one coordinator of three, %v are spare", spare)
		}
		return nil
	})
}

func TestOffLoopbackThePortHasTLSAndGuardsProfiles(t *testing.T) {
	t.Parallel()
	if err := lab.Available(); err != nil {
		harness.Unable(t, err.Error())
	}
	network, err := lab.New(lab.Plan{Name: "site", Hosts: 3})
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, network.Close()) })
	hosts := network.Hosts()
	c := harness.New(t, harness.Shape{
		Coordinators: []harness.Spec{{IP: hosts[0].Addr, Netns: hosts[0].Netns()}},
		Nodes:        []harness.Spec{{IDC: "site", IP: hosts[1].Addr, Netns: hosts[1].Netns()}},
	})
	from := func(host *lab.Host) *http.Client { // The certificate names no address.
		return &http.Client{Transport: &http.Transport{DialContext: host.DialContext, DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	}
	operator, admin := from(hosts[2]), bearer(c.CLI.Token)
	coordinator, node := "https://"+c.Coordinators()[0].AdminAddress(), "https://"+c.Nodes()[0].AdminAddress()
	const profile = "/debug/pprof/goroutine?debug=1"

	for _, d := range c.Daemons() {
		request(t, operator, "GET "+adminURL(d)+"/metrics").is(t, http.StatusBadRequest, "HTTPS")
		request(t, operator, "GET https://"+d.AdminAddress()+"/metrics").is(t, http.StatusOK, "spate_ready 1")
	}
	request(t, operator, "POST "+coordinator+"/api/Status", admin, "Host: cdn.example").is(t, http.StatusOK, "site-1")
	for _, path := range []string{profile, "/debug/pprof/profile?seconds=1", "/debug/pprof/trace"} {
		request(t, operator, "GET "+coordinator+path).is(t, http.StatusForbidden, "admin token")
		request(t, operator, "GET "+node+path, admin).is(t, http.StatusForbidden, "its own host")
	}
	publisher := bearer(run(t, c.CLI, "token", "create", "--role", "publisher"))
	request(t, operator, "GET "+coordinator+profile, publisher).is(t, http.StatusForbidden, "wrong role")
	request(t, operator, "GET "+coordinator+profile, admin).is(t, http.StatusOK, "goroutine profile")
	request(t, from(hosts[1]), "GET "+node+profile).is(t, http.StatusOK, "goroutine profile")
	// A joiner's command line has its token.
	request(t, from(hosts[1]), "GET "+node+"/debug/pprof/cmdline").is(t, http.StatusNotFound, "")

	t.Run("a browser can use the cluster's certificate", func(t *testing.T) {
		b := newBrowser(t, chromedp.IgnoreCertErrors, chromedp.ModifyCmdFunc(func(cmd *exec.Cmd) {
			inside := hosts[2].Command(t.Context(), cmd.Args...)
			cmd.Path, cmd.Args = inside.Path, inside.Args
		}))
		b.visit(coordinator + "/#token=" + c.CLI.Token)
		b.sees(".tile", "Healthy")
	})
}

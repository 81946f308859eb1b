//go:build linux

package manual

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

const (
	deploymentPage = "docs/deployment.md"
	coordinatorURL = "http://localhost:8080"
	nodeURL        = "http://localhost:8081"
)

var startsDaemon = regexp.MustCompile(`(?m)^.*\bspate (coordinator|node) (?:\\\n|.)*&$`)

func TestTheDeploymentSurvivesARollingRestartWithDownloadsRunning(t *testing.T) {
	t.Parallel()
	p := readPage(t, deploymentPage)
	servers := follow(t, deploymentPage, p)

	type daemon struct {
		*server
		start, url string
	}
	var daemons []daemon
	var coordinators []string
	for _, b := range p.blocks {
		if start := startsDaemon.FindStringSubmatch(b.script); start != nil {
			d := daemon{servers[b.server], start[0], nodeURL}
			if start[1] == "coordinator" {
				d.url, coordinators = coordinatorURL, append(coordinators, d.host.Addr.String())
			}
			daemons = append(daemons, d)
		}
	}
	if len(coordinators) != 3 || len(daemons) < 5 {
		t.Fatalf("the page starts %d coordinators among %d daemons, want 3 and at least two nodes", len(coordinators), len(daemons))
	}
	admin, downloader := servers["c1"], servers["build"]
	whole := fmt.Sprintf("await members_up %d", len(daemons))
	admin.must(t, whole+`; spate status --json | grep -q '"spare_coordinators":1,'`)

	downloader.must(t, "coordinators="+strings.Join(coordinators, ",")+"\n"+script(t, "downloads.sh"))
	for _, d := range daemons {
		downloader.must(t, "more_downloads")
		d.must(t, script(t, "stop.sh")+"stop_under_download "+d.url)
		if d.url == nodeURL {
			d.must(t, "grep -q 'msg=stopping .*downloads=[1-9]' /var/log/spate.log")
		}
		// While it is away, downloads go on and so do changes.
		missed := "games/without-" + d.name
		downloader.must(t, "more_downloads; spate put notes.txt "+missed+" --now")
		d.must(t, d.start)
		admin.must(t, whole)
		d.must(t, "await curl -L -o /tmp/missed "+d.url+"/"+missed+"; cmp /tmp/missed notes.txt")
	}
	downloader.must(t, "more_downloads; end_downloads")
}

//go:build linux

package console

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"spate/e2e/harness"
)

const (
	alertRules = "../../packaging/alerts.yml"
	manualPage = "../../docs/monitoring.md"
)

func exposition(t *testing.T, d *harness.Daemon) string {
	t.Helper()
	r := request(t, http.DefaultClient, "GET "+adminURL(d)+"/metrics")
	r.is(t, http.StatusOK, "go_goroutines")
	return r.body
}

// scrape returns a daemon's series, by their names and labels as written.
func scrape(t *testing.T, d *harness.Daemon) map[string]float64 {
	t.Helper()
	series := map[string]float64{}
	for _, line := range regexp.MustCompile(`(?m)^(\w.*) (\S+)$`).FindAllStringSubmatch(exposition(t, d), -1) {
		value, err := strconv.ParseFloat(line[2], 64)
		harness.Check(t, err)
		series[line[1]] = value
	}
	return series
}

func TestMetricsCountWhatHappened(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Grid(1, 1, 2))
	coordinator := c.Coordinators()[0]
	run(t, feeding(c.CLI, mib), "put", "-", "file")
	request(t, http.DefaultClient, "GET "+c.URL("file")).is(t, http.StatusOK, "")

	harness.Eventually(t, func() (err error) {
		central, nodes := scrape(t, coordinator), map[string]float64{}
		for _, d := range c.Nodes() {
			for series, value := range scrape(t, d) {
				nodes[series] += value
			}
		}
		expect := func(got map[string]float64, series string, want float64) {
			if value, ok := got[series]; !ok || value != want {
				err = errors.Join(err, fmt.Errorf("%s is %v (present: %t), want %v", series, value, ok, want))
			}
		}
		expect(central, `spate_rpc_calls_total{code="OK",method="Publisher/Commit"}`, 1)
		expect(central, `spate_redirects_total{step="any_low"}`, 1)
		expect(central, `spate_raft_is_leader`, 1)
		expect(central, `spate_idc_entered_bytes_total{idc="idc1"}`, mib)
		expect(central, `spate_transfer_taken_bytes_total{link="centre"}`, mib)
		expect(central, `spate_transfer_taken_bytes_total{link="idc"}`, mib)
		expect(central, `spate_carrier_download_bytes_total{carrier="other"}`, mib)
		expect(nodes, `spate_transfer_sent_bytes_total{link="idc"}`, mib)
		expect(nodes, `spate_download_sent_bytes_total`, mib)
		expect(nodes, `spate_node_connected`, 2)
		return err
	})
	for _, d := range c.Daemons() {
		request(t, http.DefaultClient, "GET "+adminURL(d)+"/debug/pprof/heap?debug=1").is(t, http.StatusOK, "heap profile")
	}

	exported := exposition(t, coordinator) + exposition(t, c.Nodes()[0])
	t.Run("the alerts and the manual name only what is exported", func(t *testing.T) {
		for _, path := range []string{alertRules, manualPage} {
			checkNames(t, readFile(t, path), exported)
		}
	})
	t.Run("the manual names all that is exported", func(t *testing.T) {
		manual := readFile(t, manualPage)
		for _, family := range regexp.MustCompile(`# TYPE (spate_\w+)`).FindAllStringSubmatch(exported, -1) {
			if !strings.Contains(manual, "`"+family[1]+"`") {
				t.Errorf("%s is missing", family[1])
			}
		}
	})
	t.Run("promtool finds no fault", func(t *testing.T) {
		promtool(t, exposition(t, coordinator), "check", "metrics")
		promtool(t, exposition(t, c.Nodes()[0]), "check", "metrics")
	})
}

// checkNames also checks the labels that text matches exactly.
func checkNames(t *testing.T, text, exported string) {
	t.Helper()
	selectors := regexp.MustCompile(`\b(spate_\w+)(?:\{(\w+="\w+")\})?`).FindAllStringSubmatch(text, -1)
	if len(selectors) == 0 {
		t.Error("no metric is named")
	}
	for _, s := range selectors {
		pattern := `(?m)^# TYPE ` + s[1] + ` `
		if s[2] != "" {
			pattern = `(?m)^` + s[1] + `\{.*` + s[2]
		}
		if !regexp.MustCompile(pattern).MatchString(exported) {
			t.Errorf("no daemon exports %s", s[0])
		}
	}
}

func TestPromtoolAcceptsTheAlerts(t *testing.T) {
	t.Parallel()
	promtool(t, "", "check", "rules", alertRules)
	promtool(t, "", "test", "rules", "testdata/alerts_test.yml")
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), harness.Need(t, "promtool"), args...)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, out)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	harness.Check(t, err)
	return string(text)
}

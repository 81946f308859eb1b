//go:build linux

package manual

import (
	"testing"

	"spate/e2e/harness"
)

func TestTheDebianPackageRunsACDN(t *testing.T) {
	t.Parallel()
	harness.Need(t, "dpkg")
	harness.Need(t, "systemd-analyze")
	newServers(t, soleServer)[soleServer].must(t, script(t, "package.sh"))
}

func TestAGitCloneInstallsACDN(t *testing.T) {
	t.Parallel()
	harness.Need(t, "git")
	newServers(t, soleServer)[soleServer].must(t, script(t, "clone.sh"))
}

//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"spate/e2e/harness"
)

func TestDevRunsAClusterThatOtherCommandsFind(t *testing.T) {
	t.Parallel()
	s := site{t: t, cli: harness.CLI{Home: t.TempDir()}}
	s.check(harness.DependOnSources())
	data := random("dev", mib)

	cmd, err := s.cli.Command(t.Context(), "dev", s.file(data), "--idcs", "2", "--nodes", "2")
	s.check(err)
	log, err := os.Create(filepath.Join(t.TempDir(), "output"))
	s.check(err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	dev, err := harness.Spawn(cmd)
	s.check(err)
	defer dev.Kill()
	output := func() string {
		text, err := os.ReadFile(log.Name())
		s.check(err)
		return string(text)
	}

	var url string
	s.eventually(func() error {
		if url = regexp.MustCompile(`http://\S+/file\.bin`).FindString(output()); url == "" {
			return fmt.Errorf("it has printed no URL:\n%s", output())
		}
		return nil
	})
	s.check(gives(url, data))

	var status harness.Status
	s.json(&status, "status")
	if len(status.IDCs) != 2 || len(status.Members) != 5 {
		t.Errorf("the cluster is %v", &status)
	}
	s.check(gives(s.putFile(one, "second").URL, one))

	s.check(dev.Stop())
	s.check(harness.FindCrash(output()))
	s.refuses("token", "status")
}

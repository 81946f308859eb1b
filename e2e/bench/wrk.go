//go:build linux

package main

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"spate/e2e/harness"
	"spate/iplib"
)

//go:embed wrk.lua
var wrkScript []byte

const (
	serverCore = "0"
	wrkCore    = "1"

	requestRate metric = "requests/s"
	byteRate    metric = "MB/s"
)

var carriers = []iplib.Carrier{"telecom", "unicom", "mobile"}

// clientAddresses are only ever named in a header. Three in four are on one of
// the carriers, and the rest anywhere.
var clientAddresses = sync.OnceValue(func() (addresses []netip.Addr) {
	table, random := iplib.Build(iplib.Named{Name: "embedded", Source: iplib.Embedded()}), noise("clients")
	for len(addresses) < 50_000 {
		var octets [4]byte
		_, _ = random.Read(octets[:]) // It never fails.
		a := netip.AddrFrom4(octets)
		if place := table.Lookup(a); place.ASN != 0 && (len(addresses)%4 == 0 || slices.ContainsFunc(carriers, place.On)) {
			addresses = append(addresses, a)
		}
	}
	return addresses
})

// prepareWrk writes wrk's script and requests, and returns a function that
// loads a server for 10 seconds.
func (t *trial) prepareWrk(address string, connections int) (func(context.Context) (sample, error), error) {
	var requests bytes.Buffer
	clients, files := clientAddresses(), t.payload.files
	for i, file := range rand.New(noise("paths")).Perm(max(len(files), len(clients))) {
		fmt.Fprintln(&requests, harness.EscapePath(path.Join(release, files[file%len(files)])), clients[i%len(clients)])
	}
	script, list := filepath.Join(t.dir, "wrk.lua"), filepath.Join(t.dir, "requests")
	return func(ctx context.Context) (sample, error) {
		out, err := output(exec.CommandContext(ctx, "taskset", "-c", wrkCore, "wrk", "--threads", "1", "--timeout", "10s",
			"--connections", strconv.Itoa(connections), "--duration", strconv.Itoa(t.scale.of(10)),
			"--script", script, "http://"+address, "--", list))
		if err != nil {
			return nil, err
		}
		var microseconds, answers, received, failures float64
		_, summary, _ := bytes.Cut(out, []byte("\nsummary "))
		if _, err := fmt.Sscan(string(summary), &microseconds, &answers, &received, &failures); err != nil || failures > 0 {
			return nil, fmt.Errorf("wrk met errors:\n%s", out)
		}
		return sample{requestRate: answers * 1e6 / microseconds, byteRate: received / microseconds}, nil
	}, errors.Join(os.WriteFile(script, wrkScript, 0o600), os.WriteFile(list, requests.Bytes(), 0o600))
}

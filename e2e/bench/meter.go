//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"spate/e2e/harness"
)

// meter adds CPU time to what work measures, and with -profiles
// profiles every daemon for as long as work runs.
func (c *cluster) meter(ctx context.Context, work func(context.Context) (sample, error)) (sample, error) {
	finishProfiles, err := c.startProfiles(ctx)
	if err != nil {
		return nil, err
	}
	before, err := c.cpu()
	if err != nil {
		return nil, err
	}
	s, err := work(ctx)
	after, cpuErr := c.cpu()
	if err := errors.Join(err, cpuErr, finishProfiles()); err != nil {
		return nil, err
	}
	used := sample{}
	for kind := range after {
		used[kind] = after[kind] - before[kind]
		s[cpuSeconds] += used[kind]
	}
	c.notef("CPU seconds: %v", used)
	return s, nil
}

// cpu returns the seconds used so far by each kind of process.
func (c *cluster) cpu() (sample, error) {
	c.mu.Lock()
	used := sample{"put": c.putCPU.Seconds()}
	c.mu.Unlock()
	for _, d := range c.Daemons() {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", d.Process().PID()))
		if err != nil {
			return nil, fmt.Errorf("%s has ended: %w", d.Name, err)
		}
		const user, system, ticksPerSecond = 11, 12, 100 // columns, from the one after the name
		columns := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		for _, column := range []int{user, system} {
			ticks, err := strconv.ParseFloat(string(columns[column]), 64)
			if err != nil {
				return nil, err
			}
			used[metric(d.Role+"s")] += ticks / ticksPerSecond
		}
	}
	return used, nil
}

// addMemory prints every process's peak, and adds the highest of each kind to s.
func (c *cluster) addMemory(s sample) sample {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := sample{}
	if c.putPeak > 0 { // A very short put ends before its memory is first read.
		s[putRSS] = float64(c.putPeak) / mib
		all["put"] = s[putRSS]
	}
	for kind, daemons := range map[metric][]*harness.Daemon{coordinatorRSS: c.Coordinators(), nodeRSS: c.Nodes()} {
		for _, d := range daemons {
			all[metric(d.Name)] = float64(d.PeakRSS()) / mib
			s[kind] = max(s[kind], all[metric(d.Name)])
		}
	}
	c.notef("peak MiB: %v", all)
	return s
}

// startProfiles asks each daemon for a very long CPU profile. Closing our half
// of the connection ends it early, and the daemon still sends what it has.
func (c *cluster) startProfiles(ctx context.Context) (finish func() error, err error) {
	var conns []*net.TCPConn
	for _, d := range c.Daemons() {
		if c.profiles == "" {
			break
		}
		dial, address := dialLoopback, d.AdminAddress()
		if h := c.hosts[d.IP]; h != nil {
			dial, address = h.DialContext, labAdmin
		}
		conn, err := dial(ctx, "tcp", address)
		if err != nil {
			return nil, err
		}
		c.after(conn.Close)
		const request = "GET /debug/pprof/profile?seconds=3600 HTTP/1.1\r\nHost: localhost\r\n\r\n"
		if _, err := io.WriteString(conn, request); err != nil {
			return nil, err
		}
		conns = append(conns, conn.(*net.TCPConn))
	}
	return func() error {
		return together(conns, func(i int, conn *net.TCPConn) error { return c.saveProfile(c.Daemons()[i].Name, conn) })
	}, nil
}

func (c *cluster) saveProfile(daemon string, conn *net.TCPConn) error {
	if err := errors.Join(conn.CloseWrite(), conn.SetReadDeadline(time.Now().Add(harness.Patience))); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return fmt.Errorf("profile %s: %w", daemon, err)
	}
	defer response.Body.Close()
	profile, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return errors.Join(fmt.Errorf("profile %s: %s", daemon, response.Status), err)
	}
	return c.keep(c.profiles, daemon+".pprof", profile)
}

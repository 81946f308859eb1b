//go:build linux

package lab

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

func needLab(t *testing.T) {
	t.Helper()
	if err := Available(); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip(err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// twoSites returns a lab and a host from each of its sites, which have the
// same addresses in every test: the tests run at once to show that labs coexist.
func twoSites(t *testing.T, far Plan) (*Lab, *Host, *Host) {
	t.Parallel()
	needLab(t)
	far.Name, far.Hosts = "far", 2
	l, err := New(Plan{Name: "near", Hosts: 1}, far)
	must(t, err)
	t.Cleanup(func() { must(t, l.Close()) })
	return l, l.Sites[0].Hosts[0], l.Sites[1].Hosts[0]
}

// send moves size bytes over TCP, and returns how long that took.
func send(t *testing.T, from, to *Host, size int) time.Duration {
	t.Helper()
	listener, err := to.Listen(0)
	must(t, err)
	defer listener.Close()
	start := time.Now()
	out, err := from.DialContext(t.Context(), "tcp", listener.Addr().String())
	must(t, err)
	defer out.Close()
	in, err := listener.Accept()
	must(t, err)
	defer in.Close()
	written := make(chan error)
	go func() {
		_, err := out.Write(make([]byte, size))
		written <- err
	}()
	_, err = io.CopyN(io.Discard, in, int64(size))
	must(t, errors.Join(err, <-written))
	return time.Since(start)
}

// arrivals sends count datagrams, and returns how many arrived.
func arrivals(t *testing.T, from, to *Host, count int, patience time.Duration) (arrived int) {
	t.Helper()
	var in *net.UDPConn
	must(t, to.ns.enter(func() (err error) {
		in, err = net.ListenUDP("udp4", &net.UDPAddr{IP: to.Addr.AsSlice()})
		return err
	}))
	defer in.Close()
	out, err := from.DialContext(t.Context(), "udp", in.LocalAddr().String())
	must(t, err)
	defer out.Close()
	for range count {
		_, err := out.Write([]byte{0})
		must(t, err)
	}
	for ; arrived < count; arrived++ {
		must(t, in.SetReadDeadline(time.Now().Add(patience)))
		if _, err := in.Read(make([]byte, 1)); err != nil {
			break
		}
	}
	return arrived
}

func TestLinksAreShapedBothWays(t *testing.T) {
	l, near, far := twoSites(t, Plan{Uplink: 40 * Mbit})
	neighbour := l.Sites[1].Hosts[1]
	must(t, neighbour.SetRate(20*Mbit))
	const size, burst = 1 << 20, 256 << 10
	for _, hop := range []struct {
		from, to *Host
		least    time.Duration
	}{
		{near, far, LineTime(size-burst, 40*Mbit)},
		{far, near, LineTime(size-burst, 40*Mbit)},
		{far, neighbour, LineTime(size-burst, 20*Mbit)},
		{neighbour, far, LineTime(size-burst, 20*Mbit)},
	} {
		if took := send(t, hop.from, hop.to, size); took < hop.least {
			t.Errorf("%s to %s took %v, want at least %v", hop.from.Name, hop.to.Name, took, hop.least)
		}
	}
}

func TestOnlyPayloadThatEntersASiteIsCounted(t *testing.T) {
	// A slow wire carries single segments, and a veth batches of them.
	for name, plan := range map[string]Plan{"batches": {}, "segments": {RoundTrip: time.Millisecond}} {
		t.Run(name, func(t *testing.T) {
			l, near, far := twoSites(t, plan)
			const size = 1 << 20
			send(t, far, l.Sites[1].Hosts[1], size)
			send(t, far, near, size)
			send(t, near, far, size)
			entered, err := far.Site.Entered()
			must(t, err)
			again := retransmitted(t, near)
			if entered < size*99/100 || entered > size*101/100+again*frameSize {
				t.Errorf("%d bytes entered with %d segments sent again, want about %d", entered, again, size)
			}
		})
	}
}

func retransmitted(t *testing.T, h *Host) (segments int64) {
	t.Helper()
	out, err := h.Command(t.Context(), "nstat", "-asz", "TcpRetransSegs").Output()
	must(t, err)
	_, err = fmt.Sscanf(string(out), "#kernel\nTcpRetransSegs %d", &segments)
	must(t, err)
	return segments
}

func TestASlowUplinkDelaysAndLoses(t *testing.T) {
	const roundTrip = 60 * time.Millisecond
	_, near, far := twoSites(t, Plan{RoundTrip: roundTrip, Loss: 0.2})
	if took := send(t, near, far, 1); took < roundTrip*3/2 {
		t.Errorf("a handshake and a byte took %v, want at least %v", took, roundTrip*3/2)
	}
	if n := arrivals(t, near, far, 150, time.Second); n < 75 || n == 150 {
		t.Errorf("%d of 150 datagrams arrived, want about 120", n)
	}
}

func TestCutsDropOneDirectionUntilHealed(t *testing.T) {
	l, near, far := twoSites(t, Plan{})
	neighbour := l.Sites[1].Hosts[1]
	expect := func(from, to *Host, open bool) {
		t.Helper()
		patience := 100 * time.Millisecond
		if open {
			patience = time.Minute
		}
		if got := arrivals(t, from, to, 1, patience) == 1; got != open {
			t.Errorf("%s reaches %s: %v, want %v", from.Name, to.Name, got, open)
		}
	}
	must(t, l.Cut([]*Host{near}, []*Host{far}))
	must(t, l.Partition([]*Host{far}, []*Host{neighbour}))
	expect(far, near, true)
	expect(near, neighbour, true)
	expect(near, far, false)
	expect(far, neighbour, false)
	expect(neighbour, far, false)
	must(t, l.Heal())
	expect(near, far, true)
	expect(neighbour, far, true)
}

func TestAnInterruptedProcessLeavesNothing(t *testing.T) {
	needLab(t)
	if os.Getenv("LAB_TEST_CHILD") != "" {
		l, err := New(Plan{Name: "only", Hosts: 1})
		must(t, err)
		defer l.Close()
		host := l.Hosts()[0]
		sleeper := host.Command(t.Context(), "sh", "-c", `echo "$0"; exec sleep 120`, host.ns.path())
		sleeper.Stdout = os.Stdout
		must(t, sleeper.Run())
		return
	}
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	child := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "LAB_TEST_CHILD=1")
	stdout, err := child.StdoutPipe()
	must(t, err)
	must(t, child.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	path := strings.TrimSpace(line)
	_, err = os.Stat(path)
	must(t, err)

	must(t, child.Process.Signal(syscall.SIGINT))
	_, _ = io.Copy(io.Discard, stdout) // ends once the sleeper is dead too
	_ = child.Wait()
	for err == nil && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
		_, err = os.Stat(path)
	}
	if ctx.Err() != nil {
		t.Errorf("%s or the process in it outlived the lab's owner", path)
	}
}

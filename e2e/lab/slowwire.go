//go:build linux

package lab

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// framesInFlight is room for 1 Gbit/s at a round trip of 1.5 s.
const framesInFlight = 1 << 16

// A slowWire joins two tap devices, and delays and loses the frames between
// them. It stands in for netem, which not every kernel has. The taps offer no
// offloads, so each loss is of one segment, as on a real wire.
type slowWire struct {
	delay   time.Duration
	loss    float64
	a, b    *os.File
	running sync.WaitGroup
}

type frame struct {
	data []byte
	due  time.Time
}

func newSlowWire(a, b namespace, device string, delay time.Duration, loss float64) (_ *slowWire, err error) {
	w := &slowWire{delay: delay, loss: loss}
	if w.a, err = openTap(a, device); err != nil {
		return nil, err
	}
	if w.b, err = openTap(b, device); err != nil {
		w.a.Close()
		return nil, err
	}
	w.carry(w.a, w.b)
	w.carry(w.b, w.a)
	return w, nil
}

func (w *slowWire) carry(from, to *os.File) {
	frames := make(chan frame, framesInFlight)
	w.running.Go(func() {
		defer close(frames)
		buffer := make([]byte, frameSize)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			if !w.loses(buffer[:n]) {
				frames <- frame{bytes.Clone(buffer[:n]), time.Now().Add(w.delay)}
			}
		}
	})
	w.running.Go(func() {
		for f := range frames {
			time.Sleep(time.Until(f.due))
			_, _ = to.Write(f.data) // A tap that is down or closed loses the frame.
		}
	})
}

// loses spares ARP, where one loss would stall a whole site for a second.
func (w *slowWire) loses(data []byte) bool {
	return binary.BigEndian.Uint16(data[12:]) == unix.ETH_P_IP && rand.Float64() < w.loss
}

func (w *slowWire) close() {
	w.a.Close()
	w.b.Close()
	w.running.Wait()
}

// openTap creates a device that lasts until the file is closed.
func openTap(ns namespace, device string) (tap *os.File, err error) {
	request, err := unix.NewIfreq(device)
	if err != nil {
		return nil, err
	}
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI)
	err = ns.enter(func() error {
		fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
			unix.Close(fd)
			return err
		}
		tap = os.NewFile(uintptr(fd), device) // Only an attached tap can be polled.
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("create a tap device with /dev/net/tun: %w", err)
	}
	return tap, nil
}

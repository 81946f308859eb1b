package screen

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"spate/internal/units"
)

const (
	barWidth  = 24
	frameTime = 100 * time.Millisecond
	firstLine = 2 * time.Second // without a terminal, lines come ever more rarely
	lastLine  = 30 * time.Second
)

// Bar is the progress of one thing, in bytes.
type Bar struct {
	Label       string
	Done, Total int64 // Total is negative when unknown
	Note        string
}

// Meter shows progress: as bars that are redrawn and finally erased on a
// terminal, and as a few plain lines elsewhere. Quick work shows nothing.
type Meter struct {
	stop  chan struct{}
	ended sync.WaitGroup
}

// StartMeter shows what bars returns, calling it from another goroutine until
// Stop. Nothing else may write to w meanwhile.
func StartMeter(w io.Writer, bars func() []Bar) *Meter {
	m := &Meter{stop: make(chan struct{})}
	if f, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" && understandsEscapes(f) {
		m.ended.Go(func() { m.draw(f, bars) })
	} else {
		m.ended.Go(func() { m.log(w, bars) })
	}
	return m
}

// Stop returns once the Meter writes no more.
func (m *Meter) Stop() {
	close(m.stop)
	m.ended.Wait()
}

func (m *Meter) sleep(d time.Duration) bool {
	select {
	case <-m.stop:
		return false
	case <-time.After(d):
		return true
	}
}

func (m *Meter) log(w io.Writer, bars func() []Bar) {
	for wait := firstLine; m.sleep(wait); wait = min(2*wait, lastLine) {
		var parts []string
		for _, b := range bars() {
			part := b.Label + " " + b.amount()
			if b.Note != "" {
				part += " (" + b.Note + ")"
			}
			parts = append(parts, part)
		}
		if len(parts) > 0 {
			fmt.Fprintln(w, Printable(strings.Join(parts, "; ")))
		}
	}
}

func (m *Meter) draw(f *os.File, bars func() []Bar) {
	drawn := 0
	show := func(lines []string) {
		frame := strings.Repeat("\x1b[A", drawn)
		for _, line := range lines {
			frame += "\r" + line + "\x1b[K\n"
		}
		if frame != "" {
			fmt.Fprint(f, frame+"\r\x1b[J")
		}
		drawn = len(lines)
	}
	for m.sleep(frameTime) {
		width, height, err := term.GetSize(int(f.Fd()))
		if err != nil || width == 0 {
			width, height = 80, 24
		}
		show(frame(bars(), width, height))
	}
	show(nil)
}

// frame fits bars into a terminal, since a line that wraps or scrolls away
// could not be redrawn.
func frame(bars []Bar, width, height int) []string {
	var t Table
	for _, b := range bars {
		t.Add(b.Label, b.picture(), b.amount(), b.Note)
	}
	lines := t.Lines()
	if room := max(height-2, 0); len(lines) > room+1 {
		lines = slices.Concat(lines[:room], []string{fmt.Sprintf("and %d more", len(lines)-room)})
	}
	for i := range lines {
		lines[i] = clip(lines[i], width-1)
	}
	return lines
}

func (b Bar) share() float64 {
	if b.Total <= 0 {
		return 0
	}
	return min(max(float64(b.Done)/float64(b.Total), 0), 1)
}

func (b Bar) picture() string {
	full := int(b.share() * barWidth)
	return strings.Repeat("█", full) + strings.Repeat("░", barWidth-full)
}

func (b Bar) amount() string {
	if b.Total <= 0 {
		return units.Size(b.Done).String()
	}
	return fmt.Sprintf("%d%% of %s", int(b.share()*100), units.Size(b.Total))
}

//go:build linux

package e2e

import (
	"errors"
	"testing"

	"spate/e2e/harness"
)

// sources returns the bytes that an IDC's nodes have taken from outside it.
func (s site) sources(idc string) (centre, routes int64) {
	s.t.Helper()
	s.settle()
	status := s.status()
	for _, node := range s.IDC(idc) {
		centre, routes = centre+node.In(status).FromCentre, routes+node.In(status).FromRoute
	}
	return centre, routes
}

func TestRoutesFeedATierAndFallBackToTheCentre(t *testing.T) {
	s := own(t, harness.Grid(1, 3, 2))
	const size = 2*chunkSize + 1
	s.run("route", "add", "idc1", "idc2")
	s.run("route", "add", "idc2", "idc3")
	s.mentions(s.run("route", "ls"), `idc1\s+idc2`, `idc2\s+idc3`)

	s.step("the centre sends one copy in all", func(s site) {
		data := random("tiers", size)
		s.costs(size, size+overhead, func() { s.putFile(data, "tiers.bin") })
		s.serves("tiers.bin", data)
		for _, idc := range []string{"idc2", "idc3"} {
			if centre, routes := s.sources(idc); centre != 0 || !about(routes, size) {
				s.t.Errorf("%s took %d bytes from the centre and %d over routes", idc, centre, routes)
			}
		}
	})

	s.step("a closed route carries nothing more", func(s site) {
		s.run("route", "rm", "idc2", "idc3")
		s.putFile(random("closed", size), "closed.bin")
		if centre, routes := s.sources("idc3"); !about(centre, size) || !about(routes, size) {
			s.t.Errorf("idc3 took %d bytes from the centre and %d over routes", centre, routes)
		}
	})

	s.step("an IDC whose feeder is down asks the centre", func(s site) {
		s.check(harness.StopAll(s.IDC("idc1")...))
		s.putFile(random("alone", size), "alone.bin")
		if centre, _ := s.sources("idc2"); !about(centre, size) {
			s.t.Errorf("idc2 took %d bytes from the centre", centre)
		}
	})
}

func TestSmallPutOvertakesUnderACapThatLiftsAtOnce(t *testing.T) {
	s := own(t, harness.Grid(1, 1, 2))
	huge := random("huge", 6*chunkSize)
	s.run("config", "set", "idc.idc1.rate", "2Mbit") // over three minutes, for the huge one
	put := s.start("put", s.file(huge), "huge.bin")
	s.eventually(func() error {
		if s.status().IDCs[0].Entered == 0 {
			return errors.New("nothing has entered the IDC")
		}
		return nil
	})

	s.putFile([]byte("urgent"), "urgent.txt")
	s.serves("urgent.txt", []byte("urgent"))
	if entered := s.status().IDCs[0].Entered; !put.Running() || entered > int64(len(huge))/2 {
		t.Fatalf("%d bytes have passed the cap already", entered)
	}

	s.run("config", "set", "idc.idc1.rate", "0")
	s.awaitStored(len(huge), len(huge)+overhead, s.Nodes()...)
	s.finish(put)
	s.enteredSince(nil, len(huge), len(huge)+overhead)
}

func TestFrozenNodeDoesNotHoldUpItsIDC(t *testing.T) {
	s := own(t, harness.Grid(1, 1, 3))
	data := random("frozen", 4*chunkSize)
	frozen := s.Nodes()[0]
	frozen.Freeze()
	s.mentions(s.run("put", s.file(data), "frozen.bin"), frozen.Name)
	for _, node := range s.Nodes()[1:] {
		s.check(gives(node.URL("frozen.bin"), data))
	}

	frozen.Thaw()
	s.awaitStored(len(data), len(data), frozen)
}

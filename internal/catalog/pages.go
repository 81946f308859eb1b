package catalog

import (
	"fmt"
	"iter"

	"google.golang.org/protobuf/proto"

	"spate/internal/cluster"
	"spate/proto/pb"
)

const (
	format   = 1
	pageSize = 1 << 20
)

// Pages cuts the records that keep accepts into pages of about 1 MiB.
func (s *State) Pages(keep func(*pb.Record) bool) iter.Seq[*pb.Page] {
	return func(yield func(*pb.Page) bool) {
		page, size := &pb.Page{Format: format, Seq: uint64(s.seq)}, 0
		for r := range s.Records() {
			if !keep(r) {
				continue
			}
			page.Records = append(page.Records, r)
			if size += proto.Size(r); size >= pageSize {
				if !yield(page) {
					return
				}
				page, size = &pb.Page{Format: format, Seq: uint64(s.seq)}, 0
			}
		}
		page.Last = true
		yield(page)
	}
}

// Everything keeps every record.
func Everything(*pb.Record) bool { return true }

// FromPages reads pages up to the last one, which it returns with the state.
func FromPages(next func() (*pb.Page, error)) (*State, *pb.Page, error) {
	s := New(0)
	for {
		page, err := next()
		if err != nil {
			return nil, nil, fmt.Errorf("read catalog: %w", err)
		}
		if page.GetFormat() != format {
			return nil, nil, fmt.Errorf("catalog has format %d, and this version of Spate reads format %d", page.GetFormat(), format)
		}
		for _, r := range page.Records {
			s.put(r)
		}
		if page.Last {
			s.seq = cluster.Seq(page.Seq)
			return s, page, nil
		}
	}
}

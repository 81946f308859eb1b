package main

import (
	"fmt"
	"strings"

	"spate/internal/screen"
	"spate/proto/pb"
)

type spreadJSON struct {
	Name     string          `json:"name"`
	Version  uint64          `json:"version"` // 0 for an upload
	Bytes    int64           `json:"bytes"`
	Chunks   int64           `json:"chunks"`
	Complete bool            `json:"complete"`
	IDCs     []idcSpreadJSON `json:"idcs"`
}

type idcSpreadJSON struct {
	IDC      string           `json:"idc"`
	Held     int64            `json:"held"`
	HasCopy  bool             `json:"has_copy"`
	Entered  int64            `json:"entered"`
	Repeated int64            `json:"repeated"`
	Nodes    []nodeSpreadJSON `json:"nodes"`
}

type nodeSpreadJSON struct {
	Name     string `json:"name"`
	Held     int64  `json:"held"`
	Complete bool   `json:"complete"`
	Waiting  string `json:"waiting"`
}

func spreadOf(s *pb.Spread) spreadJSON {
	return spreadJSON{s.GetRelease(), s.GetVersion(), s.GetBytes(), s.GetChunks(), s.GetComplete(), each(s.GetIdcs(), idcSpreadOf)}
}

func idcSpreadOf(s *pb.IDCSpread) idcSpreadJSON {
	return idcSpreadJSON{s.Idc, s.Held, s.HasCopy, s.Entered, s.Repeated, each(s.Nodes, func(n *pb.NodeSpread) nodeSpreadJSON {
		return nodeSpreadJSON{n.Name, n.Held, n.Complete, n.Waiting}
	})}
}

// nodesDone is such as "3/4".
func (s idcSpreadJSON) nodesDone() string {
	done := 0
	for _, n := range s.Nodes {
		if n.Complete {
			done++
		}
	}
	return fmt.Sprintf("%d/%d", done, len(s.Nodes))
}

func (s spreadJSON) title() string {
	if s.Version == 0 {
		return s.Name + " (uploading)"
	}
	return fmt.Sprintf("%s version %d", s.Name, s.Version)
}

// bars has one for each IDC: how much of total has reached it.
func (s spreadJSON) bars(total int64) []screen.Bar {
	return each(s.IDCs, func(idc idcSpreadJSON) screen.Bar {
		return screen.Bar{Label: idc.IDC, Done: idc.Held, Total: total, Note: idc.nodesDone() + " nodes"}
	})
}

// sayLagging names the nodes that lack something, grouped by what they wait for,
// and reports whether there are any.
func (a *app) sayLagging(s spreadJSON) bool {
	var reasons []string
	nodes := map[string][]string{}
	for _, idc := range s.IDCs {
		for _, n := range idc.Nodes {
			if n.Complete {
				continue
			}
			if nodes[n.Waiting] == nil {
				reasons = append(reasons, n.Waiting)
			}
			nodes[n.Waiting] = append(nodes[n.Waiting], fmt.Sprintf("%s (%d%%)", n.Name, 100*n.Held/max(s.Bytes, 1)))
		}
	}
	for _, reason := range reasons {
		a.say("  Behind: %s", strings.TrimSuffix(named(nodes[reason])+": "+reason, ": "))
	}
	return len(reasons) > 0
}

func (a *app) saySpread(s spreadJSON, state string) {
	progress := "spreading"
	if s.Complete {
		progress = "spread"
	}
	a.say("%s: %s%s, %s in %s", s.title(), state, progress, size(s.Bytes), count(s.Chunks, "chunk"))
	if len(s.IDCs) > 0 {
		a.indented("  ", tableOf(s.IDCs, func(idc idcSpreadJSON) []string {
			return []string{idc.IDC, idc.nodesDone(), size(idc.Held), size(idc.Entered), size(idc.Repeated)}
		}, "IDC", ">NODES", ">HELD", ">ENTERED", ">REPEATED"))
	}
	a.sayLagging(s)
}

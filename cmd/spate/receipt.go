package main

import (
	"cmp"
	"fmt"
	"time"

	"spate/internal/client"
	"spate/internal/cluster"
	"spate/internal/name"
	"spate/internal/screen"
	"spate/proto/pb"
)

// sourceJSON is what a put and its dry run both report.
type sourceJSON struct {
	Name      string  `json:"name"`
	Release   string  `json:"release"` // differs from Name for a put into a tree
	DryRun    bool    `json:"dry_run"`
	Tree      bool    `json:"tree"`
	Files     int64   `json:"files"`
	Size      int64   `json:"size"`
	SHA256    string  `json:"sha256"`
	Reused    int64   `json:"reused"`
	NewBytes  int64   `json:"new_bytes"`
	SentBytes int64   `json:"sent_bytes"`
	Added     int64   `json:"added"`
	Changed   int64   `json:"changed"`
	Removed   int64   `json:"removed"`
	Unchanged int64   `json:"unchanged"`
	Seconds   float64 `json:"seconds"`
	RequestID string  `json:"request_id"`

	versionSize int64 // more than Size for a put into a tree
}

func sourceOf(p name.Path, r *client.Receipt) sourceJSON {
	d := r.Seal.GetDiff()
	return sourceJSON{
		Name: string(p), Release: r.Upload.GetRelease(), DryRun: r.Outcome == nil,
		Tree: r.Tree, Files: r.Files, Size: r.Size, SHA256: r.SHA256.String(),
		Reused: r.Reused, NewBytes: r.NewBytes, SentBytes: r.SentBytes,
		Added: d.GetAdded(), Changed: d.GetChanged(), Removed: d.GetRemoved(), Unchanged: d.GetUnchanged(),
		Seconds: r.Elapsed.Seconds(), RequestID: r.RequestID, versionSize: r.Seal.GetContent().GetSize(),
	}
}

// addTo adds the rows that describe the source. sent labels its traffic.
func (s sourceJSON) addTo(t *screen.Table, sent string) {
	t.Add("sha256", s.SHA256)
	if s.Tree || s.Release != s.Name {
		t.Add("files", fmt.Sprintf("%d added, %d changed, %d removed, %d unchanged", s.Added, s.Changed, s.Removed, s.Unchanged))
	}
	traffic := size(s.SentBytes)
	if before := size(s.NewBytes); before != traffic {
		traffic += ", compressed from " + before
	}
	if s.Reused > 0 {
		traffic += "; " + size(s.Reused) + " reused"
	}
	t.Add(sent, traffic)
}

// ofSize writes bytes, and their ratio to the version's size.
func (s sourceJSON) ofSize(bytes int64) (amount, copies string) {
	if s.versionSize == 0 {
		return size(bytes), "-"
	}
	return size(bytes), fmt.Sprintf("%.3f", float64(bytes)/float64(s.versionSize))
}

type receiptJSON struct {
	sourceJSON
	urlsJSON
	Version     uint64          `json:"version"`
	Live        bool            `json:"live"`
	Private     bool            `json:"private"`
	Warning     string          `json:"warning"`
	ExpiresAt   *time.Time      `json:"expires_at"`
	Seq         uint64          `json:"seq"`
	IDCs        []idcSpreadJSON `json:"idcs"`
	Unconfirmed []string        `json:"unconfirmed"`
}

func (a *app) reportReceipt(p name.Path, r *client.Receipt) error {
	o, spread := r.Outcome, spreadOf(r.Spread)
	result := receiptJSON{
		sourceJSON: sourceOf(p, r), Version: o.Event.GetVersion(), Live: o.Event.GetKind() != pb.Event_STAGE,
		Private: o.Private, ExpiresAt: timeOf(o.Version.GetExpiresAt()), Seq: o.Event.GetSeq(),
		IDCs: spread.IDCs, Unconfirmed: orEmpty(o.Unconfirmed),
	}
	var t screen.Table
	verb := "Published"
	switch {
	case !result.Live:
		verb, result.Warning = "Staged", o.Event.GetDetail()
		t.Add("next", fmt.Sprintf("spate promote %s %d", word(result.Release), result.Version))
		t.Add("try it", fmt.Sprintf("spate get %s --version %d", word(result.Name), result.Version))
		if o.Version.GetOpens() {
			t.Add("private", "until this version goes live; then its earlier versions are public too")
		} else if result.Private {
			t.Add("private", "every version, the live one too, needs a link from 'spate sign'")
		}
	case result.Private:
		verb = "Published private"
		t.Add("next", "spate sign "+word(result.Name))
	default:
		result.urlsJSON = urlsOf(o.BaseUrl, p, cluster.Version(result.Version), r.Tree)
		result.urlsJSON.addTo(&t, r.Tree)
	}
	if result.ExpiresAt != nil {
		t.Add("expires", zonedClock(result.ExpiresAt))
	}
	result.sourceJSON.addTo(&t, "sent")
	return report(a, result, func() {
		as := "version"
		if result.Release != result.Name {
			as = "in " + result.Release + " version"
		}
		a.say("%s %s %s %d (%s) in %s.", verb, p, as, result.Version, extent(r.Tree, r.Files, r.Size), seconds(result.Seconds))
		a.indented("  ", &t)
		a.sayCosts(result.sourceJSON, spread)
		a.sayUnconfirmed(result.Unconfirmed)
	})
}

// sayCosts shows what entered each IDC, and who is still behind.
func (a *app) sayCosts(s sourceJSON, spread spreadJSON) {
	if len(spread.IDCs) == 0 {
		return
	}
	a.say("")
	a.indented("  ", tableOf(spread.IDCs, func(idc idcSpreadJSON) []string {
		entered, copies := s.ofSize(idc.Entered)
		row := []string{idc.IDC, idc.nodesDone(), entered, copies}
		if idc.Repeated > 0 {
			row = append(row, size(idc.Repeated)+" repeated after a fault")
		}
		return row
	}, "IDC", ">NODES", ">ENTERED", ">COPIES"))
	if a.sayLagging(spread) {
		a.say("  They catch up by themselves: spate status %s --wait", word(s.Release))
	}
}

type dryRunJSON struct {
	sourceJSON
	Warning      string   `json:"warning"`
	AddedPaths   []string `json:"added_paths"`
	ChangedPaths []string `json:"changed_paths"`
	RemovedPaths []string `json:"removed_paths"`
	// BytesPerIDC enter an IDC that has the reused bytes.
	BytesPerIDC int64          `json:"bytes_per_idc"`
	IDCs        []idcBytesJSON `json:"idcs"`
}

type idcBytesJSON struct {
	IDC   string `json:"idc"`
	Bytes int64  `json:"bytes"`
}

func (a *app) reportDryRun(p name.Path, r *client.Receipt) error {
	d, common := r.Seal.GetDiff(), r.SentBytes+r.Seal.GetExtraBytes()
	result := dryRunJSON{
		sourceJSON: sourceOf(p, r), Warning: r.Seal.GetWarning(), BytesPerIDC: common,
		AddedPaths: orEmpty(d.GetAddedPaths()), ChangedPaths: orEmpty(d.GetChangedPaths()), RemovedPaths: orEmpty(d.GetRemovedPaths()),
		IDCs: each(r.Seal.GetLacking(), func(l *pb.IDCBytes) idcBytesJSON { return idcBytesJSON{l.Idc, common + l.Bytes} }),
	}
	return report(a, result, func() {
		a.say("Dry run of %s (%s): nothing was published.", p, extent(r.Tree, r.Files, r.Size))
		a.sayPaths("+", result.AddedPaths, result.Added, result.Release)
		a.sayPaths("~", result.ChangedPaths, result.Changed, result.Release)
		a.sayPaths("-", result.RemovedPaths, result.Removed, result.Release)
		var t screen.Table
		result.addTo(&t, "to send")
		cost := func(idc string, bytes int64) {
			amount, copies := result.ofSize(bytes)
			t.Add("into "+idc, fmt.Sprintf("%s (%s copies)", amount, copies))
		}
		for _, idc := range result.IDCs {
			cost(idc.IDC, idc.Bytes)
		}
		if len(result.IDCs) == 0 {
			cost("each IDC", common)
		}
		a.indented("  ", &t)
		if result.Warning != "" {
			a.say("It would stay staged: %s", result.Warning)
		}
	})
}

// sayPaths lists paths within release, out of total such.
func (a *app) sayPaths(mark string, paths []string, total int64, release string) {
	for _, path := range paths {
		a.say("%s %s", mark, cmp.Or(path, release))
	}
	if more := total - int64(len(paths)); more > 0 {
		a.say("%s and %d more", mark, more)
	}
}

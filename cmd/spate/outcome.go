package main

import (
	"strings"
	"time"

	"spate/internal/cluster"
	"spate/internal/link"
	"spate/internal/name"
	"spate/internal/screen"
	"spate/proto/pb"
)

type eventJSON struct {
	Seq     uint64     `json:"seq"`
	Time    *time.Time `json:"time"`
	Kind    string     `json:"kind"`
	Actor   string     `json:"actor"`
	Subject string     `json:"subject"`
	Version uint64     `json:"version"`
	Detail  string     `json:"detail"`
}

func eventOf(e *pb.Event) eventJSON {
	return eventJSON{
		Seq: e.GetSeq(), Time: timeOf(e.GetTime()), Kind: strings.ToLower(e.GetKind().String()),
		Actor: e.GetActor(), Subject: e.GetSubject(), Version: e.GetVersion(), Detail: e.GetDetail(),
	}
}

// changeJSON is the result of every command that changes something.
type changeJSON struct {
	eventJSON
	Unconfirmed []string `json:"unconfirmed"`
}

func changeOf(o *pb.Outcome) changeJSON {
	return changeJSON{eventOf(o.GetEvent()), orEmpty(o.GetUnconfirmed())}
}

// changed reports a committed change in the given words.
func (a *app) changed(o *pb.Outcome, format string, args ...any) error {
	return report(a, changeOf(o), func() {
		a.say(format, args...)
		a.sayUnconfirmed(o.GetUnconfirmed())
	})
}

func (a *app) sayUnconfirmed(servers []string) {
	if len(servers) > 0 {
		a.say("Not confirmed by %s: a server acts as before until it is back in touch.", named(servers))
	}
}

// urlsJSON is where anyone can fetch a version. It is empty for a version that
// needs a signed link.
type urlsJSON struct {
	URL          string `json:"url"`
	VersionedURL string `json:"versioned_url"`
	ManifestURL  string `json:"manifest_url"`
}

// urlsOf gives the URLs of p, which a tree's files are appended to.
func urlsOf(base string, p name.Path, v cluster.Version, tree bool) urlsJSON {
	urls := urlsJSON{base + link.Live(p), base + link.Versioned(p, v), base + link.Manifest(p, 0)}
	if tree {
		urls.URL, urls.VersionedURL = urls.URL+"/", urls.VersionedURL+"/"
	}
	return urls
}

func (u urlsJSON) addTo(t *screen.Table, tree bool) {
	if !tree {
		t.Add("url", u.URL)
		t.Add("versioned", u.VersionedURL)
		return
	}
	t.Add("url", u.URL+"FILE")
	t.Add("versioned", u.VersionedURL+"FILE")
	t.Add("manifest", u.ManifestURL)
}

type wentLiveJSON struct {
	changeJSON
	urlsJSON
	Private bool `json:"private"`
}

// wentLive reports a promotion or a rollback.
func (a *app) wentLive(o *pb.Outcome, p name.Path) error {
	result := wentLiveJSON{changeJSON: changeOf(o), Private: o.Private}
	tree := o.GetVersion().GetContent().GetTree()
	var t screen.Table
	if o.Private {
		t.Add("next", "spate sign "+word(string(p)))
	} else {
		result.urlsJSON = urlsOf(o.BaseUrl, p, cluster.Version(result.Version), tree)
		result.addTo(&t, tree)
	}
	return report(a, result, func() {
		a.say("%s version %d is live.", p, result.Version)
		a.indented("  ", &t)
		a.sayUnconfirmed(o.Unconfirmed)
	})
}

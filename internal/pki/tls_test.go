package pki_test

import (
	"crypto/tls"
	"errors"
	"net"
	"testing"
	"time"

	"spate/internal/cluster"
	"spate/internal/pki"
	"spate/internal/pki/pkitest"
)

// shake runs a handshake on loopback, and returns the server's view of it.
func shake(t *testing.T, server, client *tls.Config) (seen tls.ConnectionState, serverErr, clientErr error) {
	t.Helper()
	l, err := tls.Listen("tcp", "127.0.0.1:0", server)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	dialled := make(chan error)
	go func() {
		c, err := tls.Dial("tcp", l.Addr().String(), client)
		if err == nil {
			defer c.Close()
		}
		dialled <- err
	}()
	var c net.Conn
	if c, err = l.Accept(); err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	serverErr = c.(*tls.Conn).Handshake()
	return c.(*tls.Conn).ConnectionState(), serverErr, <-dialled
}

func TestClientChecksTheServer(t *testing.T) {
	ca := pkitest.NewCA(t)
	coordinator, node := pkitest.NewMember(t, ca, cluster.Coordinator), pkitest.NewMember(t, ca, cluster.Node)
	stranger := pkitest.NewMember(t, pkitest.NewCA(t), cluster.Coordinator)
	issued := func(at time.Time) *pki.Identity {
		return pkitest.Certify(t, ca, pkitest.NewMember(t, ca, cluster.Coordinator), cluster.Coordinator, at)
	}
	pinned, anyMember := pki.PinnedConfig(ca.Fingerprint()), node.ClientConfig(pki.Peer{})
	for name, c := range map[string]struct {
		server *pki.Identity
		client *tls.Config
		want   string
	}{
		"token":                  {coordinator, pinned, ""},
		"token at a node":        {node, pinned, "is a node, not a coordinator"},
		"token, another cluster": {stranger, pinned, pki.ErrOtherCluster.Error()},
		"any member":             {node, anyMember, ""},
		"another cluster":        {stranger, anyMember, pki.ErrOtherCluster.Error()},
		"the right member":       {coordinator, node.ClientConfig(pki.Peer{ID: coordinator.ID()}), ""},
		"the wrong member":       {coordinator, node.ClientConfig(pki.Peer{ID: "x"}), "not x"},
		"expired":                {issued(pkitest.LongAgo()), pinned, "has expired"},
		"clock hours behind":     {issued(time.Now().Add(14 * time.Hour)), pinned, ""},
		"clock days behind":      {issued(time.Now().AddDate(0, 0, 3)), pinned, "not valid yet"},
	} {
		t.Run(name, func(t *testing.T) {
			_, serverErr, err := shake(t, c.server.ServerConfig(), c.client)
			if c.want != "" {
				wantError(t, err, c.want)
			} else if err != nil || serverErr != nil {
				t.Error(err, serverErr)
			}
		})
	}
}

func TestServerSeesExpiryAndThenRenewal(t *testing.T) {
	ca := pkitest.NewCA(t)
	server, node := pkitest.NewMember(t, ca, cluster.Coordinator), pkitest.NewMember(t, ca, cluster.Node)
	cfg := node.ClientConfig(pki.Peer{})
	for _, issued := range []time.Time{pkitest.LongAgo(), time.Now()} {
		pkitest.Certify(t, ca, node, cluster.Node, issued)
		seen, serverErr, _ := shake(t, server.ServerConfig(), cfg)
		want := pki.Peer{ID: node.ID(), Role: cluster.Node, Expired: time.Since(issued) > time.Hour}
		if got, err := server.PeerOf(seen); got != want || err != nil || serverErr != nil {
			t.Errorf("got %+v (%v, %v), want %+v", got, err, serverErr, want)
		}
	}
	seen, _, _ := shake(t, server.ServerConfig(), pki.PinnedConfig(ca.Fingerprint()))
	if _, err := server.PeerOf(seen); !errors.Is(err, pki.ErrNoCertificate) {
		t.Errorf("a client with only a token: %v", err)
	}
}

func TestForeignLeafIsRefusedWhicheverCAComesWithIt(t *testing.T) {
	ca := pkitest.NewCA(t)
	server := pkitest.NewMember(t, ca, cluster.Coordinator)
	foreign, err := pkitest.NewMember(t, pkitest.NewCA(t), cluster.Coordinator).ServerConfig().GetCertificate(nil)
	if err != nil {
		t.Fatal(err)
	}
	client := pki.PinnedConfig(ca.Fingerprint())
	client.Certificates = []tls.Certificate{*foreign}
	if _, err, _ := shake(t, server.ServerConfig(), client); !errors.Is(err, pki.ErrOtherCluster) {
		t.Errorf("with its own CA: %v", err)
	}

	foreign.Certificate[1] = ca.Cert()
	_, err, _ = shake(t, server.ServerConfig(), client)
	wantError(t, err, "not signed")
	_, _, err = shake(t, &tls.Config{Certificates: client.Certificates}, pki.PinnedConfig(ca.Fingerprint()))
	wantError(t, err, "not signed")
}

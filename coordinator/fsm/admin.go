package fsm

import (
	"errors"
	"fmt"
	"strings"

	"spate/internal/catalog"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/proto/pb"
)

func (t *txn) createToken(token *pb.Token) error {
	t.Put(token)
	t.record(&pb.Event{Kind: pb.Event_TOKEN_CREATE, Subject: token.Id, Detail: strings.TrimSpace(token.Role + " " + token.Prefix)})
	return nil
}

func (t *txn) revokeToken(id string) error {
	token := t.Token(id)
	if token == nil {
		return notFound("no token has the ID %q; `spate token ls` lists them", id)
	}
	amend(t, token, func(token *pb.Token) { token.Revoked = true })
	if cluster.Role(token.Role) == cluster.Admin && !t.hasLastingAdmin() {
		return refuse("revoking %s would leave no admin token that lasts; create one first with `spate token create --role admin`", id)
	}
	t.record(&pb.Event{Kind: pb.Event_TOKEN_REVOKE, Subject: id})
	return nil
}

func (t *txn) hasLastingAdmin() bool {
	for token := range t.Tokens() {
		if cluster.Role(token.Role) == cluster.Admin && !token.Revoked && token.ExpiresAt == nil {
			return true
		}
	}
	return false
}

func (t *txn) set(s *pb.Setting) error {
	if err := catalog.CheckSetting(s.Key, s.Value); err != nil {
		return invalid(err)
	}
	t.Put(s)
	t.record(&pb.Event{Kind: pb.Event_CONFIG_SET, Subject: s.Key, Detail: s.Value})
	return nil
}

func (t *txn) setRoute(r *pb.SetRouteRequest) error {
	from, to := cluster.IDC(r.Route.GetFrom()), cluster.IDC(r.Route.GetTo())
	event := &pb.Event{Kind: pb.Event_ROUTE_ADD, Subject: string(from + " -> " + to)}
	switch {
	case from == to:
		return invalid(errors.New("a route joins two different IDCs"))
	case r.Open:
		if err := errors.Join(t.checkIDC(from), t.checkIDC(to)); err != nil {
			return invalid(err)
		}
		t.Put(r.Route)
	case !t.HasRoute(from, to):
		return notFound("there is no route from %q to %q", from, to)
	default:
		t.Delete(r.Route)
		event.Kind = pb.Event_ROUTE_REMOVE
	}
	t.record(event)
	return nil
}

// checkIDC catches a mistyped name, which would otherwise silently do nothing.
func (t *txn) checkIDC(idc cluster.IDC) error {
	for m := range t.Members() {
		if idc != "" && cluster.IDC(m.Profile.Idc) == idc {
			return nil
		}
	}
	return fmt.Errorf("no node is in an IDC named %q; `spate status` lists the IDCs", idc)
}

// importIP turns the upload whose ID the source has into that source.
func (t *txn) importIP(source *pb.IPSource) error {
	u, err := t.upload(source.Id)
	if err != nil {
		return err
	}
	if _, err := chunk.DecodeRefs(source.Chunks); err != nil {
		return invalid(err)
	}
	t.Delete(u)
	amend(t, source, func(s *pb.IPSource) { s.ImportedAt = t.stamp() })
	t.record(&pb.Event{Kind: pb.Event_IPLIB_IMPORT, Subject: source.Name})
	return nil
}

func (t *txn) removeIP(name string) error {
	source := t.IPSource(name)
	if source == nil {
		return notFound("no import is named %q; `spate iplib ls` lists them", name)
	}
	t.Delete(source)
	t.record(&pb.Event{Kind: pb.Event_IPLIB_REMOVE, Subject: name})
	return nil
}

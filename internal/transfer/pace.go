package transfer

import (
	"errors"

	"golang.org/x/time/rate"

	"spate/internal/units"
)

const (
	// A paced write is this share of a second's allowance, so that even at a
	// very low rate every transfer keeps moving.
	writesPerSecond = 50
	// payloadShare is what is left of a link's rate after TLS, TCP, IP and
	// Ethernet have taken theirs. A cap is on what the link carries.
	payloadShare = 0.955
)

// SetSpare limits all that this member sends to other members. Zero lifts it.
func (e *Exchange) SetSpare(spare units.Rate) { setRate(e.spare, float64(spare)) }

func setRate(l *rate.Limiter, perSecond float64) {
	limit := rate.Limit(perSecond)
	if perSecond == 0 {
		limit = rate.Inf
	}
	if l.Limit() != limit {
		l.SetLimit(limit)
	}
}

// pace waits until some of n bytes may be sent, and says how many. It reads
// the settings and the catalog each time, so that changes take effect at once.
func (s *sending) pace(n int) (int, error) {
	if s.catalog.State().Removed(s.peer.ID) {
		return 0, errors.New("the receiver was removed from the cluster")
	}
	n = min(n, step)
	limiters := []*rate.Limiter{s.spare}
	if limit := s.catalog.Settings().IDCs[s.peerIDC].Rate; limit > 0 && s.link != Local {
		limiters = append(limiters, s.idcLimiter(limit))
	}
	for _, l := range limiters {
		if l.Limit() != rate.Inf {
			n = min(n, max(int(l.Limit())/writesPerSecond, 256))
		}
	}
	for _, l := range limiters {
		if err := l.WaitN(s.r.Context(), n); err != nil {
			return 0, err
		}
	}
	return n, nil
}

// idcLimiter is shared by all transfers into the peer's IDC. The planner feeds
// a capped IDC from one member at a time, so this is the IDC's whole inflow.
func (s *sending) idcLimiter(limit units.Rate) *rate.Limiter {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.caps[s.peerIDC]
	if l == nil {
		l = rate.NewLimiter(rate.Limit(limit), step)
		s.caps[s.peerIDC] = l
	}
	setRate(l, float64(limit)*payloadShare)
	return l
}
